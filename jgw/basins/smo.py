"""Sequential minimal optimisation of ``aᵀKa`` with ``Σ a = 1`` and ``0 ≤ a ≤ cap``."""

from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere, map_blocks
from jgw._core.sharding import alike
from jgw.basins.model import BLOCK, Report, matmul

__all__ = ["minimise"]

LANES = 32  # the longest axis that a CPU reduces in one pass


def minimise(
    distances: jax.Array, rate: jax.Array, tol: jax.Array, caps: jax.Array, guesses: jax.Array
) -> tuple[jax.Array, jax.Array, Report]:
    """The weights ``a`` and their slopes ``Ka``, for several problems with one kernel.

    Args:
        distances: ``(n, n)`` squared, so that ``K = exp(rate * distances)``.
        rate: negative.
        tol: the relative violation of the optimality conditions at which to stop.
        caps: ``(n_problems, n)``, zero for a pattern that is left out.
        guesses: ``(n_problems, n)`` weights within the caps, or zeros.
    """
    solve = jax.vmap(partial(_solve, distances, rate, tol))
    return solve(caps, *_starts(distances, rate, caps, guesses))


def _starts(
    distances: jax.Array, rate: jax.Array, caps: jax.Array, guesses: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Feasible weights near each guess, and their slopes.

    Weight is added to the loneliest patterns, where most of it ends up, or taken from the others.
    """

    def kernel_times(a: jax.Array) -> jax.Array:
        def of_rows(rows: jax.Array) -> jax.Array:
            return matmul(jnp.exp(rate * rows), a.T)

        return map_blocks(of_rows, distances, size=BLOCK, work=len(distances)).T

    def feasible(crowding: jax.Array, cap: jax.Array, guess: jax.Array) -> jax.Array:
        order = jnp.argsort(crowding)
        cap, a = cap[order], guess[order]
        a = jnp.clip(1 - a.sum() - jnp.cumsum(cap - a) + cap, a, cap)
        return jnp.zeros_like(a).at[order].set(jnp.clip(1 - jnp.cumsum(a) + a, 0, a))

    crowding = kernel_times(jnp.where(guesses.any(axis=1, keepdims=True), guesses, caps))
    a = jax.vmap(feasible)(crowding, caps, guesses)
    return a, kernel_times(a)


def _solve(
    distances: jax.Array,
    rate: jax.Array,
    tol: jax.Array,
    cap: jax.Array,
    a: jax.Array,
    slope: jax.Array,
) -> tuple[jax.Array, jax.Array, Report]:
    """Move weight between two patterns at a time, by the second-order choice of Fan et al. 2005."""

    def unfinished(carry: tuple) -> jax.Array:
        *_, count, optimal = carry
        return anywhere(~optimal & (count <= 10_000 + 100 * len(a)))

    def exchange(carry: tuple) -> tuple:
        a, slope, count, _ = carry
        i, has_room = _argmax(~_ordered(slope), a < cap)
        row = jnp.exp(rate * distances[i])
        gain, curvature = slope - slope[i], jnp.maximum(2 - 2 * row, 1e-7)
        j, violates = _argmax(
            _ordered(gain**2 / curvature), (a > 0) & (slope * (1 - tol) > slope[i])
        )
        room, going = cap[i] - a[i], has_room & violates
        moved = going * jnp.minimum(gain[j] / curvature[j], jnp.minimum(room, a[j]))
        raised = jnp.where(moved == room, cap, a + moved)
        a = jnp.where(jnp.arange(len(a)) == i, raised, a - moved * (jnp.arange(len(a)) == j))
        return a, slope + moved * (row - jnp.exp(rate * distances[j])), count + going, ~going

    start = alike((a, slope, jnp.array(0), jnp.array(False)))
    a, slope, count, optimal = jax.lax.while_loop(unfinished, exchange, start)
    loss = (a * slope).sum()
    return a, slope, Report(loss, count, optimal & jnp.isfinite(loss))


def _ordered(values: jax.Array) -> jax.Array:
    """Integers in the order of non-negative floats."""
    return jax.lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")


def _argmax(keys: jax.Array, where: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The position of the largest integer key among those chosen, and whether any is chosen.

    It finds the row of a table first, which on a CPU is ten times faster than `jax.numpy.argmax`.
    """
    least = jnp.iinfo(keys.dtype).min
    keys = jnp.pad(jnp.where(where, keys, least), (0, -len(keys) % LANES), constant_values=least)
    table = keys.reshape(-1, LANES)
    tops = table.max(axis=1)
    row = tops.argmax()
    return row * LANES + table[row].argmax(), tops[row] > least
