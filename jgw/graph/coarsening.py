"""Coarser graphs: algebraic multigrid (AMG) aggregation and Kron reduction.

Edwards and Xie (2016) pool with both. The formulas here are reconstructed; see ``docs/nn.md``.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from jgw._core.checks import scalar
from jgw.graph.builders import from_adjacency
from jgw.graph.core import Graph, components, split
from jgw.graph.laplacians import laplacian, positive_degrees

__all__ = ["Coarsening", "amg", "kron"]

MAX_SEEDS = 8  # that interpolate one vertex
MAX_LINKS = 32  # that a coarse vertex insists on; it keeps those that others insist on too
MAX_KRON = 5000  # vertices in a component, as the reduced graph is dense


class Coarsening(NamedTuple):
    """One step from a graph to a smaller one."""

    graph: Graph
    kept: np.ndarray  # (n_coarse,) the fine vertex that each coarse one stands for
    restriction: sp.csr_array  # (n_coarse, n_fine), each row summing to 1


def amg(graph: Graph, rng: np.random.Generator, *, beta: float = 0.05) -> Coarsening:
    """Aggregate vertices round seeds.

    Vertices are visited in random order, hubs first. One becomes a seed if its weight to the
    seeds so far is at most ``beta`` times its degree. The projection ``P`` spreads every other
    vertex over its seeds by weight. The coarse graph is ``PᵀWP``, and the restriction is ``Pᵀ``
    with its rows scaled to sum to 1.

    >>> import jgw
    >>> amg(jgw.graph.cycle(3), np.random.default_rng(0)).restriction.toarray().round(2)
    array([[0.33, 0.33, 0.33]])
    """
    w = graph.adjacency
    seeds = _seeds(graph, rng, scalar(beta, "beta", 0, 0.99))
    own, to_seeds = sp.eye_array(len(seeds), format="csr")[:, seeds], w[:, seeds]
    others = _with_data(to_seeds, to_seeds.data * np.repeat(~seeds, np.diff(to_seeds.indptr)))
    projection = _unit_rows(_strongest(own + others, MAX_SEEDS))
    coarse = from_adjacency(projection.T.tocsr() @ (w @ projection), symmetrize="max")
    if (strongest := _strongest(coarse.adjacency, MAX_LINKS)) is not coarse.adjacency:
        coarse = from_adjacency(strongest, symmetrize="max")
    return Coarsening(coarse, np.flatnonzero(seeds), _unit_rows(projection.T))


def kron(graph: Graph) -> Coarsening:
    """Eliminate the vertices where each component's top eigenvector of ``D - W`` is negative.

    The coarse Laplacian is the Schur complement ``L_KK - L_KE L_EE⁻¹ L_EK``, which preserves the
    effective resistances between the kept vertices. A signal restricts to its values on them.

    >>> import jgw
    >>> kron(jgw.graph.cycle(4)).graph.adjacency.toarray().round(6)
    array([[0., 1.],
           [1., 0.]])
    """
    sizes = np.bincount(components(graph))
    if sizes.max() > MAX_KRON:
        raise ValueError(
            f"Kron reduction makes a dense graph, so it takes components of up to {MAX_KRON} "
            f"vertices, not {sizes.max()}; use method='amg'."
        )
    kept, blocks = [], []
    for vertices, part in split(laplacian(graph)):
        block = part.toarray()
        top = scipy.linalg.eigh(block, subset_by_index=[len(block) - 1] * 2)[1][:, 0]
        keep = top * top[abs(top).argmax()] >= 0
        across = block[~keep][:, keep]
        reduced = block[keep][:, keep] - across.T @ np.linalg.solve(block[~keep][:, ~keep], across)
        kept.append(vertices[keep])
        blocks.append(sp.coo_array(np.maximum(-reduced, 0)))
    index = np.concatenate(kept)
    coarse = from_adjacency(sp.block_diag(blocks), symmetrize="mean")
    return Coarsening(coarse, index, sp.eye_array(graph.n_vertices, format="csr")[index])


def _seeds(graph: Graph, rng: np.random.Generator, beta: float) -> np.ndarray:
    """The seeds of the one-by-one visit, found in vectorised rounds."""
    # A hub would take over several neighbours. Were those seeds instead, a star would not shrink.
    hub = graph.adjacency @ (1 / positive_degrees(graph)) > 3
    turn = rng.permutation(graph.n_vertices) - graph.n_vertices * hub
    w = graph.adjacency
    before = turn[w.indices] < np.repeat(turn, np.diff(w.indptr))
    earlier = _with_data(w, w.data * before)
    limit = beta * graph.degrees
    seeds, undecided = np.zeros(graph.n_vertices, bool), np.ones(graph.n_vertices, bool)
    while undecided.any():
        seeds |= undecided & (earlier @ (seeds | undecided) <= limit)
        undecided &= ~seeds & (earlier @ seeds <= limit)
    return seeds


def _strongest(matrix: sp.csr_array, count: int) -> sp.csr_array:
    """The ``count`` largest entries of each row; ``matrix`` itself if no row has more."""
    lengths = np.diff(matrix.indptr)
    if lengths.max() <= count:
        return matrix
    long = np.flatnonzero(np.repeat(lengths > count, lengths))
    rows = np.repeat(np.arange(len(lengths)), lengths)[long]
    order = long[np.lexsort((-matrix.data[long], rows))]
    data = matrix.data.copy()
    data[order[long - matrix.indptr[rows] >= count]] = 0
    return _with_data(matrix, data)


def _unit_rows(matrix: sp.sparray) -> sp.csr_array:
    return sp.csr_array(sp.diags_array(1 / matrix.sum(axis=1)) @ matrix)


def _with_data(matrix: sp.csr_array, data: np.ndarray) -> sp.csr_array:
    """A matrix with other values at the same places, of which the zeros are dropped."""
    changed = sp.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    changed.eliminate_zeros()
    return changed
