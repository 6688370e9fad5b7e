"""A denoiser that keeps what the flow discards: the pattern's position along the data.

The flow's velocity points at a local mean, and shrinks every direction alike. Here the same
neighbours also give a local covariance, and each direction is shrunk by its own share of signal.
This is not in the source.
"""

import jax
import jax.numpy as jnp

from jgw._core.checks import pass_nan, scalar
from jgw._core.derivatives import by_rows
from jgw._core.types import ArrayLike, Scalar
from jgw.basins.calibration import belief, calibrate
from jgw.basins.model import Support, as_patterns
from jgw.basins.prior import LOCALITY
from jgw.basins.separation import map_patterns, separate

__all__ = ["denoise_tangent", "with_prior"]


def denoise_tangent(
    model: Support, noisy: ArrayLike, *, sigma: Scalar | None = None, locality: Scalar = LOCALITY
) -> jax.Array:
    """The expected clean pattern, under the mean and covariance of the patterns near it.

    This is the default method of `denoise`, as a plain array. It uses the model's patterns but
    neither its bandwidth nor its level. A NaN, or a reading far beyond the training patterns such
    as 9999.9, is filled from the other features; a pattern with no reading stays NaN.

    Args:
        model: from `fit` or `train`.
        noisy: ``(..., n_features)``.
        sigma: the standard deviation of Gaussian noise in each feature. By default, Gaussian noise
            and sparse spikes are both estimated for each pattern, and each is removed only if it
            exceeds what clean patterns seem to have.
        locality: the larger it is, the more the nearest patterns outweigh the others.

    Returns:
        The denoised patterns, ``(..., n_features)``.

    >>> import jgw
    >>> line = jgw.basins.fit([[x, 0.0] for x in range(20)], bandwidth=2.0)
    >>> denoise_tangent(line, [7.3, 0.1], sigma=0.1).round(1)
    Array([7.3, 0. ], dtype=float32)
    """
    noisy = as_patterns(model, noisy, "noisy")
    sigma = None if sigma is None else scalar(sigma, "sigma")
    locality = scalar(locality, "locality", strict=True)
    return _denoise(with_prior(model), noisy, sigma, locality)


def with_prior(model: Support) -> Support:
    """The model, with a prior if it was saved without one."""
    if model.prior is not None:
        return model
    return model.replace(prior=calibrate(*jax.lax.stop_gradient((model.patterns, model.mean))))


@jax.jit
def _denoise(model: Support, noisy: jax.Array, sigma: Scalar | None, locality: Scalar) -> jax.Array:
    rows = noisy.reshape(-1, len(model.mean))
    # Each row has its own options, so that a sweep over them adds rows.
    options = [jnp.full(len(rows), a, noisy.dtype) for a in (locality, sigma) if a is not None]
    return by_rows(_denoise_rows, model, rows, *options).reshape(noisy.shape)


def _denoise_rows(model: Support, rows: jax.Array, *options: jax.Array) -> jax.Array:
    dtype, mean = rows.dtype, model.mean
    prior = jax.tree.map(lambda leaf: leaf.astype(dtype), model.prior)
    clean, unit = model.patterns.astype(dtype) / prior.unit[None], prior.unit

    def denoise_one(
        row: jax.Array, locality: jax.Array, sigma: jax.Array | None = None
    ) -> jax.Array:
        point = (row - mean).astype(dtype) / unit
        noise = None if sigma is None else sigma / unit.min()
        known, signal, removed, strength = separate(clean, prior, noise, locality, point)
        if sigma is None:
            removed *= belief(strength, prior.thresholds)[:, None]
        filled = jnp.where(known.any(), (unit * signal + mean).astype(dtype), jnp.nan)
        return pass_nan(jnp.where(known, row - unit * removed.sum(axis=0), filled), model.bandwidth)

    return map_patterns(denoise_one, len(clean), rows, *options)
