"""Removing white noise: the posterior mean of `jgw.wavelets.gaussian`, with heavier tails.

`heavy_tails` gives each detail of a signal its own variance. The wavelets overlap, so their noise
is not independent but has the covariance σ² A Aᵀ, and Wiener's rule takes a short solve.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from jgw._core.blocks import along_vertices, anywhere
from jgw._core.checks import in_range, one_of, pass_nan
from jgw._core.linear_solve import conjugate_gradients
from jgw._core.sharding import alike
from jgw._core.types import ArrayLike, Scalar
from jgw.wavelets.arguments import in_blocks, per_signal, solved
from jgw.wavelets.gaussian import operators
from jgw.wavelets.gaussian.operators import dot
from jgw.wavelets.gaussian.posterior import DOUBLE_PRECISION, MAX_ITER
from jgw.wavelets.gaussian.prior import Prior, prior_for, root
from jgw.wavelets.heavy_tails import effective_variances, likeliest_noise, local_variances
from jgw.wavelets.model import Wavelets, finite_signal
from jgw.wavelets.multiscale import analysis, analysis_transposed, synthesis
from jgw.wavelets.transform import plan

__all__ = ["denoise", "noise_level"]

# Clean signals have a white part too, so noise counts only if it is likelier than none by this
# much, with full trust in the training signals and with none, and is not lost in their grain.
EVIDENCE_TRAINED, EVIDENCE_UNTRAINED = 2, 6
ABOVE_GRAIN = 0.8
THRESHOLDS = {"soft": 0.7, "hard": 2.0}  # times the noise's deviation over the signal's
SOLVER_ERROR = 0.02  # relative to the noise that is removed
SAFE_SHARE = 1 - 1e-4  # of Woodbury's correction, which rounding must not take past the whole


def denoise(
    w: Wavelets,
    signal: ArrayLike,
    sigma: ArrayLike | None = None,
    *,
    rule: str = "wiener",
    threshold: Scalar | None = None,
) -> jax.Array:
    """Remove white noise from signals ``(..., n_vertices)``. A NaN gives NaN: see `inpaint`.

    A wild reading, such as a 9999.9, comes back as it is and has no say in the rest.

    Args:
        w: the transform, with or without training signals.
        signal: the noisy signals.
        sigma: the noise's standard deviation, one number or one per signal. By default it is
            estimated from each signal by `noise_level`.
        rule: ``"wiener"`` takes the posterior mean. ``"soft"`` and ``"hard"`` threshold each
            detail's departure from what is expected of it.
        threshold: for those two, in units of each detail's noise deviation. By default it follows
            the ratio of the noise's deviation to the signal's (Chang, Yu and Vetterli 2000).

    Returns:
        The denoised signals, ``(..., n_vertices)``.
    """
    one_of(rule, "rule", ["wiener", "soft", "hard"])
    if threshold is not None:
        if rule == "wiener":
            raise ValueError(
                "threshold needs rule='soft' or rule='hard'; the Wiener rule has none."
            )
        threshold = in_range(threshold, "threshold", 0)
    signal = finite_signal(w, signal)
    clean, converged = _denoise(w, signal, per_signal(sigma, signal), threshold, rule)
    return solved(
        clean, converged, "the wavelets are nearly dependent, so train them with a larger ridge"
    )


def noise_level(w: Wavelets, signal: ArrayLike) -> jax.Array:
    """The deviation of white noise in each signal, ``(..., n_vertices) -> (...)``.

    It is the likeliest one, or 0 if the signal is no rougher than a clean one may be.
    """
    return _noise_level(w, finite_signal(w, signal))


class _Details(NamedTuple):
    """Signals' details and their model, over the scale and over each detail's noise gain."""

    prior: Prior
    y: jax.Array  # (n_signals, n_details) less the mean
    own: jax.Array  # those less the factors, as if there were no noise
    spread: jax.Array  # the deviations of that


def _details(w: Wavelets, x: jax.Array, sigma: jax.Array | None) -> _Details:
    prior = prior_for(w, x, sigma, rescale=True)
    familiar, y = prior.readings.familiar, jnp.where(jnp.isnan(x), jnp.nan, prior.departure)

    def mended() -> jax.Array:  # a wild reading becomes what the others predict
        step = operators.precision(w, familiar, y) / operators.precision_diagonal(w, familiar)
        return jnp.where(prior.wild, -step.astype(y.dtype), y)

    c = analysis(w, jax.lax.cond(anywhere(prior.wild), mended, lambda: y)).T
    spread = operators.chosen(w.statistics.spread.astype(x.dtype), familiar)
    own = spread * operators.correlate(w.statistics, familiar, c / spread, -1)
    gain = w.statistics.noise_gain.astype(x.dtype)[:, None]
    c, own, spread = ((a / gain)[1:].T for a in (c, own, spread))
    return _Details(prior, c, own, spread)


def _blind_noise(w: Wavelets, details: _Details) -> jax.Array:
    noise, evidence = likeliest_noise(details.own, details.spread**2)
    trust, grain = (a.astype(noise.dtype) for a in (w.statistics.trust, w.statistics.grain))
    doubtful = evidence < trust * EVIDENCE_TRAINED + (1 - trust) * EVIDENCE_UNTRAINED
    faint = noise < ABOVE_GRAIN * grain * details.prior.standardize(details.prior.usual) ** 2
    return jnp.where(doubtful | faint, 0, noise)


class _Covariance(NamedTuple):
    """That of one signal's details, in the same units: ``diag(variance) + Lᵀ L``."""

    variance: jax.Array
    spread: jax.Array  # L is the factors in use, times this
    in_use: jax.Array

    def times(self, factors: jax.Array, u: jax.Array) -> jax.Array:
        shared = self.spread * dot(self.in_use * dot(factors, self.spread * u), factors)
        return self.variance * u + shared

    def inverse(self, factors: jax.Array, noise: jax.Array) -> Callable[[jax.Array], jax.Array]:
        """Of the covariance plus independent ``noise``, by Woodbury's identity."""
        precision, eye = 1 / (self.variance + noise), jnp.eye(len(factors), dtype=factors.dtype)
        both = jnp.outer(self.in_use, self.in_use)
        inner = eye + both * dot(factors * (precision * self.spread**2)[None], factors.T)
        inner = both * cho_solve(cho_factor(inner), SAFE_SHARE * eye)
        weight = precision * self.spread
        return lambda r: precision * r - weight * dot(dot(inner, dot(factors, weight * r)), factors)


def _overlap(t: plan.Transform, c: jax.Array) -> jax.Array:
    return plan.analyze(t, plan.analyze_transposed(t, c))


def _wiener(
    w: Wavelets, factors: jax.Array, clean: _Covariance, y: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The noise in one signal, ``σ² Aᵀ (C + σ² A Aᵀ)⁻¹ y``, and whether the solve converged."""
    gain = w.statistics.noise_gain.astype(y.dtype)
    share = (SOLVER_ERROR * (DOUBLE_PRECISION if y.dtype == jnp.float64 else 1)) ** 2
    precondition = _Covariance.inverse(*jax.lax.stop_gradient((clean, factors, noise)))

    def system(u: jax.Array) -> jax.Array:
        shared = along_vertices(_overlap, w.transform, jnp.pad(u, (1, 0)) / gain, adjoint=_overlap)
        return clean.times(factors, u) + noise * (shared / gain)[1:]

    def solve(_: object, right: jax.Array) -> tuple[jax.Array, jax.Array]:
        found = conjugate_gradients(
            lambda p: (system(p), p), precondition, right, lambda gained: share * gained, MAX_ITER
        )
        converged = ~(found.error > SOLVER_ERROR**2 * found.gained)
        return jnp.where(converged, found.result, jnp.nan), converged.astype(y.dtype)

    u, converged = jax.lax.custom_linear_solve(system, y, solve, symmetric=True, has_aux=True)
    return noise * analysis_transposed(w, jnp.pad(u, (1, 0)) / gain), converged > 0


@partial(jax.jit, static_argnames="rule")
def _denoise(
    w: Wavelets, signal: jax.Array, sigma: jax.Array | None, threshold: Scalar | None, rule: str
) -> tuple[jax.Array, jax.Array]:
    w, x = alike((w, signal.reshape(-1, w.n_vertices)))
    if w.n_vertices == 1:
        return signal, jnp.array(True)

    def clean(x: jax.Array, sigma: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        details = _details(w, x, sigma)
        prior, y = details.prior, details.y
        noise = _blind_noise(w, details) if sigma is None else prior.readings.noise
        in_use = operators.in_use(w.statistics, prior.readings.familiar).T
        factors = w.statistics.factors[:, 1:].astype(x.dtype)

        def less_factors(variance: jax.Array) -> jax.Array:  # less their posterior mean
            rows = _Covariance(variance, details.spread, in_use), y, noise
            return (variance + noise) * jax.vmap(lambda c, y, n: c.inverse(factors, n)(y))(*rows)

        own = less_factors(details.spread**2)
        variance = local_variances(own, details.spread**2, noise)
        if rule == "wiener":
            covariance = _Covariance(
                effective_variances(own, variance, noise), details.spread, in_use
            )
            removed, converged = jax.vmap(partial(_wiener, w, factors))(covariance, y, noise)
        else:
            y = less_factors(variance)
            usual = THRESHOLDS[rule] * root(noise / variance)
            cut = (usual if threshold is None else threshold) * root(noise)
            y = jnp.clip(y, -cut, cut) if rule == "soft" else pass_nan(y * (abs(y) <= cut), cut)
            gain = w.statistics.noise_gain.astype(x.dtype)[None]
            removed = synthesis(w, jnp.pad(y, ((0, 0), (1, 0))) * gain)
            converged = jnp.ones_like(prior.readings.familiar)
        return jnp.where(prior.wild, x, x - prior.scale * removed), converged

    result, converged = in_blocks(clean, w, x, sigma, copies=len(w.statistics.factors))
    return result.reshape(signal.shape), converged


@jax.jit
def _noise_level(w: Wavelets, signal: jax.Array) -> jax.Array:
    w, x = alike((w, signal.reshape(-1, w.n_vertices)))

    def estimate(x: jax.Array) -> jax.Array:
        details = _details(w, x, None)
        return details.prior.scale * root(_blind_noise(w, details))

    found = in_blocks(estimate, w, x, None) if w.n_vertices > 1 else 0 * x
    return found.reshape(signal.shape[:-1])
