"""A graph for sensors whose places are unknown, from their readings alone."""

from jgw import tables
from jgw._core.checks import whole
from jgw._core.types import Data
from jgw.graph.builders import from_adjacency
from jgw.graph.core import Graph
from jgw.graph.likeness import alike
from jgw.graph.neighbors import neighbor_matrix

__all__ = ["alike", "from_signals"]


def from_signals(
    table: Data, k: int = 5, *, vertex_weights: Data | None = None, coords: Data | None = None
) -> Graph:
    """Join two sensors if either is among the ``k`` that move most like the other.

    An edge weighs the squared correlation of the two sensors' changes from one time to the next,
    so units, offsets, gaps and codes such as -9999 do not matter. Only a positive correlation
    makes an edge: a sensor that is constant or never reports has none. Past 2,048 sensors the
    search is approximate, and nothing is quadratic.

    Args:
        table: ``(n_times, n_vertices)``, in which NaN is missing. Its columns give the labels, and
            its times, if it has any, the order of the rows.
        k: the most neighbours that a sensor chooses.
        vertex_weights, coords: as in `from_adjacency`.

    >>> graph = from_signals({"a": [0, 1, 0, 2], "b": [7, 7, 7, 7], "c": [10, 30, 10, 50]})
    >>> graph.labels, graph.edges.tolist()
    (('a', 'b', 'c'), [[0, 2]])
    """
    values, labels, *_ = tables.read_timeline(table, "table")
    index, correlation = alike(values, min(whole(k, "k", 1), values.shape[1]))
    return from_adjacency(
        neighbor_matrix(index, correlation**2),
        symmetrize="max",
        vertex_weights=vertex_weights,
        labels=labels,
        coords=coords,
    )
