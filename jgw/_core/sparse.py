"""The weighted segment sum behind every sparse product, on arrays ``(n_vertices, n_signals)``.

Each row of a matrix is cut into pieces of a few entries. A piece is summed in registers and the
pieces are added by segment, so there are several times fewer scatters than entries, and a hub
costs no more than its edges. `jgw._core.blocks.along_vertices` brings signals into this layout.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw._core.pytree import PyTree, static

__all__ = ["Matrix", "by_rows", "matrix", "outer", "placed", "product", "take", "transpose"]

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

TRANSPOSED_WIDTH = 8  # of the pieces of `transpose`, whose rows are of any length

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, weights


class Matrix(PyTree):
    """A sparse matrix, cut into pieces."""

    rows: jax.Array  # (n_pieces,)
    columns: jax.Array  # (width, n_pieces)
    weights: jax.Array  # (width, n_pieces), zero where a piece is padded
    shape: tuple[int, int] = static()

    def to_scipy(self) -> sp.csr_array:
        """The same matrix on the host, with the zeros that it stores but not its padding."""
        rows = np.broadcast_to(self.rows, self.columns.shape).ravel()
        return sp.csr_array((np.ravel(self.weights), (rows, np.ravel(self.columns))), self.shape)


def matrix(host: sp.sparray | np.ndarray) -> Matrix:
    """Lay a SciPy sparse or dense matrix out for `product`. Runs on the host."""
    return placed(sp.csr_array(host))[0]


def placed(host: sp.csr_array) -> tuple[Matrix, tuple[np.ndarray, np.ndarray]]:
    """`matrix`, and the index in its ``weights`` of each entry of ``host.data``."""
    entries = host.tocoo()
    width = best_width([entries.row])
    rows, columns, weights, place = cut((entries.row, entries.col, entries.data), width, 1)
    shape = (int(entries.shape[0]), int(entries.shape[1]))
    a = Matrix(jax.device_put(rows), jax.device_put(columns.T), jax.device_put(weights.T), shape)
    return a, (place % width, place // width)


def by_rows(columns: jax.Array, weights: jax.Array, n_columns: int) -> Matrix:
    """The matrix with the same few entries ``(n_rows, width)`` in each row. It may be traced."""
    rows = jnp.arange(len(columns), dtype=columns.dtype)
    return Matrix(rows, columns.T, weights.T, (len(columns), n_columns))


def transpose(a: Matrix) -> Matrix:
    """``aᵀ``, which may be traced. Its product is several times quicker than autodiff's."""
    width, n = TRANSPOSED_WIDTH, a.shape[1]
    order = jnp.argsort(a.columns.ravel())
    rows, counts = a.columns.ravel()[order], jnp.bincount(a.columns.ravel(), length=n)
    padding = -counts % width
    place = jnp.arange(len(rows)) + (jnp.cumsum(padding) - padding)[rows]

    def padded(entries: jax.Array) -> jax.Array:
        room = jnp.zeros_like(entries, shape=(len(rows) // width + n) * width)
        return room.at[place].set(entries).reshape(-1, width).T

    columns, weights = a.rows[order % len(a.rows)], a.weights.ravel()[order]
    return Matrix(padded(rows)[0], padded(columns), padded(weights), a.shape[::-1])


def product(a: Matrix, x: jax.Array) -> jax.Array:
    """``a @ x``, ``(n_columns, n_signals) -> (n_rows, n_signals)``."""
    chex.assert_shape(x, (a.shape[1], None))
    zeros = jnp.zeros_like(x, shape=(a.shape[0], x.shape[1]))
    return zeros.at[a.rows].add(pieces(a.columns.T, a.weights.T, x), **IN_BOUNDS)


def outer(a: Matrix, y: jax.Array, x: jax.Array) -> jax.Array:
    """``y xᵀ`` at the entries of ``a`` and their padding: the gradient of ``⟨y, a x⟩``."""
    at_rows = take(y, a.rows)
    # A loop, since XLA would hold every gather at once.
    return jax.lax.map(lambda columns: (at_rows * take(x, columns)).sum(axis=1), a.columns)


def take(x: jax.Array, index: jax.Array | np.ndarray) -> jax.Array:
    """``x[index]`` for indices that a builder has checked, without JAX's guards."""
    return x.at[index].get(**IN_BOUNDS)


def pieces(columns: jax.Array, weights: jax.Array, x: jax.Array) -> jax.Array:
    """Each piece's weighted sum of ``x[columns]``."""
    chex.assert_equal_shape([columns, weights])
    # Unrolled, since XLA fuses a sum of gathers into one loop but not a gather and a reduction.
    weights = weights.astype(x.dtype)
    terms = (weights[:, k, None] * take(x, columns[:, k]) for k in range(columns.shape[1]))
    return reduce(jnp.add, terms)


def best_width(row_lists: Sequence[np.ndarray]) -> int:
    """The piece width of least cost, counting a scatter as six gathers."""
    counts = np.concatenate([np.zeros(0, int), *map(np.bincount, row_lists)])
    return min(range(1, 10), key=lambda width: (-(-counts // width)).sum() * (width + 6))


def cut(entries: Entries, width: int, chunk: int) -> tuple[np.ndarray, ...]:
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
