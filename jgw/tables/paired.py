"""A table that has a row for each signal of another, such as the targets of a regression."""

import numpy as np

from jgw._core.arrays import is_text, items, plain
from jgw._core.labels import locate
from jgw._core.types import Data
from jgw.tables.containers import Names, Table, holds_tables, open_table
from jgw.tables.matching import by_columns, by_rows, closest, column_labels, to_rows_of
from jgw.tables.newcomers import value_columns

__all__ = ["layer_labels", "paired"]


def paired(signals: Data, data: Data, name: str, labels: Names) -> tuple[np.ndarray, Names]:
    """``data`` in the order of the rows of ``signals``, and its columns' labels if it has any.

    Columns that stand for the vertices come in the order of their ``labels``.
    """
    table = open_table(data, labels)
    if table is None:
        columns = column_labels(data) if holds_tables(data) else None
    else:
        columns = tuple(
            key
            for key, part in zip(table.keys, table.columns, strict=True)
            if np.ndim(part) and not is_text(plain(part))
        )
    if columns and (len(columns) == len(labels) or (locate(labels, columns) >= 0).all()):
        keys = table and _row_keys(table, open_table(signals, labels))
        return to_rows_of(signals, keys, by_columns(labels, data, name), name, labels), labels
    values = to_rows_of(signals, *by_rows(data, name), name, labels)
    return values, (values.ndim > 1 and value_columns(data)) or ()


def layer_labels(data: Data, labels: Names) -> Names:
    """The labels of the middle axis of ``(n_signals, n_maps, n_vertices)`` data, if it has any."""
    table = open_table(data, labels)
    return (table and table.layers) or ()


def _row_keys(table: Table, other: Table | None) -> list | None:
    """A column of dates or names, some of which the other table has too, or else the index."""
    theirs = [] if other is None else [set(other.rows or ()), *map(set, _text_columns(other))]
    shared = (names for names in _text_columns(table) if len(set(names)) == len(names))
    return closest(shared, theirs) or table.rows


def _text_columns(table: Table) -> list[list]:
    return [items(part) for part in table.columns if np.ndim(part) == 1 and is_text(plain(part))]
