"""From a table's readings to standard values, and from estimates back to its units.

`read` and `restore` work on NumPy arrays too, which keep float64 whatever the device has.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw import tables
from jgw._core.types import Arrays, Data
from jgw.graph import Graph
from jgw.graph.core import require_graph
from jgw.series.model import Units

__all__ = ["Readings", "align", "read", "restore"]

# A reading is believed if it lies within so many times the distance, from its sensor's mean, of one
# that is. So a later table may drift far from the first, but may not jump there now and then.
GAP, N_GAPS = 3, 5
FARTHEST = 1e30  # standard values past this would overflow in float32


class Readings(NamedTuple):
    """A table ``(n_times, n_vertices)``."""

    values: jax.Array  # standard, with NaN for gaps
    sound: jax.Array  # where there is a reading that is neither wild nor a code
    low: jax.Array  # (2, n_vertices) the lower bound, as `Units` has it; NaN if nothing is known


def align(graph: Graph, x: Data) -> np.ndarray:
    """A table as an array ``(n_times, n_vertices)``, in time order and with a row for every step.

    It reads the table as `jgw.impute` does. Absent rows and sensors are NaN. Runs on the host.
    """
    return tables.read_timeline(x, "x", require_graph(graph).names).values


def read(units: Units, x: Arrays) -> Readings:
    """The readings of ``x``, in which NaN is missing."""
    coarse, fine, scale = _like(x, *units.offset, units.scale)
    z = ((x - coarse - fine) / scale).clip(-FARTHEST, FARTHEST)
    return _judged(units, jnp.asarray(z), x < 0)


def restore(units: Units, x: Arrays, readings: Readings, z: jax.Array) -> Arrays:
    """``x`` with its gaps taken from standard values ``z``, which may have more axes in front."""
    xp = x.__array_namespace__()
    coarse, fine, scale, *bounds = (
        a.reshape((1,) * (z.ndim - 2) + a.shape)
        for a in _like(x, *units.offset, units.scale, *readings.low, *units.bounds[1])
    )
    estimate = xp.asarray(z, dtype=x.dtype) * scale + fine + coarse
    estimate = estimate.clip(bounds[0] + bounds[1], bounds[2] + bounds[3])
    x = xp.broadcast_to(x, z.shape)
    return xp.where(xp.isnan(x), estimate, x)


def _like(x: Arrays, *rows: jax.Array) -> list[Arrays]:
    xp = x.__array_namespace__()
    return [xp.asarray(row, dtype=x.dtype)[None] for row in rows]


@jax.jit
def _judged(units: Units, z: jax.Array, negative: jax.Array) -> Readings:
    size, seen = jax.lax.stop_gradient(abs(z)), ~jnp.isnan(z)
    for code in units.codes:
        standard = ((code - units.offset[0] - units.offset[1]) / units.scale)[None]
        seen &= ~(abs(z - standard.clip(-FARTHEST, FARTHEST)) <= 1e-6 * abs(standard))
    usual = jnp.expm1(jnp.log1p(size).sum(axis=0, where=seen) / jnp.maximum(seen.sum(axis=0), 1))

    def widen(_: int, reach: jax.Array) -> jax.Array:
        return jnp.maximum(
            reach, size.max(axis=0, where=seen & (size <= GAP * reach[None]), initial=0)
        )

    reach = jax.lax.fori_loop(0, N_GAPS, widen, jnp.maximum(units.reach, usual))
    sound = seen & ((size <= GAP * reach[None]) | units.constant[None])
    signed = (negative & sound).any(axis=0)
    floored = units.unsigned[0] & ~signed.any() | units.unsigned[1] & ~signed
    unknown = jnp.isinf(units.doubt) & ~sound.any(axis=0)
    low = jnp.where(floored[None], 0, units.bounds[0])
    return Readings(z, sound, jnp.where(unknown[None], jnp.nan, low))
