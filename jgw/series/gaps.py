"""Looking along time, in arrays ``(n_vertices, n_times)``."""

import jax
import jax.numpy as jnp

__all__ = ["at", "interpolate", "nearest", "running_sums", "window_sums"]


def nearest(gaps: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The times of the last and of the next reading; -1 and ``n_times`` where there is none."""
    time = jnp.arange(gaps.shape[1], dtype=jnp.int32)[None]
    last = jax.lax.cummax(jnp.where(gaps, -1, time), axis=1)
    return last, jax.lax.cummin(jnp.where(gaps, gaps.shape[1], time), axis=1, reverse=True)


def at(z: jax.Array, times: jax.Array) -> jax.Array:
    """Each vertex's values at its own ``times``, or at the table's end that is nearest."""
    return jnp.take_along_axis(z, jnp.clip(times, 0, z.shape[1] - 1), axis=1, mode="clip")


@jax.jit
def interpolate(z: jax.Array, gaps: jax.Array) -> jax.Array:
    """Straight lines across the gaps, level ones at the ends, and 0 with no reading at all."""
    z, (last, following) = jnp.where(gaps, 0, z), nearest(gaps)
    share = (jnp.arange(z.shape[1])[None] - last) / jnp.maximum(following - last, 1)
    share = jnp.where(last < 0, 1, jnp.where(following == z.shape[1], 0, share)).astype(z.dtype)
    return (1 - share) * at(z, last) + share * at(z, following)


def running_sums(z: jax.Array) -> jax.Array:
    """The sum of the values before each time, with one more time at the end."""
    return jnp.cumsum(jnp.pad(z, [(0, 0)] * (z.ndim - 1) + [(1, 0)]), axis=-1)


def window_sums(z: jax.Array, span: int) -> jax.Array:
    """The sum over the ``span`` steps around each."""
    sums, start = running_sums(z), jnp.arange(z.shape[1])[None] - span // 2
    return at(sums, start + span) - at(sums, start)
