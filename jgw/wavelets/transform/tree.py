"""The hierarchical partition (Rustamov and Guibas 2013, §4), numbered as its coefficients are.

The paper calls all children of a region but one *active*. Here the inactive one is the largest,
and keeps its parent's number; the active ones take new numbers. So the regions of any level come
first, and coefficient k is the detail of region k at the level where it first appears.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from jgw._core.pytree import PyTree, static
from jgw._core.types import Array

__all__ = ["Tree", "from_partition"]


class Tree(PyTree):
    """Nested regions, from the whole graph down to its single vertices."""

    vertex: Array
    """``(n_vertices,)`` the vertex that each region of the finest level is."""
    parent: Array
    """``(n_vertices,)`` par(k): the parent of region k, where it first appears."""
    volume: Array
    """``(n_vertices,)`` the volume of each region of the finest level, with mean 1."""
    component: Array
    """``(n_vertices,)`` the connected component of each vertex."""
    sizes: tuple[int, ...] = static()
    """The number of regions at each level, from the root (level 1) to the vertices."""

    def merges(self) -> Iterator[tuple[int, np.ndarray]]:
        """From fine to coarse, the number of parents and the parent of every child. On the host."""
        parent = np.asarray(self.parent)
        for coarse, fine in reversed(list(pairwise(self.sizes))):
            yield coarse, np.concatenate([np.arange(coarse), parent[coarse:fine]])

    def partition(self) -> np.ndarray:
        """``(n_levels, n_vertices)`` each vertex's region, from coarse to fine. On the host."""
        rows = [np.argsort(np.asarray(self.vertex))]
        for _, parent in self.merges():
            rows.append(parent[rows[-1]])
        return np.array(rows[::-1])


def from_partition(partition: np.ndarray, volume: np.ndarray, component: np.ndarray) -> Tree:
    """Number the regions of ``partition``, keeping those that are close in it close in memory."""
    number = rank = np.zeros(1, int)  # by region: its number, and its place in depth-first order
    parents = [number]
    for coarse, fine in pairwise(partition):
        parent = np.empty(fine.max() + 1, int)
        parent[fine] = coarse
        order = np.lexsort((-np.bincount(fine, volume), rank[parent]))
        active = order[np.diff(parent[order], prepend=-1) == 0]
        n_coarse, number, rank = len(number), number[parent], np.argsort(order)
        parents.append(number[active])
        number[active] = n_coarse + np.arange(len(active))
    sizes = tuple(np.cumsum([len(level) for level in parents]).tolist())
    vertex = np.argsort(number[partition[-1]])
    return Tree(vertex, np.concatenate(parents), volume[vertex] / volume.mean(), component, sizes)
