"""Shears: sparse steps that work in place, in chunks that suit a CPU's cache.

One loop runs all the chunks of all the steps, so compile time does not grow with their number,
the inverse is the same loop backwards, and a gradient undoes steps instead of storing them.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.pytree import PyTree
from jgw._core.sparse import IN_BOUNDS, Entries, best_width, cut, pieces, take

__all__ = ["Shears", "lay_out", "shear", "shear_reversibly", "two_shears"]

ALONE = 2**17  # terms in a chunk, up to which waking a second thread costs more than it saves

Bound = int | jax.Array


class Shears(PyTree):
    """A product of in-place steps ``x[rows] += A @ x[columns]``, in chunks of equal size.

    No step reads a row that it writes, so subtracting the steps in reverse order inverts the
    product exactly.
    """

    rows: jax.Array  # (n_chunks, chunk)
    columns: jax.Array  # (n_chunks, chunk, width)
    weights: jax.Array  # (n_chunks, chunk, width)


def lay_out(steps: Sequence[Entries]) -> tuple[Shears, list[np.ndarray], list[int]]:
    """Lay steps out for `shear`. Runs on the host.

    Returns:
        The shears; for each step, where its weights lie in the flattened ``weights``; and the
        first chunk of each step, followed by the number of chunks.
    """
    width = best_width([rows for rows, _, _ in steps])
    per_step = sum(len(rows) for rows, _, _ in steps) / width / max(len(steps), 1)
    # A quarter of the mean step wastes little on padding, and 2**13 pieces still fit the cache.
    chunk = int(2 ** np.clip(np.round(np.log2(1 + per_step / 4)), 4, 13))
    n_pieces = [(-(-np.bincount(rows) // width)).sum() for rows, _, _ in steps]
    starts = np.cumsum([0, *(-(-count // chunk) for count in n_pieces)]).tolist()
    shape = starts[-1], chunk, width
    arrays = (
        np.empty(shape[:2], np.int32),
        np.empty(shape, np.int32),
        np.empty(shape, jnp.result_type(float)),
    )
    places = []
    for step, (start, stop) in zip(steps, pairwise(starts), strict=True):
        *parts, place = cut(step, width, chunk)
        for array, part in zip(arrays, parts, strict=True):
            array[start:stop] = part.reshape(array[start:stop].shape)
        places.append(place + start * chunk * width)
    return Shears(*map(jax.device_put, arrays)), places, starts


def shear(s: Shears, x: jax.Array, *, inverse: bool = False) -> jax.Array:
    """Apply the product of shears, or its inverse, to ``x``."""

    def step(state: tuple, chunk: Shears) -> tuple[tuple, None]:
        return _step(chunk, state, inverse), None

    return jax.lax.scan(step, _start(s, x), s, reverse=inverse)[0][0]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def shear_reversibly(s: Shears, x: jax.Array, inverse: bool) -> jax.Array:
    """`shear` for training, with no forward-mode derivative.

    The backward pass undoes each step instead of storing its input, so a gradient takes no more
    memory than ``x`` and the weights.
    """
    return shear(s, x, inverse=inverse)


@jax.custom_vjp
def two_shears(
    s: Shears, mirror: jax.Array, x: jax.Array, n_upper: Bound, middle: Bound, stop: Bound
) -> jax.Array:
    """Two steps whose sizes may be traced, with a gradient in the weights alone.

    The chunks before ``middle`` add to the first ``n_upper`` rows from the others, and those from
    there to ``stop`` the other way. With the weights ``mirror``, the first step is the transpose of
    the second. So the gradient undoes nothing, and scatters no more than the steps do.
    """
    return _span(s, x, stop)


def _span(s: Shears, x: jax.Array, stop: Bound) -> jax.Array:
    def step(i: jax.Array, state: tuple) -> tuple:
        return _step(_chunk(s, i), state, False)

    return jax.lax.fori_loop(0, stop, step, _start(s, x))[0]


def _start(s: Shears, x: jax.Array) -> tuple[jax.Array, jax.Array | None]:
    """``x``, and for small chunks room for their pieces and a row of zeros.

    XLA splits even a few microseconds of work among threads, unless it updates part of an array.
    """
    _, chunk, width = s.columns.shape
    small = chunk * width * x.shape[1] <= ALONE
    return x, jnp.zeros_like(x, shape=(chunk + 1, x.shape[1])) if small else None


def _step(chunk: Shears, state: tuple, inverse: bool) -> tuple:
    (x, room), rows = state, chunk.rows
    sums = pieces(chunk.columns, -chunk.weights if inverse else chunk.weights, x)
    if room is not None:
        sums = room = jax.lax.dynamic_update_slice_in_dim(room, sums, 0, 0)
        rows = jnp.append(rows, rows[0])
    return x.at[rows].add(sums, **IN_BOUNDS), room


def _chunk(s: Shears, index: jax.Array) -> Shears:
    return jax.tree.map(
        lambda a: jax.lax.dynamic_index_in_dim(a, index, 0, False, allow_negative_indices=False), s
    )


def _slopes(chunk: Shears, at_rows: jax.Array, x: jax.Array) -> jax.Array:
    """The gradient in a chunk's weights, from that at its rows and the ``x`` that it read."""
    return jnp.einsum("pks,ps->pk", take(x, chunk.columns), at_rows).astype(chunk.weights.dtype)


def _reversibly_forward(s: Shears, x: jax.Array, inverse: bool) -> tuple:
    y = shear(s, x, inverse=inverse)
    return y, (s, y)


def _reversibly_backward(inverse: bool, saved: tuple, cotangent: jax.Array) -> tuple:
    s, y = saved

    def step(carry: tuple, chunk: Shears) -> tuple:
        state, g = _step(chunk, carry[0], not inverse), carry[1]
        at_rows = take(g, chunk.rows) * (-1 if inverse else 1)
        g = g.at[chunk.columns].add(chunk.weights[..., None] * at_rows[:, None], **IN_BOUNDS)
        return (state, g), _slopes(chunk, at_rows, state[0])

    slopes: jax.Array
    (_, g), slopes = jax.lax.scan(step, (_start(s, y), cotangent), s, reverse=not inverse)
    return s.replace(rows=None, columns=None, weights=slopes), g


def _two_forward(
    s: Shears, mirror: jax.Array, x: jax.Array, n_upper: Bound, middle: Bound, stop: Bound
) -> tuple:
    y = _span(s, x, stop)
    read = jnp.where(jnp.arange(len(x))[:, None] < n_upper, y, x)
    return y, (s, mirror, read, middle, stop)


def _two_backward(saved: tuple, cotangent: jax.Array) -> tuple:
    s, mirror, read, middle, stop = saved
    g = _span(s.replace(weights=mirror), cotangent, middle)

    def step(i: jax.Array, slopes: jax.Array) -> jax.Array:
        chunk = _chunk(s, i)
        slope = _slopes(chunk, take(g, chunk.rows), read)
        return jax.lax.dynamic_update_index_in_dim(
            slopes, slope, i, 0, allow_negative_indices=False
        )

    slopes = jax.lax.fori_loop(0, stop, step, jnp.zeros_like(s.weights))
    return s.replace(rows=None, columns=None, weights=slopes), *[None] * 5


shear_reversibly.defvjp(_reversibly_forward, _reversibly_backward)
two_shears.defvjp(_two_forward, _two_backward)
