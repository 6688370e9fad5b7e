"""Spectral embedding beside scikit-learn's eigenmaps, label spreading and spectral clustering."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh
from scipy.special import softmax
from sklearn.cluster import SpectralClustering
from sklearn.manifold import SpectralEmbedding
from sklearn.semi_supervised import LabelSpreading

from benchmarks import inputs
from benchmarks.harness import Row
from jgw import embedding
from jgw.graph import Graph, affinities
from paper_repro import spectral_embedding as peers
from paper_repro.labelled_graphs import reveal


def eigenmap(w: sp.csr_matrix, dimension: int) -> np.ndarray:
    """To the relative residual that jgw asks for at most; the default is machine precision."""
    model = SpectralEmbedding(dimension, affinity="precomputed", eigen_tol=1e-6, random_state=0)
    return model.fit_transform(w)


def eigenmap_classifier(w: sp.csr_matrix, labels: np.ndarray) -> np.ndarray:
    return peers.ridge(eigenmap(w, 128), labels)


def clusters(w: sp.csr_matrix) -> np.ndarray:
    model = SpectralClustering(4, affinity="precomputed", eigen_tol=1e-6, random_state=0)
    return model.fit_predict(w)


def rows(quick: bool) -> Iterator[Row]:
    cases = [(inputs.knn, 4000), (inputs.power_law, 4000), (inputs.shuffled, 4000)]
    for build, n in [(inputs.knn, 200)] if quick else [*cases, (inputs.mesh, 30_000)]:
        graph, name = build(n), f"{build.__name__} {n:,}"
        signals, w = inputs.signals(graph, 64), peers.affinity(graph)
        labels = reveal(signals[:4].argmax(axis=0), 20, np.random.default_rng(0))
        fit = partial(embedding.fit, graph, labels, progress=False)
        peer = {"SpectralEmbedding + RidgeCV": partial(eigenmap_classifier, w, labels)}
        yield Row("embedding.fit", name, fit, peer)
        peer = {"SpectralClustering": partial(clusters, w)}
        yield Row("embedding.cluster", name, partial(embedding.cluster, graph, 4), peer)
        peer = {"SpectralEmbedding": partial(eigenmap, w, 16)}
        yield Row("embedding.embed, 17 vectors", name, partial(embedding.embed, graph, 17), peer)
        if build is not inputs.knn:
            continue
        peer = {"LabelSpreading": partial(peers.label_spreading, graph, labels)}
        yield Row("embedding.fit, against no embedding", name, fit, peer)
        yield Row("embedding.fit, 64 features", name, partial(fit, signals.T), {})
        peer = {"eigsh alone": partial(eigsh, graph.adjacency, 4, which="LA")}
        yield Row("embedding.fit, note", name, partial(fit, method="note"), peer)
        yield from training(embedding.prepare(graph, labels, progress=False), labels, name)
        yield from new_points(graph, labels, name)


def new_points(graph: Graph, labels: np.ndarray, name: str) -> Iterator[Row]:
    """From points to their classes, with the search for their neighbours."""
    model = embedding.fit(graph, labels, progress=False)
    rival = LabelSpreading("knn", n_neighbors=8, alpha=0.9, max_iter=2000).fit(graph.coords, labels)
    for n_new in (1, 1000):
        points = np.random.default_rng(1).random((n_new, 2))
        yield Row(
            f"affinities + embedding.predict, {n_new:,} new",
            name,
            lambda points=points: embedding.predict(model, affinities(graph, points)),
            {"LabelSpreading.predict": partial(rival.predict, points)},
        )


def training(problem: embedding.Problem, labels: np.ndarray, name: str) -> Iterator[Row]:
    """The traced operations. With every option given, `train` is one regression."""

    def train(problem: embedding.Problem, penalty: float) -> embedding.Classifier:
        return embedding.train(problem, dimension=128, heat=4.0, penalty=penalty)

    peer = {"RidgeClassifierCV": partial(peers.ridge, np.asarray(problem.vectors), labels)}
    slope = jax.grad(lambda *args: train(*args).report.loss, argnums=1)
    for mode, call in {"eager": train, "jit": jax.jit(train), "grad": jax.jit(slope)}.items():
        yield Row("embedding.train", name, partial(call, problem, 1.0), peer, mode)
    penalties = np.geomspace(0.01, 100, 16, dtype="f")
    sweep = partial(jax.jit(jax.vmap(train, (None, 0))), problem, penalties)
    loop = {"loop": lambda: [train(problem, penalty) for penalty in penalties]}
    yield Row("embedding.train, 16 penalties", name, sweep, loop, "vmap")
    model = train(problem, 1.0)
    peer = {"SciPy": partial(softmax, np.asarray(model.logits), axis=1)}
    yield Row("embedding.probabilities", name, partial(embedding.probabilities, model), peer)
    peer = {"NumPy": partial(np.argmax, np.asarray(model.logits), axis=1)}
    yield Row("embedding.predict", name, partial(embedding.predict, model), peer)
