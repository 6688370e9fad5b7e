"""Positions for a graph that has none."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from jgw._core.groups import members
from jgw.graph import Graph, components

__all__ = ["by_distance"]


def by_distance(graph: Graph) -> np.ndarray:
    """``(n_vertices, 2)`` by pivot MDS on hop counts (Brandes and Pich 2007).

    Each component gets a square whose area is its number of vertices.
    """
    component = components(graph)
    sizes = np.bincount(component)
    hops, nearest = [], np.zeros(graph.n_vertices)
    for _ in range(32 if graph.n_vertices < 20_000 else 6):  # pivots, each far from the others
        pivots = np.lexsort((nearest, component))[np.cumsum(sizes) - 1]
        hops.append(dijkstra(graph.adjacency, indices=pivots, unweighted=True, min_only=True))
        nearest = np.min(hops, axis=0)
    squares = np.square(hops).T
    points = np.random.default_rng(0).uniform(-0.02, 0.02, (graph.n_vertices, 2))  # parts twins
    width, x, y, height = 1.3 * np.sqrt(sizes.sum()), 0.0, 0.0, 0.0
    for part in sorted(members(component), key=len, reverse=True):
        centred = squares[part] - squares[part].mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        flat = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
        flat -= (flat.max(axis=0) + flat.min(axis=0)) / 2
        side = np.sqrt(len(part))
        if x + side > width:
            x, y, height = 0, y + height, 0
        inside = points[part] + 0.42 * flat / (abs(flat).max() or 1) + 0.5
        points[part] = side * inside + (x, y)
        x, height = x + side, max(height, side)
    return points
