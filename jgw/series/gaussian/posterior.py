"""Conditioning on a table's readings. Its first two steps, which lie before the table, are gaps.

With b the chains' constants, the gaps m solve ``Q_mm z_m = (Bᵀ b - Q z_o)_m``. White noise in
place of b, and readings of zero, give a draw of the fill's error instead.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.linear_solve import conjugate_gradients
from jgw._core.loops import repeat
from jgw._core.sharding import alike
from jgw._core.types import Scalar
from jgw.series.gaussian import banded
from jgw.series.gaussian.chains import LAGS, Gaussian, anchor, precision, unwhiten, whiten
from jgw.series.gaussian.preconditioner import preconditioner

__all__ = ["ROUGH", "Doubts", "condition", "doubts", "error_draw", "pull"]

MAX_ITER = 2000  # where most tables take 10 to 40
# The solver's relative error in the norm of Q: for a fill, and for what is noisy anyway.
FINE, ROUGH = 2e-4, 3e-3
DOUBLE_PRECISION = 1e-8  # what is left of those in float64, as far as `MAX_ITER` allows
N_DRAWS = 8  # for a variance, of which they estimate only the part that other gaps add


class Doubts(NamedTuple):
    """Each is ``(n_vertices, n_times)``."""

    variance: jax.Array  # of the value in a gap
    sharpness: jax.Array  # the precision of a reading, given all the others


@jax.jit
def pull(g: Gaussian, z: jax.Array) -> jax.Array:
    """The slope of the negative log-density of a complete table."""
    return unwhiten(g, whiten(g, z) - g.constants) + anchor(z) * z


def condition(g: Gaussian, start: jax.Array, gaps: jax.Array, tolerance: float = FINE) -> jax.Array:
    """The posterior mean, from the readings and a guess in the gaps. NaN if the solver fails."""
    return start - _solve(g, gaps, pull(g, start), tolerance)


def error_draw(
    g: Gaussian, gaps: jax.Array, key: jax.Array, first: Scalar = 0
) -> tuple[jax.Array, jax.Array]:
    """A draw of the error in the gaps, and the force of covariance Q that it balances there.

    The noise belongs to the time, counted from ``first``, so overlapping windows draw alike.
    """
    force = _force(g, gaps, key, jnp.int32(first))
    return _solve(g, gaps, force, ROUGH), force


def doubts(g: Gaussian, gaps: jax.Array) -> Doubts:
    """The gaps' variances, and the readings' precisions. Both are exact far from other gaps.

    A gap's variance is that given the other vertices, plus that of their effect on it. A reading's
    precision is Q's own, times the share of its force that the gaps leave unbalanced.
    """
    factors, own, full = _own_part(g, gaps)

    def add(sums: tuple, index: jax.Array) -> tuple:
        key = jax.random.fold_in(jax.random.key(0), index)
        return _add_draw(g, factors, sums, *error_draw(g, gaps, key))

    return _finish(own, full, *repeat(add, (0 * own,) * 3, N_DRAWS))


@jax.jit
def _force(g: Gaussian, gaps: jax.Array, key: jax.Array, first: jax.Array) -> jax.Array:
    n_chains, n, _ = g.constants.shape

    def at_time(time: jax.Array) -> jax.Array:
        return jax.random.normal(jax.random.fold_in(key, time), (n_chains + 1, n), g.band.dtype)

    white = jax.vmap(at_time, out_axes=2)(first + jnp.arange(gaps.shape[1]))
    white = alike((white, g, gaps))[0]
    return unwhiten(g, white[1:, :, LAGS:]) + jnp.sqrt(anchor(white[0])) * white[0]


@jax.jit
def _own_part(g: Gaussian, gaps: jax.Array) -> tuple:
    band, gaps = alike((g.band, gaps))
    held = anchor(gaps.astype(band.dtype))
    factors = banded.factor(band, gaps, held)
    return factors, banded.inverse_diagonal(factors, gaps.shape), banded.diagonals(band, held)[0]


@jax.jit
def _add_draw(
    g: Gaussian, factors: banded.Factors, sums: tuple, error: jax.Array, force: jax.Array
) -> tuple:
    new = error - banded.solve(factors, force), force - precision(g, error), force
    return tuple(total + each**2 for total, each in zip(sums, new, strict=True))


@jax.jit
def _finish(
    own: jax.Array, full: jax.Array, effect: jax.Array, left: jax.Array, whole: jax.Array
) -> Doubts:
    return Doubts(own + effect / N_DRAWS, full * left / jnp.maximum(whole, left + 1e-30))


@jax.jit
def _solve(g: Gaussian, gaps: jax.Array, right: jax.Array, tolerance: Scalar) -> jax.Array:
    """``Q_mm⁻¹ right_m``, which is differentiated implicitly."""
    g, gaps, right, tolerance = alike((g, gaps, right, jnp.asarray(tolerance, right.dtype)))
    strict = DOUBLE_PRECISION if right.dtype == jnp.float64 else 1
    precondition = preconditioner(jax.lax.stop_gradient(g), gaps)

    def system(z: jax.Array) -> jax.Array:
        return jnp.where(gaps, precision(g, z.reshape(gaps.shape)), 0).ravel()

    def solve(_: object, b: jax.Array) -> jax.Array:
        found = conjugate_gradients(
            lambda p: (system(p), p),
            lambda r: precondition(r.reshape(gaps.shape)).ravel(),
            jnp.where(gaps.ravel(), b, 0),
            lambda gained: (strict * tolerance) ** 2 * gained,
            MAX_ITER,
        )
        failed = found.error > tolerance**2 * found.gained
        return jnp.where(gaps.ravel(), jnp.where(failed, jnp.nan, found.result), 0)

    masked = jnp.where(gaps, right, 0).ravel()
    return jax.lax.custom_linear_solve(system, masked, solve, symmetric=True).reshape(gaps.shape)
