"""Applying wavelets: analysis, synthesis, compression and denoising."""

import tempfile
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import pygsp

import jgw
from benchmarks import inputs
from benchmarks.harness import Row, modes, threaded
from benchmarks.scipy_filters import Polynomial
from benchmarks.scipy_lifting import Lifting
from jgw import wavelets
from jgw.graph import Graph

CSR = "SciPy CSR"


def rows(quick: bool) -> Iterator[Row]:
    for n in [100] if quick else [4_000, 250_000]:
        yield from in_full(f"knn {n:,}", inputs.knn(n), 16 if quick else 256, n < 10_000)
    if not quick:
        yield from the_rest("mesh 4,000", inputs.mesh(4_000))
        graph = inputs.mesh(40_000)
        yield from compress_and_denoise("mesh 40,000", graph, *set_up(graph, 64))
        yield from in_brief("stations 144", jgw.datasets.us_temperature()[0])
        yield from in_brief("road 2,642", jgw.datasets.minnesota())
        for kind in (inputs.grid, inputs.shuffled, inputs.mesh, inputs.power_law):
            yield from in_brief(f"{kind.__name__} 40,000", kind(40_000))


def set_up(graph: Graph, count: int) -> tuple[wavelets.Wavelets, Lifting, np.ndarray]:
    """The default transform, whose speed does not depend on how long it was trained."""
    x = inputs.signals(graph, count)
    w = wavelets.fit(graph, x[:16], max_iter=3, progress=False)
    peer = Lifting(w)
    np.testing.assert_allclose(peer.analysis(x[:2]), wavelets.analysis(w, x[:2]), atol=1e-4)
    np.testing.assert_allclose(peer.synthesis(peer.analysis(x[:2])), x[:2], atol=1e-4)
    return w, peer, x


def in_brief(name: str, graph: Graph) -> Iterator[Row]:
    w, peer, x = set_up(graph, 256)
    for part in x, x[:1]:
        ours = partial(wavelets.analysis, w, jax.device_put(part))
        yield Row("analysis", f"{name} × {len(part)}", ours, threaded(CSR, peer.analysis, part))


def in_full(name: str, graph: Graph, count: int, tasks: bool) -> Iterator[Row]:
    w, peer, x = set_up(graph, count)
    label, on_device = f"{name} × {count}", jax.device_put(x)
    for operation in ("analysis", "synthesis"):
        ours, theirs = getattr(wavelets, operation), getattr(peer, operation)
        slope = partial(peer.gradient, operation)
        expected = jax.grad(lambda x, ours=ours: (ours(w, x) ** 2).sum())(x[:2])
        np.testing.assert_allclose(slope(x[:2]), expected, atol=1e-3 * abs(expected).max())
        peers = threaded(CSR, theirs, x), threaded(f"{CSR} and its transpose", slope, x)
        yield from modes(operation, label, ours, w, on_device, *peers)
        yield Row(
            operation,
            f"{name} × 1",
            partial(ours, w, on_device[0]),
            {"SciPy CSR": partial(theirs, x[0])},
        )

    network = pygsp.graphs.Graph(graph.adjacency.copy())
    network.estimate_lmax("bounds")
    bank = pygsp.filters.MexicanHat(network, Nf=6)
    columns = x[:16].T.astype(float)
    peers = {"PyGSP, another job: 6 redundant bands in float64": partial(bank.filter, columns)}
    ours = partial(wavelets.analysis, w, on_device[:16])
    yield Row("analysis", f"{name} × 16", ours, peers, "eager, PyGSP")

    if tasks:
        yield from compress_and_denoise(name, graph, w, peer, x)


def compress_and_denoise(
    name: str, graph: Graph, w: wavelets.Wavelets, peer: Lifting, x: np.ndarray
) -> Iterator[Row]:
    label, on_device, k = f"{name} × {len(x)}", jax.device_put(x), graph.n_vertices // 10
    errors = [
        wavelets.relative_error(x[:2], y)
        for y in (peer.compress(x[:2], k), wavelets.compress(w, x[:2]))
    ]
    np.testing.assert_allclose(*errors, rtol=0.01)
    peers = threaded(CSR, partial(peer.compress, k=k), x)
    yield from modes("compress", label, wavelets.compress, w, on_device, peers)

    few, label = on_device[:16], f"{name} × 16"
    keeps = np.linspace(0.05, 0.4, 8)
    yield sweep(
        "compress, 8 keeps", label, lambda w, x, keep: wavelets.compress(w, x, keep), w, few, keeps
    )
    yield sweep("denoise, 8 sigmas", label, wavelets.denoise, w, few, keeps)
    tikhonov = Polynomial(graph, lambda value: 1 / (1 + value))
    peers = threaded("SciPy Tikhonov, which estimates no noise", tikhonov, x[:16])
    yield from modes("denoise", label, wavelets.denoise, w, few, peers)


def the_rest(name: str, graph: Graph) -> Iterator[Row]:
    w, peer, x = set_up(graph, 256)
    label, on_device, compact = f"{name} × 256", jax.device_put(x), wavelets.encode(w, x)
    round_trip = threaded(f"{CSR} round trip", lambda x: peer.synthesis(peer.analysis(x)), x)
    yield Row("approximation", label, partial(wavelets.approximation, w, on_device, 4), round_trip)
    yield Row("encode", label, partial(wavelets.encode, w, on_device), {})
    yield Row(
        "decode",
        label,
        partial(wavelets.decode, w, compact),
        threaded(CSR, peer.synthesis, x),
    )
    yield Row("compress, refine=20", label, partial(wavelets.compress, w, on_device, refine=20), {})
    yield Row(
        "error_curve, 3 keeps",
        label,
        partial(wavelets.error_curve, w, on_device, [0.05, 0.1, 0.2]),
        {},
    )
    yield Row("noise_level", label, partial(wavelets.noise_level, w, on_device), {})
    yield Row("scaling_function", name, partial(wavelets.scaling_function, w, 4, 0), {})
    yield Row("haar", name, partial(wavelets.haar, graph), {})
    with tempfile.TemporaryDirectory() as folder:
        jgw.save(path := f"{folder}/w.npz", w)
        yield Row("save", name, partial(jgw.save, path, w), {})
        yield Row("load", name, partial(jgw.load, path), {})


def sweep(
    operation: str, label: str, function: object, w: object, x: object, values: np.ndarray
) -> Row:
    swept = jax.jit(jax.vmap(function, (None, None, 0)))
    loop = {"our loop": lambda: [function(w, x, value) for value in values]}
    return Row(operation, label, partial(swept, w, x, values), loop, "vmap")
