"""Tables matched to vertices by their labels, and results put back into them."""

from collections.abc import Iterator, Set

import numpy as np
import scipy.sparse as sp

from jgw._core.arrays import is_text, items, plain, stack
from jgw._core.checks import check_last_axis
from jgw._core.labels import locate, positions
from jgw._core.types import Arrays, Data
from jgw.tables.containers import Names, Table, holds_tables, open_table

__all__ = [
    "by_columns",
    "by_rows",
    "by_rows_of",
    "cells",
    "column_labels",
    "put_back",
    "square",
]


def by_columns(labels: Names, data: Data, name: str, fill: object = None) -> np.ndarray:
    """``data`` as an array whose last axis follows ``labels``.

    Other columns of text or dates are passed over. Labels that ``data`` lacks take ``fill``, and
    are an error without one.
    """
    if holds_tables(data):
        return stack(by_columns(labels, row, name, fill) for row in data)  # type: ignore[union-attr, arg-type]
    if (table := open_table(data, labels)) is None:
        values = plain(data)
        check_last_axis(values.shape, len(labels), name)
        return values
    places, found = _matched(table, labels, name)
    return _ordered(table.take(places), found, labels, name, fill)


def column_labels(data: Data) -> tuple | None:
    """The labels of the columns that hold numbers, if ``data`` has labels."""
    table = open_table(data[0] if holds_tables(data) else data)  # type: ignore[index]
    if table is None:
        return None
    return tuple(
        key for key, part in zip(table.keys, table.columns, strict=True) if not is_text(plain(part))
    )


def by_rows(
    data: Data, name: str, labels: Names | None = None, fill: object = None
) -> tuple[list | None, np.ndarray]:
    """The labels, if any, and the values of data that has a row or an entry for each vertex.

    The labels are a mapping's keys, an index, or a column of names. With ``labels``, the rows come
    in that order.
    """
    if holds_tables(data):  # a list of records
        return None, by_columns(column_labels(data) or (), data, name)
    table = open_table(data, labels, by_rows=True)
    if table is None:
        return None, plain(data)
    if table.is_series:
        keys, values = table.keys, np.moveaxis(table.take(range(len(table.keys))), -1, 0)
    else:
        keys, values = _named_rows(table, labels)  # type: ignore[assignment]
    if keys is None or labels is None:
        return keys, values
    return list(labels), np.moveaxis(_turned(keys, values, labels, name, fill), -1, 0)


def by_rows_of(table: Data, data: Data, name: str, labels: Names | None = None) -> np.ndarray:
    """``data``, which has an entry for each row of ``table``, matched by label if both have any.

    ``labels`` are those of the table's columns, if they name vertices.
    """
    keys, values = by_rows(data, name)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    opened = None if keys is None else open_table(table, labels)
    if opened is not None and opened.rows is not None and opened.rows != keys:
        found = locate(opened.rows, list(positions(keys or [], name)))
        if (found < 0).any():
            raise ValueError(f"{name} has nothing for the row {opened.rows[found.argmin()]!r}.")
        return values[found]
    return values


def cells(data: Data) -> np.ndarray:
    """All the entries of a table in its own order, for one whose labels name no vertices."""
    data = list(data) if isinstance(data, Set | Iterator | range) else data
    if holds_tables(data):
        return by_columns(open_table(data[0]).keys, data, "data")  # type: ignore[union-attr, index]
    table = open_table(data)
    return plain(data) if table is None else table.take(range(len(table.keys)))


def square(data: Data | sp.sparray, labels: Names | None, name: str) -> tuple[Arrays, Names | None]:
    """A matrix with its rows and columns in one order, and their labels.

    An axis that is numbered 0, 1, 2, ... names nothing, and follows the other.
    """
    if sp.issparse(data):
        return data, labels
    if (table := open_table(data)) is None:
        return plain(data), labels
    n = len(table.keys)
    surplus = n == len(table.columns[0]) + 1  # then the first column names the rows
    if surplus and table.rows in (None, list(range(n - 1))):
        at = next((i for i, part in enumerate(table.columns) if is_text(part)), 0)
        others = [i for i in range(n) if i != at]
        rows, columns, values = (
            items(table.columns[at]),
            [table.keys[i] for i in others],
            table.take(others),
        )
    else:
        rows, columns, values = table.rows or table.keys, table.keys, table.take(range(n))
    numbered = list(range(len(rows)))
    if values.shape != (len(rows),) * 2 or rows == columns == numbered:
        return values, labels
    if numbered in (rows, columns) and (locate(rows, columns) < 0).any():
        rows = columns = columns if rows == numbered else rows
    labels = rows if labels is None else labels
    for keys in (rows, columns):
        values = _turned(keys, values, labels, name, None)
    return values, labels


def put_back(labels: Names, values: np.ndarray, like: Data) -> Arrays:
    """The inverse of `by_columns`: a container of the kind, order and labels of ``like``."""
    if holds_tables(like):
        return [put_back(labels, *pair) for pair in zip(values, like, strict=True)]  # type: ignore[arg-type]
    table = open_table(like, labels)
    if table is None:
        old = plain(like)
    else:
        places, found = _matched(table, labels, "like")
        old = table.take(places)
    if values.shape != (*old.shape[:-1], len(labels)):
        raise ValueError(
            f"values has shape {values.shape}, but like needs {(*old.shape[:-1], len(labels))}."
        )
    if values.dtype.kind == old.dtype.kind == "f":
        values = values.astype(old.dtype)
    if table is None:
        return np.ma.masked_invalid(values) if np.ma.isMaskedArray(like) else values
    return table.rebuild(places, np.moveaxis(values[..., found], -1, 0))


def _matched(table: Table, labels: Names, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The places of the columns that hold vertices, and the position of each one's vertex."""
    found = locate(table.keys, labels)
    aside = [i for i in np.flatnonzero(found < 0).tolist() if is_text(plain(table.columns[i]))]
    places = np.delete(np.arange(len(found)), aside)
    turned = found.min(initial=0) < 0 and table.rows and (locate(table.rows, labels) >= 0).all()
    advice = "; or transpose it, as the columns must be the vertices" if turned else ""
    _require_known([table.keys[i] for i in places], found[places], labels, name, advice)
    return places, found[places]


def _require_known(
    keys: Names, found: np.ndarray, labels: Names, name: str, advice: str = ""
) -> None:
    if unknown := [keys[i] for i in np.flatnonzero(found < 0).tolist()]:
        raise ValueError(
            f"{name} has {len(unknown)} labels that the graph lacks, such as {unknown[:3]}; the "
            f"graph's are like {list(labels[:3])}. Drop them or give the builder labels={advice}."
        )
    positions([labels[i] for i in found], name)


def _turned(keys: Names, rows: np.ndarray, labels: Names, name: str, fill: object) -> np.ndarray:
    """``rows``, one for each key, along the last axis and in the order of ``labels``."""
    _require_known(keys, found := locate(keys, labels), labels, name)
    return _ordered(np.moveaxis(rows, 0, -1), found, labels, name, fill)


def _ordered(
    values: np.ndarray, found: np.ndarray, labels: Names, name: str, fill: object
) -> np.ndarray:
    source = np.full(len(labels), -1)
    source[found] = np.arange(len(found))
    if len(found) < len(labels):
        if fill is None:
            missing = [labels[i] for i in np.flatnonzero(source < 0).tolist()]
            raise ValueError(
                f"{name} lacks {len(missing)} vertices, such as {missing[:3]}; "
                "jgw.graph.align(graph, data, fill=np.nan) marks them as missing."
            )
        filler = np.full(
            (*values.shape[:-1], 1), fill, None if values.dtype.kind == "f" else object
        )
        values = plain(np.concatenate([values, filler], axis=-1))
    return values[..., source]


def _named_rows(table: Table, labels: Names | None) -> tuple[list | None, np.ndarray]:
    """The rows' labels and the values. Where rows are only counted, a column may name them."""
    everything = range(len(table.keys))
    if len(everything) > 1 and table.rows in (None, list(range(len(table.columns[0])))):
        naming = [i for i in everything if is_text(table.columns[i])]
        if labels is not None and not isinstance(labels, range):
            heads = locate([items(column[:1])[0] for column in table.columns], labels)
            likely = [
                i
                for i in np.flatnonzero(heads >= 0).tolist()
                if _names_each_once(table.columns[i], labels, i in naming)
            ]
            naming = likely[:1] or naming
        if len(naming) == 1:
            return items(table.columns[naming[0]]), table.take(
                [i for i in everything if i != naming[0]]
            )
    return table.rows, table.take(everything)


def _names_each_once(column: np.ndarray, labels: Names, is_text: bool) -> bool:
    """Whether a column holds distinct labels. One of numbers might by chance, and must hold all."""
    found = locate(items(column), labels)
    return len(np.unique(found[found >= 0])) == (
        len(found) if is_text else max(len(found), len(labels))
    )
