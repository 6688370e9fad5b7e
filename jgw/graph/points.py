"""Nearest-neighbour graphs of point clouds and of places on the globe, and new points' edges."""

from dataclasses import replace
from types import EllipsisType

import numpy as np
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import real
from jgw._core.checks import one_of
from jgw._core.labels import locate
from jgw._core.types import Arrays, Data, Labels
from jgw.graph.core import Graph, require_graph
from jgw.graph.neighbors import GLOBE, METRICS, join, join_new
from jgw.graph.reading import read_labels, with_vertex_data

__all__ = ["affinities", "from_latlon", "from_points"]


def from_points(
    points: Data,
    k: int = 8,
    *,
    metric: str = "euclidean",
    weights: str = "gaussian",
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
) -> Graph:
    """Join two points if either is among the other's ``k`` nearest.

    Args:
        points: ``(n_vertices, n_dimensions)``, kept as ``coords``. A table's index, or its one
            column of names, gives the labels.
        k: the number of neighbours.
        metric: the distance ``d``: ``"euclidean"``, ``"manhattan"``, ``"cosine"``, which is
            ``√(2 - 2 cos)``, the Euclidean distance between the points scaled to unit length, or
            ``"correlation"``, which first subtracts each point's mean. A point with no direction
            is an error under those two.
        weights: ``"gaussian"`` is ``exp(-d² / 2m²)``, with ``m`` the mean distance to a
            neighbour. ``"diffusion"`` divides that by ``qᵢqⱼ``, with ``q`` its row sums, which
            removes the sampling density (Coifman and Lafon 2006). ``"binary"`` is 1.
        vertex_weights, labels: as in `from_adjacency`.

    >>> from_points([[0.0], [1.0], [3.0]], k=1).edges.tolist()
    [[0, 1], [1, 2]]
    """
    one_of(metric, "metric", METRICS)
    keys, values = tables.by_rows(_dense(points), "points")
    order, labels = _order(keys, labels)
    coords = real(values, "points").astype(float)[order]
    if coords.ndim != 2:
        raise ValueError(f"points has shape {coords.shape}, but must be (n_points, n_dimensions).")
    w, kernel = join(coords, k, metric, weights)
    graph = with_vertex_data(w, vertex_weights, read_labels(labels, len(coords)), coords)
    return replace(graph, kernel=kernel._replace(columns=tables.value_columns(points)))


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
    keys, coords = _places(lat, lon)
    order, labels = _order(keys, labels)
    w, kernel = join(coords[order], k, GLOBE, weights)
    graph = with_vertex_data(w, vertex_weights, read_labels(labels, len(coords)), coords[order])
    return replace(graph, geographic=True, kernel=kernel)


def affinities(
    graph: Graph, points: Data | None = None, *, lat: Data | None = None, lon: Data | None = None
) -> sp.csr_array:
    """The edges from new points to the vertices of a graph, as its builder would weigh them.

    A new point is joined to its ``k`` nearest vertices, and to those that would count it among
    their own ``k`` nearest. The metric, bandwidth and densities are the graph's, so one new point
    has no effect on the edges of another.

    Args:
        graph: from `from_points` or `from_latlon`, or a `subgraph` of one.
        points: ``(n_new, n_dimensions)``, or one point. A table's columns are matched by label
            if the graph's points were a table too.
        lat, lon: in place of ``points``, for a graph from `from_latlon`.

    Returns:
        SciPy sparse ``(n_new, n_vertices)`` weights, for `jgw.embedding.predict`.

    >>> graph = from_points([[0.0], [1.0], [3.0]], k=1, weights="binary")
    >>> affinities(graph, [[-2.0], [1.8]]).toarray()
    array([[1., 0., 0.],
           [0., 1., 1.]])
    """
    kernel, old = require_graph(graph).kernel, graph.coords
    if kernel is None or old is None:
        raise ValueError(
            "graph has no kernel to weigh new points by; build it with from_points or from_latlon "
            "(again, if an earlier release saved it), or work out the new edges as you did its own."
        )
    on_globe = kernel.metric == GLOBE
    if [given is not None for given in (points, lat, lon)] != [not on_globe, on_globe, on_globe]:
        builder, wanted = ("latlon", "lat= and lon=") if on_globe else ("points", "points")
        raise TypeError(f"graph comes from from_{builder}, so pass {wanted} and nothing else.")
    if points is None:
        places: Arrays = ([lat], [lon]) if np.isscalar(lat) else (lat, lon)
        new = _places(*places)[1]
    else:
        new = tables.new_rows(_dense(points), "points", kernel.columns, old.shape[1])[1]
    return join_new(kernel, old, np.atleast_2d(new).astype(float))


def _dense(points: Data) -> Data:
    if sp.issparse(points):
        raise TypeError(
            "points is sparse, but a graph keeps its points dense; pass points.toarray(), or "
            "reduce them first, as with sklearn's TruncatedSVD."
        )
    return points


def _places(lat: Data, lon: Data) -> tuple[list | None, np.ndarray]:
    """The labels of places, if any, and their longitudes and latitudes ``(n, 2)``."""
    keys, lat = tables.by_rows(lat, "lat")
    others, lon = tables.by_rows(lon, "lon")
    if keys is not None and others is not None and keys != others:
        lon = tables.by_columns(keys, dict(zip(others, lon, strict=True)), "lon")
    if lat.ndim != 1 or lat.shape != lon.shape:
        raise ValueError(f"lat and lon have shapes {lat.shape} and {lon.shape}, not both (n,).")
    lat, lon = real(lat, "lat").astype(float), real(lon, "lon").astype(float)
    if (abs(lat) > 90).any():
        raise ValueError(f"lat reaches {lat[abs(lat) > 90][0]}; are lat and lon swapped?")
    if (abs(lon) > 360).any():
        raise ValueError(f"lon reaches {lon[abs(lon) > 360][0]}, but must be in degrees.")
    return keys or others, np.column_stack([lon, lat])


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
