"""The experiments on inpainting, error bars and denoising."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

import jgw
from jgw import wavelets
from paper_repro import wavelet_rivals as rivals
from paper_repro.signal_sets import SignalSet


def rmse(estimate: np.ndarray, truth: np.ndarray, where: np.ndarray) -> np.ndarray:
    """For each signal, over the vertices ``where``."""
    return np.sqrt(np.mean((np.asarray(estimate) - truth) ** 2, axis=1, where=where))


def inpainting(
    data: SignalSet, models: dict, counts: list[int], seed: int, grid: int = 7
) -> pd.DataFrame:
    """RMSE on unobserved vertices, with penalties chosen on 25 more that are not scored."""
    graph, train, test = data
    mean, covariance = train.mean(0), np.cov(train.T)
    fourier = jgw.graph.eigenpairs(graph)[1]
    stationary = fourier * (train @ fourier).var(0) @ fourier.T

    def lasso(x: np.ndarray, penalty: float) -> np.ndarray:
        return wavelets.inpaint(
            models["paper, data"], x, method="lasso", penalty=penalty, max_level=6
        )

    nuggets = train.var(0).mean() * np.geomspace(1e-3, 1, grid)
    methods: dict[str, tuple[Callable, object]] = {
        "harmonic": (lambda x, _: rivals.harmonic(graph, x), [None]),
        "Laplacian least squares": (
            partial(rivals.laplacian_least_squares, graph),
            list(product(np.geomspace(1e-3, 10, grid), (1, 1.5, 2))),
        ),
        "Fourier prior": (partial(rivals.kriging, mean, stationary), nuggets),
        "PCA (kriging)": (partial(rivals.kriging, mean, covariance), nuggets),
        "paper's lasso": (lasso, np.geomspace(3e-4, 0.3, grid)),
        "default": (lambda x, _: wavelets.inpaint(models["default"], x), [None]),
        "default, no signals": (
            lambda x, _: wavelets.inpaint(models["default, no signals"], x),
            [None],
        ),
    }
    rank = np.random.default_rng(seed).random(test.shape).argsort(1)
    table = {}
    for count in counts:
        given = np.where(rank < count, test, np.nan)
        held_out, scored = (rank >= count) & (rank < count + 25), rank >= count + 25
        table[count] = {}
        for name, (method, penalties) in methods.items():
            estimates = [method(given, penalty) for penalty in penalties]
            best = min(estimates, key=lambda estimate: (rmse(estimate, test, held_out) ** 2).mean())
            table[count][name] = np.sqrt((rmse(best, test, scored) ** 2).mean())
    return pd.DataFrame(table).rename_axis(columns="observed")


def crps(mean: np.ndarray, deviation: np.ndarray, truth: np.ndarray) -> float:
    """The mean continuous ranked probability score of normal forecasts; lower is better."""
    z = (truth - mean) / deviation
    return np.mean(deviation * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5))


def error_bars(data: SignalSet, w: wavelets.Wavelets, seed: int, grid: int = 7) -> pd.Series:
    """How often 90% intervals hold hidden values, and the CRPS, on up to 100 test signals.

    Kriging takes the nugget and the multiple of its deviations that give the best CRPS on a fifth
    of the hidden values. Those are not scored.
    """
    _, train, test = data
    test, z = test[:: -(-len(test) // 100)], norm.ppf(0.95)
    rng, covariance, scores = np.random.default_rng(seed), np.cov(train.T), {}
    for share in (0.3, 0.9):
        chance = rng.random(test.shape) / share
        given, tuning, scored = np.where(chance < 1, np.nan, test), chance < 0.2, chance < 1
        scored &= ~tuning
        krigings = [
            (
                rivals.kriging(train.mean(0), covariance, given, nugget),
                rivals.kriging_deviation(covariance, given, nugget),
            )
            for nugget in train.var(0).mean() * np.geomspace(1e-3, 1, grid)
        ]
        low, high = np.asarray(wavelets.interval(w, given, 0.9), float)
        forecasts = {
            "default": ((low + high) / 2, (high - low) / 2 / z),
            "kriging": min(
                ((mean, k * spread) for mean, spread in krigings for k in np.geomspace(0.3, 3, 25)),
                key=lambda pair: crps(*(a[tuning] for a in (*pair, test))),
            ),
        }
        for name, pair in forecasts.items():
            mean, deviation, truth = (a[scored] for a in (*pair, test))
            scores[f"{share:.0%} hidden, {name}, cover"] = np.mean(
                abs(truth - mean) < z * deviation
            )
            scores[f"{share:.0%} hidden, {name}, CRPS"] = crps(mean, deviation, truth)
    return pd.Series(scores)


def blind_harm(data: SignalSet, w: wavelets.Wavelets, seed: int) -> pd.Series:
    """The error that blind denoising leaves at each noise, both over the signals' deviation."""
    deviation = data.test.std(axis=1).mean()
    noise = deviation * np.random.default_rng(seed).normal(size=data.test.shape)
    errors = {
        f"noise {share:.1%}": np.std(wavelets.denoise(w, data.test + share * noise) - data.test)
        for share in (0, 0.02, 0.045, 0.1, 0.2, 1)
    }
    return pd.Series(errors, dtype=float) / deviation


def denoising(data: SignalSet, models: dict, seed: int) -> pd.Series:
    """The gain in dB of the total squared error, at noise of 30% of the signals' deviation."""
    graph, train, test = data
    sigma = 0.3 * test.std(axis=1).mean()
    noisy = test + sigma * np.random.default_rng(seed).normal(size=test.shape)
    w = models["default"]
    estimates = {
        **{
            f"{kind}, tuned on test": rivals.best_filter(graph, noisy, test, kind)
            for kind in ("Tikhonov", "heat")
        },
        "Fourier, Wiener": rivals.wiener_in_basis(
            jgw.graph.eigenpairs(graph)[1], train, noisy, sigma
        ),
        "PCA, Wiener": rivals.wiener_in_basis(rivals.pca_basis(train), train, noisy, sigma),
        "paper, data": wavelets.denoise(models["paper, data"], noisy, sigma),
        "default, no signals": wavelets.denoise(models["default, no signals"], noisy, sigma),
        "default, hard": wavelets.denoise(w, noisy, sigma, rule="hard"),
        "default, soft": wavelets.denoise(w, noisy, sigma, rule="soft"),
        "default, sigma estimated": wavelets.denoise(w, noisy),
        "default": wavelets.denoise(w, noisy, sigma),
    }
    errors = pd.Series(
        {name: ((np.asarray(x, float) - test) ** 2).sum() for name, x in estimates.items()}
    )
    return 10 * np.log10(((noisy - test) ** 2).sum() / errors)
