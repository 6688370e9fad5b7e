"""What the correction and the error bars see of a gap: the readings around it, less its fill."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core import sparse
from jgw._core.blocks import anywhere
from jgw._core.sharding import alike
from jgw.series.gaps import interpolate, nearest, running_sums
from jgw.series.model import Chain, Context

__all__ = ["N_SPREADS", "Cells", "at_gaps", "describe", "from_neighbors", "moments", "squash"]

N_SPREADS = 16  # the first features, which tell how rough and how empty the table is there
SHORT, LONG = 4, 32  # steps, over which the readings on each side of a gap are averaged
CYCLES = (-3, -2, -1, 1, 2, 3)  # the periods away at which readings make a profile
N_CLOSEST = 3  # neighbours that are looked at one by one
FLOOR = 0.05  # of a sensor's usual spread, added to a local one before its log
UNREST = 1.1, 1.5  # the rises in a sensor's roughness that chance explains, and that count in full
HABIT_WORTH = 10  # readings, for which its roughness in training counts
FAR = 1000  # steps, from which a reading is as good as none
CHUNK = 8192  # gaps that are described at a time


class Cells(NamedTuple):
    """Some cells of a table, and what is known of them."""

    vertex: jax.Array
    fill: jax.Array  # the Gaussian one
    linear: jax.Array  # interpolation in time, or that fill if the vertex has no reading
    distance: jax.Array  # to the nearest reading, in steps
    unrest: jax.Array  # how much rougher its sensor is in this table than in training; at least 1
    skips: jax.Array  # whether its sensor does
    present: jax.Array  # the share of its neighbours that have a reading
    features: jax.Array  # (n_cells, n_features)


class _Fields(NamedTuple):
    """Each is ``(n_vertices, n_times)``, or has one more axis in front."""

    z: jax.Array
    seen: jax.Array
    linear: jax.Array
    last: jax.Array
    following: jax.Array
    guess: jax.Array  # from the neighbours' present values
    around: jax.Array  # the neighbours' mean presence, change, value and square
    sums: jax.Array  # running, over readings: 1, the guess's error, its size, and the change's
    rows: jax.Array  # (2, n_times) the share of gaps and the mean of each step


def from_neighbors(neighbors: Chain, z: jax.Array) -> jax.Array:
    """What each vertex's neighbours say of it, from their present values alone."""
    n, k = neighbors.parents.shape
    weights = sparse.by_rows(neighbors.parents, neighbors.weights[:, :k], n)
    return sparse.product(weights, z) + neighbors.weights[:, -1:]


@jax.jit
def describe(context: Context, z: jax.Array, gaps: jax.Array, cells: jax.Array) -> Cells:
    """The ``cells``, by flat position, of a table ``z`` whose ``gaps`` hold the Gaussian fill."""
    return _describe(context, _fields(context, z, gaps), cells)


def at_gaps(
    function: Callable[[Cells], jax.Array], context: Context, z: jax.Array, gaps: jax.Array
) -> jax.Array:
    """``(n_results, n_vertices, n_times)`` the rows of ``function`` at the gaps; 0 elsewhere."""
    fields, size = _fields(context, z, gaps), min(CHUNK, z.size)
    cells = jnp.nonzero(gaps.ravel(), size=-(-z.size // size) * size, fill_value=z.size)[0]

    def of_cells(cells: jax.Array) -> jax.Array:
        return function(_describe(context, fields, jnp.minimum(cells, z.size - 1)))

    shape = jax.eval_shape(of_cells, cells[:size])
    zeros = alike((jnp.zeros(shape.shape, shape.dtype), fields, context))[0]

    def of_chunk(cells: jax.Array) -> jax.Array:
        return jax.lax.cond(anywhere(cells[0] < z.size), of_cells, lambda _: zeros, cells)

    found = jax.lax.map(of_chunk, cells.reshape(-1, size))
    found = jnp.moveaxis(found, 1, 0).reshape(len(zeros), -1)
    place = jnp.cumsum(gaps.ravel()).reshape(z.shape) - 1
    return jnp.where(gaps[None], found[:, place], 0)


def moments(features: jax.Array) -> jax.Array:
    """The mean and the deviation of each feature. One that never varied will never count."""
    deviation = features.std(axis=0)
    return jnp.stack([features.mean(axis=0), jnp.where(deviation > 1e-5, deviation, 1e30)])


def squash(features: jax.Array, moments: jax.Array) -> jax.Array:
    """Standard features, whose tails are drawn in."""
    standard = (features - moments[:1]) / moments[1:]
    return standard * jax.lax.rsqrt(1 + standard**2 / 9)


def _fields(context: Context, z: jax.Array, gaps: jax.Array) -> _Fields:
    seen, (n, k) = (~gaps).astype(z.dtype), context.neighbors.parents.shape
    guess, change = from_neighbors(context.neighbors, z), abs(jnp.diff(z, prepend=z[:, :1]))
    weights = abs(context.neighbors.weights[:, :k]) + 1e-6
    mean = sparse.by_rows(context.neighbors.parents, weights / weights.sum(1, keepdims=True), n)
    felt = jnp.stack([seen, change + jnp.roll(change, -1, axis=1), z, z**2])
    return _Fields(
        z,
        seen,
        jnp.where(gaps.all(axis=1, keepdims=True), z, interpolate(z, gaps)),
        *nearest(gaps),
        guess,
        jax.lax.map(lambda field: sparse.product(mean, field), felt),
        running_sums(seen[None] * jnp.stack([seen, z - guess, abs(z - guess), change])),
        jnp.stack([1 - seen.mean(axis=0), z.mean(axis=0)]),
    )


def _describe(context: Context, fields: _Fields, cells: jax.Array) -> Cells:
    n_times = fields.z.shape[1]
    vertex, time = (part[None] for part in jnp.divmod(cells, n_times))

    def take(field: jax.Array, times: jax.Array, vertices: jax.Array = vertex) -> jax.Array:
        """``(..., n_rows, n_cells)``, from times and vertices ``(n_rows or 1, n_cells)``."""
        flat = vertices * field.shape[-1] + jnp.clip(times, 0, field.shape[-1] - 1)
        return field.reshape(*field.shape[:-2], -1).at[..., flat].get(**sparse.IN_BOUNDS)

    def steps(*offsets: int) -> jax.Array:
        return jnp.array(offsets, jnp.int32)[:, None]

    z, guess, linear = (take(field, time) for field in (fields.z, fields.guess, fields.linear))
    ends = jnp.vstack([take(fields.last, time), take(fields.following, time)])
    at_ends, habits = take(fields.z, ends), context.habits[vertex[0]].T
    distance = jnp.where((ends < 0) | (ends == n_times), FAR, abs(ends - time).clip(1, FAR))
    distance = distance.astype(z.dtype)
    present, restless, mean, square = take(fields.around, time)

    # Sums over the readings of a short and a long stretch before the gap, and of two after it.
    inner = jnp.repeat(ends + steps(1, 0), 2, axis=0)
    outer = inner + steps(-SHORT, -LONG, SHORT, LONG)
    sums = take(fields.sums, jnp.maximum(inner, outer)) - take(
        fields.sums, jnp.minimum(inner, outer)
    )
    totals = fields.sums[:, vertex[0], -1]
    unrest = (totals[2:] / habits[4:6] + HABIT_WORTH) / (totals[:1] + HABIT_WORTH)
    unrest = jnp.sqrt(unrest[:1] * unrest[1:])
    unrest **= ((unrest - UNREST[0]) / (UNREST[1] - UNREST[0])).clip(0, 1)
    count, usual_error, usual_change = sums[0] + 0.5, unrest * habits[4:5], unrest * habits[5:6]

    def roughness(local: jax.Array, usual: jax.Array) -> jax.Array:
        return jnp.log(abs(local) / usual + FLOOR)

    # The readings at the same phase of other cycles: at the gap, and at its two ends.
    phases = (jnp.vstack([time, ends])[None] + context.period * steps(*CYCLES)[..., None]).reshape(
        -1, len(cells)
    )
    there = take(fields.seen, phases) * (phases >= 0) * (phases < n_times) * (context.period > 0)
    there, theirs = (a.reshape(len(CYCLES), 3, -1) for a in (there, take(fields.z, phases)))
    profile = ((there * theirs).sum(axis=0) + 0.01 * jnp.vstack([z, at_ends])) / (
        there.sum(0) + 0.01
    )

    closest = context.neighbors.parents[vertex[0], :N_CLOSEST].T
    moved = take(fields.z, time, closest)
    nearby = take(fields.z, time + steps(-3, -2, -1, 0, 1, 2, 3))
    features = jnp.vstack(
        [
            roughness((sums[2] + 0.5 * usual_error) / count, usual_error),
            roughness((sums[3] + 0.5 * usual_change) / count, usual_change),
            roughness(restless, usual_change),
            roughness(guess - z, usual_error),
            z,
            jnp.log(distance),
            fields.rows[:1, time[0]],
            present,
            jnp.log(habits[6:7]),
            jnp.log(habits[3:6]),
            1 / distance,
            jnp.log(abs(square - mean**2) + 1e-4),
            jnp.vstack([linear, guess, fields.rows[1:, time[0]], at_ends, habits[:3]]) - z,
            take(fields.z, jnp.repeat(ends, 2, axis=0) + steps(-1, -2, 1, 2)) - z,
            nearby[np.array([0, 1, 2, 4, 5, 6])] - z,
            take(fields.guess, time + steps(-1, 1)) - guess,
            at_ends - take(fields.guess, ends),
            sums[1] / count + guess - z,
            moved - z,
            *(
                moved - take(fields.z, end[None], closest) + at[None] - z
                for end, at in zip(ends, at_ends, strict=True)
            ),
            profile[:1] + jnp.vstack([0 * z, at_ends - profile[1:]]) - z,
        ]
    )
    return Cells(
        vertex[0],
        z[0],
        linear[0],
        distance.min(axis=0),
        unrest[0],
        habits[7],
        present[0],
        features.T,
    )
