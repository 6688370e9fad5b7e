"""The Gaussian fill of a table in which some readings are wrong.

A reading that is far more surprising than the model allows, and more so than those around it, is
treated as a gap, so that it does not spread into the fills.
"""

from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere
from jgw._core.checks import is_traced
from jgw._core.types import Scalar
from jgw.series.gaps import interpolate
from jgw.series.gaussian import banded
from jgw.series.gaussian.chains import Gaussian, anchor
from jgw.series.gaussian.posterior import ROUGH, condition, pull

__all__ = ["screened"]

USUAL_SIZE = 0.75  # of normal scores, as a geometric mean with 1 added
RIVALRY = 0.7  # of the worst surprise nearby; a spike passes on about half of its own


def screened(
    g: Gaussian,
    neighbors: jax.Array,
    z: jax.Array,
    gaps: jax.Array,
    limit: Scalar,
    fill: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """The fill, and its gaps: those given, and the readings of a surprise past ``limit``.

    ``fill`` is the one for the given gaps, if that is known.
    """
    z = condition(g, interpolate(z, gaps), gaps) if fill is None else fill
    faulty = _faulty(g, neighbors, z, pull(g, z), gaps, limit)
    gaps, again = gaps | faulty, anywhere(faulty)
    mended = partial(condition, g, z, gaps, ROUGH)  # relative to a small change
    if is_traced(again):
        return jax.lax.cond(again, mended, lambda: z), gaps
    return mended() if again else z, gaps


@jax.jit
def _faulty(
    g: Gaussian,
    neighbors: jax.Array,
    z: jax.Array,
    slope: jax.Array,
    gaps: jax.Array,
    limit: Scalar,
) -> jax.Array:
    size = jax.lax.stop_gradient(abs(slope) * jax.lax.rsqrt(banded.diagonals(g.band, anchor(z))[0]))
    size = jnp.where(gaps, 0, size)
    usual = jnp.expm1(jnp.log1p(size).sum() / jnp.maximum((~gaps).sum(), 1))
    size /= jnp.maximum(usual / USUAL_SIZE, 1)  # in a rougher table, all are surprising
    worst = jnp.maximum(jnp.roll(size, 1, axis=1), jnp.roll(size, -1, axis=1))
    worst = jax.lax.scan(lambda a, i: (jnp.maximum(a, size[i]), None), worst, neighbors.T)[0]
    return (size > limit) & (size > RIVALRY * worst)
