"""The paper's inpainting (Rustamov and Guibas 2013, §5): least squares with an L1 penalty."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere
from jgw._core.checks import pass_nan
from jgw._core.linear_solve import conjugate_gradients
from jgw._core.sharding import alike
from jgw._core.types import Scalar
from jgw.wavelets.gaussian.posterior import DOUBLE_PRECISION
from jgw.wavelets.model import Wavelets
from jgw.wavelets.multiscale import levels, synthesis

__all__ = ["LASSO_ITER", "lasso"]

LASSO_ITER = 50_000  # small penalties on few readings take thousands
TOL = 0.01  # of the penalty: by how much a coefficient may miss its condition of optimality
LEAST_PENALTY = 1e-3  # that the tolerance is taken of
POWER_STEPS = 20  # that bound the curvature, from below
MARGIN = 0.9  # on the step, for what they miss


def lasso(
    w: Wavelets, y: jax.Array, seen: jax.Array, penalty: Scalar, max_level: int, max_iter: int
) -> tuple[jax.Array, jax.Array]:
    """One signal from readings ``y`` of mean zero, and whether the solver converged.

    The unknowns z are the coefficients times their atoms' norms.
    """

    def forward(w: Wavelets, z: jax.Array) -> jax.Array:
        return synthesis(w, (levels(w) <= max_level) * z / w.statistics.atom_norm.astype(z.dtype))

    def pull(w: Wavelets, y: jax.Array, z: jax.Array) -> jax.Array:
        fitted, backward = jax.vjp(partial(forward, w), z)
        return backward(y - seen * fitted)[0]

    zeros, norm = jnp.zeros_like(y), w.statistics.atom_norm.astype(y.dtype)
    most = abs(norm * pull(w, y, zeros)).max() / norm  # the penalty that makes every detail zero
    cut, slack = (most * penalty).at[0].set(0), TOL * jnp.maximum(penalty, LEAST_PENALTY) * most
    fixed = jax.lax.stop_gradient
    found, converged = _fista(partial(pull, fixed(w)), fixed(y), fixed(cut), fixed(slack), max_iter)

    def imbalance(z: jax.Array) -> jax.Array:  # zero at the solution, which gives its derivative
        active = found != 0
        return jnp.where(active, cut * jnp.sign(found) - pull(w, y, active * z), z)

    def solve(system: Callable, right: jax.Array) -> jax.Array:
        share = jnp.finfo(y.dtype).eps
        return conjugate_gradients(
            lambda p: (system(p), p), lambda r: r, right, lambda gained: share * gained, max_iter
        ).result

    linear_solve = partial(jax.lax.custom_linear_solve, solve=solve, symmetric=True)
    z = jax.lax.custom_root(imbalance, found, lambda _, z: z, linear_solve)
    return pass_nan(forward(w, z), penalty), converged


def _fista(
    pull: Callable, y: jax.Array, cut: jax.Array, slack: jax.Array, max_iter: int
) -> tuple[jax.Array, jax.Array]:
    """FISTA (Beck and Teboulle 2009), restarted when it turns back (O'Donoghue and Candès 2015)."""
    zeros, strict = jnp.zeros_like(y), DOUBLE_PRECISION if y.dtype == jnp.float64 else 1

    def power(v: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        v = pull(zeros, -v)
        norm = jnp.sqrt((v**2).sum() + jnp.finfo(v.dtype).tiny)
        return v / norm, norm

    start = alike((jnp.cos(jnp.arange(len(y), dtype=y.dtype) ** 2), y))[0]
    step = MARGIN / jax.lax.scan(power, start, length=POWER_STEPS)[1][-1]

    def iterate(state: tuple) -> tuple:
        count, run, z, previous, miss = state
        ahead = z + run / (run + 3) * (z - previous)
        moved = ahead + step * pull(y, ahead)
        moved -= jnp.clip(moved, -step * cut, step * cut)
        run = jnp.where(((moved - ahead) * (moved - z)).sum() < 0, 0, run + 1)
        new = run, moved, z, abs(moved - ahead) / step
        return count + 1, *jax.tree.map(
            partial(jnp.where, (miss > strict * slack).any()), new, state[1:]
        )

    def unfinished(state: tuple) -> jax.Array:
        return (state[0] < max_iter) & anywhere(state[-1] > strict * slack)

    state = jax.lax.while_loop(unfinished, iterate, (0, zeros[0], zeros, zeros, zeros + jnp.inf))
    return state[2], ~(state[-1] > slack).any()
