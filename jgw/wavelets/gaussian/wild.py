"""Wild readings in a signal, such as a 9999.9, which must not spread to their neighbours."""

import jax
import jax.numpy as jnp

from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import plan

__all__ = ["wild_readings"]

SAMPLE = 64  # readings, from all over the graph, that give a signal's median and bulk
BULK = 0.9  # of them, that are taken to be sound
MIN_READINGS = 4  # with fewer, none can be told from the rest
FAR = 10  # times the bulk's distance from the median
BEYOND_TRAINING = 3  # times the furthest that the training signals went, as rain goes far


def wild_readings(w: Wavelets, x: jax.Array) -> jax.Array:
    """Which of ``(n_signals, n_vertices)`` readings, with NaN for none, are wild.

    A wild reading is far from the rest of its signal, and from anything in training. Without
    training signals it must be alone too, since a group may be a true plateau.
    """
    x = jax.lax.stop_gradient(x)
    sample = _sample(x)
    count = (sample == sample).sum(axis=1, keepdims=True)
    median = _quantile(sample, count, 0.5)
    limit = FAR * _quantile(abs(sample - median), count, BULK)
    limit = jnp.where(count >= MIN_READINGS, limit, jnp.inf)
    distance, reach = abs(x - median), w.statistics.reach[None]
    far = (distance > limit) & (distance > BEYOND_TRAINING * reach) & (distance < jnp.inf)
    if w.n_signals:
        return far
    return far & (limit > 0) & (_to_nearest(w, x) > distance / 2)


def _sample(x: jax.Array) -> jax.Array:
    """The first reading in each of up to `SAMPLE` interleaved groups of vertices."""
    if x.shape[1] <= SAMPLE:
        return x
    groups = jnp.pad(x, ((0, 0), (0, -x.shape[1] % SAMPLE)), constant_values=jnp.nan)
    groups = groups.reshape(len(x), groups.shape[1] // SAMPLE, SAMPLE)
    place = jnp.where(groups == groups, jnp.arange(groups.shape[1])[None, :, None], x.shape[1])
    return jnp.take_along_axis(groups, place.min(axis=1, keepdims=True), 1, mode="clip")[:, 0]


def _quantile(values: jax.Array, count: jax.Array, fraction: float) -> jax.Array:
    return jnp.take_along_axis(jnp.sort(values), (fraction * (count - 1)).astype(int), 1)


def _to_nearest(w: Wavelets, x: jax.Array) -> jax.Array:
    """The least difference from the readings before and after each, along the tree's leaves."""
    n = w.n_vertices
    place = plan.by_vertex(w.transform, plan.colors(w.transform, n))
    line = jnp.full_like(x, jnp.inf, shape=(len(x), n + 2)).at[:, place + 1].set(x)
    index = jnp.arange(n + 2)[None]
    before = jax.lax.cummax(jnp.where(line == line, index, 0), axis=1)[:, place]
    after = jax.lax.cummin(jnp.where(line == line, index, n + 1), axis=1, reverse=True)[
        :, place + 2
    ]
    return jnp.minimum(*(abs(x - jnp.take_along_axis(line, at, 1)) for at in (before, after)))
