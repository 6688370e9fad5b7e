"""The support function ``f``, with the kernel ``k(x, z) = exp(-‖x - z‖² / 2 bandwidth²)``.

Far from the data every kernel value underflows, so all work is done on a *height* that falls as
``f`` rises: ``log Σ aⱼ k(x, xⱼ)`` for SVDD, and ``log(1 - f) / 2`` for the Gaussian process.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import map_blocks
from jgw._core.checks import is_traced, require_single
from jgw._core.pytree import PyTree, static
from jgw._core.types import ArrayLike, Arrays, Scalar
from jgw.tables import as_floats

__all__ = ["Prior", "Report", "Support", "support"]

BLOCK = 256  # patterns at a time on a CPU

matmul = partial(jnp.matmul, precision="highest")


class Report(NamedTuple):
    """How the training went."""

    loss: jax.Array
    """``aᵀKa`` for SVDD; the mean of ``f`` on the training patterns for the Gaussian process."""
    iterations: jax.Array
    converged: jax.Array


class Prior(NamedTuple):
    """What the tangent denoiser knows of the patterns as a whole. The rest is in its ``unit``."""

    unit: jax.Array
    """``(n_features,)`` the same for all features but those that would drown the others."""
    axes: jax.Array
    """``(n_axes, n_features)`` whose products give the leading part of the covariance."""
    rest: jax.Array
    """``(n_features,)`` the variance that they leave."""
    reach: jax.Array
    """``(n_features,)`` how far from the mean a clean reading goes."""
    thresholds: jax.Array
    """``(2,)`` the strengths of Gaussian noise and of spikes that clean patterns seem to have."""


class Support(PyTree):
    """A fitted support function and its critical level."""

    mean: jax.Array
    """``(n_features,)`` the mean training pattern."""
    patterns: jax.Array
    """``(n_patterns, n_features)`` the training patterns, less ``mean``."""
    centers: jax.Array
    """``(n_centers,)`` the rows of ``patterns`` that carry a kernel."""
    weights: jax.Array
    """SVDD: ``(n_centers,)`` the ``aⱼ``. GP: the inverse Cholesky factor of ``K + ridge I``."""
    bandwidth: jax.Array
    ceiling: jax.Array
    """The value of ``f`` far from the data."""
    critical_height: jax.Array
    report: Report
    kind: str = static()
    prior: Prior | None = None
    """If a saved model has none, the tangent denoiser derives it in each call."""
    labels: tuple[Hashable, ...] | None = static(default=None)
    """The name of each feature, if the patterns were a table."""
    held_out: jax.Array | None = None
    """The heights of training patterns under models fitted without them: ascending, then NaN."""

    @classmethod
    def from_saved(cls, **fields: Arrays) -> "Support":
        """The model of a file. One that has no held-out heights gets them from its patterns."""
        from jgw.basins.training import with_held_out  # which imports this module

        model = cls(**fields)
        return with_held_out(model) if model.held_out is None else model

    @property
    def names(self) -> Sequence[Hashable]:
        """What each feature goes by: its label, or its position if there are none."""
        return range(self.mean.shape[-1]) if self.labels is None else self.labels

    @property
    def level(self) -> jax.Array:
        """The critical level ``r``. The support is where ``f ≤ r``."""
        return value_at(self, self.critical_height)

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.mean.shape[:-1]

    def __repr__(self) -> str:
        n, d = self.patterns.shape[-2:]
        text = f"Support({self.kind!r}, patterns={n}, features={d}"
        if not is_traced(self):
            with np.printoptions(precision=3, threshold=6):
                text += f", bandwidth={np.array2string(np.asarray(self.bandwidth))}"
                text += f", converged={np.asarray(self.report.converged)}"
        return text + ")"


def support(model: Support, pattern: ArrayLike) -> jax.Array:
    """The support function ``f``, ``(..., n_features) -> (...)``; small near the training data.

    SVDD has ``f = 1 - 2 Σ aⱼ k(x, xⱼ) + aᵀKa``, and the Gaussian process its predictive variance
    ``f = 1 - kᵀ(K + ridge I)⁻¹k``.

    >>> import jgw
    >>> support(jgw.basins.fit([[0.0]], bandwidth=1.0), [[0.0], [100.0]])
    Array([0., 2.], dtype=float32)
    """
    return value_at(model, heights(model, as_patterns(model, pattern, "pattern")))


class Landscape(PyTree):
    """The height and its gradient, in units of the bandwidth and from the mean pattern."""

    centers: jax.Array  # (n_centers, n_features)
    bias: jax.Array  # (1, n_centers), the part of each log kernel that is the same everywhere
    whitening: jax.Array | None  # for the Gaussian process

    @property
    def work(self) -> int:
        """The entries of the temporaries for one point."""
        return 2 * sum(self.centers.shape)

    def __call__(self, points: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Heights ``(n,)`` and gradients ``m(x) - x``, with ``m`` a weighted mean of centres."""
        logits = matmul(points, self.centers.T) + self.bias
        top = jax.lax.stop_gradient(logits.max(axis=1))
        shares = jnp.exp(logits - top[:, None])
        if self.whitening is None:
            total = shares.sum(axis=1)
            height = jnp.log(total)
        else:
            white = matmul(shares, self.whitening.T)
            total = jnp.square(white).sum(axis=1)
            height, shares = jnp.log(total) / 2, shares * matmul(white, self.whitening)
        height += top - jnp.square(points).sum(axis=1) / 2
        return height, matmul(shares, self.centers) / total[:, None] - points


def landscape(model: Support, dtype: np.dtype) -> Landscape:
    """The landscape of a model, for points of a given dtype."""
    centers = (model.patterns[model.centers] / model.bandwidth).astype(dtype)
    weights, bias = model.weights.astype(dtype), -jnp.square(centers).sum(axis=1) / 2
    if model.kind == "gp":
        return Landscape(centers, bias[None], weights)
    logs = jnp.where(weights == 0, -jnp.inf, jnp.log(jnp.where(weights == 0, 1, weights)))
    return Landscape(centers, (bias + logs)[None], None)


def to_points(model: Support, pattern: jax.Array) -> jax.Array:
    """Patterns ``(..., n_features)`` as points ``(n, n_features)`` of the landscape."""
    rows = pattern.reshape(-1, pattern.shape[-1])
    return ((rows - model.mean[None]) / model.bandwidth).astype(pattern.dtype)


def to_patterns(model: Support, points: jax.Array) -> jax.Array:
    """The inverse of `to_points`."""
    return (points * model.bandwidth + model.mean[None]).astype(points.dtype)


@jax.jit
def heights(model: Support, pattern: jax.Array) -> jax.Array:
    """The height of each pattern, ``(..., n_features) -> (...)``."""
    field, points = landscape(model, pattern.dtype), to_points(model, pattern)
    height = map_blocks(lambda block: field(block)[0], points, size=BLOCK, work=field.work)
    return height.reshape(pattern.shape[:-1])


def value_at(model: Support, height: jax.Array) -> jax.Array:
    """The value of ``f`` at a height."""
    depth = 2 * jnp.exp(height) if model.kind == "svdd" else jnp.exp(2 * height)
    return model.ceiling.astype(height.dtype) - depth


def height_at(model: Support, level: Scalar) -> jax.Array:
    """The height at which ``f = level``: minus infinity if ``f`` is below it everywhere."""
    log_depth = jnp.log(jnp.maximum(model.ceiling - level, 0))
    return log_depth - jnp.log(2) if model.kind == "svdd" else log_depth / 2


def as_patterns(model: Support, pattern: ArrayLike, name: str) -> jax.Array:
    """``pattern`` as floats of shape ``(..., n_features)``, for one model."""
    require_single(model, Support, "model", "jgw.basins.fit")
    array = as_floats(pattern, name)
    if array.shape[-1:] != model.mean.shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but its last axis must hold the {len(model.mean)} "
            "features; flatten images, or transpose it if the features come first."
        )
    return array
