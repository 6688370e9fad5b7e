import jax
import numpy as np

from jgw import nn, spectral
from tests.graphs import random_graph

GRAPH = random_graph(0, 12)
MAPS = np.random.default_rng(0).normal(size=(2, 12))


def layer_case(kind, build):
    layer, domain = kind(3, 4, precision="highest"), build(GRAPH)
    params = layer.init(jax.random.key(0), domain, MAPS)
    return lambda model, x: layer.apply(*model, x), (params, domain), MAPS


def classifier_case():
    network = nn.GraphCNN("C2 P T2 F", n_weights=3, precision="highest")
    return nn.logits, nn.fit(GRAPH, MAPS, [0, 1], network=network, epochs=1), MAPS[0]


CASES = {
    "SpectralConv": lambda: layer_case(nn.SpectralConv, spectral.basis),
    "ChebConv": lambda: layer_case(nn.ChebConv, spectral.chebyshev),
    "mean_pool": lambda: (nn.mean_pool, nn.hierarchy(GRAPH).poolings[0], MAPS[0]),
    "max_pool": lambda: (nn.max_pool, nn.hierarchy(GRAPH).poolings[0], MAPS[0]),
    "logits": classifier_case,
}
