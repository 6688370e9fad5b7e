"""What the tangent denoiser expects of a clean pattern: a Gaussian, made for each noisy one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from jgw.basins.model import Prior, matmul

__all__ = [
    "AXES",
    "CHOSEN",
    "LOCALITY",
    "NEIGHBORS",
    "TINY",
    "Local",
    "local_gaussian",
    "nearness",
    "summarise",
    "units",
]

NEIGHBORS = 24  # more gain nothing
CHOSEN = "neighbors"  # the name under which a gradient keeps them, and so searches once
AXES = 24  # principal ones; they supply what the neighbours do not span
POWER_STEPS = 4  # that find them; they need only span most of the variance
WIDEST = 4  # a feature that varies this much more than the usual one has another unit
TINY = 1e-8  # a variance, of the features' mean one, that keeps every quotient finite

# These were chosen on validation parts of images, traffic, temperatures and toy sets.
LOCALITY = 3.0
SHARPNESS = 1.5  # a mean needs fewer neighbours than a covariance does
GLOBAL = 0.05  # the share of the principal axes in the covariance
OWN_LOCAL, OWN_REST = 0.4, 0.5  # of a feature's local and unexplained variance, that is its own
OWN_FLOOR = 0.03  # of the mean over features, since one that never varied still may
SPANNED = 16  # features, below which the neighbours alone span what varies
TIGHTNESS = 0.7  # the power of the neighbourhood's size that the global terms follow


class Local(NamedTuple):
    """A Gaussian with the covariance ``spokesᵀ spokes + axesᵀ axes + diag(own)``."""

    mean: jax.Array
    spokes: jax.Array  # (n_neighbors, n_features)
    axes: jax.Array  # (n_axes, n_features)
    own: jax.Array


def _usual(sizes: jax.Array) -> jax.Array:
    """The upper quartile of the positive sizes, so that a few large features do not count."""
    return jnp.sort(sizes)[-1 - ((sizes > 0).sum() + 2) // 4]


def units(patterns: jax.Array | np.ndarray, mean: jax.Array | np.ndarray) -> jax.Array:
    """A unit for each feature: the same for all but those that would drown the others."""
    deviation = jnp.std(patterns, axis=0)
    excess = jnp.where(deviation > 0, jnp.maximum(deviation / (WIDEST * _usual(deviation)), 1), 1)
    common, size = jnp.sqrt(jnp.square(deviation / excess).mean()), jnp.abs(mean).max()
    return excess * jnp.where(common > 0, common, jnp.where(size > 0, size, 1))


def summarise(clean: jax.Array, unit: jax.Array) -> Prior:
    """The prior of patterns that are measured in ``unit``, with thresholds of zero."""
    n, n_features = clean.shape
    centred = (clean - clean.mean(axis=0, keepdims=True)) / n**0.5

    def refine(_: int, basis: jax.Array) -> jax.Array:
        return jnp.linalg.qr(matmul(centred, matmul(centred.T, basis)))[0]

    # The start mixes patterns and not features, so the features' order does not matter.
    start = np.random.default_rng(0).standard_normal((n, min(AXES, n, n_features)))
    axes = matmul(jax.lax.fori_loop(0, POWER_STEPS, refine, start.astype(clean.dtype)).T, centred)
    rest = jnp.maximum(jnp.square(centred).sum(axis=0) - jnp.square(axes).sum(axis=0), 0)
    reach = abs(clean).max(axis=0)
    return Prior(unit, axes, rest, jnp.maximum(reach, _usual(reach)), jnp.zeros(2, clean.dtype))


def nearness(clean: jax.Array, point: jax.Array, known: jax.Array) -> jax.Array:
    """Larger for patterns that are nearer in the ``known`` features; ``point`` is 0 elsewhere."""
    scores = 2 * matmul(clean, point) - matmul(jnp.square(clean), known)
    return jax.lax.stop_gradient(scores).astype(jnp.float32)


def local_gaussian(
    clean: jax.Array, prior: Prior, point: jax.Array, known: jax.Array, locality: jax.Array
) -> Local:
    """The Gaussian of the patterns that are nearest to ``point`` in its ``known`` features."""
    n_features = len(point)
    point = known * jnp.clip(point, -2 * prior.reach, 2 * prior.reach)  # no one cell may decide
    chosen = jax.lax.top_k(nearness(clean, point, known), min(NEIGHBORS, len(clean)))[1]
    near = clean[checkpoint_name(chosen, CHOSEN)]
    distances = matmul(jnp.square(near - point[None]), known)

    # Where clean patterns lie close together, as views of one object do, few of them count.
    apart = jnp.square(near - near[:1]).sum(axis=1)
    spacing = jnp.where(apart > 0, apart, apart.max()).min()
    width = (spacing + abs(distances[:8][-1] - distances[0]) / 6) / locality
    logits = (distances.min() - distances) / (width + 2 * distances[0] / n_features + TINY)
    mean = matmul(jax.nn.softmax(SHARPNESS * logits), near)
    spokes = jnp.exp(jax.nn.log_softmax(logits) / 2)[:, None] * (near - mean[None])

    variance, unspanned = jnp.square(spokes).sum(axis=0), n_features / (n_features + SPANNED)
    share = unspanned * (variance.mean() + spacing / (2 * n_features) + TINY) ** TIGHTNESS
    own = OWN_LOCAL * unspanned * variance + OWN_REST * share * prior.rest
    own += OWN_FLOOR * own.mean() + TINY
    return Local(mean, spokes, jnp.sqrt(GLOBAL * share) * prior.axes, own)
