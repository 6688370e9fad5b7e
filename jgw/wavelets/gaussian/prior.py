"""The model, brought to the level and the unit of each signal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere
from jgw.wavelets.gaussian.posterior import Readings
from jgw.wavelets.gaussian.wild import wild_readings
from jgw.wavelets.model import Statistics, Wavelets
from jgw.wavelets.multiscale import synthesis

__all__ = ["Prior", "prior_for", "root"]

# A signal is taken to be in another unit than the training ones if the log of the ratio of their
# deviations passes this many times its usual spread, plus what chance adds when readings are few.
OTHER_UNIT, CHANCE = 2.8, 5.5
# A signal that departs from the mean pattern by this many times the usual variance is not one that
# the learned covariance knows of, as when all the training signals were alike.
UNFAMILIAR = 4
LEAST_SIGNAL = 0.05  # of the readings' variance, or a usual signal's if less, that is not noise
NOISE_MARGIN = 2  # standard errors by which the noise may exceed its variance by chance


class Prior(NamedTuple):
    """What is expected of ``(n_signals, n_vertices)`` signals, and how they depart from it."""

    mean: jax.Array
    scale: jax.Array  # (n_signals, 1) a first guess
    usual: jax.Array  # (n_signals, 1) the training signals' unit, or what stands for it here
    departure: jax.Array  # (x - mean) / scale at the readings that are seen, and 0 elsewhere
    readings: Readings  # a wild one is not seen
    wild: jax.Array
    standing: jax.Array  # the readings that a result repeats: the exact and the wild
    reached: jax.Array  # whether the vertex's component has a reading

    def restore(self, z: jax.Array) -> jax.Array:
        """Departures as signals."""
        return self.mean + self.scale * z

    def standardize(self, values: jax.Array) -> jax.Array:
        """``values`` in units of the scale."""
        return values / _or_one(self.scale)

    def known(self, w: Wavelets) -> jax.Array:
        """Where there is anything to go by: a reading in the component, or training signals."""
        return self.reached | (w.n_signals > 0)


def prior_for(
    w: Wavelets,
    x: jax.Array,
    sigma: jax.Array | None,
    *,
    with_pattern: bool = True,
    rescale: bool = False,
) -> Prior:
    """The prior of signals ``x``, with NaN for missing and noise of deviation ``sigma``.

    Its mean is the readings' level, plus the training signals' mean *pattern* times a *size*: their
    unit, or the signal's own deviation if that is far from it. With ``rescale`` it is always the
    latter, which a complete signal tells well.
    """
    known = jax.tree.map(lambda a: a.astype(x.dtype), w.statistics)
    sigma = jnp.zeros_like(x[:, :1]) if sigma is None else sigma
    wild = wild_readings(w, x)
    seen = ~jnp.isnan(x) & ~wild
    freedom = jnp.maximum(seen.sum(axis=1, keepdims=True, dtype=x.dtype) - 1, 0)

    # Measured from the highest reading, in spans of the readings, no sum overflows or loses digits.
    highest = x.max(axis=1, where=seen, keepdims=True, initial=-jnp.inf)
    lowest = x.min(axis=1, where=seen, keepdims=True, initial=jnp.inf)
    origin = jax.lax.stop_gradient(jnp.where(highest >= lowest, highest, known.mean[0]))
    span = jax.lax.stop_gradient(jnp.where(highest > lowest, highest - lowest, known.unit))
    values, unit, noise = jnp.where(seen, x - origin, 0) / span, known.unit / span, sigma / span

    pattern = synthesis(w, with_pattern * known.mean.at[0].set(0) / known.unit)[None]
    level, pattern_level, reached = _levels(w, values, jnp.where(seen, pattern, 0), seen)
    values, pattern = jnp.where(seen, values - level, 0), pattern - pattern_level
    deviation, familiar = _compare(known, values, jnp.where(seen, pattern, 0), freedom, noise, unit)

    size = scale = usual = deviation
    if w.n_signals:
        leeway = jnp.exp(OTHER_UNIT * known.amplitude_spread + CHANCE / freedom)
        same_unit = (freedom == 0) | (deviation < leeway * unit) & (deviation > unit / leeway)
        usual = jnp.where(same_unit, unit, deviation)
        size = deviation if rescale else usual
        scale = root((size**2 + freedom * deviation**2) / (1 + freedom))
        scale = jnp.where(scale == 0, unit, scale)  # equal readings do not show that gaps are equal
    return Prior(
        mean=origin + span * (level + size * pattern),
        scale=span * scale,
        usual=span * usual,
        departure=jnp.where(seen, values - size * pattern, 0) / _or_one(scale),
        readings=Readings(familiar | (w.n_signals == 0), seen, (noise / _or_one(scale)) ** 2),
        wild=wild,
        standing=wild | seen & (sigma == 0),
        reached=reached,
    )


def _compare(
    known: Statistics,
    values: jax.Array,
    pattern: jax.Array,
    freedom: jax.Array,
    noise: jax.Array,
    unit: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The deviation of each whole signal, and whether it follows the pattern as closely as usual.

    ``values`` and ``pattern`` are centred on the readings, and zero elsewhere.
    """
    own, shown, shared = (
        (a * b).sum(axis=1, keepdims=True)
        for a, b in ((values, values), (pattern, pattern), (values, pattern))
    )
    expected = shown + freedom * known.departure  # of a signal of deviation 1
    least = jnp.minimum(LEAST_SIGNAL * own, jnp.where(known.trust > 0, expected * unit**2, jnp.inf))
    clean = jnp.maximum(own - noise**2 * (freedom + NOISE_MARGIN * jnp.sqrt(2 * freedom)), least)
    variance = clean / _or_one(expected)
    familiar = (
        clean - shared**2 / _or_one(shown) <= UNFAMILIAR * freedom * known.departure * variance
    )
    return root(variance), familiar[:, 0]


def root(x: jax.Array) -> jax.Array:
    """A square root whose gradient at zero is zero."""
    return jnp.where(x == 0, 0, jnp.sqrt(_or_one(x)))


def _or_one(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 1, x)


def _levels(
    w: Wavelets, values: jax.Array, pattern: jax.Array, seen: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The means of both arrays over the readings, and whether each vertex's component has any.

    Unless training has shown how the components relate, each with a reading has its own means.
    """
    parts = values, pattern, seen.astype(values.dtype)
    totals = [part.sum(axis=1, keepdims=True) for part in parts]

    def means(sums: list[jax.Array]) -> tuple:
        apart = (sums[2] > 0) & (w.statistics.trust < 0.5)
        *tops, count = (jnp.where(apart, *pair) for pair in zip(sums, totals, strict=True))
        found = *(top / _or_one(count) for top in tops), sums[2] > 0
        return tuple(jnp.broadcast_to(each, values.shape) for each in found)

    def by_component() -> tuple:
        sums = jax.ops.segment_sum(jnp.vstack(parts).T, w.tree.component, w.n_vertices)
        return means(jnp.split(sums[w.tree.component].T, len(parts)))

    return jax.lax.cond(anywhere(w.tree.component > 0), by_component, lambda: means(totals))
