"""The model, brought to the level and the unit of each signal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere
from jgw.wavelets.gaussian.posterior import Readings
from jgw.wavelets.gaussian.wild import wild_readings
from jgw.wavelets.model import Wavelets
from jgw.wavelets.multiscale import synthesis

__all__ = ["Prior", "prior_for", "root"]

# A signal whose deviation is further than this factor from the training signals' is taken to be
# in another unit. The factor widens when there are so few readings that chance could explain it.
OTHER_UNIT = 4.0
FEW_READINGS = 4
# A signal that departs from the mean pattern by this many times the usual variance is not one that
# the learned covariance knows of, as when all the training signals were alike.
UNFAMILIAR = 4
LEAST_SIGNAL = 0.05  # of the readings' variance, however much of it the noise could explain


class Prior(NamedTuple):
    """What is expected of ``(n_signals, n_vertices)`` signals, and how they depart from it."""

    mean: jax.Array
    scale: jax.Array  # (n_signals, 1) a first guess, which is 0 for a constant signal
    size: jax.Array  # (n_signals, 1) the training signals' unit, or what stands for it here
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
    w: Wavelets, x: jax.Array, sigma: jax.Array | None, *, with_pattern: bool = True
) -> Prior:
    """The prior of signals ``x``, with NaN for missing and noise of deviation ``sigma``.

    Its mean is each component's level, plus the training signals' mean *pattern*.
    """
    mean, unit, usual = (
        a.astype(x.dtype) for a in (w.statistics.mean, w.statistics.unit, w.statistics.departure)
    )
    sigma = jnp.zeros_like(x[:, :1]) if sigma is None else sigma
    wild = wild_readings(w, x)
    seen = ~jnp.isnan(x) & ~wild
    count = seen.sum(axis=1, keepdims=True, dtype=x.dtype)
    pattern = jnp.broadcast_to(synthesis(w, with_pattern * mean.at[0].set(0) / unit), x.shape)

    # Sums of values that are relative to one of the readings lose no digits to an offset.
    highest = x.max(axis=1, where=seen, keepdims=True, initial=-jnp.inf)
    lowest = x.min(axis=1, where=seen, keepdims=True, initial=jnp.inf)
    origin = jax.lax.stop_gradient(jnp.where(count > 0, highest, mean[0]))
    span = jax.lax.stop_gradient(jnp.where(highest > lowest, highest - lowest, unit))
    values = jnp.where(seen, x - origin, 0) / span
    level, pattern_level, reached = _levels(w, values, jnp.where(seen, pattern, 0), seen)
    values, pattern = jnp.where(seen, values - level, 0), pattern - pattern_level

    # The deviation of the whole signal, from those of its readings and of the pattern there.
    own, shown, shared = (
        (a * b).sum(axis=1, keepdims=True, where=seen)
        for a, b in ((values, values), (pattern, pattern), (values, pattern))
    )
    freedom = jnp.maximum(count - 1, 0)
    clean = jnp.maximum(own - freedom * (sigma / span) ** 2, LEAST_SIGNAL * own)
    deviation = root(clean / _or_one(shown + freedom * usual))
    leeway = OTHER_UNIT ** (1 + FEW_READINGS / freedom)
    ratio = deviation * span / unit
    same_unit = (freedom == 0) | (ratio < leeway) & (ratio > 1 / leeway)
    size = jnp.where(same_unit & (w.n_signals > 0), unit / span, deviation)
    scale = root((size**2 + freedom * deviation**2) / (1 + freedom))
    familiar = clean - shared**2 / _or_one(shown) <= UNFAMILIAR * freedom * usual * deviation**2
    noise = (sigma / span / _or_one(scale)) ** 2
    return Prior(
        mean=origin + span * (level + size * pattern),
        scale=span * scale,
        size=span * size,
        departure=jnp.where(seen, values - size * pattern, 0) / _or_one(scale),
        readings=Readings(familiar[:, 0] | (w.n_signals == 0), seen, noise),
        wild=wild,
        standing=wild | seen & (sigma == 0),
        reached=reached,
    )


def root(x: jax.Array) -> jax.Array:
    """A square root whose gradient at zero is zero."""
    return jnp.where(x == 0, 0, jnp.sqrt(_or_one(x)))


def _or_one(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 1, x)


def _levels(
    w: Wavelets, values: jax.Array, pattern: jax.Array, seen: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The means of both arrays over the readings of each vertex's component, and if it has any.

    A component with none takes the mean of all the readings.
    """

    parts = values, pattern, seen.astype(values.dtype)
    totals = [part.sum(axis=1, keepdims=True) for part in parts]

    def means(sums: list[jax.Array]) -> tuple:
        *tops, count = (jnp.where(sums[2] > 0, *pair) for pair in zip(sums, totals, strict=True))
        found = *(top / _or_one(count) for top in tops), sums[2] > 0
        return tuple(jnp.broadcast_to(each, values.shape) for each in found)

    def by_component() -> tuple:
        sums = jax.ops.segment_sum(jnp.vstack(parts).T, w.tree.component, w.n_vertices)
        return means(jnp.split(sums[w.tree.component].T, len(parts)))

    return jax.lax.cond(anywhere(w.tree.component > 0), by_component, lambda: means(totals))
