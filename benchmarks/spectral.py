"""Fourier transforms and filters, beside PyGSP, which works in float64 with the vertices first."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pygsp

import jgw
from benchmarks import inputs
from benchmarks.harness import Row, modes
from jgw import spectral

warnings.filterwarnings("ignore", category=FutureWarning, module="scipy|pygsp")

PEER_ORDER = 30  # PyGSP's default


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
    basis, theirs, x = spectral.basis(graph), their_basis(), inputs.signals(graph, 64)
    columns, name, ours = x.T.astype(float, order="C"), f"{name} × 64", jax.device_put(x)
    yield from modes("gft", name, spectral.gft, basis, x, {"PyGSP": lambda: theirs.gft(columns)})
    peers = {"PyGSP": lambda: theirs.igft(columns)}
    yield Row("igft", name, lambda: spectral.igft(basis, ours), peers)
    peers = {"PyGSP": lambda: theirs.igft(theirs.gft(columns) * theirs.gft(columns[:, :1]))}
    yield Row("convolve", name, lambda: spectral.convolve(basis, ours, x[0]), peers)
    peers = {"PyGSP": lambda: pygsp.filters.Heat(theirs, 10).filter(columns, method="exact")}
    yield Row("filter, exact", name, lambda: heat(basis, ours), peers)


def by_polynomials(kind, graph, every_way=False):
    """Both sides use order 30, but for the rows that name jgw's default order."""

    def their_graph():
        theirs = pygsp.graphs.Graph(graph.adjacency.copy())
        theirs.estimate_lmax()
        return theirs

    domain, default = spectral.chebyshev(graph, PEER_ORDER), spectral.chebyshev(graph)
    theirs, x = their_graph(), inputs.signals(graph, 64)
    columns, x = x.T.astype(float, order="C"), jax.device_put(x)
    size = f"{kind} {graph.n_vertices:,}"
    name, peers = f"{size} × 64", {"PyGSP": lambda: pygsp.filters.Heat(theirs, 10).filter(columns)}
    if not every_way:
        yield Row("filter, Chebyshev", name, lambda: heat(domain, x), peers)
        yield Row("filter, default order", name, lambda: heat(default, x), peers)
        return
    yield Row("chebyshev", size, lambda: spectral.chebyshev(graph), {"PyGSP": their_graph})
    yield from modes("filter, Chebyshev", name, heat, domain, x, peers)
    yield from modes("filter, default order", name, heat, default, x, peers)
    weights, slope = jax.device_put(graph.edge_weights), jax.jit(jax.grad(misfit))
    yield Row("filter, in edge weights", name, lambda: slope(weights, default, x), peers, "grad")
    peers = {"PyGSP": lambda: pygsp.filters.Heat(theirs, 10).filter(columns[:, 0])}
    yield Row("filter, Chebyshev", f"{size} × 1", lambda one=x[0]: heat(domain, one), peers)

    meyer = pygsp.filters.Meyer(theirs, 4)
    coeffs, their_coeffs = frame(domain, x), meyer.analyze(columns)
    peers = {"PyGSP": lambda: meyer.analyze(columns)}
    yield Row("analysis, 4 bands", name, lambda: frame(domain, x), peers)
    yield Row("analysis, 4 bands, default order", name, lambda: frame(default, x), {})
    peers = {"PyGSP, adjoint only": lambda: meyer.synthesize(their_coeffs)}
    yield Row("synthesis, 4 bands", name, lambda: unframe(domain, coeffs), peers)
    yield Row("synthesis, 4 bands, default order", name, lambda: unframe(default, coeffs), {})

    def diffuse(domain, x, time):
        return spectral.filter(domain, x, spectral.heat(time))

    times = np.linspace(0.1, 2, 8)
    sweep, one = jax.jit(jax.vmap(diffuse, (None, None, 0))), jax.jit(diffuse)
    peers = {"loop": lambda: [one(domain, x, time) for time in times]}
    yield Row("filter, 8 times", name, lambda: sweep(domain, x, jnp.array(times)), peers, "sweep")
