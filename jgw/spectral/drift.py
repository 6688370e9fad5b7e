"""How a response changes with its parameters, which sets the order of its derivatives.

A response can be far smoother than its derivative, as a learned one that starts constant is. In
reverse mode the derivative is not known until after the recurrence has run, so one is tried here.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced

__all__ = ["drift"]


def drift(
    sample: Callable[[jax.Array], jax.Array], values: jax.Array, gains: jax.Array
) -> jax.Array:
    """The derivative of ``gains = sample(values)`` along a random change of what it closes over.

    It is NaN if it cannot be found, which costs time in derivatives and never accuracy.
    """
    try:
        return _derivative(sample, values)
    except Exception:  # it is the user's code, which may branch on a value or call the host
        return jnp.full_like(gains, jnp.nan)


def _derivative(sample: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    closed = jax.make_jaxpr(lambda: sample(values))()
    if closed.effects or "custom_vjp" in str(closed):  # the latter would fail only when compiled
        raise TypeError("forward mode cannot repeat this response.")
    consts, rng = jax.lax.stop_gradient(closed.consts), np.random.default_rng(0)
    moving = {
        i: consts[i]
        for i, const in enumerate(closed.consts)
        if is_traced(const) and const is not values and jnp.issubdtype(const.dtype, jnp.floating)
    }

    def of_moving(moved: dict[int, jax.Array]) -> jax.Array:
        return jax.core.eval_jaxpr(closed.jaxpr, [moved.get(i, c) for i, c in enumerate(consts)])[0]

    def direction(value: jax.Array) -> jax.Array:
        return jnp.zeros_like(value) + rng.normal(size=value.shape).astype(value.dtype)

    return jax.jvp(of_moving, (moving,), (jax.tree.map(direction, moving),))[1]
