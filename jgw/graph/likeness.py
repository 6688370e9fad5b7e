"""Which sensors move alike: the correlations of their changes from row to row.

Changes, unlike levels, are little affected by a season or a trend that all sensors share, and
where rows are unrelated in time they correlate just as the levels do.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from jgw.graph.neighbors import neighbor_matrix

__all__ = ["alike"]

MAX_EXACT = 2048  # sensors, up to which every pair is compared
MIN_ROWS = 2048  # that a long table is cut to, which measure a correlation to about 0.02
RUN = 16  # consecutive rows in each piece of that sample
BLOCK = 2**20  # cells that are cleaned at once
CLIP = 5  # typical changes, so that no spike decides a correlation
FEW = 0.2  # of a sensor's readings; if fewer follow another directly, changes span its gaps
DOUBT = 8  # changes in common, at which a correlation counts half

LEAF = 256  # sensors that the search compares with each other at once
ROUNDS = 20  # of the search, each with other leaves
SKETCH = 32  # random projections of a sensor's changes, by which it is placed in a leaf
SMOOTHING = 2  # times that a sketch is averaged over the neighbours found so far
TRUSTED = 8  # of those neighbours, the best


def alike(values: np.ndarray, k: int, *, either_way: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each sensor's ``k`` most positively correlated others, best first.

    A pair is compared over the ``m`` changes that both have, and its correlation is shrunk by
    ``m / (m + 8)``. Past 2,048 sensors the search is approximate, and takes linear time but for a
    logarithm. The result is the same on every run.

    Args:
        values: ``(n_times, n_sensors)`` floats in time order, with NaN for gaps.
        k: the number of others.
        either_way: count a negative correlation by its size too.

    Returns:
        Their positions and their correlations, each ``(n_sensors, k)``. Where there are too few,
        a sensor's own position fills the rest, with correlation 0.

    >>> alike(np.array([[0, 9, 1.0], [1, 8, 3], [0, 9, 1], [2, 7, 5]]), 1)[0].tolist()
    [[2], [1], [0]]
    """
    n, kept = values.shape[1], max(k, TRUSTED)
    changes, seen = _changes(values)
    own = np.arange(n)[:, None]
    index, score = np.repeat(own, kept, axis=1), np.zeros((n, kept), np.float32)
    moving = np.flatnonzero(changes.any(axis=1))
    exact, rng = len(moving) <= MAX_EXACT, np.random.default_rng(0)
    for _ in range(1 if exact else ROUNDS):
        leaves = [moving] if exact else _leaves(_sketch(changes, index, score, rng), moving)
        for leaf in filter(len, leaves):
            fresh = _correlations(changes[leaf], seen[leaf])
            fresh = abs(fresh) if either_way else fresh
            index[leaf], score[leaf] = _best(index[leaf], score[leaf], leaf, fresh)
    return np.where(score > 0, index, own)[:, :k], score[:, :k].astype(float)


def _changes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(n_sensors, n_rows)`` standardised changes, with 0 for a gap, and where there is none."""
    rows, n = _sample(*values.shape), values.shape[1]
    changes, seen = np.zeros((n, len(rows)), np.float32), np.zeros((n, len(rows)), bool)
    if len(rows) > 1:
        width = max(BLOCK // len(rows), 1)
        for part in (slice(i, i + width) for i in range(0, n, width)):
            readings = _without_codes(np.array(values[rows, part].T, float, order="C"))
            changes[part], seen[part] = _standardised(_differences(readings, rows))
    return changes, seen


def _sample(n_times: int, n_sensors: int) -> np.ndarray:
    """Every row, or else runs from all over the table, spaced so as to fall in with no cycle."""
    n_runs = max(MIN_ROWS, MIN_ROWS * MAX_EXACT**2 // max(n_sensors, 1) ** 2) // RUN
    if n_times <= n_runs * RUN:
        return np.arange(n_times)
    edges = np.arange(n_runs + 1) * n_times // n_runs
    starts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - RUN, endpoint=True)
    return (starts[:, None] + np.arange(RUN)).ravel()


def _without_codes(readings: np.ndarray) -> np.ndarray:
    """NaN for a sensor's extreme, however common, if it lies further from the rest than they span.

    Sensors that fail together write their -9999 together, which is no sign that they are alike.
    """

    def ends(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.fmin.reduce(rows, 1, keepdims=True), np.fmax.reduce(rows, 1, keepdims=True)

    least, most = ends(readings)
    low, high = ends(np.where((readings > least) & (readings < most), readings, np.nan))
    span = np.where(high > low, high - low, np.inf)
    return np.where((readings < low - span) | (readings > high + span), np.nan, readings)


def _differences(readings: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each reading less that of the row before; for a sensor that skips rows, less its last."""
    steps = np.diff(readings, prepend=np.nan)
    steps[:, 1:][:, np.diff(rows) > 1] = np.nan
    read = ~np.isnan(readings)
    for sensor in np.flatnonzero((~np.isnan(steps)).sum(axis=1) < FEW * read.sum(axis=1)):
        at = np.flatnonzero(read[sensor])
        steps[sensor, at[1:]] = np.diff(readings[sensor, at]) / np.sqrt(np.diff(rows[at]))
    return steps


def _standardised(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Changes in units of the median one that is not zero, clipped and centred, and their mask."""
    seen = ~np.isnan(steps)
    steps = np.where(seen, steps, 0)
    sizes = np.sort(abs(steps), axis=1)
    middle = -1 - np.count_nonzero(sizes, axis=1, keepdims=True) // 2
    typical = np.take_along_axis(sizes, middle, axis=1)
    steps = np.clip(steps / np.where(typical > 0, typical, 1), -CLIP, CLIP)
    mean = steps.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    return (steps - mean) * seen, seen


def _correlations(changes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The shrunk correlation of each pair over the rows that both have; 0 on the diagonal."""
    mask = seen.astype(np.float32)
    energy, common = np.square(changes) @ mask.T, mask @ mask.T
    scale = np.sqrt(energy * energy.T)
    found = changes @ changes.T / np.where(scale > 0, scale, np.inf) * common / (common + DOUBT)
    np.fill_diagonal(found, 0)
    return found


def _best(
    index: np.ndarray, score: np.ndarray, leaf: np.ndarray, fresh: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of the neighbours so far and of the ascending ``leaf``, each of them once."""
    k = index.shape[1]
    again = leaf[np.searchsorted(leaf, index) % len(leaf)] == index
    scores = np.hstack([np.where(again, 0, score), fresh])
    top = np.argpartition(-scores, k - 1, axis=1)[:, :k]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
    candidates = np.hstack([index, np.broadcast_to(leaf, fresh.shape)])
    return np.take_along_axis(candidates, top, 1), np.take_along_axis(scores, top, 1)


def _sketch(
    changes: np.ndarray, index: np.ndarray, score: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A point for each sensor, near those of its neighbours and of their neighbours."""
    n = len(changes)
    points = changes @ rng.standard_normal((changes.shape[1], SKETCH), np.float32)
    links = neighbor_matrix(index[:, :TRUSTED], score[:, :TRUSTED] ** 2)
    links = links + links.T + 1e-6 * sp.eye_array(n)  # a sensor with no neighbour yet stays put
    for _ in range(SMOOTHING):
        points = links @ points
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return points


def _leaves(points: np.ndarray, sensors: np.ndarray) -> Iterator[np.ndarray]:
    """``sensors`` in groups of at most `LEAF`, by halving their points along the widest axis."""
    if len(sensors) <= LEAF:
        yield np.sort(sensors)
        return
    centred = points[sensors] - points[sensors].mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    for half in np.array_split(sensors[np.argsort(centred @ axis)], 2):
        yield from _leaves(points, half)
