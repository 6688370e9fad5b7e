"""Spectral clustering, the embedding's counterpart for a graph with no labels."""

import warnings

import numpy as np

from jgw._core.checks import one_of, whole
from jgw.embedding.eigenvectors import embed, top_eigenvectors
from jgw.graph import Graph
from jgw.graph.core import require_graph

__all__ = ["cluster"]


def cluster(graph: Graph, n_clusters: int, *, kind: str | None = None, seed: int = 0) -> np.ndarray:
    """``(n_vertices,)`` clusters by k-means on an embedding, numbered in order of appearance.

    Runs on the host. There are fewer clusters if the embedding has fewer distinct rows.

    Args:
        graph: the graph.
        n_clusters: how many clusters, and eigenvectors.
        kind: as in `embed`. ``"normalized"`` scales each row to unit length (Ng, Jordan and Weiss
            2002) and suits meshes and neighbour graphs. The others divide by the first
            eigenvector, which cancels uneven degrees (Jin 2015). By default ``"normalized"``
            runs first. Unless its modularity is within a tenth of the bound ``1 - 1 / n_clusters``,
            ``"regularized"`` runs too, and the higher modularity wins.
        seed: for k-means.

    >>> import jgw
    >>> cluster(jgw.graph.grid(1, 6), 2)
    array([0, 0, 0, 1, 1, 1])
    """
    require_graph(graph)
    one_of(kind, "kind", [None, "normalized", "regularized", "adjacency"])
    k = whole(n_clusters, "n_clusters", 1, graph.n_vertices)
    if k == 1:
        return np.zeros(graph.n_vertices, int)
    best = _k_means(_points(graph, k, kind or "normalized"), k, seed)
    if kind is None and (score := _modularity(graph, best)) < 0.9 * (1 - 1 / k):
        other = _k_means(_points(graph, k, "regularized"), k, seed)
        best = other if _modularity(graph, other) > score else best
    _, first, index = np.unique(best, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index]


def _points(graph: Graph, k: int, kind: str) -> np.ndarray:
    if kind == "normalized":
        vectors = embed(graph, k)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    vectors, _ = top_eigenvectors(graph, k, kind, max_iter=200)  # k-means needs few digits
    bound = np.log(graph.n_vertices)
    return np.clip(vectors[:, 1:] / np.maximum(abs(vectors[:, :1]), 1e-8), -bound, bound)


def _k_means(points: np.ndarray, k: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
        return KMeans(k, n_init=10, random_state=seed).fit_predict(points)


def _modularity(graph: Graph, partition: np.ndarray) -> float:
    """The share of edge weight inside clusters, less what the degrees alone would put there."""
    w = graph.adjacency.tocoo()
    total = w.data.sum() or 1
    inside = w.data[partition[w.row] == partition[w.col]].sum()
    return inside / total - np.square(np.bincount(partition, graph.degrees) / total).sum()
