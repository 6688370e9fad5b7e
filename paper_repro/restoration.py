"""The inpainting and denoising experiments."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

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
