"""Graphs, their Laplacians and their eigenpairs. Everything here runs on the host, in float64."""

from jgw.graph.builders import cycle, from_adjacency, from_edges, from_mesh, from_networkx, grid
from jgw.graph.core import Graph, Kernel, align, components, subgraph, unalign
from jgw.graph.eigen import eigenpairs
from jgw.graph.laplacians import laplacian
from jgw.graph.points import affinities, from_latlon, from_points
from jgw.graph.signals import from_signals

__all__ = [
    "Graph",
    "Kernel",
    "affinities",
    "align",
    "components",
    "cycle",
    "eigenpairs",
    "from_adjacency",
    "from_edges",
    "from_latlon",
    "from_mesh",
    "from_networkx",
    "from_points",
    "from_signals",
    "grid",
    "laplacian",
    "subgraph",
    "unalign",
]
