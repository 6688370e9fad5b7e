"""The coarsest levels of the transform as one dense matrix, for accelerators.

Those levels have little work, but cost as many launches, and as much compilation, as the finest.
So `lifting` is applied to the identity, at all of them at once, and the matrices are multiplied.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw.wavelets.transform import lifting
from jgw.wavelets.transform.lifting import Level

__all__ = ["MAX_REGIONS", "Top", "analysis", "synthesis"]

MAX_REGIONS = 256  # of a dense level: an estimate of where cubic work outgrows the launches saved
TILE = 64  # XLA would pad each factor to a multiple of this, in a launch of its own

matmul = partial(jnp.matmul, precision="highest")


class Top(NamedTuple):
    """Levels from coarse to fine, padded to one shape and stacked, and their true sizes."""

    levels: Level
    n_coarse: jax.Array
    n_fine: jax.Array


def analysis(top: Top, fine: jax.Array) -> jax.Array:
    """`lifting.analysis` by these levels."""

    def forward(level: Level, identity: jax.Array) -> jax.Array:
        return jnp.concatenate(lifting.lift(level, *lifting.haar(level, identity)))

    return _apply(_matrices(forward, top, fine), fine)


def synthesis(top: Top, coeffs: jax.Array) -> jax.Array:
    """`lifting.synthesis` by these levels."""

    def backward(level: Level, identity: jax.Array) -> jax.Array:
        a, d = identity[: len(level.inactive_share)], identity[level.active]
        return lifting.inverse_haar(level, *lifting.unlift(level, a, d))

    return _apply(_matrices(backward, top, coeffs)[::-1], coeffs)


def _matrices(step: Callable[[Level, jax.Array], jax.Array], top: Top, x: jax.Array) -> jax.Array:
    """Each level's step as a square matrix, which leaves the finer levels' details as they are."""
    row = jnp.arange(len(x) + -len(x) % TILE)
    identity = jnp.eye(len(row), dtype=x.dtype)

    def matrix(level: Level, n_coarse: jax.Array, n_fine: jax.Array) -> jax.Array:
        padding = jnp.where(row < n_coarse, 0, len(level.inactive_share) - n_coarse)
        rows = step(level, identity).at[row + padding].get(mode="clip")
        return jnp.where((row < n_fine)[:, None], rows, identity)

    return jax.vmap(matrix)(*top)


def _apply(matrices: jax.Array, x: jax.Array) -> jax.Array:
    """Their product times ``x``. Taken in pairs, it needs few launches."""
    count, size, _ = matrices.shape
    room = (1 << (count - 1).bit_length()) - count
    identity = jnp.eye(size, dtype=matrices.dtype)
    matrices = jnp.concatenate([matrices, jnp.tile(identity, (room, 1, 1))])
    while len(matrices) > 1:
        pairs = matrices.reshape(-1, 2, size, size)
        matrices = matmul(pairs[:, 0], pairs[:, 1])
    return matmul(matrices[0], jnp.pad(x, ((0, size - len(x)), (0, 0))))[: len(x)]
