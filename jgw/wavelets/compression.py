"""Approximating signals by their most important coefficients (Rustamov and Guibas 2013, §5)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import map_blocks
from jgw._core.checks import in_range, is_traced, pass_nan, scalar, whole
from jgw._core.selection import largest
from jgw._core.types import ArrayLike, Scalar
from jgw.tables import as_floats, as_signal
from jgw.wavelets.model import Wavelets, finite_signal, size_of
from jgw.wavelets.multiscale import analysis, synthesis
from jgw.wavelets.transform.plan import fingerprint

__all__ = ["Compact", "compress", "decode", "encode", "error_curve", "relative_error"]

PERCENT = "for 10%, pass 0.1"


class Compact(NamedTuple):
    """The kept coefficients of signals, which `jgw.save` can store."""

    indices: jax.Array
    """``(..., k)`` positions among the coefficients, ascending."""
    values: jax.Array
    """``(..., k)`` their values."""
    model: jax.Array | None = None
    """A checksum of the transform that made them, which `decode` compares with its own."""


def compress(w: Wavelets, signal: ArrayLike, keep: Scalar = 0.1, *, refine: int = 0) -> jax.Array:
    """Approximate each signal by ``floor(keep * n_vertices)`` of its coefficients.

    The mean is always among them. A signal with a NaN comes out as NaN: `inpaint` it first.

    Args:
        w: the transform.
        signal: ``(..., n_vertices)``.
        keep: a fraction from 0 to 1, which may be traced.
        refine: rounds that choose and adjust the coefficients again, to allow for the overlap of
            the wavelets. Each costs about one more call, and none raises the error. They rank by
            the wavelets' norms, also for ``method="paper"``.

    Returns:
        The approximations, ``(..., n_vertices)``.

    >>> import jgw
    >>> w = jgw.wavelets.haar(jgw.graph.grid(1, 4), tree=[[0, 0, 1, 1]])
    >>> compress(w, [1.0, 3.0, 6.0, 6.0], keep=0.5)
    Array([2., 2., 6., 6.], dtype=float32)
    """
    return _compress(w, finite_signal(w, signal), _fraction(keep), whole(refine, "refine", 0))


def encode(w: Wavelets, signal: ArrayLike, keep: float = 0.1, *, refine: int = 0) -> Compact:
    """The coefficients that `compress` keeps, ``(..., n_vertices) -> (..., k)``.

    The arguments are those of `compress`, but ``keep`` sets a shape here, so it is not traced.
    """
    if is_traced(keep):
        raise TypeError("keep sets the shape of the result, so it cannot be traced; use compress.")
    signal = finite_signal(w, signal)
    with jax.ensure_compile_time_eval():
        k = int(_count(w, _fraction(keep)))
    return _encode(w, signal, k, whole(refine, "refine", 0))


def decode(w: Wavelets, compact: Compact) -> jax.Array:
    """The signals ``(..., n_vertices)`` of an `encode` result, which ``w`` must have made."""
    size_of(w)
    indices, values, model = Compact(*compact)
    if not is_traced(indices):
        in_range(np.max(indices, initial=0), "the highest index", 0, w.n_vertices - 1)
        in_range(np.min(indices, initial=0), "the lowest index", 0)
    signals, same = _decode(w, jnp.asarray(indices), as_floats(values, "values"), model)
    if not is_traced(same) and not same:
        raise ValueError("compact was encoded by other wavelets than w; decode it with those.")
    return signals


def relative_error(signal: ArrayLike, estimate: ArrayLike) -> jax.Array:
    """``|signal - estimate| / |signal - mean(signal)|``, ``(..., n) -> (...)``; 0 if constant."""
    signal = as_signal(signal, np.shape(estimate)[-1])
    centred = signal - signal.mean(axis=-1, keepdims=True)
    unit = jax.lax.stop_gradient(abs(centred).max(axis=-1, keepdims=True))
    varies = jnp.ptp(signal, axis=-1, keepdims=True) != 0
    unit = jnp.where(varies, unit, 1)
    gap = signal - as_signal(estimate, signal.shape[-1], "estimate")
    error, size = (((part / unit) ** 2).sum(axis=-1) for part in (gap, centred))
    positive = varies[..., 0] & (error != 0)
    ratio = jnp.where(positive, error, 1) / jnp.where(positive, size, 1)
    return jnp.where(positive, jnp.sqrt(ratio), pass_nan(jnp.zeros_like(error), error))


def error_curve(w: Wavelets, signal: ArrayLike, keeps: ArrayLike, *, refine: int = 0) -> jax.Array:
    """The mean `relative_error` of `compress` over signals ``(..., n_vertices)``.

    The result has the shape of ``keeps``, the fractions to try.
    """
    keeps = jnp.asarray(in_range(keeps, "keeps", 0, 1, hint=PERCENT))
    return _error_curve(w, finite_signal(w, signal), keeps, whole(refine, "refine", 0))


def _fraction(keep: Scalar) -> Scalar:
    return scalar(keep, "keep", 0, 1, hint=PERCENT)


def _count(w: Wavelets, keep: Scalar) -> jax.Array:
    """``floor(keep * n_vertices)``, at least 1, for the decimal that ``keep`` stands for."""
    k = jnp.floor(jnp.float32(keep) * w.n_vertices * (1 + 2**-23))
    return jnp.clip(k.astype(jnp.int32), 1, w.n_vertices)


def _select(w: Wavelets, coeffs: jax.Array, k: int | jax.Array) -> jax.Array:
    """Which of ``(n_signals, n_vertices)`` coefficients to keep."""
    importance = w.statistics.importance.astype(coeffs.dtype)[None]
    is_root = (jnp.arange(w.n_vertices) == 0)[None]

    def of_block(c: jax.Array) -> jax.Array:
        return largest(jnp.where(is_root | jnp.isnan(c), jnp.inf, abs(c) * importance), k)

    return map_blocks(
        of_block,
        jax.lax.stop_gradient(coeffs),
        size=max(1, 2**17 // w.n_vertices),
        work=4 * w.n_vertices,
    )


def _sparse_coeffs(
    w: Wavelets, signal: jax.Array, k: int | jax.Array, refine: int
) -> tuple[jax.Array, jax.Array]:
    """The mask and values of ``k`` coefficients for each of ``(n_signals, n_vertices)``."""
    coeffs = analysis(w, signal)
    kept = _select(w, coeffs, k)
    if not refine:
        return kept, jnp.where(kept, coeffs, 0)

    # Iterative hard thresholding, with a step for each signal that shrinks when it overshoots.
    correlate = jax.linear_transpose(partial(synthesis, w), coeffs)
    scale = w.statistics.atom_norm.astype(signal.dtype)[None] ** -2
    by_norm = w.replace(statistics=w.statistics._replace(importance=w.statistics.atom_norm))

    def improve(state: tuple, _: None) -> tuple[tuple, None]:
        step, _, sparse, residual = state
        moved = sparse + step * scale * correlate(residual)[0]
        chosen = _select(by_norm, moved, k)
        moved = jnp.where(chosen, moved, 0)
        trial = chosen, moved, signal - synthesis(w, moved)
        better = (trial[2] ** 2).sum(1, keepdims=True) < (residual**2).sum(1, keepdims=True)
        best = (jnp.where(better, new, old) for new, old in zip(trial, state[1:], strict=True))
        return (step * jnp.where(better, 1.2, 0.5).astype(step.dtype), *best), None

    sparse = jnp.where(kept, coeffs, 0)
    start = (jnp.ones_like(signal[:, :1]), kept, sparse, signal - synthesis(w, sparse))
    return jax.lax.scan(improve, start, length=refine)[0][1:3]


@partial(jax.jit, static_argnames="refine")
def _compress(w: Wavelets, signal: jax.Array, keep: Scalar, refine: int) -> jax.Array:
    _, coeffs = _sparse_coeffs(w, signal.reshape(-1, w.n_vertices), _count(w, keep), refine)
    return synthesis(w, pass_nan(coeffs, keep)).reshape(signal.shape)


@partial(jax.jit, static_argnames=("k", "refine"))
def _encode(w: Wavelets, signal: jax.Array, k: int, refine: int) -> Compact:
    kept, coeffs = _sparse_coeffs(w, signal.reshape(-1, w.n_vertices), k, refine)
    indices = jax.vmap(partial(jnp.flatnonzero, size=k))(kept)
    shape = (*signal.shape[:-1], k)
    values = jnp.take_along_axis(coeffs, indices, 1)
    return Compact(indices.reshape(shape), values.reshape(shape), fingerprint(w.transform))


@jax.jit
def _decode(w: Wavelets, indices: jax.Array, values: jax.Array, model: jax.Array | None) -> tuple:
    same = jnp.all(model is None or model == fingerprint(w.transform))
    zeros = jnp.zeros((*values.shape[:-1], w.n_vertices), values.dtype)
    valid = ((indices >= 0) & (indices < w.n_vertices)).all(axis=-1, keepdims=True)
    coeffs = jnp.put_along_axis(zeros, indices, values, axis=-1, inplace=False)
    return synthesis(w, jnp.where(valid & same, coeffs, jnp.nan)), same


@partial(jax.jit, static_argnames="refine")
def _error_curve(w: Wavelets, signal: jax.Array, keeps: jax.Array, refine: int) -> jax.Array:
    def error(keep: jax.Array) -> jax.Array:
        return relative_error(signal, _compress(w, signal, keep, refine)).mean()

    return jax.lax.map(error, keeps.ravel()).reshape(keeps.shape)
