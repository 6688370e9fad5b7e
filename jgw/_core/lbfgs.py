"""L-BFGS, and the only place that touches jaxopt.

The loop below edits ``gamma`` and ``rho_history`` in jaxopt's state, whose meaning jaxopt does not
promise to keep. So ``pyproject.toml`` pins jaxopt to the version that this was written for.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.sharding import alike
from jgw._core.types import Arrays

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import jaxopt  # announces on import that it is unmaintained

__all__ = ["Minimum", "minimize"]

_LEAST_STEP = 1e-6  # backtracking that goes below this has reached the rounding error


class Minimum(NamedTuple):
    """Where a minimisation ended."""

    params: jax.Array
    loss: jax.Array
    iterations: jax.Array
    converged: jax.Array


def minimize(
    loss: Callable[[jax.Array], jax.Array],
    start: jax.Array,
    max_iter: int | jax.Array,
    tol: float,
    history: int = 6,
) -> Minimum:
    """Minimise a positive ``loss`` with autodiff gradients.

    It has converged when the loss falls by less than the fraction ``tol`` in an iteration, on a
    running average. Unlike a test on the gradient, that does not depend on the scale of the loss.
    It keeps ``history`` pairs of curvature estimates; more cost time and save few iterations.

    The loop backtracks by itself, so that ``loss`` is compiled once: jaxopt's line searches
    compile it three to five times. The loss never ends above its start.
    """

    def converged(search: _Search) -> jax.Array:
        return (search.gain <= tol) | (search.step < _LEAST_STEP)

    def unfinished(search: _Search) -> jax.Array:
        return (search.state.iter_num <= max_iter) & ~converged(search)

    def iterate(search: _Search) -> _Search:
        params, state, step, gain = search
        solver = jaxopt.LBFGS(loss, stepsize=lambda _: step, history_size=history)
        moved, new = solver.update(params, state)
        # Without a measured, positive curvature, aim at a tenth off the loss.
        gamma = jnp.where(new.gamma > 0, new.gamma, 0.1 * new.value / (new.error**2 + 1e-30))
        new = new._replace(gamma=gamma, rho_history=jnp.maximum(new.rho_history, 0))
        progress = jnp.where(new.error > 0, 0.6 * gain + 0.4 * (1 - new.value / state.value), 0)
        accepted = alike(_Search(moved, new, jnp.ones_like(step), progress))
        return jax.lax.cond(
            new.value <= state.value, lambda: accepted, lambda: search._replace(step=step / 3)
        )

    # The first iteration moves nowhere, from an infinite loss, and so evaluates the start.
    unknown = jaxopt.LBFGS(
        lambda p: jnp.full((), jnp.inf, p.dtype), stepsize=1.0, history_size=history
    )
    one = jnp.ones((), start.dtype)
    end = jax.lax.while_loop(
        unfinished, iterate, alike(_Search(start, unknown.init_state(start), one, one))
    )
    loss_at_end, iterations = end.state.value, jnp.maximum(end.state.iter_num - 1, 0)
    return Minimum(end.params, loss_at_end, iterations, converged(end) & jnp.isfinite(loss_at_end))


class _Search(NamedTuple):
    params: jax.Array
    state: Arrays
    step: jax.Array
    gain: jax.Array
