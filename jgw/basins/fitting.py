"""`fit`, and its choice of a bandwidth on held-out patterns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgw.basins.flow import denoise
from jgw.basins.model import Support
from jgw.basins.training import Problem, prepare, train
from jgw.checks import in_range
from jgw.progress import progress_bar

__all__ = ["fit"]

MAX_TRIAL = 1024  # patterns in a trial fit
N_NOISY = 128
WIDEST = {"svdd": 2**0.5, "gp": 4.0}  # in radii of the data; a wide GP still has a tight support


def fit(
    patterns: Any,
    *,
    kind: str = "svdd",
    bandwidth: float | None = None,
    sigma: float | None = None,
    nu: float = 0.2,
    ridge: float = 0.01,
    seed: int = 0,
    progress: bool = True,
) -> Support:
    """Learn the support of clean patterns: `prepare`, then `train`.

    Args:
        patterns: ``(n_patterns, n_features)``, as in `prepare`.
        kind: ``"svdd"``, or ``"gp"``, whose flow costs ``n_patterns²`` a step.
        bandwidth: the kernel's standard deviation. By default, the one of twelve that best
            denoises held-out patterns with Gaussian noise added.
        sigma: the standard deviation of that noise, if you know what to expect. By default it
            ranges from a quarter to four times the patterns' own.
        nu, ridge: as in `train`.
        seed: picks the held-out patterns and their noise.
        progress: show a bar if the choice takes long.

    >>> fit([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], bandwidth=1.0)
    Support('svdd', patterns=3, features=2, bandwidth=1., converged=True)
    """
    options = {
        "nu": in_range(nu, "nu", 0, 1, strict=True),
        "ridge": in_range(ridge, "ridge", 0, strict=True),
    }
    sigma = None if sigma is None else in_range(sigma, "sigma", 0, strict=True)
    problem = prepare(patterns, kind=kind)
    if bandwidth is None:
        bandwidth = _best_bandwidth(problem, sigma, options, np.random.default_rng(seed), progress)
    model = train(problem, bandwidth=bandwidth, **options)
    if not np.isfinite(model.critical_height):
        raise ValueError(
            f"the kernel matrix is singular or overflows at bandwidth={bandwidth:g} and "
            f"ridge={ridge:g}; raise ridge, or bring the patterns to a moderate scale."
        )
    return _pruned(model) if kind == "svdd" else model


def _best_bandwidth(
    problem: Problem, sigma: float | None, options: dict, rng: np.random.Generator, progress: bool
) -> float:
    patterns = rng.permutation(np.asarray(problem.patterns))
    radius = np.linalg.norm(patterns.std(axis=0, dtype=float))
    if radius == 0:
        return float(np.linalg.norm(problem.mean)) or 1.0  # one point: every bandwidth is alike
    n_held = int(np.clip(len(patterns) // 5, 1, N_NOISY))
    trial = prepare(patterns[n_held : n_held + MAX_TRIAL], kind=problem.kind)
    clean = patterns[np.arange(N_NOISY) % n_held]
    spread = radius / np.sqrt(clean.shape[1])
    scale = sigma or spread * rng.permutation(np.geomspace(0.25, 4, N_NOISY))[:, None]
    noisy = (clean + scale * rng.standard_normal(clean.shape)).astype(clean.dtype)
    candidates, errors = radius * WIDEST[problem.kind] * 2 ** (-np.arange(12) / 2), []
    with progress_bar(len(candidates), "bandwidths", progress) as bar:
        for bandwidth in candidates:
            errors.append(float(_error(trial, clean, noisy, bandwidth, options)))
            bar.update()
    return float(candidates[np.argmin(np.nan_to_num(errors, nan=np.inf))])


@jax.jit
def _error(trial: Problem, clean: Any, noisy: Any, bandwidth: Any, options: dict) -> jax.Array:
    """The mean over patterns of the log of the squared error after the flow."""
    model = train(trial, bandwidth=bandwidth, **options)
    left = denoise(model, noisy, max_steps=60).pattern - clean
    return jnp.log(jnp.square(left).sum(axis=1) + jnp.finfo(left.dtype).tiny).mean()


def _pruned(model: Support) -> Support:
    """The model without most of its zero weights. A multiple of 64 stays, to share compilations."""
    weights = np.asarray(model.weights)
    kept = np.sort(np.argsort(-weights)[: -(-np.count_nonzero(weights) // 64) * 64])
    return model.replace(centers=jnp.asarray(kept), weights=jnp.asarray(weights[kept]))
