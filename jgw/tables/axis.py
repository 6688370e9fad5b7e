"""Which of a table's index and columns make its time axis."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import numpy as np

from jgw._core.arrays import real
from jgw.tables.grids import DAY, Grid, find_grid, show
from jgw.tables.sheets import Column
from jgw.tables.times import (
    PARTS,
    Moments,
    from_digits,
    from_parts,
    holds_clock,
    holds_dates,
    is_time_name,
    read_clock,
    read_dates,
)

__all__ = ["counts_time", "find_axis"]

CALENDAR = {*PARTS, "quarter", "week", "weekday", "dayofweek", "dayofyear", "doy"}

# Headers of row numbers: those that pandas, polars and pyarrow leave, and the usual ones.
_COUNTER = re.compile(r"|unnamed: \d+|index|level_\d+|__index_level_\d+__|row|(time_?)?step")


def counts_time(column: Column) -> bool:
    """Whether a column's header says that its numbers tell the time or count the rows."""
    header, column = _header(column), _as_numbers(column)
    if header in CALENDAR or _COUNTER.fullmatch(header):
        given = column.values[column.values == column.values]
        return column.values.dtype.kind in "iuf" and bool((given == np.round(given)).all())
    return column.values.dtype.kind in "iuf" and is_time_name(header)


def find_axis(index: Sequence[Column], others: Sequence[Column], n_rows: int, name: str) -> Grid:
    """The grid of a table's rows, from its index and from the columns that are not sensors.

    Dates come first, those of the index before any column. Then come durations and numbers whose
    header says that they are times, and last mere row numbers, which are used only if they fit.
    """
    index, others = list(map(_as_numbers, index)), list(map(_as_numbers, others))
    both = [column for column in (*index, *others) if _has_any(column.values)]
    parts = {_header(c): c.values for c in both if _header(c) in PARTS and counts_time(c)}
    spelled = [Column(c.name, from_digits(c.values)) if _is_timed(c) else c for c in both]
    dated = [column for column in spelled if holds_dates(column.values)]
    in_index = [column for column in dated if any(column.name == each.name for each in index)]
    if not dated and {"year", "month"} <= set(parts):
        dated = [Column(", ".join(parts), from_parts(None, parts))]
    if dated:
        return _agreed(in_index or dated, both, parts, name)

    timed = [c for c in both if _is_duration(c.values)] or [c for c in both if _is_timed(c)]
    if timed := timed or [c for c in both if _header(c) == "year" and counts_time(c)]:
        return _agreed(timed, [], {}, name)
    numbered = [column for column in (*others, *index) if counts_time(column)]
    grids = map(_by_number, (*numbered, *(index if len(index) == 1 else ())))
    return next(filter(None, grids), Grid(None, None, np.arange(n_rows)))


def _by_number(column: Column) -> Grid | None:
    """The grid of row numbers, if they have one and say more than the order of the rows does."""
    numbers = column.values
    if numbers.dtype.kind not in "iuf" or (numbers == np.arange(len(numbers))).all():
        return None
    if _header(column) in CALENDAR and (numbers[1:] < numbers[:-1]).any():
        return None  # such as hours that pass midnight
    with suppress(ValueError):
        grid = find_grid(from_digits(numbers), "")
        if grid.rows.min() >= 0 and grid.times is not None:
            return grid if grid.times.dtype.kind == "M" else grid._replace(step=None)
    return None


def _as_numbers(column: Column) -> Column:
    """A column that is headed as a time, with numbers for any text that spells them."""
    if column.values.dtype == object and (is_time_name(column.name) or _header(column) in CALENDAR):
        with suppress(TypeError):
            if any(isinstance(cell, str) for cell in column.values):
                return Column(column.name, real(column.values, ""))
    return column


def _header(column: Column) -> str:
    return str(column.name).strip().lower()


def _has_any(values: np.ndarray) -> bool:
    return any(cell is not None and cell == cell for cell in values)


def _is_timed(column: Column) -> bool:
    return column.values.dtype.kind in "iuf" and is_time_name(column.name)


def _is_duration(values: np.ndarray) -> bool:
    kinds = timedelta | np.timedelta64
    return values.dtype.kind in "mO" and all(isinstance(x, kinds | None) for x in values[:100])


def _agreed(
    candidates: list[Column], beside: list[Column], parts: dict[str, np.ndarray], name: str
) -> Grid:
    """The one grid of the candidates that have any. A date such as that of a download has none."""
    found, errors = [], []
    for column in candidates:
        what = f"the time axis of {name}" + ("" if column.name is None else f" ({column.name!r})")
        try:
            found.append((column.name, _best(_readings(column, beside, parts, what), what)))
        except ValueError as error:
            errors.append((len(set(column.values)), error))
    if not found:
        raise max(errors, key=lambda pair: pair[0])[1]  # of the column with the most times
    for other, grid in found[1:]:
        if (grid.rows != found[0][1].rows).any():
            raise ValueError(
                f"{name} has two columns of times, {found[0][0]!r} and {other!r}, that place its "
                "rows differently; drop one, or make the right one the index."
            )
    return found[0][1]


def _readings(
    column: Column, beside: list[Column], parts: dict[str, np.ndarray], what: str
) -> list[Moments]:
    """What a column may mean. Days that repeat take their time of day from a column ``beside``."""
    if _is_duration(column.values):
        return [Moments(column.values.astype("m8[ns]"))]
    if column.values.dtype.kind in "iuf":
        return [Moments(column.values)]
    readings = read_dates(column.values, what)
    days = readings[0].times[~np.isnat(readings[0].times)]
    if len(np.unique(days)) == len(days) or (days != days.astype("M8[D]")).any():
        return readings
    for key, values in beside:
        if holds_clock(values) or _is_duration(values):
            clock = values if _is_duration(values) else read_clock(values, f"{key!r}, in {what},")
            return [Moments(each.times + clock.astype("m8[us]")) for each in readings]
    within = {part: parts[part] for part in parts.keys() & {"hour", "minute", "second"}}
    return [Moments(from_parts(each.times, within)) for each in readings] if within else readings


def _best(readings: list[Moments], what: str) -> Grid:
    """The grid of the reading that leaves the fewest rows absent."""
    grids, errors = [], []
    for moments in readings:
        try:
            grids.append(_in_zone(moments, what))
        except ValueError as error:
            errors.append(error)
    if not grids:
        spans = [np.nanmax(each.times) - np.nanmin(each.times) for each in readings]
        raise errors[int(np.argmin(spans))]
    grids.sort(key=lambda grid: grid.rows.max())
    if len(grids) > 1 and grids[0].rows.max() == grids[1].rows.max():
        a, b = (each.times for each in readings)
        if len(differ := np.flatnonzero((a != b) & ~np.isnat(a))):
            raise ValueError(
                f"{what} is ambiguous: row {differ[0]} may be {show(a[differ[0]])} or "
                f"{show(b[differ[0]])}, and both readings are regular. Convert the text to dates "
                "first, as with pandas.to_datetime(text, dayfirst=True)."
            )
    return grids[0]


def _in_zone(moments: Moments, what: str) -> Grid:
    """Steps of a day or more follow the wall clock, and shorter ones UTC, if either fits."""
    if moments.utc is None:
        return find_grid(moments.times, what)
    wall = None
    with suppress(ValueError):
        wall = find_grid(moments.times, what)
    if wall is not None and wall.times is not None and (np.diff(wall.times) >= DAY).all():
        return wall
    try:
        return find_grid(moments.utc, f"{what}, in UTC,")._replace(zone=moments.zone)
    except ValueError:
        if wall is None:
            raise
        return wall
