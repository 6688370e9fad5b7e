"""Stray vertices: groups too small to be a cluster, which would each use up an eigenvector."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from jgw.graph import Graph, components, eigenpairs
from jgw.graph.laplacians import positive_degrees

__all__ = ["core", "in_large_components", "restrict", "spread"]

SHARE = 0.05  # of the mean cluster's size, below which a group is stray
ALIKE = 0.25  # of a row's squared length: its least inner product with the rows of its group
INSIDE = 0.4  # of a vertex's weight; with less in a dangling group, it is what the group hangs from
MAX_ROUNDS = 50  # of the search for dangling groups, each of which runs the eigensolver
MAX_WORK = 200_000  # vertices times rounds, so that a large graph gets only a few


def in_large_components(graph: Graph, k: int) -> np.ndarray:
    """A mask of the components that could be one of ``k`` clusters; at least ``k`` vertices."""
    component = components(graph)
    large = np.bincount(component)[component] >= _least_size(component, k)
    return large if large.sum() >= k else np.ones_like(large)


def core(graph: Graph, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that are not stray, and the ``k`` lowest normalised eigenvectors among them."""
    least = _least_size(components(graph), k)
    kept = np.flatnonzero(in_large_components(graph, k))
    fewest = max(k, len(kept) // 2)  # strays are a minority
    rounds = int(np.clip(MAX_WORK // len(kept), 2, MAX_ROUNDS))
    while True:
        part = restrict(graph, kept)
        vectors = eigenpairs(part, k, kind="normalized")[1]
        rest = kept[~_dangling(part, vectors, least)]
        if not (rounds and fewest <= len(rest) < len(kept)):
            return kept, vectors
        kept, rounds = rest[in_large_components(restrict(graph, rest), k)], rounds - 1


def restrict(graph: Graph, vertices: np.ndarray) -> Graph:
    """The edges among the vertices at these ascending positions."""
    if len(vertices) == graph.n_vertices:
        return graph
    return Graph(graph.adjacency[vertices][:, vertices])


def spread(graph: Graph, kept: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Clusters for all vertices: a stray group's by its heaviest ties, else the largest.

    Ties are weighted as in the normalised adjacency, so an edge to a hub says less.
    """
    found = np.full(graph.n_vertices, -1)
    found[kept] = clusters
    strays = np.flatnonzero(found < 0)
    if len(strays):
        group, edges = components(restrict(graph, strays)), graph.adjacency[strays][:, kept].tocoo()
        ties = np.zeros((group.max() + 1, clusters.max() + 1))
        weights = edges.data / np.sqrt(graph.degrees[kept[edges.col]])
        np.add.at(ties, (group[edges.row], clusters[edges.col]), weights)
        largest = np.bincount(clusters).argmax()
        found[strays] = np.where(ties.any(axis=1), ties.argmax(axis=1), largest)[group]
    return found


def _least_size(component: np.ndarray, k: int) -> float:
    """The fewest vertices of a cluster. Dust does not count towards the mean, however much."""
    sizes = np.bincount(component)
    mean = sizes[sizes**2 >= sizes.max()].sum() / k
    return max(np.sqrt(mean), SHARE * mean)


def _dangling(graph: Graph, vectors: np.ndarray, least: float) -> np.ndarray:
    """A mask of the groups of under ``least`` vertices that the eigenvectors single out.

    Divided by the root of the degree, the rows of a group are alike, and longer the smaller it is.
    """
    rows = vectors / np.sqrt(positive_degrees(graph))[:, None]
    unseen, dangling = np.square(rows).sum(axis=1), np.zeros(len(rows), bool)
    for _ in range(rows.shape[1]):
        longest = unseen.argmax()
        if not unseen[longest]:
            break
        group = np.flatnonzero(rows @ rows[longest] > ALIKE * unseen[longest])
        among = graph.adjacency[group][:, group]
        if np.bincount(connected_components(among, directed=False)[1]).max() < least:
            dangling[group] |= among.sum(axis=1) > INSIDE * graph.degrees[group]
        unseen[group] = 0
    return dangling
