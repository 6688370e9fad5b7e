"""Seeded graphs and signals of any size."""

import os

import networkx as nx
import numpy as np
import scipy.spatial

import jgw
from jgw.graph import Graph


def grid(n: int) -> Graph:
    side = round(n**0.5)
    return jgw.graph.grid(side, side)


def shuffled(n: int) -> Graph:
    """A grid whose vertices come in random order."""
    graph = grid(n)
    return jgw.graph.subgraph(graph, np.random.default_rng(0).permutation(graph.n_vertices))


def knn(n: int) -> Graph:
    return jgw.graph.from_points(np.random.default_rng(0).random((n, 2)), k=8)


def mesh(n: int) -> Graph:
    """A triangulated sphere, its vertices ordered from pole to pole as a scanner would."""
    points = np.random.default_rng(0).normal(size=(n, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = points[np.argsort(points[:, 2])]
    return jgw.graph.from_mesh(points, scipy.spatial.ConvexHull(points).simplices)


def power_law(n: int) -> Graph:
    return jgw.graph.from_networkx(nx.barabasi_albert_graph(n, 3, seed=0))


def signals(graph: Graph, count: int) -> np.ndarray:
    """``(count, n_vertices)`` float32 white noise, diffused along the edges."""
    walk = jgw.graph.laplacian(graph, "random_walk").astype(np.float32)
    x = np.random.default_rng(1).standard_normal((graph.n_vertices, count), np.float32)
    for _ in range(6):
        x -= 0.7 * (walk @ x)
    return np.ascontiguousarray(x.T)


def large_mesh(quick: bool) -> Graph:
    """The ``vertices`` and ``faces`` of the .npz that ``JGW_MESH`` names, or a large sphere."""
    if quick or "JGW_MESH" not in os.environ:
        return mesh(600 if quick else 134_000)
    with np.load(os.environ["JGW_MESH"]) as data:
        return jgw.graph.from_mesh(data["vertices"], data["faces"])
