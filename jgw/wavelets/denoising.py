"""Removing white noise by shrinking each coefficient towards its training mean."""

from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.blocks import map_blocks
from jgw._core.checks import in_range, one_of, pass_nan
from jgw._core.types import ArrayLike, Scalar
from jgw.wavelets.model import Wavelets, finite_signal
from jgw.wavelets.multiscale import analysis, level_sums, synthesis

__all__ = ["denoise", "noise_level"]

_TINY = 1e-12


def denoise(
    w: Wavelets,
    signal: ArrayLike,
    sigma: ArrayLike | None = None,
    *,
    rule: str = "wiener",
    threshold: Scalar | None = None,
) -> jax.Array:
    """Remove white noise from signals ``(..., n_vertices)``. A NaN gives NaN: see `inpaint`.

    Args:
        w: the transform, with or without training signals.
        signal: the noisy signals.
        sigma: the noise's standard deviation, one number or one per signal. By default it is
            estimated from each signal by `noise_level`.
        rule: ``"wiener"`` scales each detail by its expected share of signal. ``"soft"`` and
            ``"hard"`` threshold it instead.
        threshold: for those two, in units of each detail's noise deviation. By default it is the
            ratio of the noise's deviation to the signal's (Chang, Yu and Vetterli 2000), and for
            ``"hard"`` twice that.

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
    return _denoise(w, signal, per_signal(sigma, signal), threshold, rule)


def noise_level(w: Wavelets, signal: ArrayLike) -> jax.Array:
    """The likeliest deviation of white noise in each signal, ``(..., n_vertices) -> (...)``."""
    return _noise_level(w, finite_signal(w, signal))


def per_signal(sigma: ArrayLike | None, signal: jax.Array) -> jax.Array | None:
    """A checked noise level, as a column with one entry per signal."""
    if sigma is None:
        return None
    sigma = jnp.asarray(in_range(sigma, "sigma", 0), signal.dtype)
    if sigma.shape not in ((), signal.shape[:-1]):
        raise ValueError(
            f"sigma has shape {sigma.shape}, but must be one number or one per signal, "
            f"{signal.shape[:-1]}; to try several, use jax.vmap."
        )
    return jnp.broadcast_to(sigma, signal.shape[:-1]).reshape(-1, 1)


@partial(jax.jit, static_argnames="rule")
def _denoise(
    w: Wavelets, signal: jax.Array, sigma: jax.Array | None, threshold: Scalar | None, rule: str
) -> jax.Array:
    def shrink(coeffs: jax.Array, sigma: jax.Array | None = None) -> jax.Array:
        y, unit, shapes = _whiten(w, coeffs)
        noise, variance = _fit_variances(y, shapes, None if sigma is None else (sigma / unit) ** 2)
        variance = _by_level(w, y, variance, noise)
        if rule == "wiener":
            removed = y * _noise_share(y, variance, noise)
        else:
            ratio = jnp.sqrt((noise + _TINY) / variance) * (2 if rule == "hard" else 1)
            cut = (ratio if threshold is None else threshold) * jnp.sqrt(noise + _TINY**2)
            removed = (
                jnp.clip(y, -cut, cut) if rule == "soft" else pass_nan(y * (abs(y) <= cut), cut)
            )
        return removed * unit * w.statistics.noise_gain.astype(y.dtype)[None]

    coeffs = analysis(w, signal.reshape(-1, w.n_vertices))
    removed = map_blocks(shrink, coeffs, *([] if sigma is None else [sigma]), **_block(w))
    return signal - synthesis(w, removed).reshape(signal.shape)


@jax.jit
def _noise_level(w: Wavelets, signal: jax.Array) -> jax.Array:
    def estimate(coeffs: jax.Array) -> jax.Array:
        y, unit, shapes = _whiten(w, coeffs)
        return unit * jnp.sqrt(_fit_variances(y, shapes, None)[0])

    coeffs = analysis(w, signal.reshape(-1, w.n_vertices))
    return map_blocks(estimate, coeffs, **_block(w)).reshape(signal.shape[:-1])


def _block(w: Wavelets) -> dict[str, int]:
    return {"size": max(1, 2**16 // w.n_vertices), "work": 16 * w.n_vertices}


def _whiten(w: Wavelets, coeffs: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Details ``y`` that have equal noise, their unit, and shapes for the clean ones' variances.

    As much of the training mean is removed as each signal holds, so scale does not matter.
    Without training signals the smoothness is unknown, so there is a second, smoother shape.
    """
    _, _, gain, mean, spread = (a.astype(coeffs.dtype)[None] for a in w.statistics[:5])
    is_detail = (jnp.arange(w.n_vertices) > 0)[None]
    y = is_detail * coeffs / gain
    unit = jax.lax.stop_gradient(abs(y).max(axis=1, keepdims=True))
    unit = jnp.where(unit == 0, 1, unit)
    typical = (spread / gain).max()
    mean, shape = is_detail * mean / gain / typical, is_detail * (spread / gain / typical) ** 2
    along = mean / (shape + shape.mean() + _TINY)
    amount = (along * y).sum(axis=1, keepdims=True) / ((along * mean).sum() + 1)
    shapes = shape if w.n_signals else jnp.vstack([shape, shape**2])
    return (y - amount * mean) / unit, unit, shapes / (shapes.mean(axis=1, keepdims=True) + _TINY)


def _fit_variances(
    y: jax.Array, shapes: jax.Array, known: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """Noise and signal variance for ``y ~ N(0, noise + gains @ shapes)``, by maximum likelihood."""
    is_detail = shapes[:1] > 0
    parts = jnp.vstack([is_detail, shapes])
    cap = 5 if known is None else 25  # so that a few edges do not pass for noise, or set the scale
    dot = partial(jnp.dot, precision="highest")

    def update(gains: jax.Array, _: None) -> tuple[jax.Array, None]:
        precision = is_detail / (dot(gains, parts) + _TINY)
        surprise = jnp.minimum(y**2 * precision, cap)
        factor = dot(surprise * precision, parts.T) / (dot(precision, parts.T) + _TINY)
        gains = gains * factor + _TINY
        return gains if known is None else gains.at[:, :1].set(known), None

    gains = jnp.tile((y**2).mean(axis=1, keepdims=True) + _TINY, (1, len(parts)))
    gains = jax.lax.scan(update, gains, length=14 if known is None else 8)[0]
    return gains[:, :1], dot(gains[:, 1:], shapes)


def _by_level(w: Wavelets, y: jax.Array, variance: jax.Array, noise: jax.Array) -> jax.Array:
    """Rescale each level's variances to this signal, as far as the level has evidence."""
    total = variance + noise + _TINY
    share = variance / total
    evidence, excess = level_sums(
        w, jnp.stack([share**2, share * (jnp.minimum(y**2 / total, 25) - 1)])
    )
    variance *= jnp.maximum(1 + excess / (evidence + 10), 0.1)
    return jnp.maximum(variance, y**2 - 16 * total) + _TINY  # beyond four deviations is signal


def _noise_share(y: jax.Array, variance: jax.Array, noise: jax.Array) -> jax.Array:
    """The Wiener rule, averaged over three scales of the variance, as details are heavy-tailed."""
    totals = [scale * variance + noise for scale in (0.25, 1, 4)]
    odds = [
        chance * jnp.sqrt(totals[-1] / total) * jnp.exp(-0.5 * y**2 * (1 / total - 1 / totals[-1]))
        for chance, total in zip((0.4, 0.5, 0.1), totals, strict=True)
    ]
    return noise * sum(odd / total for odd, total in zip(odds, totals, strict=True)) / sum(odds)
