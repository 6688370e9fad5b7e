"""Measuring each sensor's level and scale, and standing in for one that is silent. On the host."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from jgw import tables
from jgw._core.arrays import real
from jgw._core.outliers import MIN_VALUES, wild
from jgw._core.types import Data
from jgw.graph import Graph, components
from jgw.series.model import Units
from jgw.wavelets.learning.training_signals import harmonic

__all__ = ["read_bounds", "stand_ins", "standardized"]

N_CODES = 4  # the commonest wild values, that are known again in later tables
FEW = 8  # readings, from fewer of which a sensor's scale is taken from its neighbours
ON_ZERO = 0.01  # of its readings, if which are 0 and none less, a sensor has that floor alone
LEAST_REACH = 3  # deviations


def standardized(
    graph: Graph, whole: np.ndarray, rows: np.ndarray, bounds: np.ndarray | None
) -> tuple[Units, np.ndarray]:
    """The units of a table, and its ``rows`` as standard values; NaN in a column that tells little.

    Each sensor is measured on those rows, unless it has readings only in others.
    """
    x = whole[rows].astype(float)
    codes = _drop_wild(x)
    count = (x == x).sum(axis=0)
    offset, scale = _moments(x)
    for i in np.flatnonzero((count < FEW) | (scale == 0)) if len(rows) < len(whole) else ():
        column = whole[:, i : i + 1].astype(float)
        column[wild(column) | np.isin(column, codes)] = np.nan
        (offset[i],), (scale[i],), count[i] = *_moments(column), (column == column).sum()
    few = count < max(min(FEW, np.median(count[count > 0]) / 2), 1)
    constant, measured = ~few & (scale == 0), ~few & (scale > 0)

    # A sensor that saw only a part of the time is brought to the whole, by its neighbours.
    z = np.where(measured, (x - offset) / np.where(measured, scale, 1), np.nan)
    around = _neighbors_mean(graph, z)
    (level, spread), (met, met_spread) = _moments(around), _moments(around + 0 * z)
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.nan_to_num(_moments(z * (around - met) / met_spread)[0]).clip(0, 1)
        growth = np.nan_to_num(spread / met_spread, nan=1).clip(0.2, 5)
        offset -= scale * likeness * np.nan_to_num((met - level) / met_spread, posinf=0, neginf=0)
    scale *= np.sqrt(1 + likeness**2 * (growth**2 - 1))

    # One with too few readings is like its neighbours, as far as other sensors are like theirs.
    guessed_offset, guessed_scale = _spread_out(graph, np.where(few, np.nan, [offset, scale]))
    miss = (
        np.where(few, np.nan, offset) - _neighbors_mean(graph, np.where(few, np.nan, [offset]))[0]
    )
    lonely = few & ~(guessed_scale > 0)
    constant |= lonely & ~(scale > 0)
    borrowed = few & ~lonely
    own_scale, scale = np.nan_to_num(scale), np.where(borrowed, guessed_scale, scale)
    seen_offset = _moments(x - scale * np.nan_to_num(around))[0]
    offset = np.where(
        borrowed,
        np.where(
            count > 0,
            np.fmax(seen_offset, np.where(np.isnan(seen_offset), offset, -np.inf)),
            guessed_offset,
        ),
        offset,
    )
    scale = np.where(constant, 1, np.fmax(scale, own_scale))
    usual_miss = np.sqrt(np.nan_to_num(_moments(miss[:, None] ** 2)[0]))
    doubt = np.where(
        borrowed & (count == 0), usual_miss / scale, few / np.sqrt(np.maximum(count, 1))
    )

    z = np.where(measured, (x - offset) / scale, np.nan)
    lowest = np.fmin.reduce(x)
    floored = (lowest == 0) & ((x == 0).sum(axis=0) > ON_ZERO * count)
    doubt = np.where(np.isnan(offset), np.inf, np.where(constant & ~few, 0, doubt))
    offset = np.nan_to_num(offset)
    coarse = offset.astype(np.float32)
    units = Units(
        offset=np.stack([coarse, offset - coarse]),
        scale=scale,
        constant=constant,
        doubt=doubt,
        reach=np.fmax(np.fmax.reduce(abs(z)), LEAST_REACH),
        codes=codes,
        bounds=np.outer([-np.inf, np.inf], np.ones(len(scale))) if bounds is None else bounds,
        unsigned=np.stack([np.full(len(scale), not (lowest < 0).any()), floored])
        & (bounds is None),
    )
    return units, z


def stand_ins(graph: Graph, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``z``, with a likely series in each empty column, from which to learn how to fill it.

    That is the mean of its neighbours, plus what another sensor adds to the mean of its own.
    """
    silent = np.isnan(z).all(axis=0)
    if not silent.any():
        return z
    around = _neighbors_mean(graph, z)
    donors = np.flatnonzero(~np.isnan(z - around).all(axis=0))
    noise = rng.standard_normal((len(z), silent.sum()))
    if len(donors):
        given = np.roll((z - around)[:, rng.choice(donors, silent.sum())], len(z) // 2, axis=0)
        placed = ~np.isnan(around[:, silent]).all(axis=0)
        noise = np.where(placed, given, noise)
    filled = z.copy()
    placed = ~np.isnan(around[:, silent]).all(axis=0)
    filled[:, silent] = np.where(placed, around[:, silent], 0) + noise
    return filled


def read_bounds(labels: Sequence[Hashable], bounds: tuple[Data | None, Data | None]) -> np.ndarray:
    """``(2, n_vertices)`` the user's lower and upper bounds."""
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"bounds is {bounds!r}, but must be a pair, such as (0, 100) or (0, None).")
    found = np.outer([-np.inf, np.inf], np.ones(len(labels)))
    for side, bound in zip(found, bounds, strict=True):
        if bound is not None:
            given = (
                bound
                if np.ndim(bound) == 0 and not isinstance(bound, Mapping)
                else tables.by_columns(labels, bound, "bounds", np.nan)
            )
            np.copyto(side, given := real(given, "bounds"), where=~np.isnan(given))
    if (found[0] > found[1]).any():
        raise ValueError(f"bounds is {bounds!r}, but the lower must not pass the upper.")
    return found


def _drop_wild(x: np.ndarray) -> np.ndarray:
    """Put NaN for the wild readings of ``x``, and give the commonest values among them."""
    dropped = []
    for find in (_far_codes, _far_codes, wild):  # a column may have two codes on one side
        mask = find(x)
        dropped.append(x[mask])
        x[mask] = np.nan
    values, counts = np.unique(np.concatenate(dropped), return_counts=True)
    lowest, highest = np.fmin.reduce(x), np.fmax.reduce(x)
    live = lowest < highest
    foreign = [not (live & (lowest <= v) & (v <= highest)).any() for v in values[counts > 1]]
    codes = values[counts > 1][np.argsort(-counts[counts > 1] * np.array(foreign, int))]
    codes = codes[: min(N_CODES, sum(foreign))]
    x[np.isin(x, codes)] = np.nan
    return np.pad(codes, (0, N_CODES - len(codes)), constant_values=np.nan)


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
