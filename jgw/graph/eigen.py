"""The lowest eigenpairs of a Laplacian, right on disconnected graphs and repeated eigenvalues."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg.blas import dgemv
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, cg, eigsh, splu

from jgw._core.checks import one_of, whole
from jgw.graph.core import Graph, components, require_graph, split
from jgw.graph.laplacians import KINDS, laplacian, positive_degrees

__all__ = ["eigenpairs"]

MAX_ENTRIES = 20_000**2  # of the eigenvectors: 3.2 GB in float64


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
        shifted = a.toarray() + 3 * np.outer(null, null)
        subset = (0, k - 1) if 4 * k < n else None
        values, vectors = scipy.linalg.eigh(shifted, subset_by_index=subset, overwrite_a=True)
        return values[:k] * unit, vectors[:, :k]

    # Lanczos can miss copies of a repeated eigenvalue, so search the complement of what has been
    # found until it holds nothing lower.
    operator, rng = _lowest_to_top(a), np.random.default_rng(0)
    values, basis, wanted = np.zeros(0), null[:, None], k
    while True:
        new = _top_vectors(operator, basis, wanted, 1e-9, rng)
        values = np.concatenate([values, _rayleigh(a, new)])
        best = np.argsort(values)[:k]
        values, basis = values[best], np.hstack([basis, new])[:, [0, *best + 1]]
        following = _rayleigh(a, _top_vectors(operator, basis, 1, 1e-4, rng))
        if following >= values[-1] * (1 - 1e-8) - 1e-14:
            return values * unit, basis[:, 1:]
        wanted = max(1, k // 4)


def _rayleigh(a: sp.csr_array, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", vectors, a @ vectors)


def _lowest_to_top(a: sp.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """A positive operator whose top eigenvectors are the lowest of ``a``: its inverse, mostly.

    Factorising takes small separators, as meshes and roads have. Small-world graphs would fill
    in, but Lanczos converges on them as they are, or on an iterative inverse if they have hubs.
    """
    shifted = sp.csc_array(a + 1e-10 * sp.diags_array(a.diagonal()))
    hops = dijkstra(abs(a), indices=0, unweighted=True)
    if np.bincount(hops.astype(int)).max() > max(2000, 10 * np.sqrt(len(hops))):
        if a.diagonal().min() > 0.25:
            return lambda x: 2.1 * x - a @ x
        jacobi = sp.diags_array(1 / a.diagonal())
        return lambda x: cg(shifted, x, rtol=1e-10, maxiter=5000, M=jacobi)[0]
    options = {"SymmetricMode": True}
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=1, options=options)
    return partial(factors.solve, trans="T")  # the same for a symmetric matrix, and quicker


def _top_vectors(
    operator: Callable[[np.ndarray], np.ndarray],
    basis: np.ndarray,
    k: int,
    tol: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The top ``k`` eigenvectors of ``operator`` on the complement of an orthonormal ``basis``."""
    n, basis = len(basis), np.asfortranarray(basis)

    def project(x: np.ndarray) -> np.ndarray:
        # By ARPACK's own BLAS: the threads of NumPy's copy would spin against its threads.
        return dgemv(-1, basis, dgemv(1, basis, x, trans=1), 1, x)

    deflated = LinearOperator((n, n), lambda x: project(operator(project(x))), dtype=float)
    start = project(rng.standard_normal(n))
    return eigsh(deflated, k, which="LA", v0=start, tol=tol, ncv=2 * k + 10, maxiter=2000)[1]
