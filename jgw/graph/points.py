"""Nearest-neighbour graphs of point clouds and of places on the globe."""

from dataclasses import replace
from types import EllipsisType

import numpy as np
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import real
from jgw._core.checks import first, one_of, whole
from jgw._core.labels import locate
from jgw._core.types import Data, Labels
from jgw.graph.builders import from_adjacency
from jgw.graph.core import Graph
from jgw.graph.reading import read_labels

__all__ = ["from_latlon", "from_points"]


def from_points(
    points: Data,
    k: int = 8,
    *,
    weights: str = "gaussian",
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
) -> Graph:
    """Join two points if either is among the other's ``k`` nearest.

    Args:
        points: ``(n_vertices, n_dimensions)``, kept as ``coords``. A table's index, or its one
            column of names, gives the labels.
        k: the number of neighbours.
        weights: ``"gaussian"`` is ``exp(-d² / 2m²)``, with ``m`` the mean distance to a
            neighbour. ``"diffusion"`` divides that by ``qᵢqⱼ``, with ``q`` its row sums, which
            removes the sampling density (Coifman and Lafon 2006). ``"binary"`` is 1.
        vertex_weights, labels: as in `from_adjacency`.

    >>> from_points([[0.0], [1.0], [3.0]], k=1).edges.tolist()
    [[0, 1], [1, 2]]
    """
    keys, points = tables.by_rows(points, "points")
    order, labels = _order(keys, labels)
    points = real(points, "points").astype(float)[order]
    if points.ndim != 2:
        raise ValueError(f"points has shape {points.shape}, but must be (n_points, n_dimensions).")
    w = _weigh(*_nearest(points, k), weights)
    return from_adjacency(
        w, symmetrize="max", vertex_weights=vertex_weights, labels=labels, coords=points
    )


def from_latlon(
    *,
    lat: Data,
    lon: Data,
    k: int = 5,
    weights: str = "gaussian",
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
) -> Graph:
    """`from_points` by great-circle distance, for latitudes and longitudes in degrees.

    ``coords`` holds longitude and latitude as given. The index of a Series gives the labels.
    """
    keys, lat = tables.by_rows(lat, "lat")
    others, lon = tables.by_rows(lon, "lon")
    if keys is not None and others is not None and keys != others:
        lon = tables.by_columns(keys, dict(zip(others, lon, strict=True)), "lon")
    if lat.ndim != 1 or lat.shape != lon.shape:
        raise ValueError(f"lat and lon have shapes {lat.shape} and {lon.shape}, not both (n,).")
    order, labels = _order(keys or others, labels)
    lat, lon = (real(a, name).astype(float)[order] for a, name in ((lat, "lat"), (lon, "lon")))
    if (abs(lat) > 90).any():
        raise ValueError(f"lat reaches {lat[abs(lat) > 90][0]}; are lat and lon swapped?")
    if (abs(lon) > 360).any():
        raise ValueError(f"lon reaches {lon[abs(lon) > 360][0]}, but must be in degrees.")
    phi, theta = np.radians(lat), np.radians(lon)
    sphere = np.column_stack(
        [np.cos(phi) * np.cos(theta), np.cos(phi) * np.sin(theta), np.sin(phi)]
    )
    chord, neighbor = _nearest(sphere, k)
    w = _weigh(2 * np.arcsin(np.minimum(chord / 2, 1)), neighbor, weights)
    coords = np.column_stack([lon, lat])
    graph = from_adjacency(
        w, symmetrize="max", vertex_weights=vertex_weights, labels=labels, coords=coords
    )
    return replace(graph, geographic=True)


def neighbor_matrix(neighbor: np.ndarray, values: np.ndarray) -> sp.csr_array:
    """The square matrix whose row ``i`` holds ``values[i]`` in the columns ``neighbor[i]``."""
    n, k = neighbor.shape
    return sp.csr_array((values.flatten(), neighbor.flatten(), k * np.arange(n + 1)), shape=(n, n))


def _order(
    keys: list | None, labels: Labels | None
) -> tuple[np.ndarray | EllipsisType, Labels | None]:
    """The order to read labelled points in, and their labels, which may reorder or rename them."""
    labels = read_labels(labels)
    if keys is None or labels is None:
        return ..., labels or keys
    found = locate(labels, keys)
    if keys == list(range(len(keys))) or (found < 0).all():
        return ..., labels
    if (found < 0).any() or len(labels) != len(keys):
        odd = labels[found.argmin()] if (found < 0).any() else next(iter(set(keys) - set(labels)))
        raise ValueError(
            f"labels and the points' own labels agree only in part, such as on {odd!r}."
        )
    return found, labels


def _nearest(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and positions of, the ``k`` nearest other points."""
    from sklearn.neighbors import NearestNeighbors

    whole(k, "k", 1, len(points) - 1, hint=f"each of {len(points)} points has only so many others")
    if (i := first(~np.isfinite(points).all(axis=1))) is not None:
        raise ValueError(f"point {i} has a NaN or infinite coordinate; drop it or fill it in.")
    return NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(points - points.mean(0)).kneighbors()


def _weigh(distance: np.ndarray, neighbor: np.ndarray, kind: str) -> sp.csr_array:
    one_of(kind, "weights", ["gaussian", "diffusion", "binary"])
    exponent = 0.5 * (distance / (distance.mean() or 1)) ** 2 * (kind != "binary")
    values = np.maximum(np.exp(-exponent), 1e-12)  # an outlier keeps its edges
    w = neighbor_matrix(neighbor, values)
    if kind == "diffusion":
        inverse_density = sp.diags_array(1 / w.maximum(w.T).sum(axis=1))
        w = inverse_density @ w @ inverse_density
    return w
