"""Spectral clustering, the embedding's counterpart for a graph with no labels."""

import warnings

import numpy as np

from jgw._core.checks import one_of, whole
from jgw.embedding import strays
from jgw.embedding.eigenvectors import scaled_adjacency, top_eigenpairs
from jgw.graph import Graph, components
from jgw.graph.core import require_graph

__all__ = ["cluster"]

DRAWN = 0.01  # of an eigenvector's squared length: more on the strays bends it towards them
FAINT = 1e-8  # a smaller entry of an eigenvector is lost in the solver's error
LEAD = 0.03  # of the modularity's shortfall: where groups dangle, a smaller lead is noise


def cluster(graph: Graph, n_clusters: int, *, kind: str | None = None, seed: int = 0) -> np.ndarray:
    """``(n_vertices,)`` clusters by k-means on an embedding, numbered in order of appearance.

    Runs on the host. There are fewer clusters if the embedding has fewer distinct rows.

    Strays use up no cluster. They are the components and dangling groups with fewer vertices than
    the root of the mean cluster's size, or a twentieth of it. Each joins the cluster that its edges
    draw it to, or the largest if it has no path to any. If ``n_clusters`` or more components
    remain, the largest are the clusters, and the others join the very largest.

    Args:
        graph: the graph.
        n_clusters: how many clusters, and eigenvectors.
        kind: as in `embed`. ``"normalized"`` scales each row to unit length (Ng, Jordan and Weiss
            2002) and suits meshes and neighbour graphs. The others divide by the first
            eigenvector, which cancels uneven degrees (Jin 2015). By default ``"normalized"``
            runs first. Unless its modularity is within a tenth of the bound ``1 - 1 / n_clusters``,
            ``"regularized"`` runs too, and the higher modularity wins. Where groups dangle, a
            near tie goes to ``"regularized"``.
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
    found = _partition(graph, k, kind, seed)
    _, first, index = np.unique(found, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index]


def _partition(graph: Graph, k: int, kind: str | None, seed: int) -> np.ndarray:
    kept, vectors = strays.core(graph, k)
    core = strays.restrict(graph, kept)
    component = components(core)
    if component.max() + 1 >= k:
        rank = np.argsort(np.argsort(-np.bincount(component), kind="stable"))
        return strays.spread(graph, kept, np.where(rank < k, rank, 0)[component])
    if kind not in (None, "normalized"):
        return _by_ratios(graph, kept, k, kind, seed)
    best = _k_means(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), k, seed)
    if kind is None and (score := _modularity(core, best)) < 0.9 * (1 - 1 / k):
        other = _by_ratios(graph, kept, k, "regularized", seed)
        dangled = len(kept) < strays.in_large_components(graph, k).sum()
        if _modularity(core, other[kept]) > score - dangled * LEAD * (1 - 1 / k - score):
            return other
    return strays.spread(graph, kept, best)


def _by_ratios(graph: Graph, kept: np.ndarray, k: int, kind: str, seed: int) -> np.ndarray:
    """Clusters from the eigenvectors divided by the first.

    These matrices resist dangling groups, which therefore stay unless they draw an eigenvector.
    """
    for vertices in np.flatnonzero(strays.in_large_components(graph, k)), kept:
        vectors = top_eigenpairs(scaled_adjacency(strays.restrict(graph, vertices), kind), k)[1]
        sound = np.isin(vertices, kept)
        if np.square(vectors[~sound]).sum() < DRAWN:
            break
    first, bound = abs(vectors[:, 0]), np.log(len(vertices))
    ratios = np.clip(vectors[:, 1:] / np.maximum(first, FAINT)[:, None], -bound, bound)
    placed = sound | (first > FAINT)
    return strays.spread(graph, vertices[placed], _k_means(ratios[placed], k, seed))


def _k_means(points: np.ndarray, k: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    # The starts are drawn by position, so give the points an order that is their own.
    rows = points[np.argsort(np.square(points - points.mean(axis=0)).sum(axis=1))]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
        return KMeans(k, n_init=10, random_state=seed).fit(rows).predict(points)


def _modularity(graph: Graph, partition: np.ndarray) -> float:
    """The share of edge weight inside clusters, less what the degrees alone would put there."""
    w = graph.adjacency.tocoo()
    total = w.data.sum() or 1
    inside = w.data[partition[w.row] == partition[w.col]].sum()
    return inside / total - np.square(np.bincount(partition, graph.degrees) / total).sum()
