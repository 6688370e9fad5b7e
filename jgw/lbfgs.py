"""L-BFGS, and the only place that touches jaxopt."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import jaxopt  # announces on import that it is unmaintained

__all__ = ["Minimum", "minimize"]


class Minimum(NamedTuple):
    """Where a minimisation ended."""

    params: jax.Array
    loss: jax.Array
    iterations: jax.Array
    converged: jax.Array


def minimize(
    loss: Callable[[jax.Array], jax.Array], start: jax.Array, max_iter: int | jax.Array, tol: float
) -> Minimum:
    """Minimise a positive ``loss`` with autodiff gradients.

    It has converged when the loss falls by less than the fraction ``tol`` in an iteration, on a
    running average. Unlike a test on the gradient, that does not depend on the scale of the loss.
    """
    solver = jaxopt.LBFGS(loss, history_size=8, implicit_diff=False, maxls=12)

    def unfinished(carry: tuple) -> jax.Array:
        _, state, gain = carry
        return (state.iter_num < max_iter) & (gain > tol) & (state.error > 0)

    def iterate(carry: tuple) -> tuple:
        params, state, gain = carry
        params, new = solver.update(params, state)
        return params, new, 0.6 * gain + 0.4 * (1 - new.value / state.value)

    state = solver.init_state(start)
    gain = 0 * state.value + 100 * tol
    params, state, gain = jax.lax.while_loop(unfinished, iterate, (start, state, gain))
    return Minimum(params, state.value, state.iter_num, (gain <= tol) | (state.error == 0))
