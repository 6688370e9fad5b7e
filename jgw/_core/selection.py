"""The k largest of many scores, for a traced k and without sorting, which is slow on CPUs."""

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere

__all__ = ["largest", "threshold"]


def threshold(
    scores: jax.Array, k: int | jax.Array, axis: int, n_digits: int = 52
) -> tuple[jax.Array, jax.Array]:
    """A value that at least ``k`` non-negative scores reach, and how many do; as few as can be.

    Floats order as their bit patterns do, so it is found bit by bit: the exponent, then at most
    ``n_digits`` binary digits.
    """
    width = 8 * scores.dtype.itemsize
    bits = jax.lax.bitcast_convert_type(scores, f"int{width}")

    def unsettled(state: tuple) -> jax.Array:
        bit, _, count = state
        return (bit >= max(jnp.finfo(scores.dtype).nmant - n_digits, 0)) & anywhere(count > k)

    def try_bit(state: tuple) -> tuple:
        bit, found, count = state
        trial = found | jnp.left_shift(1, bit)
        reached = (bits >= trial).sum(axis, jnp.int32, keepdims=True)
        return (
            bit - 1,
            jnp.where(reached >= k, trial, found),
            jnp.where(reached >= k, reached, count),
        )

    found = jnp.zeros_like(bits.max(axis, keepdims=True))
    count = jnp.full_like(found, scores.shape[axis], jnp.int32)
    _, found, count = jax.lax.while_loop(
        unsettled, try_bit, (jnp.array(width - 2, bits.dtype), found, count)
    )
    return jax.lax.bitcast_convert_type(found, scores.dtype), count


def largest(scores: jax.Array, k: int | jax.Array) -> jax.Array:
    """A mask of exactly the ``k`` largest of ``(n_signals, n)`` scores; on a tie, the first."""
    cut, count = threshold(scores, k, axis=1)

    def break_ties() -> jax.Array:
        tied = scores == cut
        room = k - (scores > cut).sum(axis=1, keepdims=True)
        return (scores > cut) | (tied & (jnp.cumsum(tied, axis=1) <= room))

    return jax.lax.cond(anywhere(count > k), break_ties, lambda: scores >= cut)
