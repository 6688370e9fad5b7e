"""How surprising each reading is, given all the others."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from jgw._core import sparse
from jgw._core.checks import whole
from jgw._core.types import ArrayLike, Arrays
from jgw.series.estimates import Engine, engine
from jgw.series.features import from_neighbors
from jgw.series.filling import as_table, solved
from jgw.series.gaps import window_sums
from jgw.series.gaussian.posterior import Doubts, doubts, pull
from jgw.series.model import Series
from jgw.series.readings import read
from jgw.series.screening import screened
from jgw.series.windows import Window, in_windows

__all__ = ["scores", "surprise"]

LIMIT = 4.0  # past which a reading is set aside, lest it make those around it look wrong
CLIP = 3.0  # the most that a score adds to the usual size of others
SPAN_CLIP = 8.0  # mean errors, past which one reading adds no more to a span
NORMAL_SIZE = 0.8  # the mean absolute value of a normal score
# Storms make many readings odd at once. So a score is set against the others of the table, of its
# neighbours in a few steps, and of its own sensor in more. The model counts as so many of each.
TABLE_WORTH = 10
AROUND_STEPS, AROUND_WORTH = 3, 50
OWN_STEPS, OWN_WORTH = 31, 30


def surprise(
    m: Series,
    x: ArrayLike,
    *,
    span: int = 1,
    window: int | None = None,
    mesh: Mesh | None = None,
) -> jax.Array:
    """A z-score for each reading, given all the others: large where a sensor may be at fault.

    Args:
        m, x, window, mesh: as in `fill`.
        span: score so many steps around each reading together, against the neighbours alone. A
            sensor that drifts or sticks agrees with its own last readings, and shows only so.

    Returns:
        ``(n_times, n_vertices)`` by how many deviations each reading exceeds what the others
        predict for it, and NaN where there is none.
    """
    return scores(m, as_table(m, x), whole(span, "span", 1), window, mesh)


def scores(m: Series, x: Arrays, span: int, window: int | None, mesh: Mesh | None) -> jax.Array:
    """`surprise` of a checked table, which may be NumPy's."""
    readings = read(m.units, x)
    e = engine(m, readings.values.dtype)
    z = solved(in_windows(partial(_of_window, span), e, readings, window, mesh))
    return jnp.where(jnp.isnan(readings.values) | jnp.isinf(m.units.doubt)[None], jnp.nan, z[0])


def _of_window(span: int, e: Engine, window: Window) -> jax.Array:
    gaps, neighbors = window.gaps | e.units.constant[:, None], e.context.neighbors.parents
    z, gaps = screened(e.g, neighbors, window.values, gaps, LIMIT)
    if span > 1:
        return _of_spans(e, window, z, span)[None]
    return _of_readings(e, window, z, gaps, pull(e.g, z), doubts(e.g, gaps))[None]


@jax.jit
def _of_readings(
    e: Engine, window: Window, z: jax.Array, gaps: jax.Array, slope: jax.Array, doubt: Doubts
) -> jax.Array:
    """A reading that was set aside is compared with its fill, which comes to the same."""
    values, constant = jnp.nan_to_num(window.values), e.units.constant[:, None]
    score = jnp.where(gaps, values - z, slope)
    score *= jax.lax.rsqrt(jnp.where(gaps, doubt.variance, doubt.sharpness))
    read = ~jnp.isnan(window.values) & ~constant
    parents = e.context.neighbors.parents
    others = sparse.by_rows(parents, (parents != jnp.arange(len(z))[:, None]) * 1.0, len(z))

    def around(a: jax.Array) -> jax.Array:
        return window_sums(sparse.product(others, a), AROUND_STEPS)

    score = _against(score, jnp.sum, read, TABLE_WORTH)
    score = _against(score, around, ~gaps, AROUND_WORTH)
    score = _against(score, lambda a: window_sums(a, OWN_STEPS) - a, read, OWN_WORTH)
    return jnp.where(constant, jnp.select([values > 0, values < 0], [jnp.inf, -jnp.inf], 0), score)


@partial(jax.jit, static_argnames="span")
def _of_spans(e: Engine, window: Window, z: jax.Array, span: int) -> jax.Array:
    """From the neighbours alone, since a sensor's own last and next readings share its fault."""
    read = window.real & ~e.units.constant[:, None]
    error = jnp.nan_to_num(window.values) - from_neighbors(e.context.neighbors, z)
    error = (read * error / e.context.habits[:, 4:5]).clip(-SPAN_CLIP, SPAN_CLIP)
    count = window_sums(read.astype(z.dtype), span)
    score = window_sums(error, span) * jax.lax.rsqrt(jnp.maximum(count, 1))
    for _ in range(2):  # errors that last make these far larger than normal, so clipping bites
        score = _against(score, jnp.sum, read, TABLE_WORTH)
    return score


def _against(score: jax.Array, sums: Callable, counted: jax.Array, worth: int) -> jax.Array:
    """``score`` over the usual size of those that ``sums`` gathers for it."""
    counted = counted.astype(score.dtype)
    sizes = counted * jnp.minimum(abs(score), CLIP) / NORMAL_SIZE
    return score * (sums(counted) + worth) / (sums(sizes) + worth)
