"""Spectral embedding on Cora, Citeseer, blogs, a block model and digits, beside scikit-learn."""

import argparse
import warnings
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifierCV
from sklearn.manifold import SpectralEmbedding
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

import jgw
from jgw import embedding
from jgw.graph import Graph
from paper_repro import report
from paper_repro.labelled_graphs import block_model, citations, largest_component, polblogs, reveal

OLD_DIGITS = 1400  # of 1797, the first ones; the rest arrive after the fit
KERNELS = [{"kernel": "knn", "n_neighbors": k} for k in (5, 7, 10, 20)] + [
    {"kernel": "rbf", "gamma": gamma} for gamma in (2, 5, 10, 20)
]


def label_spreading(graph: Graph, labels: np.ndarray, alpha: float = 0.9) -> np.ndarray:
    """scikit-learn's `LabelSpreading`, with the adjacency as its kernel."""
    model = LabelSpreading(lambda *_: graph.adjacency.copy(), alpha=alpha, max_iter=2000)
    return model.fit(np.zeros((len(labels), 1)), labels).transduction_


def laplacian_eigenmap(graph: Graph, dimension: int) -> np.ndarray:
    """scikit-learn's `SpectralEmbedding` of the largest component; other vertices get zeros."""
    largest = largest_component(graph)
    model = SpectralEmbedding(dimension, affinity="precomputed", random_state=0)
    points = np.zeros((graph.n_vertices, dimension))
    points[largest] = model.fit_transform(affinity(jgw.graph.subgraph(graph, largest)))
    return points


def spectral_clustering(graph: Graph, n_clusters: int) -> np.ndarray:
    """scikit-learn's `SpectralClustering`."""
    model = SpectralClustering(n_clusters, affinity="precomputed", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # not connected
        return model.fit_predict(affinity(graph))


def affinity(graph: Graph) -> sp.csr_matrix:
    """The adjacency as scikit-learn wants it: writable, with 32-bit indices."""
    return sp.csr_matrix(graph.adjacency.tolil())


def ridge(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A ridge classifier on unit rows, its penalty chosen by leave-one-out error."""
    points, known = normalize(points), labels >= 0
    model = RidgeClassifierCV(np.geomspace(0.03, 30, 7)).fit(points[known], labels[known])
    return model.predict(points)


def classify(graph: Graph, labels: np.ndarray, score: Callable, eigenmap: np.ndarray) -> dict:
    """Predictions from the graph alone. Each rival takes its option with the best ``score``.

    For every method, a vertex that no label reaches takes the commonest class.
    """
    model = embedding.fit(graph, labels, progress=False)
    commonest = np.bincount(labels[labels >= 0]).argmax()
    rivals = {
        "LabelSpreading": [label_spreading(graph, labels, a) for a in (0.5, 0.8, 0.9, 0.95, 0.99)],
        "SpectralEmbedding": [ridge(eigenmap[:, : 2**i], labels) for i in range(8)],
    }
    return {
        "jgw": embedding.predict(model),
        "jgw, the note": embedding.predict(embedding.fit(graph, labels, method="note")),
    } | {
        name: max((np.where(model.reached, guess, commonest) for guess in guesses), key=score)
        for name, guesses in rivals.items()
    }


def accuracy(truth: np.ndarray, vertices: np.ndarray) -> Callable[[np.ndarray], float]:
    """The percentage of ``vertices`` that a prediction gets right."""
    return lambda guess: 100 * np.mean((guess == truth)[vertices])


def errors(truth: np.ndarray, clusters: np.ndarray) -> int:
    """The vertices that two clusters misplace, under the better of their two namings."""
    return min(np.sum(clusters == truth), np.sum(clusters != truth))


def as_new_vertices(
    graph: Graph, labels: np.ndarray, features: sp.csr_array, new: np.ndarray
) -> dict:
    """Predictions for the vertices ``new`` from a fit that sees neither them nor their edges.

    The edges among them are lost. Beside that is a fit of the whole graph without those edges.
    """
    is_new = np.isin(np.arange(graph.n_vertices), new)
    old, edges = jgw.graph.subgraph(graph, ~is_new), graph.adjacency[:, ~is_new]
    among = is_new[graph.edges].all(axis=1)
    whole, guesses = jgw.graph.from_edges(graph.edges[~among], n_vertices=len(labels)), {}
    for name, x in {"jgw": None, "jgw, with features": features}.items():
        model = embedding.fit(old, labels[~is_new], x if x is None else x[~is_new], progress=False)
        guesses[f"{name}, as new vertices"] = embedding.predict(model, edges, x)
        refit = embedding.fit(whole, labels, x, progress=False)
        guesses[f"{name}, refitted on the same edges"] = embedding.predict(refit)
    return guesses


def on_citations(args: argparse.Namespace) -> None:
    """The public splits. The rivals are tuned on the 500 validation labels; jgw sees none."""
    names, table = ["cora", "citeseer"][: 1 if args.quick else 2], {}
    drawing, panels = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
    for name, ax in zip(names, panels, strict=False):
        graph, features, truth, train, validation, test = citations(name)
        labels = np.full(len(truth), -1)
        labels[train] = truth[train]
        eigenmap = laplacian_eigenmap(graph, 128)
        guesses = classify(graph, labels, accuracy(truth, validation), eigenmap)
        model = embedding.fit(graph, labels, features, progress=False)
        guesses["jgw, with features"] = embedding.predict(model)
        guesses |= as_new_vertices(graph, labels, features, test)
        table[name] = {key: accuracy(truth, test)(guess) for key, guess in guesses.items()}
        table[name]["test vertices unreached"] = 100 * np.mean(~np.asarray(model.reached)[test])
        jgw.plot.embedding(graph, model, labels, ax=ax, title=name.capitalize())
    report.table(args, "embedding_citations", pd.DataFrame(table))
    report.figure(args, "embedding_citations", drawing)


def few_labels(graph: Graph, truth: np.ndarray, draws: int, rng: np.random.Generator) -> list:
    """Accuracies with 20 random labels a class. The rivals get 200 more vertices to tune on."""
    eigenmap, rows = laplacian_eigenmap(graph, 128), []
    for _ in range(draws):
        labels = reveal(truth, 20, rng)
        validation, test = np.split(rng.permutation(np.flatnonzero(labels < 0)), [200])
        guesses = classify(graph, labels, accuracy(truth, validation), eigenmap)
        rows.append({key: accuracy(truth, test)(guess) for key, guess in guesses.items()})
    return rows


def on_polblogs(args: argparse.Namespace, rng: np.random.Generator) -> None:
    """Classification over ten draws of the labels, and clustering."""
    graph, truth = polblogs()
    rows = pd.DataFrame(few_labels(graph, truth, 1 if args.quick else 10, rng))
    report.table(args, "embedding_polblogs", rows.agg(["mean", "min", "max"]).T)
    clusters = {
        f"jgw, kind={kind}": embedding.cluster(graph, 2, kind=kind, seed=args.seed)
        for kind in (None, "normalized", "regularized", "adjacency")
    } | {"SpectralClustering": spectral_clustering(graph, 2)}
    wrong = pd.Series({key: errors(truth, found) for key, found in clusters.items()})
    report.table(args, "embedding_polblogs_clusters", wrong.to_frame("errors in 1222"))


def on_block_model(args: argparse.Namespace, rng: np.random.Generator) -> None:
    """Accuracy across the threshold, on the largest component of 2000 vertices of mean degree 6."""
    rows, n = [], 300 if args.quick else 2000
    for strength in [1.5] if args.quick else np.repeat([0.5, 0.75, 1, 1.25, 1.5, 1.75, 2], 3):
        graph, truth = block_model(n, 6, strength, rng)
        largest = largest_component(graph)
        graph, truth = jgw.graph.subgraph(graph, largest), truth[largest]
        clusters = {
            "jgw, no labels": embedding.cluster(graph, 2, seed=args.seed),
            "SpectralClustering": spectral_clustering(graph, 2),
        }
        row = {key: 100 * (1 - errors(truth, c) / len(truth)) for key, c in clusters.items()}
        rows.append({"strength": strength} | few_labels(graph, truth, 1, rng)[0] | row)
    table = pd.DataFrame(rows).groupby("strength").mean()
    drawing, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
    table.plot(ax=ax, style=["o-"] * 4 + ["s--"] * 2, markersize=4, ylabel="accuracy, %")
    ax.axvline(1, color="0.6", linestyle=":")
    ax.set(xlabel="strength of the blocks (1 is the detectability threshold)")
    report.table(args, "embedding_block_model", table)
    report.figure(args, "embedding_block_model", drawing)


def spread_to_new(
    old: np.ndarray, labels: np.ndarray, new: np.ndarray, score: Callable, quick: bool
) -> dict:
    """`LabelSpreading.predict`: by default, and with the best ``score`` on the old points."""
    tried = [
        LabelSpreading(**kernel, alpha=alpha, max_iter=1000)
        for kernel in KERNELS[: 1 if quick else None]
        for alpha in (0.2, 0.8, 0.9, 0.99)
    ]
    with warnings.catch_warnings(action="ignore"):  # where no label arrives, it divides 0 by 0
        models = {
            "LabelSpreading()": LabelSpreading().fit(old, labels),
            'LabelSpreading("knn")': LabelSpreading("knn").fit(old, labels),
            "LabelSpreading, tuned": max(
                (model.fit(old, labels) for model in tried), key=lambda m: score(m.transduction_)
            ),
        }
        return {name: model.predict(new) for name, model in models.items()}


def on_new_digits(args: argparse.Namespace, rng: np.random.Generator) -> None:
    """397 new digits, from the first 50 labels and from draws of five a class.

    The tuned rival gets 200 more labels to choose its kernel and ``alpha`` by.
    """
    pixels, truth = load_digits(return_X_y=True)
    pixels /= 16  # on a larger scale, the rival's default kernel underflows
    (old, new), rows = np.split(pixels, [OLD_DIGITS]), []
    known, unknown = np.split(truth, [OLD_DIGITS])
    graphs = {
        "jgw": jgw.graph.from_points(old),
        'jgw, metric="cosine"': jgw.graph.from_points(old, metric="cosine"),
    }
    whole = jgw.graph.from_points(pixels)
    first_fifty = np.where(np.arange(OLD_DIGITS) < 50, known, -1)
    for drawn in [True] * (1 if args.quick else 10) + [False]:
        labels = reveal(known, 5, rng) if drawn else first_fifty
        validation = rng.choice(np.flatnonzero(labels < 0), 200, replace=False)
        guesses = spread_to_new(old, labels, new, accuracy(known, validation), args.quick)
        for name, graph in list(graphs.items())[: 1 if args.quick else 2]:
            model = embedding.fit(graph, labels, progress=False)
            guesses[name] = embedding.predict(model, jgw.graph.affinities(graph, new))
        if not args.quick:
            refit = embedding.fit(whole, dict(enumerate(labels)), progress=False)
            guesses["jgw, refitted on all the points"] = embedding.predict(refit)[OLD_DIGITS:]
        rows.append({name: 100 * np.mean(guess == unknown) for name, guess in guesses.items()})
    table = pd.DataFrame(rows[:-1])
    summary = table.agg(["mean", "min", "max"]).T.assign(first_50=pd.Series(rows[-1]))
    summary["draws in which it beats jgw"] = table.gt(table["jgw"], axis=0).sum()
    report.table(args, "embedding_new_digits", summary)


def main() -> None:
    args = report.arguments(__doc__).parse_args()
    on_citations(args)
    on_polblogs(args, np.random.default_rng(args.seed))
    on_block_model(args, np.random.default_rng(args.seed))
    on_new_digits(args, np.random.default_rng(args.seed))


if __name__ == "__main__":
    main()
