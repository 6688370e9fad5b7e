"""The lifting transform (Rustamov and Guibas 2013, §2 and §4.1). One level, fine to coarse:

ā = volume-weighted mean of the children        d̄ = active child − ā[parent]
a = ā + U d̄                                     d = d̄ − P a
"""

from typing import Any

import jax

from jgw.blocks import along_vertices
from jgw.checks import as_signal
from jgw.sparse import shear, take
from jgw.wavelets.model import Wavelets, size_of

__all__ = ["analysis", "synthesis"]


def analysis(w: Wavelets, signal: Any) -> jax.Array:
    """The wavelet coefficients of signals, ``(..., n_vertices) -> (..., n_vertices)``.

    Coefficient 0 is the signal's volume-weighted mean. The details follow from coarse to fine, in
    the units of the signal; `levels` and `regions` say where each belongs.

    >>> import jgw
    >>> w = jgw.wavelets.haar(jgw.graph.grid(1, 4), tree=[[0, 0, 1, 1]])
    >>> analysis(w, [1.0, 3.0, 6.0, 6.0])
    Array([4., 2., 1., 0.], dtype=float32)
    """
    return _analysis(w, as_signal(signal, size_of(w)))


def synthesis(w: Wavelets, coeffs: Any) -> jax.Array:
    """The signals with these coefficients: the exact inverse of `analysis`."""
    return _synthesis(w, as_signal(coeffs, size_of(w), "coeffs"))


@jax.jit
def _analysis(w: Wavelets, signal: jax.Array) -> jax.Array:
    return along_vertices(analyze, _essentials(w), signal, adjoint=analyze_transposed)


@jax.jit
def _synthesis(w: Wavelets, coeffs: jax.Array) -> jax.Array:
    return along_vertices(synthesize, _essentials(w), coeffs, adjoint=synthesize_transposed)


def _essentials(w: Wavelets) -> Wavelets:
    return w.replace(parent=None, component=None, links=None, statistics=None, report=None)


# The kernels, on ``(n_vertices, n_signals)``.


def analyze(w: Wavelets, x: jax.Array) -> jax.Array:
    integrals = shear(w.shears, take(x, w.vertex) * _column(w.volume, x))
    return integrals / _column(w.region_volume, x)


def synthesize(w: Wavelets, c: jax.Array) -> jax.Array:
    integrals = shear(w.shears, c * _column(w.region_volume, c), inverse=True)
    return take(integrals / _column(w.volume, c), w.slot)


def analyze_transposed(w: Wavelets, c: jax.Array) -> jax.Array:
    by_slot = shear(w.transposed, c / _column(w.region_volume, c))
    return take(by_slot * _column(w.volume, c), w.slot)


def synthesize_transposed(w: Wavelets, x: jax.Array) -> jax.Array:
    by_slot = take(x, w.vertex) / _column(w.volume, x)
    return shear(w.transposed, by_slot, inverse=True) * _column(w.region_volume, x)


def _column(values: jax.Array, like: jax.Array) -> jax.Array:
    return values.astype(like.dtype)[:, None]
