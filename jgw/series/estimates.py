"""The fills, error bars and draws of one window, in standard values."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr

from jgw._core.loops import each
from jgw.series.correction import corrected, error_size, shift, spreads, stretch
from jgw.series.features import Cells, at_gaps
from jgw.series.gaps import interpolate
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
    line = interpolate(window.values, window.gaps)
    return jnp.where(e.units.constant[:, None], line, gaussian_fill(e, window)[0])[None]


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

    That is the expected error in a sensor's offset, which counts far from its readings.
    """

    def of_cells(cells: Cells) -> jax.Array:
        fill = corrected(cells, shift(e.correction, cells), e.blend)
        doubt = e.units.doubt[cells.vertex] * cells.distance / (cells.distance + NEAR) / 2**0.5
        return jnp.stack([fill, stretch(e.widths.weights, spreads(cells, e.widths.moments)), doubt])

    # A sensor that was constant in training has only its own readings to go by.
    line = interpolate(window.values, window.gaps)
    changes = abs(jnp.diff(line)).sum(axis=1, keepdims=True)
    usual = changes / jnp.maximum((~window.gaps).sum(axis=1, keepdims=True), 1)
    apart = jnp.stack([line, usual + 0 * line, 0 * line])
    return jnp.where(e.units.constant[None, :, None], apart, at_gaps(of_cells, e.context, z, gaps))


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
