"""The inverse of a sparse symmetric matrix, by SuperLU's factors in minimum-degree order."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.sparse.linalg import spilu, splu

from jgw.graph.krylov import Operator

__all__ = ["inverse"]

MIN_REORDERED = 50_000  # vertices, from which cache misses cost more than `_postorder` does
# No pivoting, which would undo the order; no padding of supernodes; panels that the cache holds.
OPTIONS = {"diag_pivot_thresh": 0, "relax": 1, "panel_size": 8, "options": {"SymmetricMode": True}}


def inverse(a: sp.csc_array) -> Operator:
    """``a⁻¹`` for blocks ``(n, width)``. ``a`` has a positive diagonal, and needs no pivoting."""
    if a.shape[0] < MIN_REORDERED:
        return splu(a, "MMD_AT_PLUS_A", **OPTIONS).solve
    # SciPy gives the order only with factors. Those of a triangle, all dropped, cost little.
    upper = sp.triu(a, format="csc")
    turn = spilu(upper, np.inf, 1, "basic", "MMD_AT_PLUS_A", **OPTIONS).perm_c
    order = _postorder(upper.tocoo(), turn)
    solve, back = splu(a[order][:, order], "NATURAL", **OPTIONS).solve, np.argsort(order)
    return lambda block: solve(block.T.take(order, axis=1).T).T.take(back, axis=1).T


def _postorder(edges: sp.coo_array, turn: np.ndarray) -> np.ndarray:
    """An order with the same fill as eliminating each vertex at its ``turn``, but region by region.

    Minimum degree sweeps the whole graph again and again. Here each subtree of its elimination tree
    is kept together. That tree records how regions join as the vertices come in, by their turns.
    """
    n, ends = len(turn), (turn[edges.row], turn[edges.col])
    late, early = np.maximum(*ends), np.minimum(*ends)
    forest = minimum_spanning_tree(sp.csr_array((late + 1.0, (late, early)), (n, n)))
    joins = sp.tril(forest + forest.T, format="csr").tocoo()
    top, first, following = list(range(n)), list(range(n)), [-1] * n  # a region is a linked list
    for vertex, region in zip(joins.row.tolist(), joins.col.tolist(), strict=True):
        while top[region] != region:
            top[region] = region = top[top[region]]
        top[region], following[region], first[vertex] = vertex, first[vertex], first[region]
    order = []
    for vertex in (first[root] for root in range(n) if top[root] == root):
        while vertex >= 0:
            order.append(vertex)
            vertex = following[vertex]
    return np.argsort(turn)[order]
