"""Multi-basin denoising beside scikit-learn's `OneClassSVM` and vectorised NumPy."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np
import scipy.linalg
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

from benchmarks.harness import Row, modes
from jgw import basins
from jgw.basins.problem import squared_distances


def patterns(count: int, n_features: int, seed: int) -> np.ndarray:
    """Points of unit mean square length on a curved three-dimensional sheet."""
    waves = np.random.default_rng(0).normal(size=(4, n_features))
    latent = np.random.default_rng(seed).uniform(-2, 2, (count, 3))
    return np.float32(np.sin(latent @ waves[:3] + 3 * waves[3]) * (2 / n_features) ** 0.5)


class NumpyFlow:
    """The SVDD flow in float32 NumPy, on the support vectors and the moving patterns alone.

    It takes Euler steps of the same length, and bisects the last along its line, which needs no
    further matrix product.
    """

    def __init__(self, model: basins.Support) -> None:
        weights, self.scale = np.asarray(model.weights), np.float32(model.bandwidth)
        self.centers = np.asarray(model.patterns[model.centers])[weights > 0] / self.scale
        self.bias = np.log(weights[weights > 0]) - np.square(self.centers).sum(axis=1) / 2
        self.mean, self.target = np.asarray(model.mean), np.float32(model.critical_height)

    def height(self, logits: np.ndarray, squares: np.ndarray) -> tuple:
        top = logits.max(axis=1)
        shares = logits - top[:, None]
        np.exp(np.maximum(shares, -60, out=shares), out=shares)  # subnormal numbers are slow
        total = shares.sum(axis=1)
        return top + np.log(total) - squares / 2, shares, total

    def at(self, x: np.ndarray) -> tuple:
        return self.height(x @ self.centers.T + self.bias, np.vecdot(x, x))

    def score(self, x: np.ndarray) -> np.ndarray:
        return self.target - self.at((x - self.mean) / self.scale)[0]

    def __call__(self, noisy: np.ndarray, target: float | None = None, step: float = 0.25):
        x, target = (noisy - self.mean) / self.scale, self.target if target is None else target
        before, active = x.copy(), np.arange(len(x))
        for _ in range(200):
            height, shares, total = self.at(x[active])
            out = height < target
            active = active[out]
            before[active] = here = x[active]
            velocity = shares[out] @ self.centers / total[out, None] - here
            x[active] = here + step * velocity
            active = active[np.vecdot(velocity, velocity) > 1e-8]
            if not len(active):
                break
        move = x - before
        start, slope = before @ self.centers.T + self.bias, move @ self.centers.T
        a, b, c = np.vecdot(before, before), 2 * np.vecdot(before, move), np.vecdot(move, move)
        t = np.full(len(x), 0.5, np.float32)
        for i in range(2, 16):
            short = self.height(start + t[:, None] * slope, a + t * (b + t * c))[0] < target
            t += np.float32(np.where(short, 0.5**i, -(0.5**i)))
        return (before + t[:, None] * move) * self.scale + self.mean


def wiener(clean: np.ndarray, noisy: np.ndarray, sigma: float) -> np.ndarray:
    """The linear filter of the patterns' covariance: the tangent denoiser's cheap rival."""
    mean, covariance = clean.mean(axis=0), np.cov(clean.T, dtype="f")
    total = covariance + sigma**2 * np.eye(len(mean), dtype="f")
    return mean + (noisy - mean) @ np.linalg.solve(total, covariance)


def svm(clean: np.ndarray, bandwidth: float) -> OneClassSVM:
    return OneClassSVM(gamma=0.5 / bandwidth**2, nu=0.2).fit(clean)


def svdd(clean: np.ndarray, bandwidth: float) -> basins.Support:
    """What `OneClassSVM` does of `basins.fit`: no tangent denoiser, and no held-out patterns."""
    centred = clean - (mean := clean.mean(axis=0))
    problem = basins.Problem(mean, centred, squared_distances(centred), "svdd")
    return basins.train(problem, bandwidth=bandwidth)


def scipy_process(clean: np.ndarray, bandwidth: float) -> float:
    gram = rbf_kernel(clean, gamma=0.5 / bandwidth**2)
    factor = scipy.linalg.cholesky(gram + 0.01 * np.eye(len(gram), dtype="f"), lower=True)
    return np.square(scipy.linalg.solve_triangular(factor, gram, lower=True)).sum(axis=0).min()


def flowed(model: basins.Support, noisy: jax.Array) -> jax.Array:
    return basins.denoise(model, noisy, method="flow").pattern


def transformed(
    operation: str, name: str, function: Callable, model: basins.Support, x: np.ndarray, peers: dict
) -> Iterator[Row]:
    """Every mode, with `jax.vmap` and the gradient beside the operation's own plain call."""
    plain = partial(jax.jit(function).lower(model, x).compile(), model, jax.device_put(x))
    own = {"vmap": {"its batched call": plain}, "grad": {"its forward pass": plain}}
    for row in modes(operation, name, function, model, x, peers):
        yield row._replace(peers=own.get(row.mode, peers))


def rows(quick: bool) -> Iterator[Row]:
    sizes = [(60, 1024, 256), (1000, 2, 10_000), (2000, 256, 2000), (10_000, 256, 10_000)]
    for n, d, count in [(40, 8, 10)] if quick else sizes:
        clean, sigma, bandwidth = patterns(n, d, 1), d**-0.5, 0.4
        noise = sigma * np.random.default_rng(3).standard_normal((count, d), np.float32)
        noisy, name = patterns(count, d, 2) + noise, f"{n:,} × {d} clean, {count:,} noisy"
        fit = partial(basins.fit, clean, bandwidth=bandwidth)
        libsvm = partial(svm, clean, bandwidth)
        yield Row("basins.fit", name, fit, {"OneClassSVM, no denoiser or threshold": libsvm})
        alone = partial(svdd, clean, bandwidth)
        yield Row("basins.train, SVDD alone", name, alone, {"OneClassSVM": libsvm})
        model, every_mode = fit(), quick or n == 2000
        peer, linear = NumpyFlow(model), partial(wiener, clean, noisy, sigma)
        points = (noisy - peer.mean) / bandwidth
        for operation, function, baseline in [
            ("denoise, flow", flowed, {"NumPy": partial(peer, noisy)}),
            ("support", basins.support, {"NumPy": partial(peer.at, points)}),
            ("denoise_tangent", basins.denoise_tangent, {"Wiener": linear}),
            ("novelty", basins.novelty, {"NumPy": partial(peer.score, noisy)}),
        ]:
            call = f"basins.{operation}", name, function, model, noisy, baseline
            yield from transformed(*call) if every_mode else [next(modes(*call))]
        if every_mode:
            yield from others(clean, noisy[:256], model, f"{n:,} × {d} clean")
    if not quick:
        clean, noise = patterns(100, 16, 1), np.random.default_rng(3).normal(0, 0.25, (100, 16))
        noisy = np.float32(patterns(100, 16, 2) + noise)
        yield from sweeps(clean, noisy, basins.fit(clean, bandwidth=0.4), "100 × 16 clean")


def others(clean: np.ndarray, noisy: np.ndarray, model: basins.Support, name: str) -> Iterator[Row]:
    """The remaining operations, on one size."""
    peer, few = NumpyFlow(model), f"{name}, {len(noisy)} noisy"
    yield Row("basins.fit, bandwidth chosen", name, partial(basins.fit, clean, progress=False), {})
    process = partial(basins.fit, clean, kind="gp", bandwidth=0.4)
    yield Row("basins.fit, gp", name, process, {"SciPy": partial(scipy_process, clean, 0.4)})
    yield Row("basins.denoise, gp", few, partial(flowed, process(), noisy), {})
    yield Row("basins.trajectory", few, partial(basins.trajectory, model, noisy), {})
    resting = partial(basins.equilibrium, model, noisy, max_steps=200)
    yield Row("basins.equilibrium", few, resting, {"NumPy": partial(peer, noisy, np.inf, 0.5)})
    gappy = np.where(np.random.default_rng(4).random(noisy.shape) < 0.1, np.nan, noisy)
    imputer, scored = KNNImputer().fit(clean), partial(basins.novelty, model, jax.device_put(gappy))
    filled = {"KNNImputer, then NumPy": lambda: peer.score(imputer.transform(gappy))}
    yield Row("basins.novelty, 10% gaps", few, scored, filled)
    yield from sweeps(clean, noisy, model, name)


def sweeps(clean: np.ndarray, noisy: np.ndarray, model: basins.Support, name: str) -> Iterator[Row]:
    """`jax.vmap` over an option, beside a Python loop over it."""
    few = f"{name}, {len(noisy)} noisy"
    problem, bandwidths = basins.prepare(clean), np.geomspace(0.2, 1, 8, dtype="f")
    sweep = jax.jit(jax.vmap(lambda p, b: basins.train(p, bandwidth=b), (None, 0)))
    loop = {"loop": lambda: [basins.train(problem, bandwidth=b) for b in bandwidths]}
    yield Row("basins.train, 8 bandwidths", name, partial(sweep, problem, bandwidths), loop, "vmap")
    sigmas = bandwidths / clean.shape[1] ** 0.5
    sweep = jax.jit(jax.vmap(lambda m, s: basins.denoise_tangent(m, noisy, sigma=s), (None, 0)))
    loop = {"loop": lambda: [basins.denoise_tangent(model, noisy, sigma=s) for s in sigmas]}
    yield Row("basins.denoise_tangent, 8 sigmas", few, partial(sweep, model, sigmas), loop, "vmap")
    levels = float(model.level) * np.linspace(0.99, 1.002, 8, dtype="f")
    sweep = jax.jit(jax.vmap(lambda m, r: basins.denoise(m, noisy, level=r), (None, 0)))
    loop = {"loop": lambda: [basins.denoise(model, noisy, level=r) for r in levels]}
    yield Row("basins.denoise, 8 levels", few, partial(sweep, model, levels), loop, "vmap")
