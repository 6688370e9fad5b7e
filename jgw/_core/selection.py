"""The k largest of many scores, for a traced k."""

from functools import partial

import jax
import jax.numpy as jnp

from jgw._core import platforms
from jgw._core.blocks import anywhere

__all__ = ["largest", "threshold"]


def threshold(
    scores: jax.Array, k: int | jax.Array, axis: int, n_digits: int = 52
) -> tuple[jax.Array, jax.Array]:
    """A value that at least ``k`` non-negative scores reach, and how many do; as few as can be.

    It has at most ``n_digits`` binary digits. Floats order as their bit patterns do, so a CPU,
    which sorts slowly, finds it bit by bit. An accelerator would wait for the host at each bit.
    """
    width = 8 * scores.dtype.itemsize
    bits = jax.lax.bitcast_convert_type(scores, f"int{width}")
    last = max(jnp.finfo(scores.dtype).nmant - n_digits, 0)
    found, count = platforms.choose(
        bits,
        k,
        cpu=partial(_bit_by_bit, axis=axis, last=last),
        accelerator=partial(_by_sorting, axis=axis, last=last),
    )
    return jax.lax.bitcast_convert_type(found, scores.dtype), count


def _by_sorting(bits: jax.Array, k: jax.Array, axis: int, last: int) -> tuple:
    place = jnp.zeros_like(bits.max(axis, keepdims=True)) + bits.shape[axis] - k
    found = jnp.take_along_axis(jnp.sort(bits, axis, stable=False), place, axis, "clip")
    found = found >> last << last
    return found, (bits >= found).sum(axis, jnp.int32, keepdims=True)


def _bit_by_bit(bits: jax.Array, k: jax.Array, axis: int, last: int) -> tuple:
    def unsettled(state: tuple) -> jax.Array:
        bit, _, count = state
        return (bit >= last) & anywhere(count > k)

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
    count = jnp.full_like(found, bits.shape[axis], jnp.int32)
    first = jnp.array(8 * bits.dtype.itemsize - 2, bits.dtype)
    return jax.lax.while_loop(unsettled, try_bit, (first, found, count))[1:]


def largest(scores: jax.Array, k: int | jax.Array) -> jax.Array:
    """A mask of exactly the ``k`` largest of ``(n_signals, n)`` scores; on a tie, the first."""
    cut, count = threshold(scores, k, axis=1)

    def break_ties() -> jax.Array:
        tied = scores == cut
        room = k - (scores > cut).sum(axis=1, keepdims=True)
        return (scores > cut) | (tied & (jnp.cumsum(tied, axis=1) <= room))

    return jax.lax.cond(anywhere(count > k), break_ties, lambda: scores >= cut)
