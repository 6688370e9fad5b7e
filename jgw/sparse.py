"""The weighted segment sum behind every sparse product, on arrays ``(n_vertices, n_signals)``.

Each row of a matrix is cut into pieces of a few entries. A piece is summed in registers and the
pieces are added by segment, so there are several times fewer scatters than entries, and a hub
costs no more than its edges. `jgw.blocks.along_vertices` brings signals into this layout.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw.pytree import PyTree, static

__all__ = ["Matrix", "Shears", "matrix", "product", "shear", "shear_span", "shears", "take"]

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, weights


class Matrix(PyTree):
    """A sparse matrix, cut into pieces."""

    rows: jax.Array  # (n_pieces,)
    columns: jax.Array  # (width, n_pieces)
    weights: jax.Array  # (width, n_pieces), zero where a piece is padded
    shape: tuple[int, int] = static()

    def to_scipy(self) -> sp.csr_array:
        """The same matrix on the host."""
        rows = np.broadcast_to(self.rows, self.columns.shape).ravel()
        out = sp.csr_array((np.ravel(self.weights), (rows, np.ravel(self.columns))), self.shape)
        out.eliminate_zeros()
        return out


class Shears(PyTree):
    """A product of in-place steps ``x[rows] += A @ x[columns]``, in chunks of equal size.

    No step reads a row that it writes, so subtracting the steps in reverse order inverts the
    product exactly. One loop runs all chunks: compile time does not grow with their number.
    """

    rows: jax.Array  # (n_chunks, chunk)
    columns: jax.Array  # (n_chunks, chunk, width)
    weights: jax.Array  # (n_chunks, chunk, width)


def matrix(host: Any) -> Matrix:
    """Lay a SciPy sparse or dense matrix out for `product`. Runs on the host."""
    entries = sp.csr_array(host).tocoo()
    pieces = _cut((entries.row, entries.col, entries.data), _best_width([entries.row]), 1)
    rows, columns, weights, _ = pieces
    shape = (int(entries.shape[0]), int(entries.shape[1]))
    return Matrix(jax.device_put(rows), jax.device_put(columns.T), jax.device_put(weights.T), shape)


def product(a: Matrix, x: jax.Array) -> jax.Array:
    """``a @ x``, ``(n_columns, n_signals) -> (n_rows, n_signals)``."""
    zeros = jnp.zeros_like(x, shape=(a.shape[0], x.shape[1]))
    return _add(zeros, a.rows, a.columns.T, a.weights.T, x)


def shears(steps: Sequence[Entries]) -> tuple[Shears, list[np.ndarray], list[int]]:
    """Lay steps out for `shear`. Runs on the host.

    Returns:
        The shears; for each step, where its weights lie in the flattened ``weights``; and the
        first chunk of each step, followed by the number of chunks.
    """
    width = _best_width([rows for rows, _, _ in steps])
    per_step = sum(len(rows) for rows, _, _ in steps) / width / max(len(steps), 1)
    chunk = int(2 ** np.clip(np.round(np.log2(1 + per_step / 4)), 4, 13))
    parts = [_cut(step, width, chunk) for step in steps] or [_cut(np.zeros((3, 0), int), 1, chunk)]
    starts = np.cumsum([0] + [len(part[0]) // chunk for part in parts[: len(steps)]]).tolist()
    places = [
        part[3] + start * chunk * width for part, start in zip(parts, starts[:-1], strict=False)
    ]
    rows, columns, weights = (np.concatenate([part[i] for part in parts]) for i in range(3))
    arrays = (a.reshape(-1, chunk, *a.shape[1:]) for a in (rows, columns, weights))
    return Shears(*map(jax.device_put, arrays)), places, starts


def shear(s: Shears, x: jax.Array, *, inverse: bool = False) -> jax.Array:
    """Apply the product of shears, or its inverse, to ``x``."""

    def step(x: jax.Array, chunk: Shears) -> tuple[jax.Array, None]:
        return _step(chunk, x, inverse), None

    return jax.lax.scan(step, x, s, reverse=inverse)[0]


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def shear_span(s: Shears, x: jax.Array, start: Any, stop: Any, inverse: bool = False) -> jax.Array:
    """`shear` by the chunks ``start:stop`` alone, whose bounds may be traced; for training.

    The backward pass undoes each step instead of storing its input, so a gradient takes no more
    memory than ``x`` and the weights. There is no forward-mode derivative.
    """

    def step(i: jax.Array, x: jax.Array) -> jax.Array:
        return _step(_chunk(s, start + stop - 1 - i if inverse else i), x, inverse)

    return jax.lax.fori_loop(start, stop, step, x) if len(s.rows) else x


def take(x: jax.Array, index: jax.Array) -> jax.Array:
    """``x[index]`` for indices that a builder has checked, without JAX's guards."""
    return x.at[index].get(**_IN_BOUNDS)


def _add(out: Any, rows: Any, columns: Any, weights: Any, x: jax.Array) -> jax.Array:
    # Unrolled, since XLA fuses a sum of gathers into one loop but not a gather and a reduction.
    weights = weights.astype(x.dtype)
    pieces = sum(weights[:, k, None] * take(x, columns[:, k]) for k in range(columns.shape[1]))
    return out.at[rows].add(pieces, **_IN_BOUNDS)


def _step(chunk: Shears, x: jax.Array, inverse: bool) -> jax.Array:
    return _add(x, chunk.rows, chunk.columns, -chunk.weights if inverse else chunk.weights, x)


def _chunk(s: Shears, index: jax.Array) -> Shears:
    return jax.tree.map(lambda a: jax.lax.dynamic_index_in_dim(a, index, 0, False), s)


def _span_forward(s: Shears, x: jax.Array, start: Any, stop: Any, inverse: bool) -> tuple:
    y = shear_span(s, x, start, stop, inverse)
    return y, (s, y, start, stop)


def _span_backward(inverse: bool, saved: tuple, cotangent: jax.Array) -> tuple:
    s, y, start, stop = saved

    def step(i: jax.Array, carry: tuple) -> tuple:
        x, g, slopes = carry
        index = i if inverse else start + stop - 1 - i
        chunk = _chunk(s, index)
        x, at_rows = _step(chunk, x, not inverse), take(g, chunk.rows) * (-1 if inverse else 1)
        g = g.at[chunk.columns].add(chunk.weights[..., None] * at_rows[:, None], **_IN_BOUNDS)
        slope = jnp.einsum("pks,ps->pk", take(x, chunk.columns), at_rows).astype(slopes.dtype)
        return x, g, jax.lax.dynamic_update_index_in_dim(slopes, slope, index, 0)

    carry = (y, cotangent, jnp.zeros_like(s.weights))
    _, g, slopes = jax.lax.fori_loop(start, stop, step, carry) if len(s.rows) else carry
    return s.replace(rows=None, columns=None, weights=slopes), g, None, None


shear_span.defvjp(_span_forward, _span_backward)


def _best_width(row_lists: Sequence[np.ndarray]) -> int:
    """The piece width of least cost, counting a scatter as six gathers."""
    counts = np.concatenate([np.zeros(0, int), *map(np.bincount, row_lists)])
    return min(range(1, 10), key=lambda width: (-(-counts // width)).sum() * (width + 6))


def _cut(entries: Any, width: int, chunk: int) -> tuple[np.ndarray, ...]:
    """Rows, columns and weights of whole chunks of pieces, and each entry's flat place in them.

    Padding has weight zero and repeats a real entry, so it carries a NaN nowhere new.
    """
    rows, columns, weights = entries
    order = np.argsort(rows, kind="stable").astype(np.int32)
    counts = np.bincount(rows)
    n_pieces = -(-counts // width)
    shift = (np.cumsum(n_pieces) - n_pieces) * width - (np.cumsum(counts) - counts)
    place = np.empty(len(rows), np.int32)
    place[order] = np.arange(len(rows)) + np.repeat(shift, counts)
    size = -(-n_pieces.sum() // chunk) * chunk * width
    source = np.repeat(order, np.diff(place[order], append=size))
    padded = np.zeros(size, jnp.result_type(float))
    padded[place] = weights
    return (
        rows[source[::width]].astype(np.int32),
        columns.astype(np.int32)[source].reshape(-1, width),
        padded.reshape(-1, width),
        place,
    )
