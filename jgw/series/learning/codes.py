"""Values that stand for a gap, such as -9999, however many of them there are. Runs on the host."""

import numpy as np

from jgw._core.outliers import MIN_VALUES, wild

__all__ = ["drop_wild"]

N_CODES = 4  # the commonest wild values, that are known again in later tables
KNOWN = (99.9, 999, 999.9, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535)  # of either sign
HUGE = 1e19  # as are the fill values of NetCDF and GDAL


def drop_wild(x: np.ndarray) -> np.ndarray:
    """Put NaN for the wild readings of ``x``, and give the commonest values among them."""
    dropped = []
    # `_far_codes` runs twice, as a column may have two codes on one side.
    for find in _dead, _sole_negative, _far_codes, _far_codes, wild:
        mask = find(x)
        dropped.append(x[mask])
        x[mask] = np.nan
    values, counts = np.unique(np.concatenate(dropped), return_counts=True)
    lowest, highest = np.fmin.reduce(x), np.fmax.reduce(x)
    live, counts = lowest < highest, np.where(values == 0, 0, counts)  # 0 may be a machine at rest
    foreign = [not (live & (lowest <= v) & (v <= highest)).any() for v in values[counts > 1]]
    codes = values[counts > 1][np.argsort(-counts[counts > 1] * np.array(foreign, int))]
    codes = codes[: min(N_CODES, sum(foreign))]
    x[np.isin(x, codes)] = np.nan
    return np.pad(codes, (0, N_CODES - len(codes)), constant_values=np.nan)


def _dead(x: np.ndarray) -> np.ndarray:
    """The readings of sensors that send nothing but a well-known code."""
    only = np.where(np.fmin.reduce(x) == np.fmax.reduce(x), abs(np.fmin.reduce(x)), 0)
    return (x == x) & ((only > HUGE) | np.isclose(only[:, None], KNOWN, 1e-6).any(axis=1))


def _sole_negative(x: np.ndarray) -> np.ndarray:
    """A table's one negative value, such as -1 or -99, if it is no mere end of the others' tail."""
    if not (negative := x < 0).any() or np.ptp(x[negative]) > 0:
        return np.zeros_like(negative)
    values, counts = np.unique(x[x == x], return_counts=True)
    apart = len(values) > MIN_VALUES and values[1] - values[0] > values[MIN_VALUES] - values[1]
    common = len(values) > MIN_VALUES and counts[0] > counts[1:3].sum()
    return negative & (counts[0] > 2) & (apart or common)


def _far_codes(x: np.ndarray) -> np.ndarray:
    """A sensor's extreme, however common, if it lies further from the rest than they span.

    The rest must take many values, and the extreme must not be 0, which is how a machine rests.
    """
    ordered = np.sort(x, axis=0)
    varied = (np.diff(ordered, axis=0) > 0).sum(axis=0) > MIN_VALUES
    inner = np.where((x > ordered[0]) & (x < np.fmax.reduce(x)), x, np.nan)
    low, high = np.fmin.reduce(inner), np.fmax.reduce(inner)
    far = varied & (x != 0) & ((x < 2 * low - high) | (x > 2 * high - low))
    return far & (far.sum(axis=0) > 2)
