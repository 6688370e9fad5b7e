"""Which sensors each is regressed on, and at what lag the table repeats. Runs on the host."""

import numpy as np
import scipy.fft
import scipy.sparse as sp
from scipy.ndimage import median_filter

from jgw.graph import Graph
from jgw.graph.likeness import alike

__all__ = ["chain_parents", "closest", "period_of", "quantiles_of"]

N_ALIKE, N_ADJACENT = 9, 3  # relatives by their readings, and more by the graph
N_CANDIDATES = 32  # of which half or more come earlier in an order
BACKGROUND = 31  # frequencies, among which a cycle stands out
CYCLE_SENSORS = 256  # whose autocorrelations are averaged


def closest(graph: Graph, z: np.ndarray, useful: np.ndarray) -> np.ndarray:
    """``(n_vertices, n_relatives)`` each sensor's relatives among the ``useful`` ones."""
    index = alike(z, N_CANDIDATES, either_way=True)[0]
    return _chosen(graph, index, np.where(useful, 0, 1), np.ones(len(index)))


def chain_parents(graph: Graph, z: np.ndarray, order: np.ndarray, useful: np.ndarray) -> np.ndarray:
    """Likewise, but among the sensors that come before each in ``order``.

    The first sensors look among themselves alone, and so find parents far away, as coarse wavelets
    do.
    """
    order = order[np.argsort(~useful[order], kind="stable")]
    index, size = np.zeros((len(order), N_CANDIDATES), int), len(order)
    while True:
        first = order[:size]
        index[first] = first[alike(z[:, first], N_CANDIDATES, either_way=True)[0]]
        if size <= N_CANDIDATES:
            break
        size //= 2
    place = np.argsort(order)
    return _chosen(graph, index, np.where(useful, place, len(order)), place)


def period_of(z: np.ndarray) -> int:
    """The lag at which the spectrum's sharp peaks agree most. A table with no cycle gets any."""
    sample = np.nan_to_num(
        np.diff(z[:, :: 1 + z.shape[1] // CYCLE_SENSORS], axis=0, prepend=np.nan)
    )
    power = abs(scipy.fft.rfft(sample, 2 * len(z), axis=0)) ** 2
    power = power.sum(axis=1) + 1e-30
    background = median_filter(power, min(BACKGROUND, len(power) // 2 | 1))
    lagged = scipy.fft.irfft(power / background)[: len(z) // 3 + 1]
    rise = lagged - np.minimum.accumulate(lagged)
    return int(rise.argmax())


def quantiles_of(z: np.ndarray) -> np.ndarray:
    """``(n_vertices, 3)`` each sensor's lower decile, median and upper decile."""
    places = np.outer([0.1, 0.5, 0.9], (z == z).sum(axis=0) - 1).round().astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(z, axis=0), places, axis=0).T)


def _chosen(graph: Graph, index: np.ndarray, rank: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The best of each row of ``index``, then of its neighbours, that rank under ``below``."""
    own = np.arange(len(index))[:, None]

    def best(candidates: np.ndarray, count: int) -> np.ndarray:
        candidates = np.where(rank[candidates] < below[:, None], candidates, own)
        first = np.argsort(candidates == own, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(candidates, first, axis=1)

    like, adjacent = best(index, N_ALIKE + N_ADJACENT), _strongest(graph.adjacency, N_CANDIDATES)
    repeated = (adjacent[..., None] == like[:, None, :N_ALIKE]).any(axis=2)
    adjacent = best(np.where(repeated, own, adjacent), N_ADJACENT)
    spare = np.where(
        (like[:, N_ALIKE:, None] == adjacent[:, None]).any(axis=2), own, like[:, N_ALIKE:]
    )
    return np.hstack([like[:, :N_ALIKE], best(np.hstack([adjacent, spare]), N_ADJACENT)]).astype(
        np.int32
    )


def _strongest(adjacency: sp.csr_array, count: int) -> np.ndarray:
    """Each vertex's neighbours by falling weight, padded with itself."""
    rows, columns = adjacency.tocoo().coords
    order = np.lexsort((-adjacency.data, rows))
    place = np.arange(len(rows)) - adjacency.indptr[rows]
    found = np.repeat(np.arange(adjacency.shape[0])[:, None], count, axis=1)
    found[rows[place < count], place[place < count]] = columns[order][place < count]
    return found
