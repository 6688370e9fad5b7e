"""Measuring each sensor's level and scale, and standing in for one that is silent. On the host."""

from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np

from jgw import tables
from jgw._core.arrays import real
from jgw._core.outliers import wild
from jgw._core.types import Arrays, Data
from jgw.graph import Graph, components
from jgw.series.learning.codes import drop_wild
from jgw.series.model import Units
from jgw.series.readings import NEARLY_ZERO
from jgw.wavelets.learning.training_signals import harmonic

__all__ = ["read_bounds", "stand_ins", "standardized"]

FEW = 8  # readings, from fewer of which a sensor's scale is taken from its neighbours
ON_ZERO = 0.01  # of its readings, if which are 0 and none less, a sensor has that floor alone
LARGEST = float(np.finfo(np.float32).max)  # a code past it is known as this
LEAST_REACH = 3  # deviations
MAX_GROWTH = 5  # by which a sensor's scale may differ from that of the time that it saw
N_SEASONS = 12  # parts of a table, between which sensors drift against their neighbours
DRIFT_CAUTION = 2.5  # for a drift between two seasons, and for weights that were fitted to one


def standardized(
    graph: Graph, whole: np.ndarray, rows: np.ndarray, bounds: np.ndarray | None
) -> tuple[Units, np.ndarray]:
    """The units of a table, and its ``rows`` as standard values; NaN in a column that tells little.

    Each sensor is measured on those rows, unless it varies only in others.
    """
    x = whole[rows].astype(float).clip(-LARGEST, LARGEST)
    codes = drop_wild(x)
    (offset, scale), count = _moments(x), (x == x).sum(axis=0)
    for i in np.flatnonzero((count < FEW) | (scale == 0)) if len(rows) < len(whole) else ():
        column = whole[:, i : i + 1].astype(float)
        column[wild(column) | np.isin(column, codes)] = np.nan
        (offset[i],), (scale[i],), count[i] = *_moments(column), (column == column).sum()
    few = count < max(min(FEW, np.median(count[count > 0]) / 2), 1)
    measured = ~few & (scale > 0)

    def standard() -> np.ndarray:
        return np.where(measured, x - offset, np.nan) / np.where(measured, scale, 1)

    around = _neighbors_mean(graph, standard())
    offset, scale = _over_all_times(standard(), around, offset, scale)
    doubt = _unseen_drift(standard() - np.nan_to_num(around), x == x)

    # One with too few readings is like its neighbours, as far as other sensors are like theirs.
    sure = np.where(few, np.nan, [offset, scale])
    their_offset, their_scale = _spread_out(graph, sure)
    borrows, lonely = few & (their_scale > 0), few & ~(their_scale > 0) & (count > 0)
    scale = np.where(borrows, np.fmax(their_scale, scale), scale)
    if measured.any():  # with no neighbour to go by, any sensor's scale is a safer guess than none
        scale = np.where(lonely, np.fmax(np.median(scale[measured]), scale), scale)
    beside = _moments(x - scale * np.nan_to_num(around))[0]
    offset = np.where(borrows & (beside == beside), beside, offset)
    offset = np.where(borrows & (count == 0), their_offset, offset)
    constant = ~(scale > 0)
    scale = np.where(constant, 1, scale)
    miss = np.nan_to_num(_moments((sure[:1] - _neighbors_mean(graph, sure[:1])).T)[1])
    doubt = np.hypot(doubt, few * np.where(lonely, 1, miss / scale) / np.sqrt(1 + count))
    doubt = np.where(np.isnan(offset), np.inf, doubt)

    z, lowest = standard(), np.fmin.reduce(x)
    on_zero = (lowest == 0) & ((x == 0).sum(axis=0) > ON_ZERO * count)
    low, high = np.full((2, len(scale)), np.nan) if bounds is None else bounds
    positive = ~(lowest < 0) & ~(lowest < -NEARLY_ZERO * scale).any()
    unsigned = np.stack([positive, on_zero]) & np.isnan(low) & ~(high < 0)
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    limits = np.stack([_in_two(low, np.inf), _in_two(high, -np.inf)])
    reach = np.fmax(np.fmax.reduce(abs(z)), LEAST_REACH)
    fields = (
        _in_two(np.nan_to_num(offset), 0),
        scale,
        constant,
        doubt,
        reach,
        codes,
        limits,
        unsigned,
    )
    return Units._make(fields), z


def stand_ins(graph: Graph, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``z``, with a likely series in each empty column, from which to learn how to fill it.

    That is the mean of its neighbours, plus what another sensor adds to the mean of its own. With
    no neighbours it is white noise.
    """
    silent = np.isnan(z).all(axis=0)
    if not silent.any():
        return z
    around, z = _neighbors_mean(graph, z), z.copy()
    donors = np.flatnonzero(~np.isnan(z - around).all(axis=0))
    like = rng.standard_normal((len(z), silent.sum()))
    if len(donors):
        lent = np.roll((z - around)[:, rng.choice(donors, silent.sum())], len(z) // 2, axis=0)
        like = np.where(np.isnan(around[:, silent]).all(axis=0), like, around[:, silent] + lent)
    z[:, silent] = like
    return z


def read_bounds(labels: Sequence[Hashable], bounds: tuple[Data | None, Data | None]) -> np.ndarray:
    """``(2, n_vertices)`` the user's lower and upper bounds, and NaN where they set none."""
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"bounds is {bounds!r}, but must be a pair, such as (0, 100) or (0, None).")
    found = np.full((2, len(labels)), np.nan)
    for side, bound in zip(found, bounds, strict=True):
        if bound is not None:
            given: Arrays = (
                bound
                if isinstance(bound, Real) or getattr(bound, "ndim", 1) == 0
                else tables.by_columns(labels, bound, "bounds", np.nan)
            )
            side[:] = real(given, "bounds")
    if (found[0] > found[1]).any():
        raise ValueError(f"bounds is {bounds!r}, but the lower must not pass the upper.")
    return found


def _over_all_times(
    z: np.ndarray, around: np.ndarray, offset: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The moments of sensors that saw only some of the time, from their neighbours' mean then."""
    (level, spread), (met, met_spread) = _moments(around), _moments(around + 0 * z)
    met_spread = np.where(met_spread > 0, met_spread, np.nan)
    likeness = np.nan_to_num(_moments(z * (around - met) / met_spread)[0]).clip(0, 1)
    growth = np.nan_to_num(spread / met_spread, nan=1).clip(1 / MAX_GROWTH, MAX_GROWTH)
    moved = likeness * np.nan_to_num((level - met) / met_spread)
    return offset + scale * moved, scale * np.sqrt(1 + likeness**2 * (growth**2 - 1))


def _unseen_drift(departures: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """How far each sensor may have moved from its neighbours in the seasons that it missed."""
    parts = np.array_split(np.arange(len(seen)), min(N_SEASONS, len(seen)))
    slow = _moments(np.array([_moments(departures[part])[0] for part in parts]))[1]
    missed = np.mean([~seen[part].any(axis=0) for part in parts], axis=0)
    usual = np.sqrt(np.nan_to_num(_moments(slow[missed <= np.median(missed), None] ** 2)[0]))
    return DRIFT_CAUTION * usual * missed


def _in_two(values: np.ndarray, towards: float) -> np.ndarray:
    """Two float32 arrays that sum to ``values``, but for a last rounding in the given direction."""
    coarse = values.astype(np.float32)
    rest = np.where(np.isinf(values), 0, np.nan_to_num(values) - np.nan_to_num(coarse))
    fine = rest.astype(np.float32)
    return np.array([coarse, np.where(fine == rest, fine, np.nextafter(fine, towards))], float)


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation; NaN if it is empty, and exactly 0 if it is constant."""
    origin, seen = np.fmin.reduce(x), x == x
    count = np.where(seen.any(axis=0), seen.sum(axis=0), np.nan)
    mean = np.sum(x - origin, axis=0, where=seen) / count
    return origin + mean, np.sqrt(np.sum((x - origin - mean) ** 2, axis=0, where=seen) / count)


def _neighbors_mean(graph: Graph, z: np.ndarray) -> np.ndarray:
    """The weighted mean of the neighbours that have a value, and NaN if none has."""
    weight = (z == z) @ graph.adjacency
    return np.nan_to_num(z) @ graph.adjacency / np.where(weight > 0, weight, np.nan)


def _spread_out(graph: Graph, values: np.ndarray) -> np.ndarray:
    """Each NaN from the values around it; it stays if its component has none."""
    component = components(graph)
    reached = np.bincount(component, values[0] == values[0])[component] > 0
    centre = _moments(values.T)[0][:, None]
    return np.where(reached, centre + harmonic(graph, values - centre), np.nan)
