"""Convolution of feature maps as pure functions, with the gradients of Edwards and Xie (2016).

Axes are named ``s`` for samples, ``i`` and ``o`` for input and output maps, ``n`` and ``m`` for
vertices, ``k`` for frequencies and ``t`` for weights. Inside, the vertex axis goes first, so that
each transform is one large matrix product.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import PrecisionLike
from scipy.interpolate import CubicSpline

from jgw._core import sparse
from jgw._core.checks import one_of, whole
from jgw.nn.pooling import Pooling, mean_pool
from jgw.spectral import Basis, Chebyshev, polynomials
from jgw.spectral.fourier import require_basis

__all__ = ["spline_matrix"]


def spline_matrix(basis: Basis, n_weights: int, *, knots: str = "eigenvalue") -> jax.Array:
    """``(k, n_weights)`` the matrix ``B`` that interpolates tracked weights by a cubic spline.

    Args:
        basis: supplies the ``k`` eigenvalues.
        n_weights: the number of knots, at least 2.
        knots: spaced evenly over ``"eigenvalue"``, from zero to the basis's highest, or over
            ``"rank"``. Where eigenvalues repeat, rank makes a filter depend on the vertices' order.

    >>> import jgw
    >>> spline_matrix(jgw.spectral.basis(jgw.graph.cycle(4)), 2)
    Array([[1. , 0. ],
           [0.5, 0.5],
           [0.5, 0.5],
           [0. , 1. ]], dtype=float32)
    """
    one_of(knots, "knots", ["eigenvalue", "rank"])
    return _spline_matrix(require_basis(basis).values, whole(n_weights, "n_weights", 2), knots)


@partial(jax.jit, static_argnames=("n_weights", "knots"))
def _spline_matrix(values: jax.Array, n_weights: int, knots: str) -> jax.Array:
    grid = np.arange(n_weights, dtype=values.dtype)
    where = values if knots == "eigenvalue" else jnp.arange(len(values), dtype=values.dtype)
    where = grid[-1] * (where / jnp.where(where[-1] > 0, where[-1], 1))
    # A cubic spline is the linear interpolant plus a cubic in the curvatures at the two knots.
    curvatures = CubicSpline(grid, np.eye(len(grid)), bc_type="natural")(grid, 2)
    hats = jnp.maximum(0, 1 - abs(where[:, None] - grid[None]))
    bends = jnp.matmul((hats**3 - hats) / 6, curvatures.astype(values.dtype), precision="highest")
    return hats + bends


@partial(jax.jit, static_argnames="n_terms")
def chebyshev_matrix(basis: Basis, n_terms: int) -> jax.Array:
    """``(k, n_terms)`` the polynomials ``T_t(2 λ / bound - 1)`` at the eigenvalues."""
    x = 2 * basis.values / basis.bound - 1

    def step(pair: tuple, _: None) -> tuple[tuple, jax.Array]:
        return (pair[1], 2 * x * pair[1] - pair[0]), pair[0]

    return jax.lax.scan(step, (jnp.ones_like(x), x), length=n_terms)[1].T


@partial(jax.jit, static_argnames="precision")
def in_basis(
    basis: Basis,
    shapes: jax.Array,
    weights: jax.Array,
    signal: jax.Array,
    pooling: Pooling | None,
    precision: PrecisionLike,
) -> jax.Array:
    """``y[o] = R Φ Σ_i (Φᵀ f[i]) ⊙ (shapes @ weights[:, i, o])``, with ``R`` the mean pooling.

    ``R Φ`` is formed first, so the maps are never synthesised on the fine graph.
    """
    vectors, mass, shapes, weights = (
        a.astype(signal.dtype) for a in (basis.vectors, basis.mass, shapes, weights)
    )
    multipliers = jnp.einsum("kt,tio->kio", shapes, weights, precision=precision)
    inverse = vectors if pooling is None else sparse.product(pooling.restriction, vectors)
    f = jnp.moveaxis(signal.reshape(-1, *signal.shape[-2:]), -1, 0)
    y = _convolve(vectors * mass[:, None], inverse, multipliers, f, precision)
    return jnp.moveaxis(y, 0, -1).reshape(*signal.shape[:-2], y.shape[2], len(y))


@partial(jax.jit, static_argnames="precision")
def by_recurrence(
    domain: Chebyshev,
    weights: jax.Array,
    signal: jax.Array,
    pooling: Pooling | None,
    precision: PrecisionLike,
) -> jax.Array:
    """``y[o] = R Σ_t Σ_i weights[t, i, o] T_t(L) f[i]``, by sparse products."""
    stack = polynomials.terms(domain, len(weights), signal)
    stack = stack if pooling is None else mean_pool(pooling, stack)
    return jnp.einsum("tio,...itn->...on", weights.astype(stack.dtype), stack, precision=precision)


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def _convolve(
    forward: jax.Array,
    inverse: jax.Array,
    multipliers: jax.Array,
    f: jax.Array,
    precision: PrecisionLike,
) -> jax.Array:
    return _forward_pass(forward, inverse, multipliers, f, precision)[0]


def _forward_pass(
    forward: jax.Array,
    inverse: jax.Array,
    multipliers: jax.Array,
    f: jax.Array,
    precision: PrecisionLike,
) -> tuple:
    einsum = partial(jnp.einsum, precision=precision)
    f_hat = einsum("kn,nsi->ksi", forward.T, f)
    y_hat = einsum("ksi,kio->kso", f_hat, multipliers)
    return einsum("mk,kso->mso", inverse, y_hat), (forward, inverse, multipliers, f, f_hat, y_hat)


def _backward_pass(precision: PrecisionLike, saved: tuple, g: jax.Array) -> tuple:
    forward, inverse, multipliers, f, f_hat, y_hat = saved
    einsum = partial(jnp.einsum, precision=precision)
    g_hat = einsum("km,mso->kso", inverse.T, g)
    filtered = einsum("kso,kio->ksi", g_hat, multipliers)
    d_f = einsum("nk,ksi->nsi", forward, filtered)  # Equation 2
    d_multipliers = einsum("ksi,kso->kio", f_hat, g_hat)  # Equation 3
    # The paper holds the basis fixed. Under jit these two cost nothing unless they are asked for.
    d_forward, d_inverse = einsum("nsi,ksi->nk", f, filtered), einsum("mso,kso->mk", g, y_hat)
    return d_forward, d_inverse, d_multipliers, d_f


_convolve.defvjp(_forward_pass, _backward_pass)
