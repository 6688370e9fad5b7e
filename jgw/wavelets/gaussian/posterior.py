"""Conditioning on readings y with noise of variance n, in whichever form suits the mask.

- The precision form solves ``(Q + 1/n) z = y / n`` for the vertices that are not known exactly.
- The covariance form solves ``(K + n) α = y`` on the readings, and ``z = K α``.

They agree, and the first is quicker unless readings are few. Arrays are in units of the prior's
scale, and ``(n_signals, n_vertices)`` outside the solver.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.blocks import block_size, map_blocks, row_by_row
from jgw._core.linear_solve import conjugate_gradients
from jgw._core.sharding import alike
from jgw._core.types import Scalar
from jgw.wavelets.gaussian import operators
from jgw.wavelets.gaussian.preconditioner import smoother
from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import plan

__all__ = ["MAX_ITER", "Readings", "condition"]

MAX_ITER = 500  # over ten times what a large hole takes in float32
SPARSE = 0.12  # the share of readings at which the two forms take equally many iterations

# The solver's error is measured in the posterior's deviations, as it adds to what is unknown.
MEAN_ERROR = 0.03  # on average over the unknowns
TOTAL_ERROR = 0.5  # if it lay in one direction alone, as it may in a large hole
SMALL_GRAPH = 4096  # vertices, below which iterations are cheap and the total shrinks with the size
DERIVATIVE_ERROR = 3e-4  # relative, as a derivative has no posterior
DOUBLE_PRECISION = 1e-7  # what is left of each of those in float64, as far as `MAX_ITER` allows


class Readings(NamedTuple):
    """What is known of each signal, but for the values."""

    familiar: jax.Array  # (n_signals,)
    seen: jax.Array
    noise: jax.Array  # (n_signals, 1)

    @property
    def free(self) -> jax.Array:
        """Where the value is not known exactly."""
        return ~self.seen | (self.noise != 0)

    @property
    def weight(self) -> jax.Array:
        """``1 / n`` at the noisy readings, and 0 elsewhere."""
        return jnp.where(self.seen & self.free, 1 / jnp.where(self.noise == 0, 1, self.noise), 0)


@jax.custom_jvp
def condition(
    w: Wavelets, readings: Readings, y: jax.Array, max_iter: Scalar
) -> tuple[jax.Array, jax.Array]:
    """The posterior mean z, and whether each signal's solve converged. y is 0 where not seen.

    Exact readings come back to within the solver's error.
    """
    return row_by_row(partial(_solve_blocks, False), (w, max_iter), *readings, y)


@condition.defjvp
def _condition_jvp(primals: tuple, tangents: tuple) -> tuple:
    """Implicit differentiation of the precision form, whose unknown is ``z - y``."""
    w, readings, y, max_iter = primals
    z, converged = condition(*primals)

    def imbalance(w: Wavelets, readings: Readings, x: jax.Array, shift: jax.Array) -> jax.Array:
        pull = operators.precision(w, readings.familiar, x + shift) + readings.weight * shift
        return jnp.where(readings.free, pull, 0)

    def system(shift: jax.Array) -> jax.Array:
        return imbalance(w, readings, jnp.zeros_like(y), jnp.where(readings.free, shift, 0))

    def solve(_: object, right: jax.Array) -> jax.Array:
        shift, converged = row_by_row(partial(_solve_blocks, True), (w, max_iter), *readings, right)
        return jnp.where(converged[:, None], shift, jnp.nan)

    change = jax.jvp(partial(imbalance, shift=z - y), primals[:3], tangents[:3])[1]
    shift = jax.lax.custom_linear_solve(system, change, solve, symmetric=True)
    return (z, converged), (tangents[2] - shift, jnp.zeros(converged.shape, jax.dtypes.float0))


def _solve_blocks(forced: bool, shared: tuple, *rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    (w, max_iter), rows = alike((shared, rows))
    n = w.n_vertices

    def of_block(familiar: jax.Array, seen: jax.Array, noise: jax.Array, y: jax.Array) -> tuple:
        seen, y = (plan.by_region(w.transform, a.T) for a in (seen, y))
        z, converged = _solve(w, Readings(familiar, seen, noise.T), y, forced, max_iter)
        return plan.by_vertex(w.transform, z).T, converged

    return map_blocks(of_block, *rows, size=block_size(n) // 2, work=12 * n + w.n_links)


def _solve(
    w: Wavelets, readings: Readings, y: jax.Array, forced: bool, max_iter: Scalar
) -> tuple[jax.Array, jax.Array]:
    """`condition` on columns, or if ``forced`` the precision form with y as its right side."""
    familiar, seen, noise = readings
    n_seen = seen.sum(axis=0, dtype=y.dtype)
    sparse = (n_seen < SPARSE * len(y)).all() & (not forced)
    unknown = jnp.where(sparse, seen, readings.free)
    diagonal = jnp.where(sparse, noise, readings.weight)
    precision = partial(operators.precision_kernel, w, familiar)
    covariance = partial(operators.covariance_kernel, w, familiar)

    def operator(p: jax.Array) -> tuple[jax.Array, jax.Array]:
        image = jax.lax.cond(sparse, covariance, precision, p)
        return jnp.where(unknown, image, 0) + diagonal * p, jnp.where(sparse, image, p)

    # The same system in the tree's likeness, where a vertex adds a step of its own to the rest.
    own, *above = (
        operators.chosen(1 / stiffness.astype(y.dtype), familiar)
        for stiffness in w.statistics.stiffness
    )
    information = jnp.where(seen, 1 / (own + noise), 0)
    coupling = jnp.where(sparse, information, jnp.where(seen, noise * information, 1))
    smooth = smoother(w.tree, above, information)

    def precondition(r: jax.Array) -> jax.Array:
        common = smooth(coupling * r)
        return coupling * jnp.where(sparse, r - common, own * r + common)

    if forced:
        start, right, energy = jnp.zeros_like(y), jnp.where(unknown, y, 0), jnp.zeros_like(n_seen)
        share = jnp.full_like(n_seen, DERIVATIVE_ERROR**2)
    else:
        pull = jax.lax.cond(sparse, jnp.zeros_like, precision, y)
        start, energy = jnp.where(sparse, 0, y), (y * pull).sum(axis=0)
        right = jnp.where(sparse, y, jnp.where(unknown, -pull, 0))
        n_doubts = jnp.maximum(jnp.minimum(n_seen, readings.free.sum(axis=0)), 1)
        total = (TOTAL_ERROR * min(len(y) / SMALL_GRAPH, 1)) ** 2
        share = jnp.minimum(MEAN_ERROR**2 * n_doubts, total) / jnp.maximum(n_seen, 1)

    def allowed(gained: jax.Array) -> jax.Array:
        # Both forms approach yᵀ (K + n)⁻¹ y, the number of readings times the true scale².
        return share * jnp.maximum(abs(energy - gained), 8 * jnp.finfo(y.dtype).eps * energy)

    strict = DOUBLE_PRECISION**2 if y.dtype == jnp.float64 else 1
    found = conjugate_gradients(
        operator, precondition, right, lambda gained: strict * allowed(gained), max_iter
    )
    return start + found.result, ~(found.error > allowed(found.gained))
