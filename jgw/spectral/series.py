"""Chebyshev series of a sampled response, and the order at which one may be cut."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.pytree import PyTree

__all__ = [
    "MAX_ORDER",
    "Series",
    "at_nodes",
    "fitted",
    "is_slope",
    "nodes",
    "of_order",
    "order_for",
    "steepened",
]

MAX_ORDER = 1000  # beyond it, float32's rounding of the matrix outweighs TOLERANCE
N_INTERVALS = 2048  # between the nodes: over 2 MAX_ORDER, to see the terms that are left out
TOLERANCE = 4e-4  # on the tail, over the peak gain; `_cut` may double it, and 1e-3 is promised
MARGIN = 1.5  # on the order that meets TOLERANCE, as one vertex can err by more than the mean
CHEAP_ORDER = 30  # up to which it is worth going on towards the precision of the floats
FINE = {"float32": 2e-6, "float64": 1e-12}  # tails as small as the recurrence's own rounding
ROUNDING = 2  # epsilons of the peak gain, by which rounding the gains can move a coefficient


class Series(PyTree):
    """Polynomials ``p = Σ c_k T_k`` that stand in for responses ``g``, with ``p(0) = g(0)``."""

    coefficients: jax.Array  # (..., n_terms); NaN where no order will do
    at_zero: jax.Array  # (...,) g(0), free of the rounding of a sum
    orders: jax.Array | None  # (2,) even, of p and of its derivatives; None to use every term
    steep: jax.Array | None = None  # the coefficients for derivatives in the matrix
    steep_order: jax.Array | None = None  # () even, their order


def nodes(order: int | None) -> np.ndarray:
    """Ascending Chebyshev-Lobatto nodes of ``[0, 1]``. Zero is one, so no spike hides there."""
    n = N_INTERVALS if order is None else 8 * order  # twice the order that `synthesis` takes
    return np.sin(np.pi / 2 * np.arange(n + 1) / n) ** 2


def of_order(gains: jax.Array, order: int) -> Series:
    """The series of ``gains`` at the nodes, cut after degree ``order``."""
    return Series(_cut(_expand(gains)[..., : order + 1], gains[..., 0], order), gains[..., 0], None)


def fitted(
    gains: jax.Array, drift: jax.Array | None, cheap: int | jax.Array = CHEAP_ORDER
) -> Series:
    """The series of ``gains`` at the nodes, cut where the rest is negligible in every band.

    Args:
        gains: ``(..., n_nodes)``.
        drift: like ``gains``, a typical derivative of them. It can only raise the order of
            derivatives, to the limit if it is NaN. None if there will be none.
        cheap: the order up to which more accuracy than `TOLERANCE` is taken.
    """
    order, resolved = order_for(gains, cheap)
    reach = jnp.maximum(order, CHEAP_ORDER)  # for higher derivatives, which `drift` does not show
    if drift is not None:
        reach = jnp.maximum(reach, order_for(drift, cheap)[0])
    orders = jnp.stack([jnp.where(resolved, order, 0), reach])
    gains = gains * jnp.where(resolved, 1, jnp.nan).astype(gains.dtype)  # in gradients too
    whole = _expand(gains)[..., : MAX_ORDER + 1]
    return Series(_cut_twice(whole, gains[..., 0], orders), gains[..., 0], orders)


def steepened(series: Series, gains: jax.Array, slope: jax.Array | None) -> Series:
    """``series``, ready for derivatives in the matrix, whose error is that of its slope.

    A slope takes more terms than a value. And where the gains barely vary, as under tiny weights,
    rounding has erased it from them, so it is restored from ``slope``.

    Args:
        series: of ``gains``.
        gains: ``(..., n_nodes)``.
        slope: their derivative on ``[-1, 1]``, or NaN. None if the matrix is constant.
    """
    if slope is None:
        return series
    whole, integral, rounding = _two_ways(gains, slope)
    integral, held = jnp.nan_to_num(integral), jax.lax.stop_gradient(whole)
    whole = jnp.where(abs(held - integral) <= rounding, integral, held) + (whole - held)
    if series.orders is None:
        order = series.coefficients.shape[-1] - 1
        at_zero = (_signs(whole) * whole).sum(axis=-1)
        return series.replace(steep=_cut(whole[..., : order + 1], at_zero, order))
    return series.replace(
        steep=whole[..., : MAX_ORDER + 1] + 0 * series.at_zero[..., None],  # NaN where that is
        steep_order=jnp.maximum(jnp.maximum(series.orders[0], CHEAP_ORDER), order_for(slope)[0]),
    )


def is_slope(gains: jax.Array, slope: jax.Array) -> jax.Array:
    """Whether ``slope`` adds up to ``gains``, as it does for a function of the eigenvalue alone."""
    whole, integral, rounding = _two_ways(gains, slope)
    allowed = rounding + TOLERANCE * abs(whole).max(axis=-1, keepdims=True)
    return (abs(whole - integral) <= allowed).all()


def at_nodes(series: Series, n_nodes: int) -> jax.Array:
    """``(..., n_nodes)`` the values of the polynomials at the nodes."""
    return jnp.fft.rfft(series.coefficients, 2 * n_nodes - 2).real[..., ::-1]


def _expand(gains: jax.Array) -> jax.Array:
    """The coefficients of the polynomial through every node, by a cosine transform."""
    n = gains.shape[-1] - 1
    spectrum = jnp.fft.rfft(jnp.concatenate([gains[..., ::-1], gains[..., 1:-1]], axis=-1)).real
    return spectrum / jnp.where(_degrees(spectrum) % n == 0, 2 * n, n).astype(gains.dtype)


def _two_ways(gains: jax.Array, slope: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The series less its constant, from the gains and from the slope, and the first's rounding."""
    s = _expand(slope)
    k, padding = _degrees(s), [(0, 0)] * (s.ndim - 1)
    below = jnp.pad(jnp.where(k == 0, 2 * s, s)[..., :-1], [*padding, (1, 0)])
    above = jnp.pad(s[..., 1:], [*padding, (0, 1)])
    integral = (below - above) / (2 * jnp.maximum(k, 1)).astype(s.dtype)
    rounding = ROUNDING * jnp.finfo(gains.dtype).eps * abs(gains).max(axis=-1, keepdims=True)
    return jnp.where(k == 0, 0, _expand(gains)), jnp.where(k == 0, 0, integral), rounding


def order_for(
    gains: jax.Array, cheap: int | jax.Array = CHEAP_ORDER
) -> tuple[jax.Array, jax.Array]:
    """An even order of at most `MAX_ORDER`, and whether it meets `TOLERANCE`."""
    gains = jax.lax.stop_gradient(gains).reshape(-1, gains.shape[-1])
    peak = abs(gains).max(axis=1, keepdims=True)
    sizes = abs(_expand(gains / jnp.where(peak == 0, 1, peak)))
    sizes = jnp.where(sizes < jnp.finfo(gains.dtype).eps / 4, 0, sizes)  # rounding would add up
    tails = jax.lax.cumsum(sizes[:, 1:], axis=1, reverse=True)
    enough, fine = (
        (~(tails <= tolerance)).any(axis=0).sum(dtype=jnp.int32)  # so a NaN never meets it
        for tolerance in (TOLERANCE, FINE[gains.dtype.name])
    )
    order = jnp.minimum(fine, jnp.maximum(cheap, (MARGIN * enough).astype(jnp.int32)))
    return jnp.minimum(order + order % 2, MAX_ORDER), enough <= MAX_ORDER


def _cut(whole: jax.Array, at_zero: jax.Array, order: int | jax.Array) -> jax.Array:
    """Zero the terms beyond ``order``, and let the last one make up for them at ``λ = 0``."""
    degrees, signs = _degrees(whole), _signs(whole)
    kept = whole * (degrees <= order)
    missing = at_zero[..., None] - (signs * kept).sum(axis=-1, keepdims=True)
    return kept + missing * (signs * (degrees == order))


@jax.custom_jvp
def _cut_twice(whole: jax.Array, at_zero: jax.Array, orders: jax.Array) -> jax.Array:
    """`_cut` the series at the first order, and its derivatives at the second."""
    return _cut(whole, at_zero, orders[0])


@_cut_twice.defjvp
def _cut_twice_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _cut_twice(*primals), _cut(tangents[0], tangents[1], primals[2][1])


def _signs(coefficients: jax.Array) -> jax.Array:
    """Each ``T_k`` at ``λ = 0``."""
    return (1 - 2 * (_degrees(coefficients) % 2)).astype(coefficients.dtype)


def _degrees(coefficients: jax.Array) -> jax.Array:
    return jax.lax.broadcast_to_rank(jnp.arange(coefficients.shape[-1]), coefficients.ndim)
