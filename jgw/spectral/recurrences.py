"""Chebyshev recurrences of a symmetric sparse matrix ``a``, as kernels of `along_vertices`.

An ``order`` is even and traced, or None to use every coefficient.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jgw._core import sparse

__all__ = ["merge", "moments", "split", "terms", "terms_back"]


def split(operands: tuple, x: jax.Array) -> jax.Array:
    """``p_j(a) x`` for each row ``j`` of the coefficients, ``(n, block) -> (n_bands n, block)``."""
    a, coefficients, order = operands

    def absorb(bands: jax.Array, k: jax.Array, term: jax.Array) -> jax.Array:
        return bands + coefficients[:, k, None, None] * term[None]

    empty = jnp.zeros_like(x, shape=(len(coefficients), *x.shape))
    return _recurrence(a, x, _last(coefficients, order), absorb, empty)


def merge(operands: tuple, x: jax.Array) -> jax.Array:
    """``Σ_j p_j(a) x_j``, the transpose of `split`."""
    a, coefficients, order = operands
    bands = x.reshape(len(coefficients), -1, x.shape[1])

    def source(k: jax.Array) -> jax.Array | int:
        return sum(coefficients[j, k] * band for j, band in enumerate(bands))

    return _clenshaw(a, _last(coefficients, order), source)


def moments(operands: tuple, stacked: jax.Array) -> jax.Array:
    """Each ``⟨y_j, T_k(a) x⟩``, for ``x`` stacked on the ``y_j``: `split`'s other transpose."""
    a, degrees, order = operands
    parts = stacked.reshape(-1, a.shape[0], stacked.shape[1])
    x, bands = parts[0], parts[1:]

    def absorb(out: jax.Array, k: jax.Array, term: jax.Array) -> jax.Array:
        return out.at[:, k].set((bands * term[None]).sum(axis=1))

    empty = jnp.zeros_like(x, shape=(len(bands), len(degrees), x.shape[1]))
    return _recurrence(a, x, order, absorb, empty)


def terms(operands: tuple, x: jax.Array) -> jax.Array:
    """Each ``T_k(a) x``, ``(n, block) -> (n_terms n, block)``."""
    a, degrees = operands
    empty = jnp.zeros_like(x, shape=(len(degrees), *x.shape))
    return _recurrence(a, x, len(degrees) - 1, lambda out, k, term: out.at[k].set(term), empty)


def terms_back(operands: tuple, x: jax.Array) -> jax.Array:
    """The transpose of `terms`."""
    a, degrees = operands
    return _clenshaw(a, len(degrees) - 1, x.reshape(len(degrees), -1, x.shape[1]).__getitem__)


def _recurrence(
    a: sparse.Matrix, x: jax.Array, order: int | jax.Array, absorb: Callable, out: jax.Array
) -> jax.Array:
    """Fold each ``T_k(a) x`` in by ``absorb(out, k, term)``; ``T_k+1 = 2 a T_k - T_k-1``."""

    def step(k: jax.Array, carry: tuple) -> tuple:
        previous, term, out = carry
        following = jnp.where(k == 1, 1, 2) * sparse.product(a, term) - previous
        return term, following, absorb(out, k, following)

    return _loop(order, step, (jnp.zeros_like(x), x, absorb(out, 0, x)))[2].reshape(-1, x.shape[1])


def _clenshaw(a: sparse.Matrix, order: int | jax.Array, source: Callable) -> jax.Array:
    """``Σ_k T_k(a) source(k)`` by Clenshaw's recurrence, the transpose of `_recurrence`."""

    def step(i: jax.Array, carry: tuple) -> tuple:
        k, (later, term) = order - i, carry
        return term, source(k) + jnp.where(k == 0, 1, 2) * sparse.product(a, term) - later

    last = source(order)
    return _loop(order, step, (jnp.zeros_like(last), last))[1]


def _loop(order: int | jax.Array, step: Callable, start: tuple) -> tuple:
    """Steps 1 to ``order``, two at a time, so that the two latest terms swap with no copy."""
    if isinstance(order, int):
        return jax.lax.fori_loop(1, order + 1, step, start, unroll=2)
    return jax.lax.fori_loop(
        0, order // 2, lambda i, carry: step(2 * i + 2, step(2 * i + 1, carry)), start
    )


def _last(coefficients: jax.Array, order: jax.Array | None) -> int | jax.Array:
    return coefficients.shape[1] - 1 if order is None else order
