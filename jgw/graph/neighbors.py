"""The search for nearest neighbours under each metric, and the weights of their edges."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from jgw._core.checks import first, one_of, whole
from jgw.graph.core import Kernel

if TYPE_CHECKING:
    from sklearn.neighbors import NearestNeighbors

__all__ = ["GLOBE", "METRICS", "join", "join_new", "neighbor_matrix"]

METRICS = ("euclidean", "manhattan", "cosine", "correlation")
GLOBE = "great_circle"  # the metric of longitudes and latitudes
FAINTEST = 1e-12  # of the Gaussian weights, so that an outlier keeps its edges
TIE = 1e-9  # of a radius: a new point that is no nearer than this displaces no neighbour


def join(points: np.ndarray, k: int, metric: str, weights: str) -> tuple[sp.csr_array, Kernel]:
    """The weights from each point to its ``k`` nearest others, and the rule that gave them."""
    one_of(weights, "weights", ["gaussian", "diffusion", "binary"])
    n = len(points)
    k = whole(k, "k", 1, n - 1, hint=f"each of {n} points has only so many others")
    placed = _placed(points, metric)
    distance, neighbor = _nearest(_search(placed - placed.mean(0), metric), None, k, metric)
    bandwidth = float(distance.mean() or 1)
    w = neighbor_matrix(neighbor, _weigh(distance, bandwidth, weights))
    density = w.maximum(w.T).sum(axis=1)
    kernel = Kernel(k, metric, weights, bandwidth, distance[:, -1].copy(), density, None)
    return _normalized(w, density, kernel), kernel


def join_new(kernel: Kernel, points: np.ndarray, new: np.ndarray) -> sp.csr_array:
    """``(n_new, n_points)`` the weights that ``kernel`` gives, for each new point on its own."""
    shape, metric = (len(new), len(points)), kernel.metric
    if not len(new):
        return sp.csr_array(shape)
    points, new = _placed(points, metric), _placed(new, metric)
    points, new = points - points.mean(0), new - points.mean(0)
    distance, neighbor = _nearest(_search(points, metric), new, min(kernel.k, len(points)), metric)
    w = neighbor_matrix(neighbor, _weigh(distance, kernel.bandwidth, kernel.weights), len(points))
    rows, columns, distance = _within(new, points, (1 - TIE) * kernel.radius, metric)
    values = _weigh(distance, kernel.bandwidth, kernel.weights)
    w = w.maximum(sp.csr_array((values, (rows, columns)), shape))
    return _normalized(w, w.sum(axis=1), kernel).sorted_indices()


def neighbor_matrix(neighbor: np.ndarray, values: np.ndarray, width: int = 0) -> sp.csr_array:
    """The matrix, by default square, with ``values[i]`` in row ``i``, columns ``neighbor[i]``."""
    n, k = neighbor.shape
    entries = (values.flatten(), neighbor.flatten(), k * np.arange(n + 1))
    return sp.csr_array(entries, shape=(n, width or n))


def _placed(points: np.ndarray, metric: str) -> np.ndarray:
    """Points as they are searched: on the unit sphere, if only their directions count."""
    if (i := first(~np.isfinite(points).all(axis=1))) is not None:
        raise ValueError(f"point {i} has a NaN or infinite coordinate; drop it or fill it in.")
    if metric == GLOBE:
        lon, lat = np.radians(points).T
        return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    if metric not in ("cosine", "correlation"):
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


def _search(points: np.ndarray, metric: str) -> "NearestNeighbors":
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(p=1 if metric == "manhattan" else 2, n_jobs=-1).fit(points)


def _nearest(
    search: "NearestNeighbors", points: np.ndarray | None, k: int, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and positions of, the ``k`` nearest; without ``points``, among its own."""
    distance, neighbor = search.kneighbors(points, k)
    return 2 * np.arcsin(np.minimum(distance / 2, 1)) if metric == GLOBE else distance, neighbor


def _within(
    new: np.ndarray, points: np.ndarray, radius: np.ndarray, metric: str
) -> tuple[np.ndarray, ...]:
    """Each pair of a new point and an old one that has it within ``radius``, and their distance.

    An old point asks for more of its nearest until one of them lies outside.
    """
    search, asking, k, found = _search(new, metric), np.arange(len(points)), 1, []
    while len(asking):
        k = min(8 * k, len(new))
        distance, neighbor = _nearest(search, points[asking], k, metric)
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
    return sp.diags_array(1 / density) @ w @ sp.diags_array(1 / kernel.density)
