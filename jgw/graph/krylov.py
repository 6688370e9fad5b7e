"""Block Lanczos with thick restarts, whose work is in matrix products where ARPACK's is not.

Every product is by SciPy's BLAS, as SuperLU's are: the threads of NumPy's copy would spin against
its threads. Blocks of vectors are in Fortran order, which it takes without a copy.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dgemm

__all__ = ["Operator", "project", "top_vectors"]

Operator = Callable[[np.ndarray], np.ndarray]

MAX_STEPS = 20_000
SPARE = 16  # blocks that the basis holds besides 3 k vectors, so that an inverse needs no restart
MAX_PASSES = 5  # of Gram-Schmidt; two suffice unless a block is nothing but rounding error
PANEL = 10**6  # multiplications, up to which OpenBLAS packs no operand and the cache holds both
DWARFED = 1e-8  # of the top eigenvalue, whose rounding takes half the digits of a lower one
UNMOVED = 1e-8  # a unit vector that loses less than this to a projection keeps its length


def top_vectors(
    operator: Operator, known: np.ndarray, k: int, start: np.ndarray, tolerance: Operator
) -> np.ndarray:
    """The top ``k`` eigenvectors of a positive ``operator``, besides its orthonormal ``known``.

    ``tolerance`` maps eigenvalues to the relative residuals that will do. As many copies of an
    eigenvalue are sure to be found as the random block ``start`` has columns. Those that the
    top eigenvalue dwarfs are left out, so there may be fewer than ``k``.
    """
    (n, width), known = start.shape, np.asfortranarray(known)
    room = 3 * k + SPARE * width
    basis, rayleigh = np.empty((n, room + width), order="F"), np.zeros((room, room))
    basis[:, :width] = _orthonormal(_qr(start)[0], known)
    size, coupled, due = 0, 0, 9 * k // 4 + 8 * width  # an inverse seldom takes fewer
    for _ in range(MAX_STEPS):
        last, size = slice(size, size + width), size + width
        image = project(operator(basis[:, last]), known)[0]
        image, rayleigh[coupled:size, last] = project(image, basis[:, coupled:size])
        block, leak = _qr(image)
        basis[:, size : size + width] = block = _orthonormal(block, known, basis[:, :size])
        coupled, full = last.start, size + width > room
        if size < due and not full:
            continue
        values, ritz = scipy.linalg.eigh(rayleigh[:size, :size], lower=False, driver="evd")
        values, ritz = values[::-1], ritz[:, ::-1]
        top = values[:k][values[:k] > DWARFED * values[0]]
        residuals = dgemm(1, leak, ritz[last, : len(top)]) / top
        n_left = np.count_nonzero(np.linalg.norm(residuals, axis=0) > tolerance(top))
        if not n_left:  # with their residuals, they are one step of the power method further
            return dgemm(1, basis[:, : size + width], np.vstack([ritz[:, : len(top)], residuals]))
        if full:
            kept = (size + k) // 2
            basis[:, :kept] = dgemm(1, basis[:, :size], ritz[:, :kept])
            basis[:, kept : kept + width] = block
            rayleigh = np.diag(np.pad(values[:kept], (0, room - kept)))
            size, coupled = kept, 0
            due = room  # a slow search is checked only when it restarts
        else:
            due = size + 2 * n_left + size**2 // (2 * n)  # later if a check costs more than a step
    raise RuntimeError("Lanczos did not converge.")


def project(block: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What ``block``, which is overwritten, has outside an orthonormal ``basis``, and within it."""
    within = np.empty((basis.shape[1], block.shape[1]))
    step = PANEL // block.size if 4 * block.size <= PANEL else len(basis)
    for first in range(0, basis.shape[1], step):
        panel = basis[:, first : first + step]
        within[first : first + step] = part = dgemm(1, panel, block, trans_a=True)
        block = dgemm(-1, panel, part, 1, block, overwrite_c=True)
    return block, within


def _orthonormal(block: np.ndarray, *bases: np.ndarray) -> np.ndarray:
    """An orthonormal ``block``, made orthogonal to ``bases``."""
    for _ in range(MAX_PASSES):
        lost = 0.0
        for basis in bases:
            block, within = project(block, basis)
            lost += np.square(within).sum()
        if lost < UNMOVED**2:
            return block
        block = _qr(block)[0]
    raise RuntimeError("Lanczos found no new direction.")


def _qr(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return scipy.linalg.qr(block, overwrite_a=True, mode="economic", check_finite=False)
