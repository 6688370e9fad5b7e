import numpy as np

from jgw import spectral
from tests.graphs import random_graph

GRAPH = random_graph(0, 9)
SIGNALS = np.random.default_rng(0).normal(size=(3, 9))
FILTERS = {
    "filter": (lambda d, x: spectral.filter(d, x, spectral.heat(0.5)), SIGNALS[0]),
    "analysis": (lambda d, x: spectral.analysis(d, x, spectral.tight_frame(d, 3)), SIGNALS[0]),
    "synthesis": (lambda d, c: spectral.synthesis(d, c, spectral.tight_frame(d, 3)), SIGNALS),
}


def chebyshev_of_order_30(graph, kind):
    return spectral.chebyshev(graph, 30, kind=kind)


def case(function, array, build=spectral.basis):
    # A copy, as JAX remembers the dtype that a NumPy array had when it was closed over under x64.
    return lambda: (function, build(GRAPH, kind="random_walk"), array.copy())


CASES = {
    "gft": case(spectral.gft, SIGNALS[0]),
    "igft": case(spectral.igft, SIGNALS[0]),
    "parameter": case(
        lambda domain, time: spectral.filter(domain, SIGNALS, lambda v: spectral.heat(1)(time * v)),
        np.array(0.5),
        spectral.chebyshev,
    ),
    "with_edge_weights": lambda: (
        lambda domain, weights: FILTERS["filter"][0](
            spectral.with_edge_weights(domain, weights), SIGNALS
        ),
        spectral.chebyshev(GRAPH),
        np.linspace(0.5, 2, GRAPH.n_edges),
    ),
    "convolve": case(lambda basis, x: spectral.convolve(basis, x, SIGNALS), SIGNALS[0]),
    **{
        f"{name}.{build.__name__}": case(function, array, build)
        for name, (function, array) in FILTERS.items()
        for build in (spectral.basis, spectral.chebyshev, chebyshev_of_order_30)
    },
}
