import jax
import numpy as np

from jgw import nn, spectral, wavelets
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


def regressor_case():
    network = nn.GraphCNN("V2 B T2 G2 V", n_weights=3, precision="highest")
    return nn.predict, nn.fit(GRAPH, MAPS, MAPS[::-1], network=network, epochs=1), MAPS[0]


def lifting_case(hidden):
    layer, w = nn.Lifting(hidden), wavelets.haar(GRAPH, tree=[np.arange(12) // 3])
    shapes = jax.eval_shape(layer.init, jax.random.key(0), w, MAPS)
    params = jax.tree.map(lambda a: 0.2 * np.cos(np.arange(a.size)).reshape(a.shape), shapes)

    def there_and_back(model, x):
        return layer.apply(*model, jax.numpy.tanh(layer.apply(*model, x)), inverse=True)

    return there_and_back, (jax.device_put(params), w), MAPS[0]


CASES = {
    "SpectralConv": lambda: layer_case(nn.SpectralConv, spectral.basis),
    "ChebConv": lambda: layer_case(nn.ChebConv, spectral.chebyshev),
    "mean_pool": lambda: (nn.mean_pool, nn.hierarchy(GRAPH).poolings[0], MAPS[0]),
    "max_pool": lambda: (nn.max_pool, nn.hierarchy(GRAPH).poolings[0], MAPS[0]),
    "logits": classifier_case,
    "predict": regressor_case,
    "Lifting": lambda: lifting_case(0),
    "Lifting, non-linear": lambda: lifting_case(2),
}
