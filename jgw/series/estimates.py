"""The fills, error bars and draws of one window, in standard values."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr

from jgw._core.loops import each
from jgw.series.correction import corrected, error_size, shift, spreads, stretch
from jgw.series.features import Cells, at_gaps
from jgw.series.gaps import at, interpolate, nearest
from jgw.series.gaussian.basis import basis_of
from jgw.series.gaussian.chains import Gaussian, gaussian
from jgw.series.gaussian.posterior import doubts, error_draw
from jgw.series.model import Context, Correction, Series, Units, Widths
from jgw.series.screening import screened
from jgw.series.windows import Window
from jgw.wavelets.gaussian.prior import root

__all__ = ["Engine", "bands", "draws", "engine", "fills", "gaussian_fill", "means"]

NEAR = 5  # steps from a reading, at which the doubt in a sensor's offset counts half


class Engine(NamedTuple):
    """A model, ready to apply. Graphs of one size share its programs, if they are small."""

    g: Gaussian
    units: Units
    context: Context
    correction: Correction | None
    blend: jax.Array
    limit: jax.Array
    widths: Widths


def engine(m: Series, dtype: jnp.dtype) -> Engine:
    """``m`` for readings of that type."""

    def cast(a: jax.Array) -> jax.Array:
        return a.astype(dtype) if a.dtype.kind == "f" and a.dtype != dtype else a

    m = jax.tree.map(cast, m)
    g = gaussian(basis_of(m.wavelets), m.chains)
    return Engine(g, m.units, m.context, m.correction, m.blend, m.limit, m.widths)


def gaussian_fill(e: Engine, window: Window) -> tuple[jax.Array, jax.Array]:
    """The Gaussian stage, and the gaps that it filled."""
    gaps = window.gaps | e.units.constant[:, None]
    return screened(e.g, e.context.neighbors.parents, window.values, gaps, e.limit)


def means(e: Engine, window: Window) -> jax.Array:
    """One result: the Gaussian stage's fill."""
    alone, line, _ = _apart(e.units, window)
    return jnp.where(alone, line, gaussian_fill(e, window)[0])[None]


def fills(e: Engine, window: Window) -> jax.Array:
    """One result: the fill."""
    return _finish(e, window, *gaussian_fill(e, window))[:1]


def bands(shared: tuple[Engine, jax.Array], window: Window) -> jax.Array:
    """Three results: the fill and the ends of its band, for a model and a level."""
    e, level = shared
    z, gaps = gaussian_fill(e, window)
    return _band(e.widths, _finish(e, window, z, gaps), doubts(e.g, gaps).variance, level)


def draws(shared: tuple[Engine, jax.Array], window: Window) -> jax.Array:
    """One result for each key: a draw of the posterior, with the tails of `bands`."""
    e, keys = shared
    z, gaps = gaussian_fill(e, window)

    def draw(
        e: Engine, gaps: jax.Array, finished: jax.Array, variance: jax.Array, key: jax.Array
    ) -> jax.Array:
        of_error, of_offset = jax.random.split(key)
        error = error_draw(e.g, gaps, of_error, window.first)[0]
        return _draw(e.widths, finished, variance, error, of_offset)

    return each(draw, (e, gaps, _finish(e, window, z, gaps), doubts(e.g, gaps).variance), keys)


@jax.jit
def _finish(e: Engine, window: Window, z: jax.Array, gaps: jax.Array) -> jax.Array:
    """The final fill; its expected absolute error, over the posterior's deviation; and the doubt.

    That is an error that the posterior does not know of, as in the offset of a silent sensor.
    """

    def of_cells(cells: Cells) -> jax.Array:
        fill = corrected(cells, shift(e.correction, cells), e.blend)
        doubt = e.units.doubt[cells.vertex] * cells.distance / (cells.distance + NEAR) / 2**0.5
        stretched = cells.unrest * stretch(e.widths.weights, spreads(cells, e.widths.moments))
        return jnp.stack([fill, stretched, doubt])

    alone, line, error = _apart(e.units, window)
    apart = jnp.stack([line, 0 * line, error])
    return jnp.where(alone[None], apart, at_gaps(of_cells, e.context, z, gaps))


@jax.jit
def _apart(units: Units, window: Window) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Where a sensor is beyond the model, its interpolation in time, and the error of that.

    So is one that was constant in training, and a gap beside a level far from all that were seen.
    """
    beyond = window.real & (window.gaps | units.constant[:, None])
    line, ends = interpolate(window.values, ~window.real), nearest(~window.real)
    alone = units.constant[:, None] | at(beyond, ends[0]) | at(beyond, ends[1])
    step = (beyond * abs(line - jnp.roll(line, 1, axis=1))).sum(axis=1, keepdims=True)
    step /= jnp.maximum(beyond.sum(axis=1, keepdims=True), 1)
    length = (ends[1] - ends[0]).astype(line.dtype)
    return alone, line, (step * jnp.sqrt(length) + abs(at(line, ends[1]) - at(line, ends[0]))) / 2


@jax.jit
def _band(widths: Widths, finished: jax.Array, variance: jax.Array, level: jax.Array) -> jax.Array:
    fill, stretched, doubt = finished
    rarity = -jnp.log1p(-jnp.asarray(level, fill.dtype))
    half = root(variance * (stretched * error_size(widths, rarity)) ** 2 + (doubt * rarity) ** 2)
    return jnp.stack([fill, fill - half, fill + half])


@jax.jit
def _draw(
    widths: Widths, finished: jax.Array, variance: jax.Array, error: jax.Array, key: jax.Array
) -> jax.Array:
    fill, stretched, doubt = finished
    normal = error * jax.lax.rsqrt(jnp.where(variance > 0, variance, 1))
    size = jnp.sqrt(variance) * error_size(widths, -jnp.log(2) - log_ndtr(-abs(normal)))
    offset = jax.random.laplace(key, (len(fill), 1), fill.dtype)
    return fill + jnp.sign(normal) * stretched * size + doubt * offset
