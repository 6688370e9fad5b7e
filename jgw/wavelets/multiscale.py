"""The expansion of Rustamov and Guibas's (2013) Equation 1: its coefficients and its functions.

    f = Σₖ a[ℓ₀, k] φ[ℓ₀, k] + Σ_ℓ Σₖ d[ℓ, k] ψ[ℓ, k]

`analysis` finds the a and d for ℓ₀ = 1, and `synthesis` sums them. `approximation` is the first
sum at any ℓ₀, `scaling_function` is φ and `wavelet` is ψ.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import along_vertices
from jgw._core.checks import in_range, pass_nan, scalar, whole
from jgw._core.types import ArrayLike, Scalar
from jgw.tables import as_signal
from jgw.wavelets.model import Wavelets, size_of
from jgw.wavelets.transform import plan
from jgw.wavelets.transform.plan import Transform

__all__ = [
    "analysis",
    "approximation",
    "levels",
    "partition",
    "regions",
    "scaling_function",
    "synthesis",
    "wavelet",
]

LEVEL_SAMPLE = 256  # vertices whose mean stands for a signal's, to spare a pass over it


def analysis(w: Wavelets, signal: ArrayLike) -> jax.Array:
    """The wavelet coefficients of signals, ``(..., n_vertices) -> (..., n_vertices)``.

    Coefficient 0 is the signal's volume-weighted mean. The details follow from coarse to fine, in
    the units of the signal; `levels` and `regions` say where each belongs.

    >>> import jgw
    >>> w = jgw.wavelets.haar(jgw.graph.grid(1, 4), tree=[[0, 0, 1, 1]])
    >>> analysis(w, [1.0, 3.0, 6.0, 6.0])
    Array([4., 2., 1., 0.], dtype=float32)
    """
    signal = as_signal(signal, size_of(w))
    return _analysis(w.transform, signal)


def synthesis(w: Wavelets, coeffs: ArrayLike) -> jax.Array:
    """The exact inverse of `analysis`, ``(..., n_vertices) -> (..., n_vertices)``."""
    coeffs = as_signal(coeffs, size_of(w), "coeffs")
    return _synthesis(w.transform, coeffs)


def levels(w: Wavelets) -> jax.Array:
    """``(n_vertices,)`` the level of each coefficient.

    A detail of level ℓ refines a region of level ℓ, with the root at level 1. The mean,
    coefficient 0, is the paper's a at level 1, and is marked 0.
    """
    index = jnp.arange(size_of(w))
    return jnp.searchsorted(jnp.array(w.sizes), index, side="right", method="compare_all")


def regions(w: Wavelets) -> jax.Array:
    """``(n_vertices,)`` the region that each coefficient refines, as `partition` numbers them.

    Detail ``i`` compares region ``i`` of the next level with that parent.
    """
    size_of(w)
    return jnp.asarray(w.tree.parent)


def partition(w: Wavelets, level: int | None = None) -> np.ndarray:
    """``(n_vertices,)`` each vertex's region at ``level``, numbered from 0. Runs on the host.

    Without a level it is the whole tree, ``(n_levels, n_vertices)``, which ``tree=`` accepts.
    """
    size_of(w)
    rows = w.tree.partition()
    return rows if level is None else rows[whole(level, "level", 1, w.n_levels) - 1]


def approximation(w: Wavelets, signal: ArrayLike, level: Scalar) -> jax.Array:
    """Signals ``(..., n_vertices)`` without their details from ``level`` on.

    That is a signal's mean at level 1, and the signal itself at ``w.n_levels``.
    """
    coeffs = analysis(w, signal)
    level = scalar(level, "level", 1, w.n_levels)
    kept = pass_nan((levels(w) < level).astype(coeffs.dtype), level)
    return synthesis(w, coeffs * jnp.broadcast_to(kept, coeffs.shape))


def wavelet(w: Wavelets, index: ArrayLike) -> jax.Array:
    """The wavelets ψ of coefficients ``index``, as signals ``(*index.shape, n_vertices)``."""
    return synthesis(w, _one_hot(w, index, "index", size_of(w)))


def scaling_function(w: Wavelets, level: int, region: ArrayLike) -> jax.Array:
    """The scaling functions φ of ``region`` at ``level``, ``(*region.shape, n_vertices)``.

    As in §2, that is the synthesis of one approximation coefficient of 1.
    ``partition(w, level)[vertex]`` is the region that holds a vertex.
    """
    size_of(w)
    level = whole(level, "level", 1, w.n_levels)
    return _scaling_function(w.transform, _one_hot(w, region, "region", w.sizes[level - 1]), level)


def analysis_transposed(w: Wavelets, coeffs: jax.Array) -> jax.Array:
    """The transpose of `analysis`, ``(..., n_vertices) -> (..., n_vertices)``."""
    return along_vertices(_analyze_transposed, w.transform, coeffs, adjoint=_analyze)


def synthesis_transposed(w: Wavelets, signal: jax.Array) -> jax.Array:
    """The transpose of `synthesis`, likewise."""
    return along_vertices(_synthesize_transposed, w.transform, signal, adjoint=_synthesize)


def level_sums(w: Wavelets, values: jax.Array) -> jax.Array:
    """``(..., n_vertices)`` values, each replaced by the sum over its level."""
    level = levels(w)
    sums = jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), level, w.n_levels)
    return jnp.moveaxis(sums[level], 0, -1)


# A constant has no details. So both directions set each signal's level aside, and rounding is
# relative to its variation rather than to its offset.


def _analyze(t: Transform, x: jax.Array) -> jax.Array:
    x = plan.by_region(t, x)
    level = x[:: -(-len(x) // LEVEL_SAMPLE)].mean(axis=0, keepdims=True)
    return plan.analyze(t, x - level) + jnp.where(_is_mean(x), level, 0)


def _analyze_transposed(t: Transform, c: jax.Array) -> jax.Array:
    return plan.by_vertex(t, plan.analyze_transposed(t, c))


def _synthesize(t: Transform, c: jax.Array) -> jax.Array:
    details = jnp.where(_is_mean(c), 0, c)
    return plan.by_vertex(t, plan.synthesize(t, details)) + c[:1]


def _synthesize_transposed(t: Transform, x: jax.Array) -> jax.Array:
    return plan.synthesize_transposed(t, plan.by_region(t, x))


@jax.jit
def _analysis(t: Transform, signal: jax.Array) -> jax.Array:
    return along_vertices(_analyze, t, signal, adjoint=_analyze_transposed)


@jax.jit
def _synthesis(t: Transform, coeffs: jax.Array) -> jax.Array:
    return along_vertices(_synthesize, t, coeffs, adjoint=_synthesize_transposed)


@partial(jax.jit, static_argnames="level")
def _scaling_function(t: Transform, unit: jax.Array, level: int) -> jax.Array:
    return along_vertices(
        lambda t, c: plan.by_vertex(t, plan.synthesize(t, c, level=level)), t, unit
    )


def _is_mean(coeffs: jax.Array) -> jax.Array:
    return jnp.arange(len(coeffs))[:, None] == 0


def _one_hot(w: Wavelets, index: ArrayLike, name: str, limit: int) -> jax.Array:
    where = jnp.asarray(in_range(index, name, 0, limit - 1))[..., None]
    unit = jax.nn.one_hot(where[..., 0].astype(int), w.n_vertices, dtype=w.tree.volume.dtype)
    return jnp.where(where == jnp.round(where), unit, jnp.nan)
