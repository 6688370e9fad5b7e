"""The three graph Laplacians."""

import numpy as np
import scipy.sparse as sp

from jgw._core.checks import one_of
from jgw.graph.core import Graph, require_graph

__all__ = ["laplacian"]

KINDS = ("combinatorial", "normalized", "random_walk")


def laplacian(graph: Graph, kind: str = "combinatorial") -> sp.csr_array:
    """The Laplacian as a SciPy sparse array. An isolated vertex has a zero row in each kind.

    ``"combinatorial"`` is ``L = D - W``, ``"normalized"`` is ``D^(-1/2) L D^(-1/2)`` and
    ``"random_walk"`` is ``D^(-1) L``.

    >>> import jgw
    >>> laplacian(jgw.graph.grid(1, 2)).toarray()
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    require_graph(graph)
    one_of(kind, "kind", KINDS)
    matrix = with_zeros(graph, kind)
    matrix.eliminate_zeros()
    return matrix


def with_zeros(graph: Graph, kind: str) -> sp.csr_array:
    """`laplacian`, with an entry stored for every vertex and edge, even where it is zero."""
    matrix = sp.eye_array(graph.n_vertices, format="csr") - graph.adjacency
    matrix.sort_indices()
    matrix.data[matrix.data > 0] = graph.degrees
    if kind == "normalized":
        scale = positive_degrees(graph) ** -0.5
        matrix.data *= np.repeat(scale, np.diff(matrix.indptr))
        matrix.data *= scale[matrix.indices]
    elif kind == "random_walk":
        matrix.data /= np.repeat(positive_degrees(graph), np.diff(matrix.indptr))
    return matrix


def positive_degrees(graph: Graph) -> np.ndarray:
    """The degrees, with 1 at isolated vertices so that they can divide."""
    degrees = graph.degrees
    return np.where(degrees > 0, degrees, 1.0)
