"""The two support estimators: support vector domain description, and a Gaussian process."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgw.basins.model import BLOCK, Report, Support, heights, matmul
from jgw.blocks import map_blocks
from jgw.checks import as_floats, in_range, one_of
from jgw.pytree import PyTree, static

__all__ = ["Problem", "prepare", "train"]

MAX_PATTERNS = 20_000  # their distances take 1.6 GB in float32


class Problem(PyTree):
    """What `train` needs, whatever the bandwidth."""

    mean: jax.Array  # (n_features,)
    patterns: jax.Array  # (n_patterns, n_features), less the mean
    squared_distances: jax.Array  # (n_patterns, n_patterns)
    kind: str = static()

    def __repr__(self) -> str:
        return f"Problem({self.kind!r}, patterns={self.patterns.shape})"


def prepare(patterns: Any, *, kind: str = "svdd") -> Problem:
    """The host half of `fit`: check and centre the patterns, and measure their distances.

    Args:
        patterns: ``(n_patterns, n_features)``, at most 20,000 rows. A NaN is a missing value,
            and takes the mean of the five nearest patterns that have that feature.
        kind: ``"svdd"`` or ``"gp"``.
    """
    from sklearn.impute import KNNImputer
    from sklearn.metrics.pairwise import euclidean_distances

    one_of(kind, "kind", ["svdd", "gp"])
    given = np.asarray(as_floats(patterns, "patterns"))
    if given.ndim != 2 or given.size == 0:
        raise ValueError(
            f"patterns has shape {given.shape}, but must be (n_patterns, n_features) and not "
            "empty; flatten each image to a row."
        )
    if len(given) > MAX_PATTERNS:
        raise ValueError(
            f"patterns has {len(given)} rows, but the kernel matrix allows {MAX_PATTERNS}; "
            "take a random subset, or fit one model a class."
        )
    if np.isinf(given).any():
        raise ValueError("patterns holds an infinite value; use NaN for a missing one.")
    if np.isnan(given).all():
        raise ValueError("patterns holds only NaN; at least one value must be known.")
    full = given.astype(float)
    if np.isnan(full).any():
        full = KNNImputer(keep_empty_features=True).fit_transform(full)
    mean = full.mean(axis=0).astype(given.dtype)
    centred = (full - mean).astype(given.dtype)
    distances = euclidean_distances(centred, squared=True)  # accumulates in float64
    return jax.device_put(Problem(mean, centred, distances, kind))


def train(
    problem: Problem, *, bandwidth: Any, nu: Any = 0.2, ridge: Any = 0.01, tol: Any = 1e-4
) -> Support:
    """The pure half of `fit`. One `jax.vmap` sweeps any of its options.

    SVDD minimises ``aᵀKa`` with ``Σ a = 1`` and ``0 ≤ a ≤ 1 / (nu n)``. Its level is the largest
    ``f`` among the patterns below that bound. The Gaussian process (Kim and Lee 2007) takes the
    largest ``f`` of all patterns.

    Args:
        problem: from `prepare`.
        bandwidth: the kernel's standard deviation, in the units of the patterns.
        nu: for SVDD, at most this fraction of the patterns is left outside the support.
        ridge: for the Gaussian process, the noise variance that is added to ``K``.
        tol: for SVDD, the relative violation of the optimality conditions at which to stop.

    >>> train(prepare([[-1.0], [0.0], [1.0]]), bandwidth=5.0).weights.round(3)
    Array([0.5, 0. , 0.5], dtype=float32)
    """
    options = (
        in_range(bandwidth, "bandwidth", 0, strict=True),
        in_range(nu, "nu", 0, 1, strict=True),
        in_range(ridge, "ridge", 0, strict=True),
        in_range(tol, "tol", 0, strict=True),
    )
    if any(np.ndim(option) for option in options):
        raise ValueError("bandwidth, nu, ridge and tol must be scalars; sweep them with jax.vmap.")
    return _train(problem, *(jnp.asarray(option, problem.mean.dtype) for option in options))


@jax.jit
@jax.custom_batching.sequential_vmap
def _train(problem: Problem, bandwidth: Any, nu: Any, ridge: Any, tol: Any) -> Support:
    n, rate = len(problem.patterns), -0.5 / bandwidth**2
    if problem.kind == "svdd":
        cap = 1 / (nu * n)
        weights, report = _svdd(problem.squared_distances, rate, cap, tol)
        ceiling, inside = 1 + report.loss, weights < cap
    else:
        weights = _whitening(problem.squared_distances, rate, ridge)
        loss = ridge - ridge**2 * jnp.square(weights).sum() / n
        report = Report(loss, jnp.array(1), jnp.isfinite(loss))
        ceiling, inside = jnp.ones_like(loss), jnp.ones(n, bool)
    unset = jnp.zeros_like(ceiling)
    fields = (problem.patterns, jnp.arange(n), weights, bandwidth, ceiling, unset, report)
    model = Support(problem.mean, *fields, problem.kind)
    # The level comes from the same arithmetic as the flow, so that the two agree.
    height = heights(model.replace(mean=0 * problem.mean), problem.patterns)
    return model.replace(critical_height=height.min(where=inside, initial=height.max()))


def _svdd(distances: jax.Array, rate: Any, cap: Any, tol: Any) -> tuple[jax.Array, Report]:
    """Sequential minimal optimisation, with the second-order choice of pairs (Fan et al. 2005).

    Each iteration moves weight from one pattern to another, and reads two rows of the kernel.
    """
    n = len(distances)

    def optimal(a: jax.Array, slope: jax.Array) -> jax.Array:
        highest = slope.max(where=a > 0, initial=0)
        return highest * (1 - tol) <= slope.min(where=a < cap, initial=jnp.inf)

    def unfinished(carry: tuple) -> jax.Array:
        a, slope, count = carry
        return ~optimal(a, slope) & (count < 10_000 + 100 * n) & jnp.isfinite(slope[0])

    def exchange(carry: tuple) -> tuple:
        a, slope, count = carry
        i = jnp.where(a < cap, slope, jnp.inf).argmin()
        row = jnp.exp(rate * distances[i])
        gain, curvature = slope - slope[i], jnp.maximum(2 - 2 * row, 1e-7)
        j = jnp.where((a > 0) & (gain > 0), gain**2 / curvature, -1).argmax()
        room = cap - a[i]
        moved = jnp.minimum(gain[j] / curvature[j], jnp.minimum(room, a[j]))
        a = a.at[i].set(jnp.where(moved == room, cap, a[i] + moved)).at[j].add(-moved)
        return a, slope + moved * (row - jnp.exp(rate * distances[j])), count + 1

    def kernel_times(a: jax.Array) -> jax.Array:
        return map_blocks(lambda rows: matmul(jnp.exp(rate * rows), a), BLOCK, distances)

    # Start with all weight on the loneliest patterns, where most of it ends up.
    order = jnp.argsort(kernel_times(jnp.ones_like(distances[0])))
    shares = jnp.clip(1 - cap * jnp.arange(n), 0, cap) + 0 * (rate + tol)  # NaN if one of them is
    a = jnp.zeros_like(shares).at[order].set(shares)
    a, slope, count = jax.lax.while_loop(unfinished, exchange, (a, kernel_times(a), jnp.array(0)))
    loss = (a * slope).sum()
    return a, Report(loss, count, optimal(a, slope) & jnp.isfinite(loss))


def _whitening(distances: jax.Array, rate: Any, ridge: Any) -> jax.Array:
    """``L⁻¹`` for ``LLᵀ = K + ridge I``, which loses half as many digits as the full inverse."""
    identity = jnp.eye(len(distances), dtype=distances.dtype)
    gram = jnp.exp(rate * distances) + ridge * identity
    factor = jnp.linalg.cholesky(gram, symmetrize_input=False)
    return jax.scipy.linalg.solve_triangular(factor, identity, lower=True)
