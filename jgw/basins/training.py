"""The pure half of a fit: a bandwidth, the estimate, and the heights of held-out patterns."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced, pass_nan, require_single, scalar, whole
from jgw._core.loops import each
from jgw._core.types import Arrays, Scalar
from jgw.basins.estimators import estimate
from jgw.basins.flow import STEP, land
from jgw.basins.model import Support
from jgw.basins.problem import Problem, measure

__all__ = ["check_options", "train", "with_held_out"]

NU, RIDGE, TOL = 0.2, 0.01, 1e-4
MAX_TRIAL = 1024  # patterns in a trial fit
N_NOISY = 128  # noisy patterns that score it
TRIAL_STEPS = 60  # of their flow, by which nearly all have arrived
WIDEST = {"svdd": 2**0.5, "gp": 4.0}  # in radii of the data; a wide GP still has a tight support
CANDIDATES = 2 ** (-np.arange(12) / 2)  # fractions of the widest bandwidth


def train(
    problem: Problem,
    *,
    bandwidth: Scalar | None = None,
    sigma: Scalar | None = None,
    nu: Scalar = NU,
    ridge: Scalar = RIDGE,
    tol: Scalar = TOL,
    seed: int = 0,
    progress: bool = True,
) -> Support:
    """The pure half of `fit`. One `jax.vmap` sweeps any of its options but the seed.

    Args:
        problem: from `prepare`.
        bandwidth: the kernel's standard deviation, in the units of the patterns. By default, the
            one of twelve whose flow best denoises held-out patterns with Gaussian noise added.
        sigma: the standard deviation of that noise, if you know what to expect. By default it
            ranges from a quarter to four times the patterns' own.
        nu: for SVDD, at most this fraction of the patterns is left outside the support.
        ridge: for the Gaussian process, the noise variance that is added to ``K``.
        tol: for SVDD, the relative violation of the optimality conditions at which to stop.
        seed: picks the held-out patterns and their noise.
        progress: show a bar if the choice takes long. It is silent under a JAX transformation.

    Returns:
        The support function and its critical level, with a ``report``. Outside a JAX
        transformation, where a shape may depend on values, most centres of weight zero are dropped.

    >>> import jgw
    >>> train(jgw.basins.prepare([[-1.0], [0.0], [1.0]]), bandwidth=5.0).weights.round(3)
    Array([0.5, 0. , 0.5], dtype=float32)
    """
    require_single(problem, Problem, "problem", "jgw.basins.prepare")
    bandwidth, sigma, *options = check_options(bandwidth, sigma, nu, ridge, tol)
    if bandwidth is None:
        rng = np.random.default_rng(whole(seed, "seed", 0))
        bandwidth = _best_bandwidth(problem, sigma, tuple(options), rng, progress)
    model = estimate(problem, bandwidth, *options)
    if is_traced(model):
        return model
    if not np.isfinite(model.critical_height):
        raise ValueError(
            f"the kernel matrix is singular or overflows at bandwidth={bandwidth:g} and "
            f"ridge={ridge:g}; raise ridge, or bring the patterns to a moderate scale."
        )
    return _pruned(model) if model.kind == "svdd" else model


def with_held_out(model: Support) -> Support:
    """A model that was saved without held-out heights, with them. Its weights tell its options."""

    def derive(patterns: Arrays, weights: np.ndarray, bandwidth: np.ndarray) -> jax.Array:
        distances, folds = measure(patterns)
        problem = Problem(patterns[0], patterns, distances, model.kind, folds=folds)
        if model.kind == "svdd":  # whose greatest weight is the bound, if that had any effect
            options = min(1 / (len(patterns) * weights.max()), 1), RIDGE, TOL
        else:
            options = NU, 1 / float(weights[0, 0]) ** 2 - 1, TOL
        return estimate(problem, bandwidth, *options).held_out

    parts = [np.asarray(part) for part in (model.patterns, model.weights, model.bandwidth)]
    found = [derive(*(part[i] for part in parts)) for i in np.ndindex(model.sweep_shape)]
    return model.replace(held_out=jnp.stack(found).reshape(*model.sweep_shape, -1))


def check_options(*values: Scalar | None) -> list:
    """The bandwidth, sigma, nu, ridge and tol of `train`, checked."""
    highest = {"bandwidth": np.inf, "sigma": np.inf, "nu": 1, "ridge": np.inf, "tol": np.inf}
    return [
        None if value is None else scalar(value, name, 0, high, strict=True)
        for (name, high), value in zip(highest.items(), values, strict=True)
    ]


def _best_bandwidth(
    problem: Problem, sigma: Scalar | None, options: tuple, rng: np.random.Generator, progress: bool
) -> jax.Array:
    n, n_features = problem.patterns.shape
    order, n_held = rng.permutation(n), int(np.clip(n // 5, 1, N_NOISY))
    spreads = np.ones(1) if sigma is not None else rng.permutation(np.geomspace(0.25, 4, N_NOISY))
    noise = spreads[:, None] * rng.standard_normal((N_NOISY, n_features))
    kept = order[min(n_held, n - 1) :][:MAX_TRIAL]
    *trial, candidates = _trial(problem, kept, order[np.arange(N_NOISY) % n_held], noise, sigma)
    errors = each(_error, (*trial, options), candidates, "bandwidths", progress)
    best = candidates[jnp.nan_to_num(errors, nan=jnp.inf).argmin()]
    return best if sigma is None else pass_nan(best, sigma)


@jax.jit
def _trial(
    problem: Problem, kept: np.ndarray, held: np.ndarray, noise: np.ndarray, sigma: Scalar | None
) -> tuple[Problem, jax.Array, jax.Array, jax.Array]:
    """A problem of the ``kept`` patterns; the others, clean and noisy; and bandwidths to try."""
    patterns, dtype = problem.patterns, problem.patterns.dtype
    distances = problem.squared_distances[kept[:, None], kept[None]]
    trial = Problem(jnp.zeros_like(problem.mean), patterns[kept], distances, problem.kind)
    radius = jnp.linalg.norm(patterns.std(axis=0))
    noisy = patterns[held] + (radius / noise.shape[1] ** 0.5 if sigma is None else sigma) * noise
    length = jnp.linalg.norm(problem.mean)  # for copies of one point, any bandwidth will do
    candidates = radius * WIDEST[problem.kind] * CANDIDATES
    candidates = jnp.where(radius > 0, candidates, jnp.where(length > 0, length, 1))
    return trial, patterns[held], noisy.astype(dtype), candidates.astype(dtype)


@jax.jit
def _error(
    trial: Problem, clean: jax.Array, noisy: jax.Array, options: tuple, bandwidth: jax.Array
) -> jax.Array:
    """The mean over patterns of the log of the squared error after the flow."""
    model = estimate(trial, bandwidth, *options)
    left = land(model, noisy, None, STEP, TRIAL_STEPS).pattern - clean
    return jnp.log(jnp.square(left).sum(axis=1) + jnp.finfo(left.dtype).tiny).mean()


def _pruned(model: Support) -> Support:
    """The model without most of its zero weights. A multiple of 64 stays, to share compilations."""
    weights = np.asarray(model.weights)
    kept = np.sort(np.argsort(-weights)[: -(-np.count_nonzero(weights) // 64) * 64])
    return model.replace(**jax.device_put({"centers": kept, "weights": weights[kept]}))
