"""Feature columns freed of their units and offsets, without filling in sparse ones."""

import numpy as np
import scipy.sparse as sp

from jgw._core.outliers import wild

__all__ = ["standardized"]

BULK = 0.9  # the quantile of a column's departures that is its unit; the median would inflate noise
TAIL = 8  # median departures, the most that the unit may be, in case over a tenth are wild
BOUND = 2  # units, or 3.3 deviations of a normal column: an outlier counts for no more
ABSURD = 100  # times the bulk; a wild cell any nearer may be the mark of a rare class
ROUNDING = 4 * np.finfo(float).eps  # of a column's median; a smaller departure is none


def standardized(features: sp.csr_array) -> sp.csc_array:
    """Departures from each column's median, in units of a large one of those that are not zero.

    They are clipped to ``±BOUND``, and NaN and absurd cells become zero. A column that is mostly
    zeros keeps them, so the entries at most double, and a sparse 0/1 column stays as it is.
    """
    x = sp.csc_array(features)
    x.sum_duplicates()
    columns = [
        _column(x.indices[start:stop], x.data[start:stop], x.shape[0])
        for start, stop in zip(x.indptr[:-1], x.indptr[1:], strict=True)
    ]
    rows, values = zip(*columns, strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    return sp.csc_array((np.concatenate(values), np.concatenate(rows), starts), shape=x.shape)


def _column(rows: np.ndarray, values: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and values of one standardised column of length ``n``, from those of the raw one."""
    centre = 0.0
    if 2 * len(rows) >= n:  # the median may not be zero
        rows, values = np.arange(n), np.bincount(rows, values, n)
        known = values[~np.isnan(values)]
        centre = float(np.median(known)) if len(known) else 0.0
    departs = abs(values - centre) > ROUNDING * abs(centre)
    rows, values = rows[departs], values[departs] - centre
    if not len(rows):
        return rows, values
    middle, bulk = np.quantile(abs(values), [0.5, BULK], method="lower")
    if (absurd := abs(values) > ABSURD * bulk).any():
        values[absurd & wild(values[:, None])[:, 0]] = 0
    return rows, np.clip(values / min(bulk, TAIL * middle), -BOUND, BOUND)
