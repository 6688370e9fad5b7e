"""Fitting wavelets: first and warm fits, and a sweep."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np

import jgw
from benchmarks import inputs
from benchmarks.harness import Row
from benchmarks.scipy_lifting import Lifting
from jgw import wavelets

fit = partial(wavelets.fit, progress=False)
train = partial(wavelets.train, progress=False)


def rows(quick: bool) -> Iterator[Row]:
    name, road = ("grid 64", inputs.grid(64)) if quick else ("road 2,642", jgw.datasets.minnesota())
    yield Row("fit, paper", name, partial(fit, road, method="paper"), {})
    yield against_scipy(name, wavelets.prepare(road, method="paper"))
    if quick:
        return
    yield Row("fit", name, partial(fit, road), {})
    graph = inputs.knn(4_000)
    yield Row("fit", "knn 4,000 × 32", partial(fit, graph, inputs.signals(graph, 32)), {})
    yield against_scipy(
        "knn 4,000 × 128", wavelets.prepare(graph, inputs.signals(graph, 128), method="paper")
    )

    graph, temps = jgw.datasets.us_temperature()
    yield Row("fit", "stations 144 × 182", partial(fit, graph, temps[:182]), {})
    yield from sweeps("stations 144 × 182", wavelets.prepare(graph, temps[:182]))
    yield from sweeps(
        "grid 36 × 16", wavelets.prepare(inputs.grid(36), inputs.signals(inputs.grid(36), 16))
    )


def sweeps(name: str, problem: wavelets.Problem) -> Iterator[Row]:
    def cold(function: Callable) -> object:
        jax.clear_caches()
        return function()

    def loop() -> list:
        return [train(problem, ridge=ridge) for ridge in ridges]

    ridges = np.geomspace(1, 100, 8)
    swept = jax.jit(jax.vmap(lambda problem, ridge: train(problem, ridge=ridge), (None, 0)))
    sweep = partial(swept, problem, ridges)
    yield Row("train, 8 ridges", name, sweep, {"our loop": loop}, "vmap")
    peers = {"our loop": partial(cold, loop)}
    yield Row("train, 8 ridges, compiling", name, partial(cold, sweep), peers, "vmap")


def against_scipy(name: str, problem: wavelets.Problem) -> Row:
    """SciPy stops at each level once it has reached our loss, or stalls."""
    targets, signals = np.asarray(train(problem).report.loss), np.asarray(problem.data.training)
    peer = partial(Lifting(problem.wavelets).train, signals, targets)
    return Row("train, paper", name, partial(train, problem), {"SciPy L-BFGS-B": peer})
