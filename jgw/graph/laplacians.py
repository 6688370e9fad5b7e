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
    matrix = sp.diags_array(graph.degrees) - graph.adjacency
    if kind == "normalized":
        scale = sp.diags_array(positive_degrees(graph) ** -0.5)
        matrix = scale @ matrix @ scale
    elif kind == "random_walk":
        matrix = sp.diags_array(1 / positive_degrees(graph)) @ matrix
    return sp.csr_array(matrix)


def positive_degrees(graph: Graph) -> np.ndarray:
    """The degrees, with 1 at isolated vertices so that they can divide."""
    degrees = graph.degrees
    return np.where(degrees > 0, degrees, 1.0)
