"""The main operations on a GPU, beside cuSPARSE on the same card. A CPU runs only ``--quick``."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.experimental.sparse import CSR

import jgw
from benchmarks import inputs, restoration, series
from benchmarks.harness import Row
from benchmarks.scipy_lifting import Lifting
from jgw import nn, spectral, wavelets
from jgw.graph import Graph

ORDER = 30  # of the polynomials, as in the rows for a CPU
TIME = 10  # of the heat kernel, over the largest eigenvalue, likewise


class Level(NamedTuple):
    """A level of the SciPy peer, on the device. JAX lowers a product with a `CSR` to cuSPARSE."""

    mean: CSR
    update: CSR
    predict: CSR
    balance: CSR
    parent: jax.Array


def rows(quick: bool) -> Iterator[Row]:
    if quick:
        yield from on_graph(inputs.knn(30), 16)
    elif jax.default_backend() == "gpu":
        for n in 4_000, 250_000:
            yield from on_graph(inputs.knn(n), 256)
        yield from fits()


def on_graph(graph: Graph, count: int) -> Iterator[Row]:
    name, x = f"knn {graph.n_vertices:,}", inputs.signals(graph, count)
    w = wavelets.fit(graph, x[: restoration.COUNT], progress=False)
    yield from transforms(name, w, jax.device_put(x))
    yield filtering(name, graph, jax.device_put(x[:64]))
    unseen = x[-restoration.COUNT :]
    missing = np.random.default_rng(0).random(unseen.shape) < 0.3
    holed = jax.device_put(np.where(missing, np.nan, unseen))
    label = f"{name} × {len(unseen)}, 30% missing"
    yield Row("inpaint", label, partial(wavelets.inpaint, w, holed), {})


def transforms(name: str, w: wavelets.Wavelets, x: jax.Array) -> Iterator[Row]:
    host, label = Lifting(w), f"{name} × {len(x)}"
    levels = [
        Level(*map(on_device, (s.mean, s.update, s.predict, s.balance)), jax.device_put(s.parent))
        for s in host.levels
    ]
    yield Row("one pass, x + 1", label, partial(jax.jit(lambda x: x + 1), x), {}, "jit")
    for ours, theirs, order in (
        (wavelets.analysis, analysis, host.vertex),
        (wavelets.synthesis, synthesis, host.slot),
    ):
        for batch in x, x[:1]:
            yield beside_cusparse(
                ours.__name__,
                f"{name} × {len(batch)}",
                partial(jax.jit(ours), w, batch),
                compiled(theirs, levels, jax.device_put(order), batch),
            )


def filtering(name: str, graph: Graph, x: jax.Array) -> Row:
    domain = spectral.chebyshev(graph, ORDER)
    ours = jax.jit(lambda d, x: spectral.filter(d, x, spectral.heat(TIME / d.bound)))
    series = np.polynomial.chebyshev.chebinterpolate(lambda t: np.exp(-TIME * (t + 1) / 2), ORDER)
    theirs = compiled(chebyshev, on_device(domain.matrix.to_scipy()), jax.device_put(series), x)
    label = f"{name} × {len(x)}"
    return beside_cusparse("filter, Chebyshev", label, partial(ours, domain, x), theirs)


def fits() -> Iterator[Row]:
    graph = inputs.knn(4_000)
    x = inputs.signals(graph, 128)
    for operation, method in ("fit", "adaptive"), ("fit, paper", "paper"):
        fit = partial(wavelets.fit, graph, x, method=method, progress=False)
        yield Row(operation, "knn 4,000 × 128", fit, {})
    graph, temps = jgw.datasets.us_temperature()
    fit = partial(wavelets.fit, graph, temps[:182], progress=False)
    yield Row("fit", "stations 144 × 182", fit, {})

    graph = inputs.knn(200)
    fill = partial(jgw.impute, series.table(graph, 2_000), graph, progress=False)
    yield Row("impute", "2,000 steps × 200", fill, {})

    graph = inputs.grid(784)
    x = inputs.signals(graph, 500)
    problem = nn.prepare(graph, x, x[:, 0] > 0, network=nn.GraphCNN.paper(), epochs=2)
    operation = f"nn.train, {2 * problem.steps_per_epoch} steps of {problem.batch_size}"
    yield Row(operation, "grid 784 × 500", partial(nn.train, problem, progress=False), {})


def beside_cusparse(operation: str, label: str, ours: Callable, theirs: Callable) -> Row:
    assert abs(ours() - theirs()).max() < 1e-3
    return Row(operation, label, ours, {"cuSPARSE": theirs}, "jit")


def compiled(function: Callable, *args: object) -> Callable:
    """A peer that is compiled now, and stays so when the harness clears JAX's caches."""
    lowered = jax.jit(function).lower(*args)
    assert jax.default_backend() != "gpu" or "cusparse" in lowered.as_text()
    return partial(lowered.compile(), *args)


def on_device(matrix: sp.csr_array) -> CSR:
    matrix = matrix.sorted_indices()
    return CSR(jax.device_put((matrix.data, matrix.indices, matrix.indptr)), shape=matrix.shape)


def analysis(levels: list[Level], vertex: jax.Array, x: jax.Array) -> jax.Array:
    a, details = x.T[vertex], []
    for level in levels:
        mean = level.mean @ a
        d = a[len(mean) :] - mean[level.parent]
        a = mean + level.update @ d
        details.append(d - level.predict @ a)
    return jnp.concatenate([a, *reversed(details)]).T


def synthesis(levels: list[Level], slot: jax.Array, coeffs: jax.Array) -> jax.Array:
    a = coeffs.T[:1]
    for level in reversed(levels):
        d = coeffs.T[len(a) : len(a) + len(level.parent)] + level.predict @ a
        a = a - level.update @ d
        a = jnp.concatenate([a - level.balance @ d, d + a[level.parent]])
    return a[slot].T


def chebyshev(matrix: CSR, series: jax.Array, x: jax.Array) -> jax.Array:
    previous, term = x.T, matrix @ x.T
    out = series[0] * previous + series[1] * term
    for coefficient in series[2:]:
        previous, term = term, 2 * (matrix @ term) - previous
        out += coefficient * term
    return out.T
