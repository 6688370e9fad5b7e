"""Which regions may predict each detail: the sparsity pattern of P (Rustamov and Guibas, §4.2)."""

import numpy as np
import scipy.sparse as sp

from jgw.graph import Graph
from jgw.wavelets.slots import Slots
from jgw.wavelets.trees import contract, means, squared_distances

__all__ = ["find_links"]

# U multiplies a detail by its volume over the linked region's. A far smaller region would be
# swamped and lose its digits, so it gets no link.
MAX_RATIO = 100


def find_links(
    graph: Graph,
    slots: Slots,
    volume: np.ndarray,
    features: np.ndarray,
    hops: int,
    width: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The slots of each detail, ascending, and of the regions that it links to, its parent first.

    A detail links to the regions within ``hops`` of its parent. With a ``width`` it keeps that
    many: the nearest in hops, and among those the most like the parent in ``features``.
    """
    adjacency = contract(graph.adjacency, np.argsort(slots.vertex))
    features, volume = features[slots.vertex], volume[slots.vertex]
    rows, columns = [], []
    for n_coarse, parent in slots.merges():
        child_volume = volume[n_coarse:]
        features = means(features, parent, weights=volume)
        volume, adjacency = np.bincount(parent, volume), contract(adjacency, parent)
        parents, details = parent[n_coarse:], np.arange(n_coarse, len(parent), dtype=np.int32)
        row, column = _within(adjacency, hops, width, features)[parents].tocoo().coords
        stable = child_volume[row] <= MAX_RATIO * volume[column]
        first = np.searchsorted(row[stable], np.arange(len(parents)))
        rows.append(np.insert(details[row[stable]], first, details))
        columns.append(np.insert(column[stable].astype(np.int32), first, parents))
    empty = np.zeros(0, np.int32)
    return np.concatenate([empty, *rows[::-1]]), np.concatenate([empty, *columns[::-1]])


def _within(
    adjacency: sp.csr_array, hops: int, width: int | None, features: np.ndarray
) -> sp.csr_array:
    """The other regions within ``hops``, capped before each further hop so that hubs stay cheap."""
    itself = sp.eye_array(adjacency.shape[0], dtype=np.int8, format="csr")
    reach = step = adjacency * (hops > 0)
    for hop in range(max(hops, 1)):
        closer = reach if hop else itself
        reach = (reach + reach @ step if hop else reach) > itself
        if width is not None:
            i, j = reach.tocoo().coords
            distance = squared_distances(features, i, j).astype(float)
            further = (reach.astype(np.int8) + closer * reach).data == 1
            key = i + 0.5 * further + 0.4 * distance / (distance.max(initial=0) or 1)
            keep = np.argsort(key)[np.arange(len(i)) - reach.indptr[i] < width - 1]
            reach = sp.csr_array((np.ones(len(keep), bool), (i[keep], j[keep])), reach.shape)
        step = step if hop else reach
    return reach
