"""Filters ``g(L)`` for any response ``g`` of the eigenvalue, in a basis or by polynomials."""

import warnings
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced, require_single
from jgw._core.types import ArrayLike
from jgw.spectral import polynomials
from jgw.spectral.drift import drift, slope
from jgw.spectral.fourier import Basis, gft, igft
from jgw.spectral.polynomials import Chebyshev
from jgw.spectral.series import (
    CHEAP_ORDER,
    MAX_ORDER,
    Series,
    at_nodes,
    fitted,
    is_slope,
    of_order,
    order_for,
    steepened,
)
from jgw.tables import as_floats, as_signal

__all__ = ["analysis", "filter", "gains", "synthesis"]

Domain = Basis | Chebyshev
Response = Callable[[jax.Array], ArrayLike]

MAX_MISFIT = 0.05  # of a given order, as a fraction of the peak response, before a warning
INVERSE_ORDERS = 4  # times a bank's order, to follow the ripples in the energy of its polynomials


def filter(domain: Domain, signal: ArrayLike, response: Response) -> jax.Array:
    """``g(L) x = Φ g(Λ) Φᵀ x``, ``(..., n_vertices) -> (..., n_vertices)``.

    A `Basis` filters exactly, and drops the frequencies that it lacks. A `Chebyshev` applies a
    polynomial that is within 1e-3 of the peak gain. If that takes an order above 1000 it raises a
    ``ValueError``, or gives NaN if the response is traced. One that was given an order keeps to
    it, and outside ``jit`` warns if it misses by over 5%.

    Args:
        domain: from `basis` or `chebyshev`.
        signal: ``(..., n_vertices)``.
        response: a pure function from eigenvalues ``(k,)`` to gains ``(k,)``, such as `heat`. The
            result is differentiable in whatever it closes over, and a new function compiles
            nothing anew.

    >>> import jgw
    >>> filter(jgw.spectral.basis(jgw.graph.grid(1, 3)), [0, 1, 0], lambda λ: λ).round()
    Array([-1.,  2., -1.], dtype=float32)
    """
    sampled = _sample(domain, response, ndim=1)
    signal = as_signal(signal, domain.n_vertices)
    if isinstance(domain, Basis):
        return _in_basis(domain, sampled, signal)
    domain, sampled, slopes = _moving(domain, response, sampled)
    return _split(domain, _checked_series(domain, response, sampled, slopes), signal)


def analysis(domain: Domain, signal: ArrayLike, bank: Response) -> jax.Array:
    """`filter` by a whole bank in one pass, ``(..., n_vertices) -> (..., n_bands, n_vertices)``.

    ``bank`` maps eigenvalues ``(k,)`` to gains ``(n_bands, k)``, such as `tight_frame`.
    """
    sampled = _sample(domain, bank, ndim=2)
    signal = as_signal(signal, domain.n_vertices)
    if isinstance(domain, Basis):
        return _in_basis(domain, sampled, signal)
    domain, sampled, slopes = _moving(domain, bank, sampled)
    return _split(domain, _checked_series(domain, bank, sampled, slopes), signal)


def synthesis(domain: Domain, coeffs: ArrayLike, bank: Response) -> jax.Array:
    """The least-squares inverse of `analysis`, ``(Σ g_j²(L))⁻¹ Σ g_j(L) c_j``.

    It maps ``(..., n_bands, n_vertices)`` to ``(..., n_vertices)``.
    Frequencies that no band passes come out as zero. A `Chebyshev` inverts the polynomials that
    it applied, not the ideal bank, at up to four times their order. That takes a bank which
    passes every frequency, since the inverse of any other has a jump.

    >>> import jgw
    >>> ring = jgw.spectral.chebyshev(jgw.graph.cycle(4))
    >>> frame = jgw.spectral.tight_frame(ring)
    >>> synthesis(ring, analysis(ring, [1, 2, 3, 4], frame), frame).round()
    Array([1., 2., 3., 4.], dtype=float32)
    """
    sampled = _sample(domain, bank, ndim=2)
    coeffs = as_signal(coeffs, domain.n_vertices, "coeffs")
    if coeffs.shape[-2:-1] != sampled.shape[:1]:
        raise ValueError(
            f"coeffs has shape {coeffs.shape}, but must be (..., {len(sampled)}, "
            f"{domain.n_vertices}), one row per band; pass the bank that analysis had."
        )
    if isinstance(domain, Basis):
        return _out_of_basis(domain, sampled, coeffs)
    domain, sampled, slopes = _moving(domain, bank, sampled)
    if domain.order is not None:
        series = _checked_series(domain, bank, sampled, slopes)
        return _merge_and_undo(domain, series, sampled, slopes, coeffs)
    dual = _fitted_dual(sampled, _drift(domain, bank, sampled), slopes)
    _require_resolved(dual, domain, "the bank or its inverse", "add bands where it passes little")
    return _merge(domain, dual, coeffs)


def gains(domain: Domain, response: Response) -> jax.Array:
    """``(..., k)`` what ``domain`` really applies at ``domain.values``, for a response or a bank.

    That is the response itself in a `Basis`, and its polynomial in a `Chebyshev`.
    """
    sampled = _evaluate(require_domain(domain).values, response)
    if isinstance(domain, Basis):
        return sampled
    return _at_nodes(_series(domain, response, _finite(sampled)), sampled.shape[-1])


def require_domain(domain: Domain) -> Domain:
    """``domain``, which must be a single one."""
    require_single(domain, Domain, "domain", "jgw.spectral.basis or jgw.spectral.chebyshev")
    return domain


def _evaluate(values: jax.Array, response: Response) -> jax.Array:
    if not callable(response):
        raise TypeError(
            f"response is a {type(response).__name__}, but must be a function of the eigenvalues; "
            "for gains at domain.values, pass lambda _: gains."
        )
    sampled = as_floats(response(values), "the response")
    if sampled.shape[-1:] != values.shape:
        raise ValueError(
            f"the response has shape {sampled.shape}, but its last axis must have one gain for "
            f"each of the {len(values)} eigenvalues that it was given."
        )
    return sampled


def _sample(domain: Domain, response: Response, ndim: int) -> jax.Array:
    """The response at ``domain.values``, checked as far as its values are known."""
    values = require_domain(domain).values
    if isinstance(domain, Chebyshev) and is_traced(values):
        values = jax.lax.stop_gradient(values)  # `_moving` decides how they move
    sampled = _evaluate(values, response)
    if sampled.ndim != ndim:
        raise ValueError(
            f"the response has shape {sampled.shape}; filter takes one that gives (k,), and "
            "analysis and synthesis a bank that gives (n_bands, k). Use jax.vmap for a sweep."
        )
    return _finite(sampled)


def _finite(sampled: jax.Array) -> jax.Array:
    if not is_traced(sampled) and not np.isfinite(sampled).all():
        raise ValueError("the response is not finite at every eigenvalue; mind that one is zero.")
    return sampled


def _moving(
    domain: Chebyshev, response: Response, sampled: jax.Array
) -> tuple[Chebyshev, jax.Array, jax.Array | None]:
    """The domain, the gains and their slope, as a derivative in the edge weights needs them."""
    if not is_traced(domain.matrix):
        return domain, sampled, None
    slopes = slope(partial(_evaluate, response=response), domain.values, sampled)
    if domain.kind != "combinatorial":  # whose bound alone can move
        return domain, sampled, slopes
    domain, values = _interval(domain, sampled, slopes)
    # Zero stays where it is, and a response need have no derivative there.
    return domain, _evaluate(values, response).at[..., 0].set(sampled[..., 0]), slopes


def _checked_series(
    domain: Chebyshev, response: Response, sampled: jax.Array, slopes: jax.Array | None
) -> Series:
    """`_series`, with a warning if the order that the user gave is far too low."""
    series = _series(domain, response, sampled)
    if domain.order is not None and not is_traced(series):
        wanted, applied = np.asarray(sampled), np.asarray(_at_nodes(series, sampled.shape[-1]))
        if abs(applied - wanted).max() > MAX_MISFIT * abs(wanted).max():
            warnings.warn(
                f"the response is too sharp for {domain}; raise its order, leave the order out, "
                "or use a basis. jgw.plot.response shows the misfit.",
                stacklevel=3,
            )
    return series if slopes is None else _steepened(series, sampled, slopes)


def _series(domain: Chebyshev, response: Response, sampled: jax.Array) -> Series:
    if domain.order is not None:
        return _of_order(sampled, domain.order)
    series = _fitted(sampled, _drift(domain, response, sampled))
    _require_resolved(series, domain, "the response", "smooth it")
    return series


def _drift(domain: Chebyshev, response: Response, sampled: jax.Array) -> jax.Array | None:
    if not is_traced(sampled):
        return None
    return drift(partial(_evaluate, response=response), domain.values, sampled)


def _require_resolved(series: Series, domain: Chebyshev, name: str, remedy: str) -> None:
    if not is_traced(series) and np.isnan(series.at_zero).any():
        raise ValueError(
            f"{name} is too sharp for any polynomial of order up to {MAX_ORDER} on "
            f"[0, {domain.bound:.4g}]; {remedy}, use jgw.spectral.basis, or accept a rougher fit "
            "by passing jgw.spectral.chebyshev an order."
        )


_of_order = jax.jit(of_order, static_argnums=1)
_at_nodes = jax.jit(at_nodes, static_argnums=1)
_fitted = jax.jit(fitted)
_steepened = jax.jit(steepened)
_split = jax.jit(polynomials.split)
_merge = jax.jit(polynomials.merge)


@jax.jit
def _interval(
    domain: Chebyshev, sampled: jax.Array, slopes: jax.Array
) -> tuple[Chebyshev, jax.Array]:
    """The domain and its nodes, which move with the bound only if the result depends on that.

    A resolved function of the eigenvalue does not. The two derivatives would cancel, but for an
    error that grows with the bound's own derivative, which is huge beside a tiny weight.
    """
    if domain.order is None:
        held = jax.lax.stop_gradient(domain.bound)
        domain = domain.replace(bound=jnp.where(is_slope(sampled, slopes), held, domain.bound))
    return polynomials.stretched(domain), domain.values.at[0].set(0)


@jax.jit
def _in_basis(basis: Basis, sampled: jax.Array, signal: jax.Array) -> jax.Array:
    bank = jnp.atleast_2d(sampled).astype(signal.dtype)
    bands = igft(basis, _times(bank, gft(basis, signal)[..., None, :]))
    return bands if sampled.ndim == 2 else bands[..., 0, :]


@jax.jit
def _out_of_basis(basis: Basis, bank: jax.Array, coeffs: jax.Array) -> jax.Array:
    return igft(basis, _times(_dual(bank.astype(coeffs.dtype)), gft(basis, coeffs)).sum(axis=-2))


@jax.jit
def _merge_and_undo(
    domain: Chebyshev, bank: Series, sampled: jax.Array, slopes: jax.Array | None, coeffs: jax.Array
) -> jax.Array:
    inverse = _inverse_energy(at_nodes(bank, sampled.shape[-1]))
    undo = of_order(inverse, INVERSE_ORDERS * (bank.coefficients.shape[-1] - 1))
    undo = steepened(undo, inverse, _change_of(_inverse_energy, sampled, slopes))
    return polynomials.split(domain, undo, polynomials.merge(domain, bank, coeffs))


@jax.jit
def _fitted_dual(bank: jax.Array, change: jax.Array | None, slopes: jax.Array | None) -> Series:
    """The dual of the polynomials that `analysis` applies."""
    series = fitted(bank, change)
    applied = at_nodes(series, bank.shape[-1]).at[:, 0].set(series.at_zero)
    longer = INVERSE_ORDERS * jnp.maximum(order_for(bank)[0], CHEAP_ORDER)
    dual = fitted(_dual(applied), _change_of(_dual, bank, change), longer)
    return steepened(dual, _dual(bank), _change_of(_dual, bank, slopes))


def _change_of(function: Callable, bank: jax.Array, change: jax.Array | None) -> jax.Array | None:
    if change is None:
        return None
    return jax.jvp(function, (jax.lax.stop_gradient(bank),), (change,))[1]


def _dual(bank: jax.Array) -> jax.Array:
    return bank * _inverse_energy(bank)[None]


def _inverse_energy(bank: jax.Array) -> jax.Array:
    """``1 / Σ g_j²``, and zero where the bank passes nothing."""
    energy = (bank**2).sum(axis=0)
    lost = energy <= jnp.finfo(bank.dtype).eps * energy.max()
    return jnp.where(lost, 0, 1 / jnp.where(lost, 1, energy))


def _times(bank: jax.Array, spectra: jax.Array) -> jax.Array:
    return jax.lax.broadcast_to_rank(bank, spectra.ndim) * spectra
