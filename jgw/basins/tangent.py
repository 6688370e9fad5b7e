"""A denoiser that keeps what the flow discards: the pattern's position along the data.

The flow's velocity points at a local mean ``m``, and shrinks every direction alike. Here the
same neighbours also give a local covariance, and each direction is shrunk by its own share of
signal. This is not in the source.
"""

from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.blocks import map_blocks
from jgw._core.checks import scalar
from jgw._core.types import ArrayLike, Scalar
from jgw.basins.model import BLOCK, Support, as_patterns, matmul, to_patterns, to_points

__all__ = ["denoise_tangent"]

NEIGHBORS = 32
DIAGONAL = 0.25  # new patterns vary outside the span of a few neighbours


def denoise_tangent(
    model: Support, noisy: ArrayLike, *, sigma: Scalar | None = None, locality: Scalar = 3.0
) -> jax.Array:
    """``m + C (C + σ² I)⁻¹ (x - m)``, with the mean and covariance of the patterns near ``x``.

    It uses the model's patterns but neither its bandwidth nor its level, so the result need not
    lie on ``f = r``, and a second call shrinks it further. A pattern with a NaN comes back all NaN.

    Args:
        model: from `fit` or `train`.
        noisy: ``(..., n_features)``.
        sigma: the standard deviation of the noise in each feature. By default it is estimated
            for each pattern by maximum likelihood, which takes more than a handful of features.
        locality: the eighth nearest pattern weighs about ``exp(-locality)`` of the nearest.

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
    return _denoise(model, noisy, sigma, locality)


@jax.jit
def _denoise(model: Support, noisy: jax.Array, sigma: Scalar | None, locality: Scalar) -> jax.Array:
    dtype = noisy.dtype
    clean = (model.patterns / model.bandwidth).astype(dtype)
    noise = None if sigma is None else jnp.square(sigma / model.bandwidth).astype(dtype)
    lengths = jnp.square(clean).sum(axis=1)
    one = partial(_denoise_one, clean, lengths, noise, jnp.asarray(locality, dtype))
    work = len(clean) + 4 * NEIGHBORS * clean.shape[1]
    points = map_blocks(jax.vmap(one), to_points(model, noisy), size=BLOCK // 8, work=work)
    return to_patterns(model, points).reshape(noisy.shape)


def _denoise_one(
    clean: jax.Array,
    lengths: jax.Array,
    noise: jax.Array | None,
    locality: jax.Array,
    point: jax.Array,
) -> jax.Array:
    nearness = jax.lax.stop_gradient(2 * matmul(clean, point) - lengths).astype(jnp.float32)
    near = clean[jax.lax.top_k(nearness, min(NEIGHBORS, len(clean)))[1]]
    distances = jnp.square(near - point[None]).sum(axis=1)
    guess = distances[0] / len(point) if noise is None else noise
    width = abs(distances[:8][-1] - distances[0]) / locality + 2 * guess + 1e-12
    logits = (distances.min() - distances) / width
    roots = jnp.exp((logits - jax.nn.logsumexp(logits)) / 2)
    mean = matmul(roots**2, near)
    shrink = partial(_shrink, roots[:, None] * (near - mean[None]), point - mean)
    if noise is None:
        noise = jax.lax.fori_loop(0, 3, lambda _, noise: shrink(noise)[1], guess)
    return point - (noise != 0) * shrink(noise)[0]


def _shrink(
    spokes: jax.Array, residual: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The expected noise in ``residual``, and a step toward the likeliest noise variance.

    The covariance is ``spokesᵀ spokes`` plus a diagonal, so Woodbury's identity inverts it.
    """
    noise += 1e-12
    share = noise / (noise + DIAGONAL * jnp.square(spokes).sum(axis=0))
    scaled = spokes * share[None]
    inner = matmul(scaled, spokes.T) / noise + jnp.eye(len(spokes), dtype=spokes.dtype)
    inverse = jnp.linalg.inv(inner) / noise
    removed = share * residual - matmul(matmul(inverse, matmul(scaled, residual)), scaled)
    freedom = share.sum() - (inverse * matmul(scaled, scaled.T)).sum()
    return removed, jnp.square(removed).sum() / jnp.maximum(freedom, 1e-6)
