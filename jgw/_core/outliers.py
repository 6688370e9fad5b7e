"""Wild readings in training data, such as a 9999.9 that stands for a gap. Runs on the host.

A heavy tail thins out gradually. What is wild stands apart, beyond a wide stretch with no reading
in it. So size alone never makes a reading wild, and neither does a column's unit or offset.
"""

import numpy as np

__all__ = ["typical", "wild"]

BULK = 0.9  # of a column's readings, that are taken to be sound
FAR = 5  # spreads from its column's centre, within which no reading is wild
GAP = 4  # the ratio of two successive distances that parts the wild from the rest
MIN_ROWS = 12  # with fewer, columns are not told apart
MAX_ROWS = 1024  # that measure a column
MIN_VALUES = 16  # distinct ones, beside which an extreme that repeats is a code and not a level


def typical(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and the distance from it that holds its bulk; NaN if it is empty."""
    rows = np.sort(values[:: -(-len(values) // MAX_ROWS)], axis=0)  # NaN last
    last, columns = np.maximum((rows == rows).sum(axis=0) - 1, 0), np.arange(rows.shape[1])
    centre = (rows[last // 2, columns] + rows[(last + 1) // 2, columns]) / 2
    return centre, np.sort(abs(rows - centre), axis=0)[(BULK * last).astype(int), columns]


def wild(values: np.ndarray) -> np.ndarray:
    """A mask of the wild readings among ``(n_rows, n_columns)`` finite values or NaN."""
    if values.size == 0:
        return np.zeros(values.shape, bool)
    centre, spread = typical(values if len(values) >= MIN_ROWS else values.reshape(-1, 1))
    distance = abs(values - centre)
    far = distance > FAR * spread
    if not far.any():
        return far
    in_spreads = distance / np.where(spread > 0, spread, np.inf)
    return far & (_apart(distance) | _apart(in_spreads)) | _codes(values, far)


def _apart(distance: np.ndarray) -> np.ndarray:
    """Whether each distance lies beyond the first gap in the upper half of them."""
    ordered = np.sort(distance[distance > 0])
    tail = ordered[len(ordered) // 2 :]
    gaps = np.flatnonzero(tail[1:] > GAP * tail[:-1])
    return distance > (tail[gaps[0]] if len(gaps) else np.inf)


def _codes(values: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Whether each value is an extreme that repeats, well outside the rest, and mostly far."""
    distinct, counts = np.unique(values[values == values], return_counts=True)
    found = np.zeros(values.shape, bool)
    if len(distinct) > MIN_VALUES:
        for end, inner in (0, 1), (-1, -2):
            if (
                counts[end] > 2
                and abs(distinct[end] - distinct[inner]) > (distinct[-2] - distinct[1]) / 2
            ):
                cells = values == distinct[end]
                found |= cells & (far[cells].mean() > 0.5)
    return found
