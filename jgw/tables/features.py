"""A table whose own columns say what the features are, as no graph is there to name them."""

from collections.abc import Hashable

import numpy as np

from jgw._core.arrays import NUMBER, is_text, plain, real
from jgw._core.types import Arrays, Data
from jgw.tables.axis import counts_time
from jgw.tables.containers import Table, holds_tables, open_table
from jgw.tables.matching import by_columns
from jgw.tables.sheets import Column
from jgw.tables.times import holds_dates, is_number

__all__ = ["mostly_numbers", "read_features"]


def read_features(data: Data, name: str) -> tuple[tuple | None, np.ndarray]:
    """The labels of the columns of numbers, if ``data`` has any, and their values as floats.

    Columns of text or dates are passed over. One that may or may not be a feature is an error.

    >>> read_features({"day": ["Mon", "Tue"], "b": [1, 2], "a": [3, None]}, "table")[0]
    ('b', 'a')
    """
    table = open_table(data[0] if holds_tables(data) else data)  # type: ignore[index]
    if table is None:
        return None, real(data, name)
    table = _dates_as_rows(data, table)
    columns = map(Column, table.keys, map(plain, table.columns))
    labels = tuple(column.name for column in columns if _is_feature(column, name))
    if not labels:
        raise ValueError(
            f"{name} has no column of numbers among {table.keys[:5]}; if it came from a file, "
            "check the separator and the header row."
        )
    return labels, real(by_columns(labels, data, name), name)


def mostly_numbers(values: np.ndarray) -> bool:
    """Whether half of the distinct cells among objects are numbers, even if written as text."""
    cells = {cell if isinstance(cell, Hashable) else () for cell in values.flat} - {None, ""}
    written = sum(is_number(cell) for cell in cells if isinstance(cell, str))
    held = sum(isinstance(cell, NUMBER) and not isinstance(cell, bool) for cell in cells)
    return 2 * (written + held) >= len(cells)


def _dates_as_rows(data: Arrays, table: Table) -> Table:
    """The table along its other axis, if the order of its axes is free and the last holds dates."""
    if table.rows and hasattr(data, "dims"):
        last, other = (plain(np.fromiter(keys, object)) for keys in (table.keys, table.rows))
        if holds_dates(last) and not holds_dates(other):
            return open_table(data, table.rows) or table
    return table


def _is_feature(column: Column, name: str) -> bool:
    key, values = column
    if is_text(values):
        if values.dtype == object and mostly_numbers(values) and any(values.flat):
            text = [cell for cell in values.flat if isinstance(cell, str)]
            raise TypeError(
                f"column {key!r} of {name} holds numbers, but also text such as "
                f"{min(text, key=is_number, default=None)!r}; convert it to numbers with NaN for a "
                "gap, or drop it if it is no feature."
            )
        return False
    counted = values.ndim == 1 and len(values) > 1 and counts_time(column)
    if counted and len(np.unique(values[values == np.round(values)])) == len(values):
        raise ValueError(
            f"column {key!r} of {name} numbers or times the rows, so every new row would differ "
            "in it; drop it or make it the index, or rename it if it is a feature."
        )
    return True
