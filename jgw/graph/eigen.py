"""The lowest eigenpairs of a Laplacian, right on disconnected graphs and repeated eigenvalues."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg.blas import dger

from jgw._core.checks import one_of, whole
from jgw.graph.core import Graph, components, require_graph, split
from jgw.graph.lanczos import lowest
from jgw.graph.laplacians import KINDS, laplacian, positive_degrees

__all__ = ["eigenpairs"]

MAX_ENTRIES = 20_000**2  # of the eigenvectors: 3.2 GB in float64
TINY = 1e-10  # of the largest diagonal entry: rounding shows in the digits of a lower eigenvalue


def eigenpairs(
    graph: Graph, k: int | None = None, *, kind: str = "combinatorial"
) -> tuple[np.ndarray, np.ndarray]:
    """The ``k`` lowest eigenvalues of a Laplacian, ascending, and their eigenvectors.

    Each component is solved alone, and has one eigenvalue of exactly zero. Eigenvectors are
    orthonormal (under the degrees for ``"random_walk"``), the same on every run, and signed so
    that the largest entry is positive.

    Args:
        graph: the graph.
        k: how many, by default all. ``k * n_vertices`` may be at most 4e8.
        kind: as in `laplacian`.

    Returns:
        Values ``(k,)`` and vectors ``(n_vertices, k)``.

    Raises:
        RuntimeError: if no solver converges.

    >>> import jgw
    >>> eigenpairs(jgw.graph.grid(1, 3))[0].round(6)
    array([0., 1., 3.])
    """
    require_graph(graph)
    one_of(kind, "kind", KINDS)
    n = graph.n_vertices
    k = n if k is None else whole(k, "k", 1, n)
    if k * n > MAX_ENTRIES:
        raise ValueError(
            f"{k} eigenvectors of {n} vertices would take {8e-9 * k * n:.0f} GB; ask for a smaller "
            "k, or take the Chebyshev route (jgw.spectral.chebyshev), which needs none."
        )
    mass = np.ones(n) if kind == "combinatorial" else positive_degrees(graph)
    component = components(graph)
    volume = np.bincount(component, mass)
    constant = (component[:, None] == np.arange(min(k, len(volume)))) / np.sqrt(volume[:k])
    values, vectors = nonzero_eigenpairs(graph, mass, k - constant.shape[1])
    vectors = np.hstack([constant, vectors])
    if kind == "normalized":
        vectors *= np.sqrt(mass)[:, None]
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(k)])
    return np.concatenate([np.zeros(constant.shape[1]), values]), vectors


def nonzero_eigenpairs(graph: Graph, mass: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``k`` lowest solutions of ``(D - W) ξ = λ diag(mass) ξ``, constant ones left out."""
    scale = sp.diags_array(mass**-0.5)
    found = []
    for vertices, block in (
        split(sp.csr_array(scale @ laplacian(graph) @ scale), graph.degrees > 0) if k else ()
    ):
        null = np.sqrt(mass[vertices] / mass[vertices].sum())
        values, own = _solve_connected(block, null, min(k, len(vertices) - 1))
        found += [(value, vertices, vector) for value, vector in zip(values, own.T, strict=True)]
    found = sorted(found, key=lambda pair: pair[0])[:k]
    vectors = np.zeros((len(found), graph.n_vertices))
    for row, (_, vertices, vector) in zip(vectors, found, strict=True):
        row[vertices] = vector
    return np.array([max(value, 0.0) for value, _, _ in found]), vectors.T / np.sqrt(mass)[:, None]


def _solve_connected(a: sp.csr_array, null: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``k`` lowest eigenpairs of ``a`` that are orthogonal to its null vector."""
    n = len(null)
    unit = a.diagonal().max()  # all eigenvalues lie in [0, 2 * unit]
    a = a / unit
    if n <= max(500, 12 * k):
        shifted = dger(3, null, null, a=a.toarray(order="F"), overwrite_a=True)
        how = {"subset_by_index": (0, k - 1)} if 4 * k < n else {"driver": "evd"}
        values, vectors = scipy.linalg.eigh(shifted, overwrite_a=True, **how)
        values, vectors = values[:k], vectors[:, :k]
    else:
        values, vectors = lowest(a, null[:, None], k)
    if (tiny := values < TINY).any():
        values[tiny], vectors[:, tiny] = _refine(a, null, vectors[:, tiny])
    return values * unit, vectors


def _refine(a: sp.csr_array, null: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs within ``span``, from differences along the edges, which do not cancel."""
    edges, level = sp.triu(a, 1, format="coo"), span / null[:, None]
    weights = -edges.data * null[edges.row] * null[edges.col]
    slopes = np.sqrt(weights)[:, None] * (level[edges.row] - level[edges.col])
    _, roots, rotation = np.linalg.svd(slopes, full_matrices=False)
    return roots[::-1] ** 2, span @ rotation[::-1].T
