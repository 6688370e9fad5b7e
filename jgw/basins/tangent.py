"""A denoiser that keeps what the flow discards: the pattern's position along the data.

The flow's velocity points at a local mean, and shrinks every direction alike. Here the same
neighbours also give a local covariance, and each direction is shrunk by its own share of signal.
This is not in the source.
"""

import jax
import jax.numpy as jnp

from jgw._core.checks import pass_nan, scalar
from jgw._core.types import ArrayLike, Scalar
from jgw.basins.calibration import belief, calibrate
from jgw.basins.model import Support, as_patterns
from jgw.basins.prior import LOCALITY
from jgw.basins.separation import separate

__all__ = ["denoise_tangent"]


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
    if model.prior is None:
        model = model.replace(prior=calibrate(*jax.lax.stop_gradient((model.patterns, model.mean))))
    return _denoise(model, noisy, sigma, locality)


@jax.jit
def _denoise(model: Support, noisy: jax.Array, sigma: Scalar | None, locality: Scalar) -> jax.Array:
    dtype, rows = noisy.dtype, noisy.reshape(-1, noisy.shape[-1])
    prior = jax.tree.map(lambda leaf: leaf.astype(dtype), model.prior)
    unit, mean = prior.unit[None], model.mean[None]
    clean, points = (a.astype(dtype) / unit for a in (model.patterns, rows - mean))
    noise = None if sigma is None else (sigma / unit.min()).astype(dtype)
    parts = separate(clean, prior, points, noise, jnp.asarray(locality, dtype))
    if sigma is None:
        parts = parts._replace(
            removed=parts.removed * belief(parts.strength, prior.thresholds[None])[..., None]
        )
    denoised = rows - unit * parts.removed.sum(axis=1)
    denoised = jnp.where(parts.known, denoised, (unit * parts.signal + mean).astype(dtype))
    denoised = jnp.where(parts.known.any(axis=1, keepdims=True), denoised, jnp.nan)
    return pass_nan(denoised, model.bandwidth).reshape(noisy.shape)
