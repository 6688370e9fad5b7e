"""The lowest eigenpairs of a large sparse matrix, checked before they are returned."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import cg

from jgw.graph.factors import inverse
from jgw.graph.krylov import Operator, project, top_vectors

__all__ = ["lowest"]

SHIFT = 1e-14  # keeps the pivots clear of rounding; a multiple of I moves no eigenvector
RESIDUAL = 1e-8  # the most that ``|a v - λ v|`` may be
RESOLVED = 1e-6  # without an inverse, Lanczos cannot tell lower eigenvalues from one another
MAX_FILLED = 20_000  # vertices whose factors fit in memory even if they are dense
MANY = 24  # eigenvectors, from which blocks of 4 save more in products than they add in steps
CLOSE = 200 * RESIDUAL  # Lanczos may take eigenvalues for one if they are about a residual apart


def lowest(a: sp.csr_array, known: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``k`` lowest eigenpairs of ``a``, besides its orthonormal eigenvectors ``known``.

    ``a`` is symmetric, and its other eigenvalues lie in [0, 2].
    """
    for operator, floor in _operators(a):
        with suppress(RuntimeError):  # of SuperLU, Lanczos or the checks here: try the next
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

    Lanczos can miss copies of an eigenvalue that fills its block, and cannot resolve those that
    others dwarf. Those are left for the next round.
    """
    rng, wanted, width = np.random.default_rng(0), k, 2 if k < MANY else 4
    values, vectors = np.zeros(0), known[:, :0]

    def further(count: int, width: int, tolerance: Operator) -> np.ndarray:
        start = rng.standard_normal((width, len(known))).T
        return top_vectors(operator, np.hstack([known, vectors]), count, start, tolerance)

    for _ in range(2 * k + 2):  # each round but the last gains a vector
        new = further(wanted, width, _tolerance)
        found, sound = _checked(a, known, new)
        if len(sound) == k and not len(values) and not _crowded(found, width):
            return found, new
        if not len(sound):
            break
        values = np.concatenate([values, found[sound]])
        best = np.argsort(values)[:k]
        values, vectors = values[best], np.hstack([vectors, new[:, sound]])[:, best]
        if len(values) == k:
            following = _checked(a, known, further(1, 1, lambda top: np.full_like(top, 1e-4)))[0]
            if following[0] >= values[-1] * (1 - 1e-8) - np.finfo(float).eps:
                return values, vectors
        wanted = max(1, k // 4, k - len(values))
    raise RuntimeError("Lanczos stalled.")


def _tolerance(top: np.ndarray) -> np.ndarray:
    """The relative residuals of any of the `_operators` that keep those of ``a`` within bounds."""
    return np.minimum(1e-6, RESIDUAL / 5 * top)


def _checked(a: sp.csr_array, known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Rayleigh quotients of ``new``, and the positions of those that are eigenvalues."""
    image = project(a @ new, known)[0]  # their own error is not held against the new ones
    values = np.einsum("ij,ij->j", new, image)
    image -= new * values
    return values, np.flatnonzero(np.einsum("ij,ij->j", image, image) < RESIDUAL**2)


def _crowded(values: np.ndarray, width: int) -> bool:
    """Whether ``width`` of the ascending ``values`` may be copies of one."""
    return bool((values[width - 1 :] - values[: 1 - width] < CLOSE).any())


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
    yield inverse(shifted), -np.inf


def _iterate(a: sp.csc_array, jacobi: sp.dia_array, block: np.ndarray) -> np.ndarray:
    solutions, failed = zip(
        *(cg(a, x, rtol=1e-10, maxiter=5000, M=jacobi) for x in block.T), strict=True
    )
    if any(failed):
        raise RuntimeError("conjugate gradients did not converge.")
    return np.transpose(solutions)
