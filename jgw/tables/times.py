"""A column's cells as times, whether they are dates, periods, text, or digits such as 20140501."""

import re
from collections.abc import Hashable, Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
from dateutil.parser import parse

from jgw._core.checks import first
from jgw._core.types import Arrays

__all__ = [
    "Moments",
    "from_digits",
    "from_parts",
    "holds_clock",
    "holds_dates",
    "is_number",
    "is_time_name",
    "read_clock",
    "read_dates",
    "read_limit",
]

SAMPLE = 9  # cells, by most of which a column is recognised
YEARS = range(1900, 2200)  # in which digits spell a date; Unix seconds began with 17 in 2025
DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
PARTS = {"year": "Y", "month": "M", "day": "D", "hour": "h", "minute": "m", "second": "s"}

_TIME = re.compile(r"(unix|epoch|date|time|stamp|utc|[_ ])+([_ ][(\[]?(s|ms|us|ns)[)\]]?)?", re.I)
_NUMBER = re.compile(
    r"(?=.*\d)[<>$€£ ]*[-+−]?(\d*|\d{1,3}([,.'\s]\d{3})+)([.,]\d*)?(e[-+]?\d+)?\s?(%|€|°[CF]?)?",
    re.I,
)
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)[./-](\d\d?)[./-]\d\d")
_YEAR = re.compile(
    rf"\d{{4}}|{_YEAR_LAST.pattern}|[a-zA-Z]{{3}}.*\d\d"
)  # which 1.2.3 and 12-34 lack
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 1, 1)  # what a text leaves out differs in them
_EARLY_AND_LATE = datetime(2000, 1, 1), datetime.max.replace(year=2000)


class Moments(NamedTuple):
    """One reading of a column."""

    times: np.ndarray  # (n_rows,) as the clock on the wall shows them, or numbers; NaT if absent
    utc: np.ndarray | None = None  # the same in UTC, if they have a zone
    zone: tzinfo | None = None


def is_time_name(name: Hashable) -> bool:
    """Whether a header says that its numbers are times, as ``time`` and ``unix_timestamp`` do."""
    return bool(str(name).strip() and _TIME.fullmatch(str(name).strip()))


def is_number(text: str) -> bool:
    """Whether a person would read ``text`` as a number, such as ``1,5`` or ``12%``."""
    return bool(_NUMBER.fullmatch(text.strip()))


def holds_dates(column: np.ndarray) -> bool:
    """Whether a column holds dates, with or without the time of day."""
    return column.dtype.kind == "M" or _mostly(column, "date")


def holds_clock(column: np.ndarray) -> bool:
    """Whether a column holds times of day alone."""
    return _mostly(column, "clock")


def read_dates(column: np.ndarray, what: str) -> list[Moments]:
    """The readings of a column of dates: two, if either the day or the month may come first."""
    if column.dtype.kind == "M":
        return [Moments(column)]
    cells = _cells(column)
    pairs = [
        found for cell in cells if isinstance(cell, str) and (found := _YEAR_LAST.search(cell))
    ]
    late = [next((pair.string for pair in pairs if int(pair[i]) > 12), None) for i in (1, 2)]
    if all(late):
        raise ValueError(
            f"{what} has the day first in {late[0]!r} and second in {late[1]!r}; write all dates "
            "in one way, such as 2024-01-31."
        )
    orders = [bool(late[0])] if any(late) or not pairs else [False, True]
    readings = []
    for day_first in orders:
        read = {cell: _date(cell, day_first, what) for cell in cells if isinstance(cell, str)}
        dates = [read[cell] if isinstance(cell, str) else _start(cell) for cell in cells]
        readings.append(_moments(dates, what))
    return readings


def read_clock(column: np.ndarray, what: str) -> np.ndarray:
    """Times of day, as the time since midnight."""
    cells, since = _cells(column), {}
    for cell in set(cells) - {None}:
        if _kind(cell) != "clock":
            raise ValueError(f"{what} holds {cell!r}, which is no time of day; mend or drop it.")
        clock = cell if isinstance(cell, time) else _parse(cell).time()
        since[cell] = datetime.combine(date.min, clock, None) - datetime.min
    return np.array([since.get(cell) for cell in cells], "m8[us]")


def read_limit(limit: Arrays, name: str, dtype: np.dtype, zone: tzinfo | None) -> tuple:
    """The first and the last moment of a time that a user names, for times of ``dtype``.

    Text such as ``"2014-05"`` lasts as long as the last unit that it states. If the times are in
    UTC, a limit without a zone is on the clock of ``zone``.
    """
    try:
        if dtype.kind != "M":
            return (np.timedelta64(limit, "us") if dtype.kind == "m" else float(limit),) * 2
        if isinstance(limit, str):
            ends = [_parse_any(limit, False, default) for default in _EARLY_AND_LATE]
        elif type(limit) is date:
            ends = [datetime.combine(limit, clock) for clock in (time.min, time.max)]
        else:
            ends = [limit if isinstance(limit, datetime) else limit.astype("M8[us]").item()] * 2
    except (AttributeError, TypeError, ValueError):
        wanted = {"M": 'a date, such as "2014-05-01"', "m": "a duration"}.get(
            dtype.kind, "a number"
        )
        raise TypeError(f"{name} is {limit!r}, but must be {wanted}, as the times are.") from None
    if zone is not None:
        ends = [(end if end.tzinfo else _localised(end, zone)).astimezone(UTC) for end in ends]
    return tuple(np.datetime64(end.replace(tzinfo=None)) for end in ends)


def from_digits(numbers: np.ndarray) -> np.ndarray:
    """``numbers`` as dates if all of them spell one, as 20140501 does, and else as they are."""
    dates = np.full(len(numbers), "NaT", "M8[s]")
    for row in np.flatnonzero(numbers == numbers):
        text = str(numbers[row]).removesuffix(".0")
        try:
            dates[row] = found = datetime.strptime(text, DIGITS[len(text)])
        except (KeyError, ValueError):
            return numbers
        if found.year not in YEARS or found.strftime(DIGITS[len(text)]) != text:
            return numbers
    return dates


def from_parts(start: np.ndarray | None, parts: Mapping[str, np.ndarray]) -> np.ndarray:
    """Dates from columns of whole numbers named in `PARTS`; without ``start``, from the year on."""
    times = np.datetime64(0, "Y") if start is None else start
    for part, unit in PARTS.items():
        if part in parts:
            count = parts[part].astype(float) - {"year": 1970, "month": 1, "day": 1}.get(part, 0)
            times = times + count.astype(f"m8[{unit}]")
    return np.asarray(times)


def _cells(column: np.ndarray) -> list:
    cells = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in column)
    return [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]


def _mostly(column: np.ndarray, kind: str) -> bool:
    cells = [cell for cell in _cells(column) if cell is not None] if column.dtype == object else []
    sample = cells[:: len(cells) // SAMPLE + 1]
    return 2 * sum(_kind(cell) == kind for cell in sample) > len(sample)


def _kind(cell: object) -> str | None:
    """``"date"`` for what states at least a year and a month, and ``"clock"`` for a time alone."""
    if not isinstance(cell, str):
        dated = isinstance(_start(cell), date | np.datetime64)
        return "date" if dated else "clock" if isinstance(cell, time) else None
    try:
        a, b = (_parse(cell, default=default) for default in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return None
    if (a.year, a.month) == (b.year, b.month):
        return "date" if _YEAR.search(cell) and not is_number(cell) else None
    return "clock" if a.hour == b.hour and a.month != b.month and a.year != b.year else None


def _start(cell: object) -> Arrays:
    """When a period starts; any other cell as it is."""
    return getattr(cell, "start_time", cell)


def _localised(moment: datetime, zone: Arrays) -> datetime:
    """pytz, whose zones older pandas gives, has its own way."""
    return zone.localize(moment) if hasattr(zone, "localize") else moment.replace(tzinfo=zone)


def _parse(text: str, day_first: bool = False, default: datetime = _DEFAULTS[0]) -> datetime:
    try:
        return datetime.fromisoformat(text.replace("/", "-"))  # a hundred times as quick
    except ValueError:
        return _parse_any(text, day_first, default)


def _parse_any(text: str, day_first: bool, default: datetime) -> datetime:
    """A zone's abbreviation, such as CST, is ambiguous, so only an offset counts."""
    return parse(text, default=default, dayfirst=day_first, tzinfos=lambda _, offset: offset)


def _date(text: str, day_first: bool, what: str) -> datetime:
    try:
        found = _parse(text, day_first and bool(_YEAR_LAST.search(text)))
    except (ValueError, ArithmeticError):
        found = None
    if found is None or (found.year == _DEFAULTS[0].year and _kind(text) != "date"):
        raise ValueError(f"{what} holds {text!r}, which is no date; mend it or drop its row.")
    return found


def _moments(dates: list, what: str) -> Moments:
    given = [cell for cell in dates if cell is not None]
    if odd := [cell for cell in given if not isinstance(cell, date | np.datetime64)]:
        raise ValueError(f"{what} holds {odd[0]!r}, which is no date; mend it or drop its row.")
    zoned = np.array([getattr(cell, "tzinfo", None) is not None for cell in given])
    if not zoned.any():
        return Moments(np.array(dates, "M8[us]"))
    if (i := first(~zoned)) is not None:
        raise ValueError(
            f"{what} holds {given[zoned.argmax()]}, with a zone, and {given[i]}, without; give "
            "every time one."
        )
    wall = np.array([cell and cell.replace(tzinfo=None) for cell in dates], "M8[us]")
    offsets: list[timedelta | None] = [cell and cell.utcoffset() for cell in dates]
    return Moments(wall, wall - np.array(offsets, "m8[us]"), given[0].tzinfo)
