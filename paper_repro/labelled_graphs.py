"""Graphs whose vertices have classes: Cora, Citeseer, the political blogs and a block model."""

import pickle
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import jgw
from paper_repro.files import fetch


class Citations(NamedTuple):
    """A citation graph with the public split of Yang, Cohen and Salakhutdinov (2016)."""

    graph: jgw.graph.Graph
    features: sp.csr_array
    truth: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def citations(name: str) -> Citations:
    """``"cora"`` or ``"citeseer"``. A vertex that the files skip has no features and class -1."""

    def read(part: str) -> Any:
        # `fetch` has checked the hash. The pickles name modules that SciPy has since renamed.
        with warnings.catch_warnings(action="ignore"):
            return pickle.loads(fetch(f"ind.{name}.{part}").read_bytes(), encoding="latin1")

    neighbors, test = read("graph"), np.loadtxt(fetch(f"ind.{name}.test.index"), dtype=int)
    graph = jgw.graph.from_edges([(i, j) for i in neighbors for j in neighbors[i]])
    vertex = np.concatenate([np.arange(len(read("ally"))), test])
    rows = sp.vstack([read("allx"), read("tx")]).tocoo()
    shape = (graph.n_vertices, rows.shape[1])
    truth = np.full(graph.n_vertices, -1)
    truth[vertex] = np.vstack([read("ally"), read("ty")]).argmax(axis=1)
    features = sp.csr_array((rows.data, (vertex[rows.row], rows.col)), shape)
    n = len(read("y"))
    return Citations(graph, features, truth, np.arange(n), n + np.arange(500), test)


def polblogs() -> tuple[jgw.graph.Graph, np.ndarray]:
    """The largest component of Adamic and Glance's (2005) blogs, undirected and unweighted."""
    with np.load(fetch("polblogs.npz")) as data:
        parts = (data["adj_data"], data["adj_indices"], data["adj_indptr"])
        links, truth = sp.csr_array(parts, tuple(data["adj_shape"])), data["labels"]
    graph = jgw.graph.from_adjacency(links > 0, symmetrize="max")
    largest = largest_component(graph)
    return jgw.graph.subgraph(graph, largest), truth[largest].astype(int)


def block_model(
    n_vertices: int, degree: float, strength: float, rng: np.random.Generator
) -> tuple[jgw.graph.Graph, np.ndarray]:
    """Two equal blocks, with edge probabilities ``(degree ± strength √degree) / n_vertices``.

    Without labels, the blocks of a large graph can be detected only if ``strength > 1``.
    """
    truth = np.arange(n_vertices) % 2
    edges = rng.integers(n_vertices, size=(rng.poisson(n_vertices * degree), 2))
    sign = np.where(truth[edges[:, 0]] == truth[edges[:, 1]], 1, -1)
    kept = rng.random(len(edges)) < (1 + sign * strength / np.sqrt(degree)) / 2
    return jgw.graph.from_edges(edges[kept], n_vertices=n_vertices), truth


def reveal(truth: np.ndarray, per_class: int, rng: np.random.Generator) -> np.ndarray:
    """Labels with ``per_class`` random vertices of each class known, and -1 elsewhere."""
    labels = np.full(len(truth), -1)
    for value in np.unique(truth[truth >= 0]):
        labels[rng.choice(np.flatnonzero(truth == value), per_class, replace=False)] = value
    return labels


def largest_component(graph: jgw.graph.Graph) -> np.ndarray:
    """A mask of the vertices in the largest connected component."""
    component = jgw.graph.components(graph)
    return component == np.bincount(component).argmax()
