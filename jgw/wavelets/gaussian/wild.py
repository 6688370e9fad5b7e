"""Wild readings in a signal, such as a 9999.9, which must not spread to their neighbours."""

import jax
import jax.numpy as jnp

from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import plan

__all__ = ["wild_readings"]

SAMPLE = 64  # readings, from all over the graph, that give a signal's median and bulk
BULK = 0.75  # of them, that are taken to be sound
MIN_READINGS = 4  # with fewer, none can be told from the rest
FAR = 12  # times the bulk's distance from the median
BEYOND_TRAINING = 3  # times the furthest that the training signals went, as rain goes far
GAP = 4  # times the furthest sound reading, as a heavy tail thins out gradually
N_GAPS = 4  # so a tail may go on for GAP ** N_GAPS times as far as it otherwise could


def wild_readings(w: Wavelets, x: jax.Array) -> jax.Array:
    """Which of ``(n_signals, n_vertices)`` readings, with NaN for none, are wild.

    A wild reading lies far beyond the rest of its signal, and beyond anything in training.
    Without training signals it must be alone too, since a group may be a true plateau.
    """
    x = jax.lax.stop_gradient(x)
    sample = _sample(x)
    count = (sample == sample).sum(axis=1, keepdims=True)
    median = _quantile(sample, count, 0.5)
    limit = FAR * _quantile(abs(sample - median), count, BULK)
    limit = jnp.where(count >= MIN_READINGS, limit, jnp.inf)
    distance = abs(x - median)
    limit = jnp.maximum(limit, BEYOND_TRAINING * w.statistics.reach[None])
    ratio, bar = distance / limit, jnp.ones_like(median)
    for _ in range(N_GAPS):
        bar = jnp.maximum(bar, GAP * ratio.max(1, where=ratio <= bar, initial=0, keepdims=True))
    far = (ratio > bar) & (ratio < jnp.inf)
    return far if w.n_signals else far & (_to_nearest(w, x) > distance / 2)


def _sample(x: jax.Array) -> jax.Array:
    """The first reading in each of up to `SAMPLE` runs of vertices."""
    run = -(-x.shape[1] // SAMPLE)
    runs = jnp.pad(x, ((0, 0), (0, -x.shape[1] % run)), constant_values=jnp.nan)
    runs = runs.reshape(len(x), runs.shape[1] // run, run)
    first = jnp.where(runs == runs, jnp.arange(run)[None, None], run - 1).min(2, keepdims=True)
    return jnp.take_along_axis(runs, first, 2)[..., 0]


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
