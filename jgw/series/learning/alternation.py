"""Fitting the Gaussian stage: regression and filling in turn, from linear interpolation."""

import jax
import jax.numpy as jnp

from jgw._core.loops import repeat
from jgw._core.sharding import alike
from jgw.series.features import from_neighbors
from jgw.series.gaps import at, interpolate, nearest
from jgw.series.gaussian.basis import Basis
from jgw.series.gaussian.chains import Gaussian, gaussian
from jgw.series.gaussian.posterior import ROUGH, condition, error_draw
from jgw.series.learning.problem import REFITS, Problem
from jgw.series.learning.regression import refit, regress, unfitted
from jgw.series.model import Chain, Context
from jgw.wavelets.learning.greedy import Advance

__all__ = ["alternate", "context_of", "refit_to_all"]

FURTHEST = 2  # deviations, that a first guess strays from interpolation
SKIPS = 0.2  # of the pairs of successive readings that random gaps would leave
LEAST_HABIT = 0.01  # which keeps the logs of a silent sensor's habits finite


def alternate(
    basis: Basis, problem: Problem, gaps: jax.Array, key: jax.Array, advance: Advance
) -> tuple[tuple[Chain, ...], jax.Array]:
    """The chains and the fill of the problem's table with those ``gaps``."""

    def step(state: tuple, index: jax.Array) -> tuple:
        chains, z, jittered = state
        chains = refit(basis, chains, jittered, gaps)
        g = gaussian(basis, chains)
        z = condition(g, z, gaps, ROUGH)
        advance(z, 1)
        return chains, z, _jittered(g, z, gaps, jax.random.fold_in(key, index), problem)

    z = interpolate(problem.values, gaps)
    jittered = z
    if problem.n_refits > REFITS[0]:
        jittered += _bridged(problem.values, gaps, key)
    return repeat(step, (_unfitted(problem.parents, z)[:-1], z, jittered), problem.n_refits)[:2]


def refit_to_all(
    g: Gaussian, judged: tuple, problem: Problem, z: jax.Array, gaps: jax.Array, key: jax.Array
) -> tuple[Chain, ...]:
    """One more regression. It keeps the overall scale, on which the error bars were set."""
    return _as_sharp(refit(g.basis, judged, _jittered(g, z, gaps, key, problem), gaps), judged)


def context_of(problem: Problem, z: jax.Array, gaps: jax.Array) -> Context:
    """Each sensor's regression on its neighbours, and its habits, in the filled table ``z``."""
    seen, start = (~gaps).astype(z.dtype), _unfitted(problem.parents, z)[-1]
    neighbors = regress(regress(start, z, seen, False), z, seen, False)
    return Context(neighbors, _habits(problem.quantiles, neighbors, z, seen), problem.period)


def _jittered(
    g: Gaussian, z: jax.Array, gaps: jax.Array, key: jax.Array, problem: Problem
) -> jax.Array:
    """The fill with some of its error drawn."""
    if problem.n_refits == REFITS[0]:
        return z
    return z + problem.jitter * error_draw(g, gaps, key)[0]


@jax.jit
def _bridged(values: jax.Array, gaps: jax.Array, key: jax.Array) -> jax.Array:
    """What a random walk would add to interpolation, for sensors that skip: no reading shows it."""
    z, last = jnp.where(gaps, 0, values), jnp.roll(nearest(gaps)[0], 1, axis=1)
    counted = ~gaps & (last >= 0)
    squares = (z - at(z, last)) ** 2 / jnp.maximum(jnp.arange(z.shape[1])[None] - last, 1)
    pace = jnp.sqrt((counted * squares).sum(axis=1) / jnp.maximum(counted.sum(axis=1), 1))
    walk = (pace * _skips(~gaps))[:, None] * jax.random.normal(key, z.shape, z.dtype).cumsum(axis=1)
    return (walk - interpolate(walk, gaps)).clip(-FURTHEST, FURTHEST)


@jax.jit
def _unfitted(parents: jax.Array, z: jax.Array) -> tuple:
    """The wavelets' chain, which has no parents, and one for each set of ``parents``."""
    chains = tuple(unfitted(each, z.dtype) for each in (parents[0, :, :0], *parents))
    return alike((chains, z))[0]


@jax.jit
def _as_sharp(chains: tuple, judged: tuple) -> tuple:
    def rescaled(new: Chain, old: Chain) -> Chain:
        ratio = jnp.exp(jnp.log(old.sharpness / new.sharpness).mean())
        return new._replace(sharpness=ratio * new.sharpness)

    return tuple(map(rescaled, chains, judged))


@jax.jit
def _habits(quantiles: jax.Array, neighbors: Chain, z: jax.Array, seen: jax.Array) -> jax.Array:
    spreads = z - quantiles[:, 1:2], z - from_neighbors(neighbors, z), z - jnp.roll(z, 1, axis=1)
    count = seen.sum(axis=1) + 1
    sizes = [((seen * abs(each)).sum(axis=1) + LEAST_HABIT) / count for each in spreads]
    return jnp.column_stack([quantiles, *sizes, seen.mean(axis=1) + LEAST_HABIT, _skips(seen)])


def _skips(seen: jax.Array) -> jax.Array:
    """Whether each sensor reports only every few steps."""
    return (seen * jnp.roll(seen, 1, axis=1)).mean(axis=1) < SKIPS * seen.mean(axis=1) ** 2
