"""Filling a table: as the rows and the sensors grow, and through each way of calling a model."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import scipy.signal

import jgw
from benchmarks import inputs
from benchmarks.harness import Row, modes
from jgw.graph import Graph

SIZES = (1_000, 1_000), (10_000, 1_000), (1_000, 10_000), (10_000, 10_000)  # steps, sensors
MEMORY = 0.9  # the correlation of one step with the next
N_MADE = 1_000  # steps that are made at a time, so that the table itself is the peak of memory


def table(graph: Graph, n_times: int) -> np.ndarray:
    """A smooth field that changes slowly, with 5% of single gaps and as many in outages."""
    rng, base = np.random.default_rng(0), inputs.signals(graph, min(n_times, N_MADE))
    x = np.empty((n_times, graph.n_vertices), np.float32)
    for start in range(0, n_times, len(base)):
        part = scipy.signal.lfilter([1], [1, -MEMORY], rng.permutation(base), axis=0)
        part += 0.05 * rng.standard_normal(part.shape)
        outages = rng.random((len(part) // 20, part.shape[1])).repeat(20, axis=0) < 0.05
        x[start : start + len(base)] = np.where(
            outages | (rng.random(part.shape) < 0.05), np.nan, part
        )
    return x


def rows(quick: bool) -> Iterator[Row]:
    graph = inputs.knn(12 if quick else 200)
    x = table(graph, 240 if quick else 2_000)
    m, label = jgw.series.fit(graph, x, progress=False), f"{len(x):,} steps × {graph.n_vertices}"

    def fill(m: jgw.series.Series, batch: jax.Array) -> jax.Array:
        return jgw.series.fill(m, batch.reshape(x.shape))

    yield from modes("series.fill", label, fill, m, x[None], {})
    for task in () if quick else (jgw.series.interval, jgw.series.surprise):
        yield Row(f"series.{task.__name__}", label, partial(task, m, x), {})
    for n_times, n in () if quick else SIZES:
        graph = inputs.knn(n)
        call = partial(jgw.impute, table(graph, n_times), graph, progress=False)
        yield Row("impute", f"{n_times:,} steps × {n:,}", call, {})
