"""Chebyshev recurrences of a symmetric sparse matrix ``a``, as kernels of `jgw._core.blocks`.

An ``order`` is even and traced, or None to use every coefficient. Coefficients of None stand for
the identity, which makes each term a band.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jgw._core import sparse

__all__ = ["in_entries", "merge", "moments", "split", "terms"]


def split(operands: tuple, x: jax.Array) -> jax.Array:
    """``p_j(a) x`` for each row ``j`` of the coefficients, ``(n, block) -> (n_bands n, block)``."""
    a, coefficients, order = operands

    def absorb(bands: jax.Array, k: jax.Array, term: jax.Array) -> jax.Array:
        return bands + coefficients[:, k, None, None] * term[None]

    empty = jnp.zeros_like(x, shape=(len(coefficients), *x.shape))
    bands = _recurrence(a, x, _last(coefficients, order), absorb, empty)[2]
    return bands.reshape(-1, x.shape[1])


def terms(operands: tuple, x: jax.Array) -> jax.Array:
    """Each ``T_k(a) x``, ``(n, block) -> (n_terms n, block)``."""
    a, degrees = operands
    empty = jnp.zeros_like(x, shape=(len(degrees), *x.shape))
    out = _recurrence(a, x, len(degrees) - 1, lambda out, k, term: out.at[k].set(term), empty)[2]
    return out.reshape(-1, x.shape[1])


def merge(operands: tuple, y: jax.Array) -> jax.Array:
    """``Σ_j p_j(a) y_j`` by Clenshaw's recurrence, the transpose of `split` and `terms`."""
    a, coefficients, order = operands
    last, source = _sources(coefficients, order, y.reshape(-1, a.shape[0], y.shape[1]))
    top = source(last)
    return _loop(
        last, lambda i, pair: _clenshaw(a, source, last - i, pair), (jnp.zeros_like(top), top)
    )[1]


def moments(operands: tuple, stacked: jax.Array) -> jax.Array:
    """The gradient of ``Σ_j ⟨y_j, p_j(a) x⟩`` in the coefficients, for ``x`` stacked on ``y``."""
    a, zeros, order = operands
    parts = stacked.reshape(-1, a.shape[0], stacked.shape[1])
    x, bands = parts[0], parts[1:]

    def absorb(out: jax.Array, k: jax.Array, term: jax.Array) -> jax.Array:
        return out.at[:, k].set((bands * term[None]).sum(axis=1))

    empty = jnp.zeros_like(x, shape=(*zeros.shape, x.shape[1]))
    return _recurrence(a, x, _last(zeros, order), absorb, empty)[2].sum(axis=2)


def in_entries(operands: tuple, stacked: jax.Array) -> jax.Array:
    """Its gradient in the weights of ``a``.

    That pairs each of Clenshaw's terms with the ``T_k(a) x`` before it. Those are not stored: the
    recurrence runs up to its end, and then down again beside Clenshaw's.
    """
    a, coefficients, order = operands
    parts = stacked.reshape(-1, a.shape[0], stacked.shape[1])
    last, source = _sources(coefficients, order, parts[1:])

    def step(i: jax.Array, carry: tuple) -> tuple:
        k, (term, following, pair, total) = last - i, carry
        total += jnp.where(k == 0, 1, 2) * sparse.outer(a, pair[1], term)
        return 2 * sparse.product(a, term) - following, term, _clenshaw(a, source, k, pair), total

    term, following, _ = _recurrence(a, parts[0], last, lambda *_: None, None)
    top = source(last)
    start = term, following, (jnp.zeros_like(top), top), jnp.zeros_like(a.weights)
    return _loop(last, step, start)[3]


def _recurrence(
    a: sparse.Matrix, x: jax.Array, order: int | jax.Array, absorb: Callable, out: jax.Array | None
) -> tuple:
    """The last two ``T_k(a) x``, and ``out`` with each folded in by ``absorb(out, k, term)``.

    ``T_k+1 = 2 a T_k - T_k-1``.
    """

    def step(k: jax.Array, carry: tuple) -> tuple:
        previous, term, out = carry
        following = jnp.where(k == 1, 1, 2) * sparse.product(a, term) - previous
        return term, following, absorb(out, k, following)

    return _loop(order, step, (jnp.zeros_like(x), x, absorb(out, 0, x)))


def _sources(
    coefficients: jax.Array | None, order: jax.Array | None, bands: jax.Array
) -> tuple[int | jax.Array, Callable]:
    """The last degree, and the function that gives what ``T_k(a)`` multiplies in `merge`."""
    if coefficients is None:
        return len(bands) - 1, bands.__getitem__

    def source(k: jax.Array) -> jax.Array | int:
        return sum(coefficients[j, k] * band for j, band in enumerate(bands))

    return _last(coefficients, order), source


def _clenshaw(a: sparse.Matrix, source: Callable, k: jax.Array, pair: tuple) -> tuple:
    """The step down to degree ``k`` towards ``Σ_k T_k(a) source(k)``."""
    later, term = pair
    return term, source(k) + jnp.where(k == 0, 1, 2) * sparse.product(a, term) - later


def _loop(order: int | jax.Array, step: Callable, start: tuple) -> tuple:
    """Steps 1 to ``order``, two at a time, so that the two latest terms swap with no copy."""
    if isinstance(order, int):
        return jax.lax.fori_loop(1, order + 1, step, start, unroll=2)
    return jax.lax.fori_loop(
        0, order // 2, lambda i, carry: step(2 * i + 2, step(2 * i + 1, carry)), start
    )


def _last(coefficients: jax.Array, order: jax.Array | None) -> int | jax.Array:
    return coefficients.shape[1] - 1 if order is None else order
