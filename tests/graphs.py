"""Graphs that tests share: random ones, and the awkward ones that every method must survive."""

import networkx as nx
import numpy as np
import scipy.sparse as sp

import jgw


def path(n):
    return jgw.graph.grid(1, n)


def disjoint(*graphs):
    return jgw.graph.from_adjacency(sp.block_diag([g.adjacency for g in graphs]))


def random_graph(seed, n=None):
    """Random weights and a density at which about half of the graphs are disconnected."""
    rng = np.random.default_rng(seed)
    n = n or int(rng.integers(8, 60))
    weights = rng.uniform(0.2, 2, (n, n)) * (rng.random((n, n)) < rng.uniform(2, 7) / n)
    return jgw.graph.from_adjacency(np.triu(weights, 1), symmetrize="max")


AWKWARD = {
    "two triangles": lambda: disjoint(jgw.graph.cycle(3), jgw.graph.cycle(3)),
    "400 components": lambda: disjoint(*[path(2), path(3)] * 200),
    "isolated vertex": lambda: disjoint(path(5), path(1)),
    "no edges": lambda: jgw.graph.from_edges([], n_vertices=5),
    "one vertex": lambda: path(1),
    "two vertices": lambda: path(2),
    "seven vertices": lambda: path(7),
    "star": lambda: jgw.graph.from_networkx(nx.star_graph(50)),
    "power law": lambda: jgw.graph.from_networkx(nx.barabasi_albert_graph(300, 2, seed=0)),
    "complete": lambda: jgw.graph.from_networkx(nx.complete_graph(40)),
}
