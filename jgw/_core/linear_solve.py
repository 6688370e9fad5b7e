"""Preconditioned conjugate gradients, on many systems at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere
from jgw._core.sharding import alike
from jgw._core.types import Scalar

__all__ = ["Solution", "conjugate_gradients"]


class Solution(NamedTuple):
    """Where `conjugate_gradients` stopped. All but the first field have one entry a system."""

    result: jax.Array
    gained: jax.Array  # bᵀ x, which rises to bᵀ H⁻¹ b
    error: jax.Array  # an estimate of the rest: the squared error of x in the norm of H


def conjugate_gradients(
    operator: Callable[[jax.Array], tuple[jax.Array, jax.Array]],
    precondition: Callable[[jax.Array], jax.Array],
    right: jax.Array,
    allowed: Callable[[jax.Array], jax.Array],
    max_iter: Scalar,
) -> Solution:
    """Solve ``H x = b`` from zero, along the first axis. It has no derivative.

    A system that is done stays as it is, and one with a NaN gives NaN and holds up no other.

    Args:
        operator: maps p to ``H p`` and ``R p``. The result is ``R x``, for any linear R.
        precondition: a symmetric, positive estimate of ``H⁻¹``.
        right: b.
        allowed: the error at which a system is done, given what it has gained.
        max_iter: the limit on applications of H.
    """

    def unfinished(state: tuple) -> jax.Array:
        count, found = state[:2]
        return (count <= max_iter) & anywhere(found.error > allowed(found.gained))

    def step(state: tuple) -> tuple:
        # The first step has no direction yet, so that the loop alone holds each operator.
        count, found, residual, direction, product, length = state
        image, change = jax.lax.cond(count > 0, operator, lambda p: (p, p), direction)
        active = found.error > allowed(found.gained)
        curvature = (direction * image).sum(axis=0)
        moving = active & (count > 0)
        length = jnp.where(moving, product / curvature, length)
        taken = jnp.where(moving, length, 0)[None]
        residual -= taken * image
        descent = precondition(residual)
        following = (residual * descent).sum(axis=0)
        found = Solution(
            found.result + taken * change,
            found.gained + taken[0] * product,
            jnp.where(active, abs(length) * abs(following), found.error),
        )
        direction = descent + jnp.where(moving, following / product, 0)[None] * direction
        return count + 1, found, residual, direction, following, length

    zeros, none = jnp.zeros_like(right), jnp.zeros_like(right[0])
    start = Solution(zeros, none, none + jnp.inf), right, zeros, none, none + 1
    found = jax.lax.while_loop(unfinished, step, (0, *alike(start)))[1]
    return found._replace(result=jnp.where(jnp.isnan(found.error)[None], jnp.nan, found.result))
