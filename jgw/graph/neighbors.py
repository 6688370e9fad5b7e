"""The search for nearest neighbours under each metric, and the weights of their edges."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from jgw._core.checks import first, one_of, whole
from jgw.graph.core import Kernel

__all__ = ["GLOBE", "METRICS", "join", "join_new", "neighbor_matrix"]

METRICS = ("euclidean", "manhattan", "cosine", "correlation")
GLOBE = "great_circle"  # the metric of longitudes and latitudes
FAINTEST = 1e-12  # of the Gaussian weights, so that an outlier keeps its edges
TIE = 1e-9  # of a radius: a new point that is no nearer than this displaces no neighbour
FARTHEST = 1e150  # of the coordinates, so that sums of their squares stay finite
MAX_TREE = 15  # dimensions, beyond which a k-d tree prunes too little to beat comparing every pair
BATCH = 2**16  # points asked about at once, which bounds the memory that the answers take
MIN_THREADED = 2000  # points asked about at once, for which threads are worth starting

# From points, k and a limit to the distances and positions of their k nearest, each (n_points, k).
# A neighbour beyond the limit may come back as no point, further still.
Search = Callable[[np.ndarray, int, float], tuple[np.ndarray, np.ndarray]]


def join(points: np.ndarray, k: int, metric: str, weights: str) -> tuple[sp.csr_array, Kernel]:
    """The adjacency that joins each point and its ``k`` nearest others, and the rule behind it."""
    one_of(weights, "weights", ["gaussian", "diffusion", "binary"])
    n = len(points)
    k = whole(k, "k", 1, n - 1, hint=f"each of {n} points has only so many others")
    distance, neighbor = _nearest_others(_placed(points, metric), k, metric)
    bandwidth = float(distance.mean() or 1)
    w = neighbor_matrix(neighbor, _weigh(distance, bandwidth, weights))
    w.sort_indices()
    w = w.maximum(w.T)
    density = w.sum(axis=1)
    kernel = Kernel(k, metric, weights, bandwidth, distance[:, -1].copy(), density, None)
    return _normalized(w, density, kernel), kernel


def join_new(kernel: Kernel, points: np.ndarray, new: np.ndarray) -> sp.csr_array:
    """``(n_new, n_points)`` the weights that ``kernel`` gives, for each new point on its own."""
    shape, metric = (len(new), len(points)), kernel.metric
    if not len(new):
        return sp.csr_array(shape)
    points, new = _placed(points, metric), _placed(new, metric)
    points, new = points - points.mean(0), new - points.mean(0)
    search, order = _search(points, metric)
    distance, neighbor = search(new, min(kernel.k, len(points)), np.inf)
    w = neighbor_matrix(neighbor, _weigh(distance, kernel.bandwidth, kernel.weights), len(points))
    rows, columns, distance = _within(new, points, order, (1 - TIE) * kernel.radius, metric)
    values = _weigh(distance, kernel.bandwidth, kernel.weights)
    w = w.maximum(sp.csr_array((values, (rows, columns)), shape))
    return _normalized(w, w.sum(axis=1), kernel).sorted_indices()


def neighbor_matrix(neighbor: np.ndarray, values: np.ndarray, width: int = 0) -> sp.csr_array:
    """The matrix, by default square, with ``values[i]`` in row ``i``, columns ``neighbor[i]``."""
    n, k = neighbor.shape
    starts = np.arange(0, n * k + 1, k, dtype=sp.get_index_dtype(maxval=n * k))
    entries = (values.flatten(), neighbor.flatten(), starts)
    return sp.csr_array(entries, shape=(n, width or n))


def _placed(points: np.ndarray, metric: str) -> np.ndarray:
    """Points as they are searched: on the unit sphere, if only their directions count."""
    if (i := first(~np.isfinite(points).all(axis=1))) is not None:
        raise ValueError(f"point {i} has a NaN or infinite coordinate; drop it or fill it in.")
    if metric == GLOBE:
        lon, lat = np.radians(points).T
        return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    if metric not in ("cosine", "correlation"):
        if (i := first(abs(points) > FARTHEST)) is not None:
            raise ValueError(
                f"point {i // points.shape[1]} has the coordinate {points.flat[i]:g}, too large to "
                "measure distances from; drop it, or divide all points by one number."
            )
        return points
    size = abs(points).max(axis=1) if metric == "cosine" else np.ptp(points, axis=1)
    if (i := first(size == 0)) is not None:
        raise ValueError(
            f"point {i} is {points[i, 0]:g} throughout, so it has no {metric} with any other; "
            'drop it, or build the graph with metric="euclidean".'
        )
    points = points / size[:, None]  # whose squares neither overflow nor vanish
    if metric == "correlation":
        points -= points.mean(axis=1, keepdims=True)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _search(points: np.ndarray, metric: str) -> tuple[Search, np.ndarray]:
    """The search among ``points``, and an order of them in which it stays within the cache."""
    p = 1 if metric == "manhattan" else 2
    if points.shape[1] > MAX_TREE:
        from sklearn.neighbors import NearestNeighbors

        pairs = NearestNeighbors(p=p, n_jobs=-1).fit(points)
        return lambda asking, k, _: pairs.kneighbors(asking, k), np.arange(len(points))
    from scipy.spatial import KDTree

    tree = KDTree(points, 16, balanced_tree=False)

    def search(asking: np.ndarray, k: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
        workers = -1 if len(asking) >= MIN_THREADED else 1
        distance, neighbor = tree.query(
            asking, range(1, k + 1), p=p, distance_upper_bound=limit, workers=workers
        )
        return 2 * np.arcsin(np.minimum(distance / 2, 1)) if metric == GLOBE else distance, neighbor

    return search, tree.indices


def _nearest_others(points: np.ndarray, k: int, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and positions of, each point's ``k`` nearest besides itself."""
    points = points - points.mean(0)
    search, order = _search(points, metric)
    distance, neighbor = np.empty((len(points), k)), np.empty((len(points), k), np.int32)
    for part in np.split(order, range(BATCH, len(order), BATCH)):
        lengths, found = search(points[part], k + 1, np.inf)
        other = found != part[:, None]
        other[other.all(axis=1), -1] = False  # its own copies have crowded a point out
        distance[part], neighbor[part] = lengths[other].reshape(-1, k), found[other].reshape(-1, k)
    return distance, neighbor


def _within(
    new: np.ndarray, points: np.ndarray, asking: np.ndarray, radius: np.ndarray, metric: str
) -> tuple[np.ndarray, ...]:
    """Each pair of a new point and an old one that has it within ``radius``, and their distance.

    The old points, in the order ``asking``, ask for more of their nearest until one lies outside.
    """
    search, k, found = _search(new, metric)[0], 1, []
    while len(asking):
        k = min(8 * k, len(new))
        distance, neighbor = search(points[asking], k, radius[asking].max())
        inside = distance < radius[asking, None]
        again = inside[:, -1] & (k < len(new))
        i, j = np.nonzero(inside & ~again[:, None])
        found.append((neighbor[i, j], asking[i], distance[i, j]))
        asking = asking[again]
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _weigh(distance: np.ndarray, bandwidth: float, weights: str) -> np.ndarray:
    exponent = 0.5 * (distance / bandwidth) ** 2 * (weights != "binary")
    return np.maximum(np.exp(-exponent), FAINTEST)


def _normalized(w: sp.csr_array, density: np.ndarray, kernel: Kernel) -> sp.csr_array:
    """``w``, which ``"diffusion"`` divides by the ``density`` of its rows and of the vertices."""
    if kernel.weights != "diffusion":
        return w
    product = np.repeat(density, np.diff(w.indptr)) * kernel.density[w.indices]
    return sp.csr_array((w.data / product, w.indices, w.indptr), w.shape)
