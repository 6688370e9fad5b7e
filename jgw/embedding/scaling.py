"""Feature columns freed of their units and offsets, without filling in sparse ones."""

import numpy as np
import scipy.sparse as sp

from jgw._core.outliers import GAP, wild
from jgw._core.types import Array
from jgw.embedding.rows import numpy_for

__all__ = ["in_units", "measure", "packed", "standardized", "unpacked"]

BULK = 0.9  # the quantile of a column's departures that is its unit; the median would inflate noise
TAIL = 8  # median departures, the most that the unit may be, in case over a tenth are wild
BOUND = 2  # units, or 3.3 deviations of a normal column: an outlier counts for no more
ABSURD = 100  # times the bulk; a wild cell any nearer may be the mark of a rare class
ROUNDING = 4 * np.finfo(float).eps  # of a column's median; a smaller departure is none
SLACK = 1e-6  # of the least absurd departure, so that it is still absurd after rounding


def measure(features: sp.csr_array) -> np.ndarray:
    """``(4, n_features)`` each column's median and unit, and the least and most sound departures.

    The unit is a large one of the departures from the median that are not zero. A column that
    never varies has no sound departure.
    """
    x = sp.csc_array(features)
    return np.transpose([_column(part, x.shape[0]) for part in np.split(x.data, x.indptr[1:-1])])


def standardized(features: sp.csr_array, scaling: np.ndarray) -> sp.csr_array:
    """The departures from the medians of `measure`, `in_units`.

    A column that is mostly zeros keeps them, so the entries at most double, and a sparse 0/1 column
    stays as it is.
    """
    x = features - sp.csr_array(np.ones((features.shape[0], 1))) @ sp.csr_array(scaling[:1])
    x.data[~_departs(x.data, scaling[0, x.indices])] = 0
    x.eliminate_zeros()
    x.data = in_units(x.data, scaling[:, x.indices])
    return x


def in_units(departures: Array, scaling: Array) -> Array:
    """Departures in their columns' units, clipped to ``±BOUND``. NaN and absurd ones are zero."""
    xp, (_, unit, low, high) = numpy_for(departures, scaling), scaling
    sound = (low < departures) & (departures < high)
    return xp.clip(xp.where(sound, departures, 0) / unit, -BOUND, BOUND)


def packed(values: Array | float) -> np.ndarray:
    """Numbers in the user's units, as three that float32 holds: 14 digits, and any exponent."""
    mantissa, exponent = np.frexp(values)
    leading = mantissa.astype(np.float32)
    return np.stack([leading, mantissa - leading, exponent])


def unpacked(parts: Array) -> Array:
    """The numbers that were `packed`, in float64 unless they are traced."""
    xp = numpy_for(parts)
    parts = xp.asarray(parts, float)
    return xp.ldexp(parts[0] + parts[1], parts[2].astype(int))


def _departs(departures: np.ndarray, centre: np.ndarray | float) -> np.ndarray:
    return abs(departures) > ROUNDING * np.abs(centre)


def _column(values: np.ndarray, n: int) -> tuple[float, ...]:
    """`measure` of a column of length ``n`` that is zero but for ``values``."""
    centre = 0.0
    if 2 * len(values) >= n:  # the median may not be zero
        values = np.pad(values, (0, n - len(values)))
        known = values[~np.isnan(values)]
        centre = float(np.median(known)) if len(known) else 0.0
    values = (values - centre)[_departs(values - centre, centre)]
    if not len(values):
        return centre, 1, 0, 0
    middle, bulk = np.quantile(abs(values), [0.5, BULK], method="lower")
    if (absurd := abs(values) > ABSURD * bulk).any():
        absurd &= wild(values[:, None])[:, 0]
    apart = max(ABSURD * bulk, GAP * abs(values[~absurd]).max())  # where a new cell would be absurd
    low, high = (
        (1 - SLACK) * abs(values[absurd & side]).min(initial=apart)
        for side in (values < 0, values > 0)
    )
    return centre, min(bulk, TAIL * middle), -low, high
