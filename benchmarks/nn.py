"""Graph convolutions, pooling and training. The peers from PyTorch Geometric are optional."""

import importlib.util
from functools import partial

import jax
import numpy as np
import pyamg

import jgw
from benchmarks import inputs
from benchmarks.harness import Row, modes, threaded
from jgw import nn, spectral

HAS_PEER = importlib.util.find_spec("torch_geometric") is not None


def rows(quick):
    if not HAS_PEER:
        print("\ntorch_geometric is not installed, so the layers are timed without a peer.")
    fine, coarse, batch = (36, 9, 2) if quick else (784, 196, 100)
    both = (spectral.basis, spectral.chebyshev)
    yield from layers("grid", inputs.grid(fine), both, batch, 1, 32, 25)
    if not quick:
        yield from layers("grid", inputs.grid(coarse), both, batch, 32, 64, 25)
        yield from layers("grid", inputs.grid(fine), both, batch, 32, 32, 5)
        yield from layers("mesh", inputs.large_mesh(quick), both[1:], 1, 32, 32, 5)
    yield from pooling(inputs.knn(100 if quick else 40_000), 64)
    if not quick:
        yield from pooling(inputs.grid(784), 3_200)
    yield from lifting(inputs.knn(100 if quick else 4_000), 4 if quick else 64)
    yield from regression(inputs.knn(36 if quick else 200), 8 if quick else 1_000)
    yield from training(inputs.grid(fine), 8 if quick else 500)


def layers(kind, graph, routes, batch, n_in, n_out, n_weights):
    """A forward and a backward pass, to the gradients of both the weights and the input."""
    x = inputs.signals(graph, batch * n_in).reshape(batch, n_in, -1)
    name = f"{kind} {graph.n_vertices:,} × {batch}, {n_in} → {n_out} maps, {n_weights} weights"
    peers = {"PyG ChebConv": their_pass(graph, x, n_out, n_weights)} if HAS_PEER else {}
    for route in routes:
        domain = route(graph, kind="normalized")
        for kind in [nn.ChebConv, nn.SpectralConv][: 2 if route is spectral.basis else 1]:
            ours = our_pass(kind(n_out, n_weights), domain, jax.device_put(x))
            yield Row(f"{kind.__name__}, {route.__name__}", name, ours, peers, "grad")


def our_pass(layer, domain, x):
    params = layer.init(jax.random.key(0), domain, x)
    step = jax.jit(jax.value_and_grad(lambda *args: (layer.apply(*args) ** 2).sum(), (0, 2)))
    return lambda: step(params, domain, x)


def their_pass(graph, x, n_out, n_weights):
    import torch
    from torch_geometric.nn import ChebConv

    layer = ChebConv(x.shape[1], n_out, n_weights)
    edges = torch.tensor(np.array(graph.adjacency.nonzero()), dtype=torch.long)
    x = torch.tensor(x).transpose(1, 2).squeeze(0).contiguous().requires_grad_()
    return lambda: torch.autograd.grad((layer(x, edges) ** 2).sum(), [x, *layer.parameters()])


def pooling(graph, count):
    def build():
        return nn.hierarchy(graph, dense=False)

    matrix, name = jgw.graph.laplacian(graph), f"{graph.n_vertices:,}"
    peers = {"PyAMG": lambda: pyamg.ruge_stuben_solver(matrix, max_levels=3)}
    yield Row("hierarchy", name, build, peers)
    step, x = build().poolings[0], inputs.signals(graph, count)
    means, name = step.restriction.to_scipy(), f"{name} × {count:,}"
    spread = means.T.tocsr()

    def mean(x):
        return np.ascontiguousarray((means @ x.T).T)

    def slope(x):
        return np.ascontiguousarray((spread @ (2 * (means @ x.T))).T)

    def maximum(x):
        return np.maximum.reduceat(x[:, means.indices], means.indptr[:-1], axis=1)

    peers = threaded("SciPy CSR", mean, x)
    yield from modes("mean_pool", name, nn.mean_pool, step, x, peers)
    gradients = threaded("SciPy CSR and its transpose", slope, x)
    *_, row = modes("mean_pool", name, nn.mean_pool, step, x, peers, gradients)
    yield row._replace(mode="grad, SciPy")
    yield from modes("max_pool", name, nn.max_pool, step, x, threaded("NumPy", maximum, x))


def lifting(graph, n_signals):
    x = inputs.signals(graph, n_signals)
    w = jgw.wavelets.fit(graph, x[:16], max_iter=3, progress=False)
    name = f"knn {graph.n_vertices:,} × {n_signals}"
    for hidden in (0, 4):
        layer = nn.Lifting(hidden)
        model = layer.init(jax.random.key(0), w, x), w
        yield from modes(
            f"Lifting, {hidden} hidden", name, lambda m, x, f=layer.apply: f(*m, x), model, x, {}
        )


def regression(graph, n_signals):
    x, name = inputs.signals(graph, n_signals), f"knn {graph.n_vertices} × {n_signals:,}"
    fit = partial(nn.fit, graph, x, x**2, epochs=2, progress=False)
    yield Row("fit on vertices, 2 epochs", name, fit, {})
    yield from modes("predict on vertices", name, nn.predict, fit(), x, {})


def training(graph, n_signals):
    x = inputs.signals(graph, n_signals)
    problem = nn.prepare(graph, x, x[:, 0] > 0, network=nn.GraphCNN.paper(), epochs=2)
    name = f"grid {graph.n_vertices} × {n_signals}"

    def train(rate, seed):
        return nn.train(problem, learning_rate=rate, seed=seed)

    def from_cold(mapped):
        return lambda: (jax.clear_caches(), mapped(np.geomspace(1e-3, 1e-2, 4), np.arange(4)))

    yield Row("train, 2 epochs", name, lambda: train(1e-3, 0), {})
    if n_signals > 100:
        peers = {"loop": from_cold(lambda *settings: list(map(train, *settings)))}
        yield Row(
            "train, 4 runs with compilation", name, from_cold(jax.vmap(train)), peers, "sweep"
        )
        model, x = train(1e-3, 0), jax.device_put(x)
        yield Row("predict", name, lambda: nn.predict(model, x), {})
