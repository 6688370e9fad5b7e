"""Fourier transforms and filters, beside NumPy and SciPy in float32, and PyGSP in float64."""

import warnings
from functools import partial

import jax
import numpy as np
import pygsp

import jgw
from benchmarks import inputs
from benchmarks.harness import Row, modes, threaded
from benchmarks.scipy_filters import ORDER, Polynomial
from jgw import spectral
from jgw.spectral.series import order_for

warnings.filterwarnings("ignore", category=FutureWarning, module="scipy|pygsp")

PYGSP = "PyGSP, float64"


def heat(domain, signal):
    return spectral.filter(domain, signal, spectral.heat(10 / domain.bound))


def misfit(weights, domain, signal):
    return (heat(spectral.with_edge_weights(domain, weights), signal) ** 2).sum()


def frame(domain, signal):
    return spectral.analysis(domain, signal, spectral.tight_frame(domain))


def unframe(domain, coeffs):
    return spectral.synthesis(domain, coeffs, spectral.tight_frame(domain))


def rows(quick):
    yield from in_a_basis(inputs.knn(100 if quick else 2000))
    yield from by_polynomials("knn", inputs.knn(100 if quick else 4000), every_way=True)
    if not quick:
        yield from sweeps(jgw.datasets.us_temperature()[0], 1)
        yield from sweeps(inputs.mesh(4000), 64)
        yield from by_polynomials("road", jgw.datasets.minnesota())
        for build in (inputs.grid, inputs.shuffled, inputs.power_law):
            yield from by_polynomials(build.__name__, build(40_000))
        yield from by_polynomials("mesh", inputs.large_mesh(quick))


def in_a_basis(graph):
    def their_basis():
        theirs = pygsp.graphs.Graph(graph.adjacency.copy())
        theirs.compute_fourier_basis()
        return theirs

    name = f"knn {graph.n_vertices:,}"
    yield Row("basis", name, lambda: spectral.basis(graph), {"PyGSP": their_basis})
    basis, x = spectral.basis(graph), inputs.signals(graph, 64)
    vectors, name, ours = np.asarray(basis.vectors), f"{name} × 64", jax.device_put(x)
    gains = np.exp(-10 * np.asarray(basis.values / basis.bound))
    peers = {"NumPy": lambda: x @ vectors}, {"NumPy": lambda: 2 * (x @ vectors) @ vectors.T}
    yield from modes("gft", name, spectral.gft, basis, x, *peers)
    yield Row("igft", name, lambda: spectral.igft(basis, ours), {"NumPy": lambda: x @ vectors.T})
    peers = {"NumPy": lambda: (x @ vectors * (x[0] @ vectors)) @ vectors.T}
    yield Row("convolve", name, lambda: spectral.convolve(basis, ours, x[0]), peers)
    peers = {"NumPy": lambda: (x @ vectors * gains) @ vectors.T}
    yield Row("filter, exact", name, lambda: heat(basis, ours), peers)


def by_polynomials(kind, graph, every_way=False):
    """Both sides use order 30, or where a row says so the order that jgw chooses."""

    def their_graph():
        theirs = pygsp.graphs.Graph(graph.adjacency.copy())
        theirs.estimate_lmax()
        return theirs

    domain, default = spectral.chebyshev(graph, ORDER), spectral.chebyshev(graph)
    host, size = inputs.signals(graph, 64), f"{kind} {graph.n_vertices:,}"
    x, name = jax.device_put(host), f"{size} × 64"

    def response(value):
        return np.exp(-10 * value / float(domain.bound))

    chosen = int(order_for(response(np.asarray(default.values)))[0])
    for operation, ours, order in ("Chebyshev", domain, ORDER), ("default order", default, chosen):
        peer = Polynomial(graph, response, order)
        np.testing.assert_allclose(peer(host[:2]), heat(ours, host[:2]), atol=1e-4)
        peers = threaded("SciPy CSR", peer, host), threaded("SciPy CSR twice", peer.gradient, host)
        calls = modes(f"filter, {operation}", name, heat, ours, x, *peers)
        yield from (row for row in calls if every_way or row.mode == "eager")
        if every_way:
            peers = threaded("SciPy CSR", peer, host[:1])
            yield Row(f"filter, {operation}", f"{size} × 1", partial(heat, ours, x[:1]), peers)
    if not every_way:
        return
    yield Row(
        "chebyshev",
        size,
        lambda: spectral.chebyshev(graph),
        {"PyGSP, which only estimates a bound": their_graph},
    )
    theirs, columns = their_graph(), host.T.astype(float, order="C")
    peers = {PYGSP: lambda: pygsp.filters.Heat(theirs, 10).filter(columns)}
    yield Row("filter, Chebyshev", name, partial(heat, domain, x), peers, "eager, PyGSP")
    weights, slope = jax.device_put(graph.edge_weights), jax.jit(jax.grad(misfit))
    peers = {"its forward pass": partial(jax.jit(misfit), weights, default, x)}
    yield Row("filter, in edge weights", name, lambda: slope(weights, default, x), peers, "grad")

    meyer = pygsp.filters.Meyer(theirs, 4)
    coeffs, their_coeffs = frame(domain, x), meyer.analyze(columns)
    peers = {PYGSP: lambda: meyer.analyze(columns)}
    yield Row("analysis, 4 bands", name, lambda: frame(domain, x), peers)
    yield Row("analysis, 4 bands, default order", name, lambda: frame(default, x), {})
    peers = {f"{PYGSP}, adjoint only": lambda: meyer.synthesize(their_coeffs)}
    yield Row("synthesis, 4 bands", name, lambda: unframe(domain, coeffs), peers)
    yield Row("synthesis, 4 bands, default order", name, lambda: unframe(default, coeffs), {})


def sweeps(graph, count):
    def diffuse(domain, x, time):
        return spectral.filter(domain, x, spectral.heat(time))

    domain, x = spectral.chebyshev(graph), jax.device_put(inputs.signals(graph, count))
    sweep, one = jax.jit(jax.vmap(diffuse, (None, None, 0))), jax.jit(diffuse)
    for times in np.linspace(0.1, 2, 8), np.geomspace(0.01, 100, 32):
        peers = {"our loop": lambda times=times: [one(domain, x, time) for time in times]}
        name = f"{graph.n_vertices:,} × {count}"
        yield Row(
            f"filter, {len(times)} times", name, partial(sweep, domain, x, times), peers, "vmap"
        )
