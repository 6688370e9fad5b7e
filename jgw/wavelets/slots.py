"""A partition tree in the order of its coefficients, which lets lifting work in place.

In each family the largest child is the inactive one, and inherits its parent's *slot*. The other
children are active and open new slots. So the regions of any level hold the first slots, and the
slot that a region opened ends up holding its detail coefficient.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

__all__ = ["Slots", "to_slots"]


class Slots(NamedTuple):
    """The tree, on the host."""

    vertex: np.ndarray  # (n_vertices,) the vertex that ends in each slot
    parent: np.ndarray  # (n_vertices,) the slot of the parent of the region that opened it
    sizes: tuple[int, ...]  # the number of regions at each level, from the root

    def merges(self) -> Iterator[tuple[int, np.ndarray]]:
        """From fine to coarse, the number of parents and the parent of every child."""
        for coarse, fine in reversed(list(pairwise(self.sizes))):
            yield coarse, np.concatenate([np.arange(coarse), self.parent[coarse:fine]])


def to_slots(tree: np.ndarray, volume: np.ndarray) -> Slots:
    """Number the regions of ``tree``, keeping those that are close in it close in memory."""
    slot = rank = np.zeros(1, int)  # by region: its slot, and its place in depth-first order
    parents = [slot]
    for coarse, fine in pairwise(tree):
        parent = np.empty(fine.max() + 1, int)
        parent[fine] = coarse
        order = np.lexsort((-np.bincount(fine, volume), rank[parent]))
        active = order[np.diff(parent[order], prepend=-1) == 0]
        n_coarse, slot, rank = len(slot), slot[parent], np.argsort(order)
        parents.append(slot[active])
        slot[active] = n_coarse + np.arange(len(active))
    sizes = tuple(np.cumsum([len(level) for level in parents]).tolist())
    return Slots(np.argsort(slot[tree[-1]]), np.concatenate(parents), sizes)
