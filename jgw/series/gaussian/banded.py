"""Each vertex's own part M of the precision, on its gaps: five diagonals along time.

M is cut into spans of time that are solved side by side, so that a solve takes the same few steps
however long the table is. Its factors are ``M = L D Lᵀ``.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw.series.gaussian.chains import LAGS

__all__ = ["Factors", "diagonals", "factor", "inverse_diagonal", "solve"]

SPAN = 128  # steps; a longer gap takes a few more iterations
LEAST_PIVOT = 1e-5  # of its diagonal entry, so that rounding leaves M positive


class Factors(NamedTuple):
    """Each is ``(SPAN, n_spans * n_vertices)``."""

    first: jax.Array  # L[t, t - 1]
    second: jax.Array  # L[t, t - 2]
    inverse: jax.Array  # 1 / D[t], and 0 at a reading


def diagonals(band: jax.Array, added: jax.Array) -> list[jax.Array]:
    """``Q[t, t] + added``, ``Q[t, t - 1]`` and ``Q[t, t - 2]`` of each vertex."""
    time = jnp.arange(added.shape[1])[None]

    def entry(lag: int, apart: int) -> jax.Array:  # from the innovation at t + lag, if there is one
        exists = (time + lag >= LAGS) & (time + lag < added.shape[1])
        return jnp.where(exists, band[lag, lag + apart][:, None], 0)

    main, *others = (sum(entry(lag, d) for lag in range(LAGS + 1 - d)) for d in range(LAGS + 1))
    return [main + added, *others]  # type: ignore[list-item]


def factor(band: jax.Array, gaps: jax.Array, added: jax.Array) -> Factors:
    """The factors of M on the cells that ``gaps`` marks, with ``added`` to its diagonal."""

    def step(state: tuple, row: tuple) -> tuple[tuple, Factors]:
        (previous, last, earlier), (free, main, near, far) = state, row
        second = free * far * earlier
        coupling = near - second * previous / jnp.where(earlier > 0, earlier, 1)
        first = free * coupling * last
        pivot = jnp.maximum(main - first * coupling - second * far, LEAST_PIVOT * main)
        inverse = free / jnp.where(free > 0, pivot, 1)
        return (first, inverse, last), Factors(first, second, inverse)

    free = gaps.astype(band.dtype)
    rows = tuple(map(_spans, (free, *diagonals(band, added))))
    return jax.lax.scan(step, (0 * rows[1][0],) * 3, rows)[1]


def solve(factors: Factors, right: jax.Array) -> jax.Array:
    """``M⁻¹ right`` on the gaps, and 0 elsewhere."""

    def forward(state: tuple, row: tuple) -> tuple:
        (first, second, inverse), b = row
        y = b - first * state[0] - second * state[1]
        return (y, state[0]), y * inverse

    def backward(state: tuple, row: tuple) -> tuple:  # the state is what later steps take off
        (first, second, _), y = row
        x = y - state[0]
        return (state[1] + first * x, second * x), x

    rows = _spans(right)
    start = (0 * factors.first[0] * rows[0],) * 2
    rows = jax.lax.scan(forward, start, (factors, rows))[1]
    return _joined(jax.lax.scan(backward, start, (factors, rows), reverse=True)[1], right.shape)


def inverse_diagonal(factors: Factors, shape: tuple[int, ...]) -> jax.Array:
    """The diagonal of ``M⁻¹``: each gap's variance, were the other vertices known."""

    def step(state: tuple, row: Factors) -> tuple:  # by Takahashi's recursion
        (one, cross, two), (near, far, further) = state
        with_next, with_second = -near * one - far * cross, -near * cross - far * two
        own = row.inverse - near * with_next - far * with_second
        return ((own, with_next, one), (row.first, further, row.second)), own

    zeros = (0 * factors.first[0],) * 3
    return _joined(jax.lax.scan(step, (zeros, zeros), factors, reverse=True)[1], shape)


def _spans(x: jax.Array) -> jax.Array:
    span = min(SPAN, x.shape[1])
    return jnp.pad(x, ((0, 0), (0, -x.shape[1] % span))).reshape(-1, span).T


def _joined(rows: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return rows.T.reshape(shape[0], -1)[:, : shape[1]]
