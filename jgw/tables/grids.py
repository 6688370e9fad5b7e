"""The regular grid that some times lie on, or an error that names those which do not."""

from collections.abc import Callable, Iterator
from datetime import timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from jgw._core.types import Arrays

__all__ = ["Grid", "find_grid", "show"]

MAX_ABSENT = 0.9  # of a grid, which bounds the memory that a table can cost
MAX_LEAP = (
    100  # steps to a lone first or last time, past which it must be nearer than the rest span
)
FINER = 0.25  # of the steps, that must be as short for a grid finer than the commonest step
MONTH_SLACK = 4  # days by which monthly dates may differ, as last working days do
JITTER = 0.05  # of a step, that rounding may have moved a time that is a float

DAY = np.timedelta64(1, "D")
UNITS = {
    "W": "week",
    "D": "day",
    "h": "hour",
    "m": "minute",
    "s": "second",
    "ms": "millisecond",
    "us": "microsecond",
    "ns": "nanosecond",
}


class Grid(NamedTuple):
    times: np.ndarray | None  # (n_times,)
    step: str | None
    rows: np.ndarray  # (n_rows,) the place of each row, or -1 if it has no time
    zone: tzinfo | None = None  # if the times are in UTC, the user's own


class _Trial(NamedTuple):
    """How ascending times fit one kind of step."""

    step: str
    places: np.ndarray
    stray: np.ndarray  # whether each time is off the grid
    time_at: Callable[[np.ndarray], np.ndarray]  # of any places


def find_grid(times: np.ndarray, what: str) -> Grid:
    """The coarsest grid for dates, durations or numbers, in any order and with any NaT."""
    if times.dtype.kind == "M":  # whole months and weeks have no arithmetic with days
        times = times.astype(np.promote_types(times.dtype, "M8[s]"))
    given = np.flatnonzero(times == times)
    order = given[np.argsort(times[given], kind="stable")]
    ordered, rows = times[order], np.full(len(times), -1)
    if len(ordered) < 2:
        rows[order] = 0
        return Grid(ordered, None, rows)
    _require_distinct(ordered, what)
    trial = min(_trials(ordered), key=lambda trial: (trial.stray.sum(), trial.places[-1]))
    if trial.stray.any():
        raise ValueError(
            f"{what} is irregular: its usual step is {trial.step}, but {trial.stray.sum()} of its "
            f"{len(ordered)} times fall between steps, such as {_some(ordered[trial.stray])}. "
            "Round the times, resample the table, or drop those rows."
        )
    _require_dense(ordered, trial, what)
    grid = trial.time_at(np.arange(trial.places[-1] + 1)).astype(ordered.dtype)
    grid[trial.places], rows[order] = ordered, trial.places
    return Grid(grid, trial.step, rows)


def show(time: Arrays) -> str:
    """A time as an error should name it."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, "auto")).replace("T", " ")
    return str(
        time.astype("m8[us]").astype(timedelta) if isinstance(time, np.timedelta64) else time
    )


def _some(times: np.ndarray) -> str:
    return ", ".join(map(show, times[:3]))


def _require_distinct(ordered: np.ndarray, what: str) -> None:
    distinct, counts = np.unique(ordered, return_counts=True)
    if not len(repeated := distinct[counts > 1]):
        return
    if 2 * len(repeated) > len(distinct):
        remedy = (
            "If each row holds one sensor's reading, pivot the table to a column for each sensor; "
            "if another column completes the time, join the two."
        )
    else:
        remedy = "Drop or average the repeated rows."
        if ordered.dtype.kind == "M" and _at_night(repeated):
            remedy += (
                " If clocks went back then, give the times their zone, as pandas does with "
                'tz_localize(zone, ambiguous="infer").'
            )
    raise ValueError(
        f"{what} has repeated times, {len(repeated)} in all, such as {_some(repeated)}. {remedy}"
    )


def _at_night(times: np.ndarray) -> bool:
    """Whether all are between 23:00 and 04:00, when summer time ends."""
    return bool(((times.astype("M8[h]").astype(np.int64) + 1) % 24 < 5).all())


def _require_dense(ordered: np.ndarray, trial: _Trial, what: str) -> None:
    leaps, size = np.diff(trial.places), int(trial.places[-1]) + 1
    at = int(leaps.argmax())
    lone = at in (0, len(leaps) - 1) and leaps[at] > max(MAX_LEAP, size / 2)
    if lone or size - len(ordered) > MAX_ABSENT * size:
        limit = "one time stands apart" if lone else f"at most {MAX_ABSENT:.0%} may be absent"
        raise ValueError(
            f"{what} leaps from {show(ordered[at])} to {show(ordered[at + 1])}: its "
            f"{len(ordered)} rows would span {size} steps of {trial.step}, and {limit}. Mend a "
            "mistyped time, resample the table, or take its parts one by one."
        )


def _trials(times: np.ndarray) -> Iterator[_Trial]:
    """The kinds of step that ``times`` may have, the one to prefer first."""
    if times.dtype.kind == "f" and (times != np.round(times)).any():
        yield _fractions(times)
        return
    if times.dtype.kind == "M" and np.median(np.diff(times) / DAY) >= 28 - MONTH_SLACK:
        yield _months(times, from_end=False)
        yield _months(times, from_end=True)
    yield _fixed(times)
    if times.dtype.kind == "M":
        days = times.astype("M8[D]")
        if np.ptp(times - days) == np.timedelta64(0, "s") and np.is_busday(days).all():
            places, clock = np.busday_count(days[0], days), times[0] - days[0]
            if np.median(np.diff(places)) == 1:
                stray = np.zeros(len(days), bool)
                yield _Trial(
                    "1 business day",
                    places,
                    stray,
                    lambda at: np.busday_offset(days[0], at) + clock,
                )


def _fixed(times: np.ndarray) -> _Trial:
    size, places, stray = _lattice(times.astype(np.int64))
    if times.dtype.kind not in "Mm":
        return _Trial(str(size), places, stray, lambda at: times[0] + at * size)
    step = np.array(size).astype((times[:1] - times[:1]).dtype)
    unit = next((unit for unit in UNITS if step.astype(f"m8[{unit}]") == step), "ns")
    name = _counted(int(step.astype(f"m8[{unit}]").astype(np.int64)), UNITS[unit])
    return _Trial(name, places, stray, lambda at: times[0] + at * step)


def _months(times: np.ndarray, from_end: bool) -> _Trial:
    """Dates at about the same distance from the start of their month, or from its end."""
    months = times.astype("M8[M]") + np.timedelta64(int(from_end), "M")
    offsets = times - months
    usual = np.sort(offsets)[len(times) // 2]
    size, places, stray = _lattice(months.astype(np.int64))
    apart = abs(offsets - usual)
    stray |= apart >= MONTH_SLACK * DAY
    twins = np.flatnonzero(months[1:] == months[:-1])
    stray[twins + (apart[twins + 1] >= apart[twins])] = True
    name = _counted(size, "month") if size % 12 else _counted(size // 12, "year")
    # Dates late in the month count from its end, which every month has.
    stray |= (np.median((times - times.astype("M8[M]")) / DAY) >= 27) != from_end
    return _Trial(name, places, stray, lambda at: months[0] + (at * size).astype("m8[M]") + usual)


def _fractions(times: np.ndarray) -> _Trial:
    gaps = np.diff(times.astype(float))
    steps = gaps / np.quantile(gaps, FINER, method="inverted_cdf")
    whole = np.maximum(np.round(steps), 1)
    places = np.append(0, np.cumsum(np.minimum(whole, 2**32))).astype(np.int64)
    stray = np.append(False, abs(steps - whole) > JITTER * whole)
    step = gaps[~stray[1:]].sum() / whole[~stray[1:]].sum()
    return _Trial(f"{step:.3g}", places, stray, lambda at: times[0] + at * step)


def _lattice(ticks: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The step of ascending integers, the place of each, and whether it is off the grid."""
    gaps = np.diff(ticks)
    gaps = gaps[gaps > 0] if gaps.any() else np.ones(1, int)
    finest = np.gcd.reduce(gaps)
    step = int(finest if (gaps == finest).mean() >= FINER else _commonest(gaps))
    return step, (ticks - ticks[0]) // step, ticks % step != _commonest(ticks % step)


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _counted(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count > 1)}"
