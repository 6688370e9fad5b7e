"""Novelty: how much lower a pattern lies than clean ones that the model had not seen."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import anywhere
from jgw._core.checks import is_traced, pass_nan, scalar
from jgw._core.platforms import holding
from jgw._core.types import ArrayLike, Scalar
from jgw.basins.model import Support, as_patterns, heights, landscape, to_points
from jgw.basins.separation import map_patterns, predict
from jgw.basins.tangent import with_prior

__all__ = ["novelty"]

COVERAGE = 0.95
TAIL = 10  # held-out patterns, the lowest, whose spread carries the threshold beyond them
FAR = 1e15  # bandwidths, whose square summed over features float32 still holds


def novelty(model: Support, pattern: ArrayLike, *, coverage: Scalar | None = COVERAGE) -> jax.Array:
    """A score that is positive for a novel pattern, ``(..., n_features) -> (...)``.

    It rises with `support`. But ``f`` levels off within a few bandwidths of the data, and this
    goes on growing, like half the squared distance in bandwidths, so it still ranks patterns there.

    Args:
        model: from `fit` or `train`.
        pattern: ``(..., n_features)``. A NaN is predicted from the other features, so a gap is no
            sign of novelty. A pattern with no reading scores NaN, and one with an infinity ``inf``.
        coverage: the share of new clean patterns that should pass, with a score of at most zero.
            The threshold is that conformal quantile of held-out training patterns. With None it is
            the critical level, and the score is positive wherever ``f > r``.

    >>> import jgw
    >>> model = jgw.basins.fit([[x, 2.0 * x] for x in range(20)], bandwidth=2.0)
    >>> novelty(model, [[7.5, 15.0], [7.5, 30.0], [7.5, float("nan")]]) > 0
    Array([False,  True, False], dtype=bool)
    """
    pattern = as_patterns(model, pattern, "pattern")
    if coverage is not None:
        coverage = scalar(coverage, "coverage", 0, 1, strict=True, hint="it is a share, as 0.95")
    if is_traced(pattern) or holding(pattern) != "cpu" or np.isnan(pattern).any():
        pattern = _filled(model, pattern)  # whose compilation complete patterns are spared
    return _score(model, pattern, coverage)


@jax.jit
def _score(model: Support, pattern: jax.Array, coverage: Scalar | None) -> jax.Array:
    threshold = model.critical_height if coverage is None else _threshold(model, coverage)
    offset = pattern - jnp.broadcast_to(model.mean, pattern.shape)
    far = (abs(offset) > FAR * model.bandwidth).any(axis=-1)
    height = heights(model, jnp.where(far[..., None], 0, pattern))
    return threshold.astype(height.dtype) - jnp.where(far, -jnp.inf, height)


def _threshold(model: Support, coverage: Scalar) -> jax.Array:
    """The height that a new pattern falls below with the chance ``1 - coverage``.

    Among ``m`` held-out heights and its own, its rank is uniform. So it is below the ``k``-th
    with the chance ``k / (m + 1)``. Below the first, the tail is taken to be exponential, and
    the doubt about its scale, which few heights estimate, makes that a power law.
    """
    held = jnp.asarray(model.held_out)
    count = (~jnp.isnan(held)).sum()
    ranks = jnp.arange(1, len(held) + 1, dtype=held.dtype)
    rank = jnp.maximum((1 - coverage) * (count + 1), jnp.finfo(held.dtype).eps).astype(held.dtype)
    held = jnp.where(ranks <= count, held, held[jnp.maximum(count, 1) - 1])
    n_tail = jnp.clip(count - 1, 1, TAIL)
    excess = jnp.where(ranks <= n_tail, held[n_tail] - held, 0).sum()
    beyond = excess * (jnp.minimum(rank, 1) ** (-1 / n_tail) - 1)
    threshold = jnp.interp(rank, ranks, held) - beyond.astype(held.dtype)
    return pass_nan(jnp.where(count > 0, threshold, model.critical_height), coverage)


@jax.jit
def _filled(model: Support, pattern: jax.Array) -> jax.Array:
    """The patterns with their gaps filled. Under a trace, that costs nothing if there are none."""
    rows = pattern.reshape(-1, pattern.shape[-1])
    rows = jax.lax.cond(anywhere(jnp.isnan(rows)), _fill, lambda _, same: same, model, rows)
    return rows.reshape(pattern.shape)


def _fill(model: Support, rows: jax.Array) -> jax.Array:
    """Each row with the less novel of two fills, as a mean may fall between two basins."""
    dtype, mean = rows.dtype, model.mean
    prior = jax.tree.map(lambda leaf: leaf.astype(dtype), with_prior(model).prior)
    clean = model.patterns.astype(dtype) / prior.unit[None]
    field = landscape(model, dtype)

    def fill_one(row: jax.Array) -> jax.Array:
        gaps = jnp.isnan(row) & ~jnp.isnan(row).all()
        guesses = predict(clean, prior, (row - mean).astype(dtype) / prior.unit)
        fills = jnp.stack([jnp.where(gaps, prior.unit * x + mean, row) for x in guesses])
        height = field(to_points(model, jax.lax.stop_gradient(fills).astype(dtype)))[0]
        return jnp.where(height[0] >= height[1], fills[0], fills[1]).astype(dtype)

    return map_patterns(fill_one, len(clean), rows)
