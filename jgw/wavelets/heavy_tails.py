"""Details under white noise: how large each one's clean part is, and how large the noise.

Real details are mostly small and sometimes large, so here a clean one has the model's variance
times a random multiple, and noise adds its own. Arrays are ``(n_signals, n_details)``, in units in
which the noise of every detail is the same.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.types import Arrays

__all__ = ["effective_variances", "likeliest_noise", "local_variances"]

# The multiples and their chances: one shape for temperatures, traffic and faces.
MULTIPLES = 0.03, 0.25, 1, 4, 30
CHANCES = 0.1, 0.3, 0.45, 0.14, 0.01
CAP = 25  # variances, beyond which a detail is an edge or a spike and says nothing of the scale
WINDOW = 17  # details in a row, which are neighbours on the graph and tend to be large together
WINDOW_WORTH = 6  # details, for which the whole signal's scale counts against them
LEAST_LOCAL = 0.1  # of that scale
SCALE_STEPS, NOISE_STEPS = 5, 12  # of the fixed-point iterations, without and with the noise
N_COARSE, N_FINE = 256, 512  # details that they read: all the coarsest, and a sample of the rest
TINY = 1e-12  # a variance that stands for none


def likeliest_noise(y: jax.Array, shape: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The noise's variance, and the log-likelihood that it gains over none; ``(n_signals, 1)``.

    ``shape`` holds the clean details' variances up to one scale a signal.
    """
    y, shape = _sampled(y), _sampled(shape)
    guess = (y**2).mean(axis=1, keepdims=True) / 4
    start = jnp.stack([0 * guess, guess])  # a noise of zero stays so
    scale, noise = jax.vmap(lambda noise: _fit(y, shape, noise, True))(start)
    without, with_noise = jax.vmap(lambda s, n: _mixture(y, s * shape, n)[2].sum(1))(scale, noise)
    return noise[1], (with_noise - without)[:, None]


def local_variances(y: jax.Array, shape: jax.Array, noise: jax.Array) -> jax.Array:
    """The clean details' variances: ``shape``, scaled to each signal and to each part of it."""
    variance = _fit(_sampled(y), _sampled(shape), noise, False)[0] * shape

    # One scoring step on a scale for each window, as far as that has evidence.
    total = variance + noise + TINY
    share = variance / total
    parts = jnp.stack([share**2, share * (jnp.minimum(y**2 / total, CAP) - 1)])
    evidence, excess = jax.lax.reduce_window(
        parts, 0.0, jax.lax.add, (1, 1, WINDOW), (1,) * 3, "SAME"
    )
    variance *= jnp.maximum(1 + excess / (evidence + WINDOW_WORTH), LEAST_LOCAL)
    return jnp.maximum(variance, y**2 / CAP - noise) + TINY


def effective_variances(y: jax.Array, variance: jax.Array, noise: jax.Array) -> jax.Array:
    """Those with which Wiener's rule gives each clean detail's posterior mean."""
    chances, totals, _ = _mixture(y, variance, noise)
    weights = [chance / total for chance, total in zip(chances, totals, strict=True)]
    multiple = sum(m * weight for m, weight in zip(MULTIPLES, weights, strict=True)) / sum(weights)
    return multiple * variance


def _mixture(y: jax.Array, variance: jax.Array, noise: jax.Array) -> tuple[list, list, jax.Array]:
    """Each multiple's posterior chance and total variance, and each detail's log-likelihood."""
    totals = [multiple * variance + noise + TINY for multiple in MULTIPLES]
    square = jnp.minimum(y**2, CAP * totals[-1])
    odds = [
        chance * jax.lax.rsqrt(total) * jnp.exp(-0.5 * square / total)
        for chance, total in zip(CHANCES, totals, strict=True)
    ]
    return [odd / sum(odds) for odd in odds], totals, jnp.log(sum(odds))


def _fit(y: jax.Array, shape: jax.Array, noise: jax.Array, blind: bool) -> tuple:
    """The likeliest scale and, if ``blind``, noise: each is multiplied by seen over expected."""

    def update(state: tuple, step: None) -> tuple[tuple, None]:
        scale, noise = state
        chances, totals, _ = _mixture(y, scale * shape, noise)
        expected = [chance / total for chance, total in zip(chances, totals, strict=True)]
        square = jnp.minimum(y**2, CAP * totals[-1])
        seen = [part * (square / total) for part, total in zip(expected, totals, strict=True)]

        def ratio(slopes: list[Arrays]) -> jax.Array:  # for a part of the totals with these slopes
            top, bottom = (sum(map(jnp.multiply, slopes, parts)) for parts in (seen, expected))
            return jnp.sum(top, axis=1, keepdims=True) / jnp.sum(bottom, axis=1, keepdims=True)

        noise = noise * ratio([1] * len(MULTIPLES)) if blind else noise
        return (scale * ratio([multiple * shape for multiple in MULTIPLES]), noise), None

    scale = (y**2).mean(axis=1, keepdims=True) / shape.mean(axis=1, keepdims=True)
    # Strong noise would hold a high start up for long, so that is at most the prior's own guess.
    start = scale if blind else jnp.minimum(scale, 1), noise + jnp.zeros_like(scale)
    return jax.lax.scan(update, start, length=NOISE_STEPS if blind else SCALE_STEPS)[0]


def _sampled(details: jax.Array) -> jax.Array:
    n = details.shape[1]
    if n <= N_COARSE + N_FINE:
        return details
    return details[:, np.r_[:N_COARSE, np.linspace(N_COARSE, n - 1, N_FINE).astype(int)]]
