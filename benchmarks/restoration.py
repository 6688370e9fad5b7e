"""Inpainting and its error bars, for each kind of mask."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np
import scipy.linalg
import scipy.sparse.linalg

import jgw
from benchmarks import inputs
from benchmarks.harness import THREADS, Row, modes
from jgw import wavelets
from jgw.graph import Graph

COUNT = 16  # signals to train on, and others to fill
DENSE = 5_000  # vertices, up to which kriging is timed


def rows(quick: bool) -> Iterator[Row]:
    for n in [100] if quick else [4_000, 250_000]:
        yield from on_graph(f"knn {n:,}", inputs.knn(n), in_full=n < DENSE)
    if not quick:
        yield from on_graph("mesh 20,000", inputs.mesh(20_000))
        yield from on_graph("road 2,642", jgw.datasets.minnesota())


def on_graph(name: str, graph: Graph, in_full: bool = False) -> Iterator[Row]:
    train, x = np.split(inputs.signals(graph, 2 * COUNT), 2)
    w = wavelets.fit(graph, train, progress=False)  # in full: longer filters slow the solver
    chance = np.random.default_rng(0).random(x.shape)
    distance = np.linalg.norm(graph.coords - np.median(graph.coords, axis=0), axis=1)
    masks = {f"{percent}% missing": chance < percent / 100 for percent in (1, 30, 95)}
    masks["a hole of 28%"] = np.broadcast_to(distance < np.quantile(distance, 0.28), x.shape)
    laplacian = jgw.graph.laplacian(graph).astype(np.float32)
    for kind, missing in masks.items():
        label, holed = f"{name} × {COUNT}, {kind}", jax.device_put(np.where(missing, np.nan, x))
        ours = partial(wavelets.inpaint, w, holed)
        peers = {
            f"SciPy harmonic CG{how}": partial(harmonic, each, laplacian, x, missing)
            for how, each in (("", map), (", threads", THREADS.map))
        }
        if in_full and kind == "30% missing":
            yield from modes("inpaint", label, wavelets.inpaint, w, holed, peers)
            yield from error_bars(label, w, holed)
        else:
            yield Row("inpaint", label, ours, peers)
        if in_full:
            covariance = np.cov(train.T, dtype=np.float32) + np.var(train) * np.eye(
                graph.n_vertices, dtype=np.float32
            )
            peers = {"dense kriging": partial(kriging, covariance, x, missing)}
            yield Row("inpaint", label, ours, peers, "eager, kriging")


def error_bars(label: str, w: wavelets.Wavelets, x: jax.Array) -> Iterator[Row]:
    key, whole = jax.random.key(0), wavelets.inpaint(w, x)
    yield Row("interval", label, lambda: wavelets.interval(w, x), {})
    yield Row("sample, 8 draws", label, lambda: wavelets.sample(w, x, key, 8), {})
    yield Row("surprise", label, lambda: wavelets.surprise(w, x), {})
    label = label.rpartition(", ")[0]
    yield Row("surprise", label, lambda: wavelets.surprise(w, whole), {})
    yield Row("log_prob", label, lambda: wavelets.log_prob(w, whole), {})
    yield Row("calibrate", label, lambda: wavelets.calibrate(w, whole), {})


def harmonic(
    each: Callable, laplacian: scipy.sparse.csr_array, signals: np.ndarray, missing: np.ndarray
) -> None:
    def solve(x: np.ndarray, free: np.ndarray) -> None:
        block = laplacian[free]
        scipy.sparse.linalg.cg(block[:, free], -block @ (x * ~free), rtol=1e-3, maxiter=500)

    list(each(solve, signals, missing))


def kriging(covariance: np.ndarray, signals: np.ndarray, missing: np.ndarray) -> None:
    """One Cholesky factor of the readings' covariance for each distinct mask."""
    masks = {mask.tobytes(): mask for mask in missing}
    for free in masks.values():
        readings = signals[(missing == free).all(axis=1)][:, ~free].T
        factor = scipy.linalg.cho_factor(covariance[np.ix_(~free, ~free)], check_finite=False)
        covariance[np.ix_(free, ~free)] @ scipy.linalg.cho_solve(factor, readings)
