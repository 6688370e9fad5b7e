"""The lowest eigenpairs of a large sparse matrix, checked before they are returned."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dgemv
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, cg, eigsh, splu

__all__ = ["lowest"]

Operator = Callable[[np.ndarray], np.ndarray]

SHIFT = 1e-14  # keeps the pivots clear of rounding; a multiple of I moves no eigenvector
RESIDUAL = 1e-8  # the most that ``|a v - λ v|`` may be
RESOLVED = 1e-6  # without an inverse, Lanczos cannot tell lower eigenvalues from one another
MAX_FILLED = 20_000  # vertices whose factors fit in memory even if they are dense


def lowest(a: sp.csr_array, known: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``k`` lowest eigenpairs of ``a``, besides its orthonormal eigenvectors ``known``.

    ``a`` is symmetric, and its other eigenvalues lie in [0, 2].
    """
    for operator, floor in _operators(a):
        with suppress(RuntimeError):  # of ARPACK, SuperLU or the checks here: try the next
            values, vectors = _search(a, operator, known, k)
            if values[-1] > floor:
                return values, vectors
    raise RuntimeError(
        f"the {k} eigenvectors of a graph of {a.shape[0]} vertices did not converge; "
        "drop its weakest edges if the weights span many orders of magnitude, or ask for fewer."
    )


def _search(
    a: sp.csr_array, operator: Operator, known: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Search the complement of what has been found until it holds nothing lower.

    Lanczos can miss copies of a repeated eigenvalue, and blurs the vectors whose eigenvalues are
    dwarfed by others. Those are left for the next round.
    """
    rng, wanted = np.random.default_rng(0), k
    values, vectors = np.zeros(0), known[:, :0]
    for _ in range(2 * k + 2):  # each round but the last gains a vector
        new = _top_vectors(operator, np.hstack([known, vectors]), wanted, 1e-9, rng)
        image = a @ new
        image -= known @ (known.T @ image)  # their own error is not held against the new ones
        found = np.einsum("ij,ij->j", new, image)
        sound = np.linalg.norm(image - new * found, axis=0) < RESIDUAL
        if not sound.any():
            break
        values = np.concatenate([values, found[sound]])
        best = np.argsort(values)[:k]
        values, vectors = values[best], np.hstack([vectors, new[:, sound]])[:, best]
        if len(values) == k:
            following = _top_vectors(operator, np.hstack([known, vectors]), 1, 1e-4, rng)[:, 0]
            if following @ (a @ following) >= values[-1] * (1 - 1e-8) - np.finfo(float).eps:
                return values, vectors
        wanted = max(1, k // 4, k - len(values))
    raise RuntimeError("Lanczos stalled.")


def _operators(a: sp.csr_array) -> Iterator[tuple[Operator, float]]:
    """Positive operators whose top eigenvectors are the lowest of ``a``, the quickest first.

    Each comes with the eigenvalue below which it is blind. Factorising takes small separators, as
    meshes and roads have. Small-world graphs would fill in, but Lanczos converges on them as they
    are, or on an iterative inverse if they have hubs.
    """
    n = a.shape[0]
    shifted = sp.csc_array(a + SHIFT * sp.eye_array(n))
    hops = dijkstra(abs(a), indices=0, unweighted=True)
    if np.bincount(hops[np.isfinite(hops)].astype(int)).max() > max(2000, 10 * np.sqrt(n)):
        if a.diagonal().min() > 0.25:
            yield (lambda x: 2.1 * x - a @ x), RESOLVED
        yield partial(_iterate, shifted, sp.diags_array(1 / shifted.diagonal())), -np.inf
        if n > MAX_FILLED:
            return
    options = {"SymmetricMode": True}
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=1, options=options)
    yield partial(factors.solve, trans="T"), -np.inf  # the same for a symmetric matrix, and quicker


def _iterate(a: sp.csc_array, jacobi: sp.dia_array, x: np.ndarray) -> np.ndarray:
    solution, failed = cg(a, x, rtol=1e-10, maxiter=5000, M=jacobi)
    if failed:
        raise RuntimeError("conjugate gradients did not converge.")
    return solution


def _top_vectors(
    operator: Operator,
    basis: np.ndarray,
    k: int,
    tol: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The top ``k`` eigenvectors of ``operator`` on the complement of an orthonormal ``basis``."""
    n, basis = len(basis), np.asfortranarray(basis)

    def project(x: np.ndarray) -> np.ndarray:
        # By ARPACK's own BLAS: the threads of NumPy's copy would spin against its threads.
        return dgemv(-1, basis, dgemv(1, basis, x, trans=1), 1, x) if basis.size else x

    deflated = LinearOperator((n, n), lambda x: project(operator(project(x))), dtype=float)
    start = project(rng.standard_normal(n))
    return eigsh(deflated, k, which="LA", v0=start, tol=tol, ncv=2 * k + 10, maxiter=2000)[1]
