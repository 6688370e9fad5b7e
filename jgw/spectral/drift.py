"""How a response changes with its parameters and the eigenvalue, for the sake of derivatives.

A response can be far smoother than its derivative, as a learned one that starts constant is. In
reverse mode the derivative is not known until after the recurrence has run, so one is tried here.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced
from jgw._core.types import Arrays

__all__ = ["drift", "slope"]


def drift(
    sample: Callable[[jax.Array], jax.Array], values: jax.Array, gains: jax.Array
) -> jax.Array:
    """The derivative of ``gains = sample(values)`` along a random change of what it closes over.

    It is NaN if it cannot be found, which costs time in derivatives and never accuracy.
    """
    return _or_nan(_in_parameters, sample, values, gains)


def slope(
    sample: Callable[[jax.Array], jax.Array], values: jax.Array, gains: jax.Array
) -> jax.Array:
    """Their derivative in the eigenvalue, scaled to ``[-1, 1]``. It is NaN as `drift` is."""
    return _or_nan(_in_values, sample, jax.lax.stop_gradient(values), gains)


def _or_nan(find: Callable, sample: Callable, values: jax.Array, gains: jax.Array) -> jax.Array:
    try:
        return find(sample, values)
    except Exception:  # it is the user's code, which may branch on a value or call the host
        return jnp.full_like(gains, jnp.nan)


def _traced(function: Callable, *args: jax.Array) -> Arrays:
    closed = jax.make_jaxpr(function)(*args)
    if closed.effects or "custom_vjp" in str(closed):  # the latter would fail only when compiled
        raise TypeError("forward mode cannot repeat this response.")
    return closed


def _in_values(sample: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    closed = _traced(sample, values)
    held = partial(jax.core.eval_jaxpr, closed.jaxpr, jax.lax.stop_gradient(closed.consts))
    return _mended(jax.jvp(held, (values,), (jnp.full_like(values, values[-1] / 2),))[1][0])


@jax.jit
def _mended(slope: jax.Array) -> jax.Array:
    """A smooth function of ``√λ`` gives ``0 / 0`` at zero, but the next node is very near."""
    return slope.at[..., 0].set(
        jnp.where(jnp.isfinite(slope[..., 0]), slope[..., 0], slope[..., 1])
    )


def _in_parameters(sample: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    closed = _traced(lambda: sample(values))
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
