"""A proven bound on a Laplacian's eigenvalues, where an iterative estimate would fall short."""

from collections.abc import Callable

import numpy as np

from jgw._core.loops import repeat
from jgw._core.types import Arrays
from jgw.graph import Graph

__all__ = ["NORMALIZED_BOUND", "collatz_wielandt", "upper_bound"]

NORMALIZED_BOUND = 2.0  # which also serves a graph with no edges, where any bound holds
ITERATIONS = 20
SHIFT = 0.1  # keeps v positive at isolated vertices, and SHIFT ** ITERATIONS is within float32


def upper_bound(graph: Graph, kind: str) -> np.ndarray:
    """The bound for a graph on the host."""
    if kind != "combinatorial" or graph.n_edges == 0:
        return np.array(NORMALIZED_BOUND)
    degrees = graph.degrees
    unit = degrees.max()
    w, diagonal = graph.adjacency / unit, degrees / unit
    return np.array(unit * collatz_wielandt(lambda v: w @ v + diagonal * v, np.ones(len(degrees))))


def collatz_wielandt(signless: Callable[[Arrays], Arrays], ones: Arrays) -> Arrays:
    """``max(|L| v / v)``, which no eigenvalue exceeds for any positive ``v``.

    Power iterations on ``v`` tighten it. ``signless`` applies ``|L|`` over the largest degree, to
    NumPy's arrays or to traced ones.
    """
    v = repeat(lambda v, _: signless(v) + SHIFT * v, ones, ITERATIONS)
    image = signless(v)
    top = (image / v).argmax()  # the derivatives of the other ratios may overflow
    return image[top] / v[top]
