"""Two real data sets that ship with jgw. ``CREDITS.md``, beside them, has their terms."""

from dataclasses import replace
from importlib.resources import files

import numpy as np

from jgw.graph import Graph, from_edges, from_latlon

__all__ = ["minnesota", "us_temperature"]


def us_temperature(*, complete: bool = False) -> tuple[Graph, np.ndarray]:
    """Daily mean temperatures of 2025 at 144 US stations, from NOAA (Menne et al. 2012).

    Args:
        complete: keep only the 140 stations that miss no day.

    Returns:
        The stations' 5-nearest-neighbour graph, labelled by station id, and ``(365, n_vertices)``
        temperatures in °C, with NaN where one is missing.

    >>> graph, temps = us_temperature()
    >>> temps.shape, int(np.isnan(temps).sum())
    ((365, 144), 44)
    """
    data = _read("us_temperature_2025.npz")
    keep = ~np.isnan(data["temp_c"]).any(axis=0) if complete else slice(None)
    graph = from_latlon(
        lat=data["lat"][keep], lon=data["lon"][keep], labels=data["station_id"][keep]
    )
    return graph, data["temp_c"][:, keep]


def minnesota(*, connected: bool = True) -> Graph:
    """The Minnesota road network of 2642 junctions, from D. Gleich's MatlabBGL by way of PyGSP.

    Args:
        connected: give the usual version, with one edge added and every weight 1, rather than
            the original, which has two components.
    """
    data = _read("minnesota.npz")
    edges, weights = data["edges"], data["weights"]
    if connected:
        edges, weights = np.vstack([edges, (348, 354)]), np.ones(len(edges) + 1)
    graph = from_edges(edges, weights, coords=np.column_stack([data["lon"], data["lat"]]))
    return replace(graph, geographic=True)


def _read(name: str) -> dict[str, np.ndarray]:
    with files(__name__).joinpath(name).open("rb") as file, np.load(file) as archive:
        return dict(archive)
