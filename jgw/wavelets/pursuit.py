"""Choosing the coefficients that compression keeps, and their values.

The coefficients c of a signal are approximated by k free values, and elsewhere by a multiple, the
*amount*, of the centre's coefficients, the *pattern*. The wavelets are not orthogonal, so the k
largest departures from that are only a start, which iterative hard thresholding improves.

Arrays are ``(n_signals, n_channels, n_vertices)``, and a signal's channels share one choice.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.blocks import anywhere, map_blocks
from jgw._core.selection import largest
from jgw.wavelets.model import Wavelets
from jgw.wavelets.multiscale import analysis, synthesis

__all__ = ["AMOUNT_DIGITS", "Choice", "centred", "pattern_of", "plain", "pursue"]

AMOUNT_DIGITS = 13  # binary ones, to which an amount is rounded so that an index can hold it
FLOOR = 0.3  # of the mean departure; a robust fit of the amount counts smaller ones as this large
FIRST_STEP = 0.7  # 1 would suit orthogonal wavelets, and overshoots where they overlap
LONGER, SHORTER = 1.2, 0.5  # the change of a signal's step after a success, and after a failure
TIE = 64  # roundings, within which errors count as equal, so that all devices choose alike
CACHED_SCORES = 2**17  # selected at a time on a CPU


class Choice(NamedTuple):
    """An approximation of each signal."""

    kept: jax.Array  # (n_signals, 1, n_vertices) which coefficients are free
    coeffs: jax.Array  # (n_signals, n_channels, n_vertices) all of them
    amount: jax.Array  # (n_signals, 1, 1)


def pursue(w: Wavelets, signal: jax.Array, k: int | jax.Array, refine: int, centre: bool) -> Choice:
    """The better of a `plain` and a `centred` choice, after ``refine`` rounds of improvement."""
    coeffs = analysis(w, signal)
    unit = _power_of_two(abs(coeffs).max(axis=(1, 2), keepdims=True))  # so that squares are safe
    coeffs /= unit
    importance, norm = (
        part.astype(signal.dtype)[None, None]
        for part in (w.statistics.importance, w.statistics.atom_norm)
    )
    pattern = pattern_of(w, signal.dtype)[None, None] if centre else None

    def judged(choice: Choice) -> tuple[Choice, jax.Array]:
        return choice, synthesis(w, coeffs - choice.coeffs)

    def improve(state: tuple, _: None) -> tuple[tuple, None]:
        step, (choice, residual) = state
        (slope,) = jax.linear_transpose(partial(synthesis, w), coeffs)(residual)
        target = choice.coeffs + step * slope / norm**2
        if pattern is None:
            trial = plain(target, norm, k)
        else:
            trial = _nearest(target, pattern, choice.amount, norm, k)
        best, won = _better(judged(trial), (choice, residual))
        return (step * jnp.where(won, LONGER, SHORTER).astype(step.dtype), best), None

    best = start = judged(plain(coeffs, importance, k))
    if pattern is not None:
        best = jax.lax.cond(
            anywhere(pattern != 0),
            lambda: _better(judged(centred(coeffs, pattern, norm, k)), start)[0],
            lambda: start,
        )
    if refine:
        _, best = jax.lax.scan(improve, (jnp.full_like(unit, FIRST_STEP), best), length=refine)[0]
    kept, coeffs, amount = best[0]
    return Choice(kept, unit * coeffs, unit * amount)


def pattern_of(w: Wavelets, dtype: jnp.dtype) -> jax.Array:
    """``(n_vertices,)`` the details of the centre, scaled to a peak near 1."""
    centre = w.statistics.centre
    return analysis(w, (centre / _power_of_two(abs(centre).max())).astype(dtype)).at[0].set(0)


def plain(coeffs: jax.Array, importance: jax.Array, k: int | jax.Array) -> Choice:
    """The mean and the most important details, with zero for the rest (Rustamov and Guibas, §5)."""
    kept = _select(coeffs * importance, k)
    return Choice(kept, jnp.where(kept, coeffs, 0), jnp.zeros_like(coeffs[:, :1, :1]))


def centred(coeffs: jax.Array, pattern: jax.Array, norm: jax.Array, k: int | jax.Array) -> Choice:
    """The mean and the details that depart most from the pattern, which stands for the rest."""
    # Large departures will be kept, so they should not sway the amount: one step towards L1.
    departure = norm * abs(coeffs - _amount(coeffs, pattern, norm**2) * pattern).at[..., 0].set(0)
    weight = norm**2 / (departure + FLOOR * departure.mean(axis=2, keepdims=True))
    weight = jnp.where(departure.any(axis=2, keepdims=True), weight, norm**2)
    return _nearest(coeffs, pattern, _amount(coeffs, pattern, weight), norm, k)


def _nearest(
    target: jax.Array, pattern: jax.Array, guess: jax.Array, norm: jax.Array, k: int | jax.Array
) -> Choice:
    """Choose the coefficients for a ``guess`` at the amount, and then the amount for them."""
    kept = _select((target - guess * pattern) * norm, k)
    amount = _amount(target, pattern, jnp.where(kept, 0, norm**2))
    return Choice(kept, jnp.where(kept, target, amount * pattern), amount)


def _amount(coeffs: jax.Array, pattern: jax.Array, weight: jax.Array) -> jax.Array:
    """The multiple of the pattern that fits best by weighted least squares; 0 if any would do."""
    coeffs, pattern, weight = jax.lax.stop_gradient((coeffs, pattern, weight))
    dot = partial(jnp.dot, precision="highest")  # on a CPU, several times faster than a sum
    overlap, size = dot(weight * coeffs, pattern[0].T), dot(weight, pattern[0].T ** 2)
    return _rounded(jnp.where(size > 0, overlap / size, 0), AMOUNT_DIGITS)


def _select(scaled: jax.Array, k: int | jax.Array) -> jax.Array:
    """A mask of the mean and the ``k - 1`` details that are longest across the channels."""
    n_vertices = scaled.shape[2]
    is_mean = (jnp.arange(n_vertices) == 0)[None]

    def of_block(block: jax.Array) -> jax.Array:
        scores = abs(block[:, 0]) if block.shape[1] == 1 else (block**2).sum(axis=1)
        return largest(jnp.where(is_mean | jnp.isnan(scores), jnp.inf, scores), k)[:, None]

    size = max(1, CACHED_SCORES // n_vertices)
    return map_blocks(of_block, jax.lax.stop_gradient(scaled), size=size, work=4 * n_vertices)


def _better(new: tuple, old: tuple) -> tuple[tuple, jax.Array]:
    """For each signal the (choice, residual) with less error, and whether that is the new one."""
    new_error, old_error = ((pair[1] ** 2).sum(axis=(1, 2), keepdims=True) for pair in (new, old))
    won = new_error < old_error * (1 - TIE * jnp.finfo(old_error.dtype).eps)
    return jax.tree.map(partial(jnp.where, won), new, old), won


def _power_of_two(size: jax.Array) -> jax.Array:
    """A unit near ``size``, by which to divide without rounding; 1 for zero."""
    return jnp.where(size == 0, 1, _rounded(jax.lax.stop_gradient(size), 1))


def _rounded(value: jax.Array, n_digits: int) -> jax.Array:
    return jax.lax.reduce_precision(value, jnp.finfo(value.dtype).nexp, n_digits - 1)
