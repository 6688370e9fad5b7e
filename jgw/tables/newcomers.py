"""Rows that arrive after a fit, matched to the columns that it saw."""

import numpy as np

from jgw._core.arrays import items, real
from jgw._core.labels import locate, positions, savable
from jgw._core.types import Data
from jgw.tables.containers import Names, Table, holds_tables, open_table
from jgw.tables.matching import by_columns, by_rows, column_labels, naming_column, open_rows

__all__ = ["new_edges", "new_rows", "value_columns"]


def value_columns(data: Data, labels: Names | None = None) -> tuple | None:
    """The labels of the columns that `by_rows` gives as values, if they have any."""
    table = open_rows(data, labels)
    if table is None:
        keys = column_labels(data)
    elif table.is_series:
        keys = tuple(table.rows or ())
    else:
        at = naming_column(table, labels)
        keys = tuple(key for i, key in enumerate(table.keys) if i != at)
    return tuple(map(savable, keys)) if keys else None


def new_rows(
    data: Data, name: str, columns: Names | None, width: int
) -> tuple[list | None, np.ndarray]:
    """The rows' labels, if any, and the numbers of one row or several, in ``width`` columns.

    They follow ``columns``, the `value_columns` of the earlier rows, and a table's other columns
    are passed over. Unless both have labels, columns go by position.
    """
    wanted = range(width) if columns is None else columns
    table = open_rows(data, None) if holds_tables(data) else open_table(data, wanted)
    if table is not None and (places := _places(wanted, table.keys, name)).min() >= 0:
        keys, values = _row_labels(table, places), table.take(places)
    else:
        (keys, values), given = by_rows(data, name), value_columns(data)
        if table is not None and values.ndim == 1:  # one row, whose keys are its columns
            keys, given = None, tuple(table.keys)
        if columns is not None and given is not None:
            places = _places(columns, given, name)
            if missing := [columns[i] for i in np.flatnonzero(places < 0).tolist()]:
                raise ValueError(
                    f"{name} lacks {len(missing)} of the earlier columns, such as {missing[:3]}; "
                    f"its own are like {list(given[:3])}. Rename them, or pass a plain array."
                )
            values = values[..., places]
    if values.ndim not in (1, 2) or values.shape[-1] != width:
        raise ValueError(
            f"{name} has shape {values.shape}, but must be (n_new, {width}), with the columns of "
            "the earlier ones."
        )
    return keys, real(values, name)


def new_edges(data: Data, name: str, labels: Names) -> tuple[list | None, np.ndarray]:
    """The rows' labels, if any, and weights whose last axis follows ``labels``.

    A mapping or a series may name the neighbours alone. A table needs a column for each vertex.
    """
    weights = real(by_columns(labels, data, name, 0.0), name)
    if (table := open_table(data, labels)) is None:
        return None, weights
    places = np.flatnonzero(locate(table.keys, labels) >= 0)
    if not table.is_series and len(places) < len(labels):
        raise ValueError(
            f"{name} has columns for {len(places)} of the {len(labels)} vertices; if it has no "
            f"edges to the rest, pass jgw.graph.align(graph, {name}, fill=0)."
        )
    return _row_labels(table, places), weights


def _places(columns: Names, keys: Names, name: str) -> np.ndarray:
    """The place of each column among ``keys``, or -1. Keys may repeat only in the same order."""
    keys = list(map(savable, keys))
    if keys == list(columns):
        return np.arange(len(keys))
    positions(columns, f"the earlier table of {name}")
    return locate(columns, list(positions(keys, name)))


def _row_labels(table: Table, places: np.ndarray) -> list | None:
    """A table's index, or its column of names, which is none of those at ``places``."""
    at = None if table.is_series or len(places) == len(table.keys) else naming_column(table, None)
    return table.rows if at is None or at in places else items(table.columns[at])
