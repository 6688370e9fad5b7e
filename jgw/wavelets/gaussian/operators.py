"""The covariance and the precision, as operators.

Each signal has one of two covariances: the learned one if it is *familiar*, and otherwise the
smooth prior's. The kernels take ``(n_vertices, n_signals)`` and ``familiar`` is ``(n_signals,)``.
"""

from functools import partial

import jax
import jax.numpy as jnp

from jgw.wavelets.model import Statistics, Wavelets
from jgw.wavelets.multiscale import analysis, analysis_transposed, synthesis
from jgw.wavelets.transform import plan

__all__ = [
    "chosen",
    "colour",
    "correlate",
    "covariance_kernel",
    "in_use",
    "precision",
    "precision_diagonal",
    "precision_kernel",
    "weigh",
]

dot = partial(jnp.dot, precision="highest")


def chosen(both: jax.Array, familiar: jax.Array) -> jax.Array:
    """``(n, n_signals)``: each signal's row of the ``(2, n)`` learned and smooth values."""
    return jnp.where(familiar[None], both[0, :, None], both[1, :, None])


def in_use(statistics: Statistics, familiar: jax.Array) -> jax.Array:
    """``(n_factors, n_signals)`` whether a signal has each factor. The last is the prior's."""
    n_factors = len(statistics.factors)
    return (jnp.arange(n_factors) < n_factors - 1)[:, None] == familiar[None]


def correlate(
    statistics: Statistics, familiar: jax.Array, white: jax.Array, power: float
) -> jax.Array:
    """``(I + Fᵀ F) ** power @ white``, which is cheap as the rows of F are orthogonal."""
    factors = statistics.factors.astype(white.dtype)
    strength = (factors**2).sum(axis=1, keepdims=True) + 1e-12
    gain = jnp.expm1(power * jnp.log1p(strength)) / strength
    return white + dot(factors.T, in_use(statistics, familiar) * gain * dot(factors, white))


def weigh(statistics: Statistics, familiar: jax.Array, c: jax.Array, power: int) -> jax.Array:
    """``C ** power @ c``, for a power of 1 or -1."""
    spread = chosen(statistics.spread.astype(c.dtype) ** power, familiar)
    return spread * correlate(statistics, familiar, spread * c, power)


def covariance_kernel(w: Wavelets, familiar: jax.Array, x: jax.Array) -> jax.Array:
    """``K x``, with the vertices in the order of the regions."""
    c = plan.synthesize_transposed(w.transform, x)
    return plan.synthesize(w.transform, weigh(w.statistics, familiar, c, 1))


def precision_kernel(w: Wavelets, familiar: jax.Array, x: jax.Array) -> jax.Array:
    """``Q x``, likewise."""
    c = plan.analyze(w.transform, x)
    return plan.analyze_transposed(w.transform, weigh(w.statistics, familiar, c, -1))


def precision(w: Wavelets, familiar: jax.Array, x: jax.Array) -> jax.Array:
    """``Q x`` for signals ``(n_signals, n_vertices)``, differentiably."""
    return analysis_transposed(w, weigh(w.statistics, familiar, analysis(w, x).T, -1).T)


def precision_diagonal(w: Wavelets, familiar: jax.Array) -> jax.Array:
    """``(n_signals, n_vertices)`` the diagonal of Q."""
    return chosen(plan.by_vertex(w.transform, w.statistics.stiffness[0].T).T, familiar).T


def colour(w: Wavelets, familiar: jax.Array, white: jax.Array) -> jax.Array:
    """``S C^½ ξ`` for ``(n_signals, n_vertices)`` ξ: signals of covariance K, if ξ is white."""
    spread = chosen(w.statistics.spread.astype(white.dtype), familiar)
    return synthesis(w, (spread * correlate(w.statistics, familiar, white.T, 0.5)).T)
