"""Filters ``g(L)`` for any response ``g`` of the eigenvalue, in a basis or by polynomials."""

import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced, require_single
from jgw._core.types import ArrayLike
from jgw.spectral import polynomials
from jgw.spectral.fourier import Basis, gft, igft
from jgw.spectral.polynomials import Chebyshev
from jgw.tables import as_floats, as_signal

__all__ = ["analysis", "filter", "gains", "synthesis"]

Domain = Basis | Chebyshev
Response = Callable[[jax.Array], ArrayLike]

MAX_MISFIT = 0.05  # of a polynomial, as a fraction of the peak response, before a warning


def filter(domain: Domain, signal: ArrayLike, response: Response) -> jax.Array:
    """``g(L) x = Φ g(Λ) Φᵀ x``, ``(..., n_vertices) -> (..., n_vertices)``.

    A `Basis` filters exactly, and drops the frequencies that it lacks. A `Chebyshev` applies the
    nearest polynomial, and outside ``jit`` warns if that misses by over 5% of the peak response.

    Args:
        domain: from `basis` or `chebyshev`.
        signal: ``(..., n_vertices)``.
        response: maps eigenvalues ``(k,)`` to gains ``(k,)``, such as `heat`. The result is
            differentiable in whatever it closes over, and a new function compiles nothing anew.

    >>> import jgw
    >>> filter(jgw.spectral.basis(jgw.graph.grid(1, 3)), [0, 1, 0], lambda λ: λ).round()
    Array([-1.,  2., -1.], dtype=float32)
    """
    sampled = _sample(domain, response, ndim=1)
    return _filter(domain, sampled, as_signal(signal, domain.n_vertices))


def analysis(domain: Domain, signal: ArrayLike, bank: Response) -> jax.Array:
    """`filter` by a whole bank in one pass, ``(..., n_vertices) -> (..., n_bands, n_vertices)``.

    ``bank`` maps eigenvalues ``(k,)`` to gains ``(n_bands, k)``, such as `tight_frame`.
    """
    sampled = _sample(domain, bank, ndim=2)
    return _analysis(domain, sampled, as_signal(signal, domain.n_vertices))


def synthesis(domain: Domain, coeffs: ArrayLike, bank: Response) -> jax.Array:
    """The least-squares inverse of `analysis`, ``(Σ g_j²(L))⁻¹ Σ g_j(L) c_j``.

    It maps ``(..., n_bands, n_vertices)`` to ``(..., n_vertices)``.
    Frequencies that no band passes come out as zero. A `Chebyshev` inverts the polynomials that
    it applied, not the ideal bank, by one more polynomial of up to four times its order.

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
    return _synthesis(domain, sampled, coeffs)


def gains(domain: Domain, response: Response) -> jax.Array:
    """``(..., k)`` what ``domain`` really applies at ``domain.values``, for a response or a bank.

    That is the response itself in a `Basis`, and its polynomial in a `Chebyshev`.
    """
    return _applied(domain, _evaluate(domain, response))


def require_domain(domain: Domain) -> Domain:
    """``domain``, which must be a single one."""
    require_single(domain, Domain, "domain", "jgw.spectral.basis or jgw.spectral.chebyshev")
    return domain


def _evaluate(domain: Domain, response: Response) -> jax.Array:
    values = require_domain(domain).values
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
    sampled = _evaluate(domain, response)
    if sampled.ndim != ndim:
        raise ValueError(
            f"the response has shape {sampled.shape}; filter takes one that gives (k,), and "
            "analysis and synthesis a bank that gives (n_bands, k). Use jax.vmap for a sweep."
        )
    if is_traced(sampled) or is_traced(applied := _applied(domain, sampled)):
        return sampled
    wanted = np.asarray(sampled)
    if not np.isfinite(wanted).all():
        raise ValueError("the response is not finite at every eigenvalue; mind that one is zero.")
    if abs(np.asarray(applied) - wanted).max() > MAX_MISFIT * abs(wanted).max():
        warnings.warn(
            f"the response is too sharp for {domain}; raise its order or use a basis. "
            "jgw.plot.response shows the misfit.",
            stacklevel=3,
        )
    return sampled


@jax.jit
def _applied(domain: Domain, sampled: jax.Array) -> jax.Array:
    if isinstance(domain, Basis):
        return sampled
    return polynomials.at_nodes(polynomials.expand(sampled, domain.order), sampled.shape[-1])


@jax.jit
def _filter(domain: Domain, sampled: jax.Array, signal: jax.Array) -> jax.Array:
    return _analysis(domain, sampled[None], signal)[..., 0, :]


@jax.jit
def _analysis(domain: Domain, sampled: jax.Array, signal: jax.Array) -> jax.Array:
    sampled = sampled.astype(signal.dtype)
    if isinstance(domain, Basis):
        return igft(domain, _times(sampled, gft(domain, signal)[..., None, :]))
    return polynomials.split(domain, polynomials.expand(sampled, domain.order), signal)


@jax.jit
def _synthesis(domain: Domain, sampled: jax.Array, coeffs: jax.Array) -> jax.Array:
    sampled = sampled.astype(coeffs.dtype)
    if isinstance(domain, Basis):
        dual = sampled * _inverse_energy(sampled)[None]
        return igft(domain, _times(dual, gft(domain, coeffs)).sum(axis=-2))
    series, order = polynomials.expand(sampled, domain.order), 4 * domain.order
    undo = polynomials.expand(_inverse_energy(polynomials.at_nodes(series, 2 * order)), order)
    merged = polynomials.merge(domain, series, coeffs)
    return polynomials.split(domain, undo[None], merged)[..., 0, :]


def _inverse_energy(bank: jax.Array) -> jax.Array:
    """``1 / Σ g_j²``, and zero where the bank passes nothing."""
    energy = (bank**2).sum(axis=0)
    lost = energy <= jnp.finfo(bank.dtype).eps * energy.max()
    return jnp.where(lost, 0, 1 / jnp.where(lost, 1, energy))


def _times(bank: jax.Array, spectra: jax.Array) -> jax.Array:
    return jax.lax.broadcast_to_rank(bank, spectra.ndim) * spectra
