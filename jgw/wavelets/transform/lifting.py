"""The lifting scheme, as Rustamov and Guibas (2013) state it.

GPUs and TPUs run this as it is, and multiply the coarsest levels out in `dense`.
CPUs run the same steps as `shears`, and are tested against it.

Arrays are ``(n_regions, n_signals)``. ``fine`` is the paper's a at level ℓ + 1; ``a_bar`` and
``d_bar`` are its Haar coefficients ā and d̄ at level ℓ, and ``a`` and ``d`` the lifted ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from jgw._core.pytree import PyTree, static

__all__ = ["Level", "SegmentSum", "analysis", "haar", "inverse_haar", "lift", "synthesis", "unlift"]


class SegmentSum(PyTree):
    """A sparse matrix, whose product is one gather and one segment sum over sorted rows."""

    rows: jax.Array  # (n_entries,) ascending
    columns: jax.Array
    values: jax.Array
    n_rows: int = static()

    def __matmul__(self, x: jax.Array) -> jax.Array:
        return self.onto(jnp.zeros_like(x, shape=(self.n_rows, x.shape[1])), +1, x)

    def onto(self, base: jax.Array, sign: int, x: jax.Array) -> jax.Array:
        """``base ± self @ x``, with the segments summed in place: one launch on an accelerator."""
        chex.assert_equal_shape([self.rows, self.columns, self.values])
        terms = sign * self.values.astype(x.dtype)[:, None] * x[self.columns]
        return base.at[self.rows].add(terms, indices_are_sorted=True, mode="drop")


class Level(NamedTuple):
    """The operators between the regions of level ℓ + 1 and their parents."""

    active: jax.Array  # the children that have a detail; the others come before them
    parent: jax.Array  # par(k) of each active child
    active_share: SegmentSum  # Vol(child) / Vol(parent), from each active child to its parent
    inactive_share: jax.Array  # (n_parents, 1) the same of the inactive child
    P: SegmentSum  # predict, whose rows sum to zero
    U: SegmentSum  # update, A_c⁻¹ Pᵀ A_f where it is tied to P


def haar(level: Level, fine: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The Haar transform HT of §4.1."""
    inactive, active = fine[: len(level.inactive_share)], fine[level.active]
    a_bar = level.active_share.onto(level.inactive_share.astype(fine.dtype) * inactive, +1, active)
    d_bar = active - a_bar[level.parent]
    return a_bar, d_bar


def lift(level: Level, a_bar: jax.Array, d_bar: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The update and then the prediction of §2."""
    a = level.U.onto(a_bar, +1, d_bar)  # ā + U d̄
    d = level.P.onto(d_bar, -1, a)  # d̄ − P a
    return a, d


def unlift(level: Level, a: jax.Array, d: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The inverse of `lift`, for any P and U."""
    d_bar = level.P.onto(d, +1, a)
    a_bar = level.U.onto(a, -1, d_bar)
    return a_bar, d_bar


def inverse_haar(level: Level, a_bar: jax.Array, d_bar: jax.Array) -> jax.Array:
    """IHT. The details of a parent's children average to zero, which gives the inactive one's."""
    inactive = a_bar - (level.active_share @ d_bar) / level.inactive_share.astype(a_bar.dtype)
    return jnp.concatenate([inactive, a_bar[level.parent] + d_bar])


def analysis(levels: Sequence[Level], signal: jax.Array) -> jax.Array:
    """Figure 1, left, from the finest level up: the last a, then each d from coarse to fine."""

    @jax.checkpoint  # a gradient stores a row for each region, not one for each link
    def forward(level: Level, fine: jax.Array) -> tuple[jax.Array, jax.Array]:
        return lift(level, *haar(level, fine))

    a, details = signal, []
    for level in reversed(levels):
        a, d = forward(level, a)
        details.append(d)
    return jnp.concatenate([a, *reversed(details)])


def synthesis(levels: Sequence[Level], coeffs: jax.Array) -> jax.Array:
    """Figure 1, right: the inverse of `analysis`, which sums the expansion of Equation 1."""

    @jax.checkpoint
    def backward(level: Level, a: jax.Array, d: jax.Array) -> jax.Array:
        return inverse_haar(level, *unlift(level, a, d))

    a = coeffs[: len(levels[0].inactive_share)] if levels else coeffs
    for level in levels:
        a = backward(level, a, coeffs[len(a) : len(a) + len(level.active)])
    return a
