"""Any container with a row for each time, opened as columns and rebuilt in its own kind."""

import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jgw._core.arrays import items, plain
from jgw._core.labels import locate
from jgw._core.types import Arrays
from jgw.tables.containers import (
    Frame,
    Names,
    as_frame,
    holds_tables,
    is_a,
    open_table,
    pandas_block,
)
from jgw.tables.times import holds_dates, is_time_name

__all__ = ["Column", "Sheet", "open_sheet"]

EXACT = 2**53  # up to which float64 holds every integer

New = Mapping[int, np.ndarray]


class Column(NamedTuple):
    name: Hashable
    values: np.ndarray


class Sheet(NamedTuple):
    """Columns that lose nothing: large integers beside gaps, and times in a zone, are objects."""

    keys: list | None  # the label of each column, if they have any
    columns: Sequence[np.ndarray] | np.ndarray
    replace: Callable[[New], Arrays]  # a copy of the container, with the columns at some places new
    levels: Sequence[Column] = ()  # of the index, or whatever else labels the rows
    categories: Collection[int] = ()  # the places of columns whose numbers are mere names
    is_lazy: bool = False  # whether the rows may come in another order each time


def open_sheet(data: Arrays, name: str, labels: Names | None = None) -> Sheet:
    """``data`` as a sheet; a series is one column. ``labels`` helps to find the sensors' axis."""
    if is_a(data, "pandas", "Series"):
        sheet = _open_pandas(data.to_frame())
        return _single(sheet, data.name, lambda frame: frame.iloc[:, 0].rename(data.name))
    if is_a(data, "polars", "Series"):
        sheet = open_sheet(data.to_frame(), name)
        return _single(sheet, data.name or None, lambda frame: frame.to_series())
    if is_a(data, "pyarrow", "ChunkedArray"):
        sheet = open_sheet(sys.modules["pyarrow"].table({name: data}), name)
        return _single(sheet, None, lambda frame: frame[0])
    if is_a(data, "pyarrow", "Array"):
        sheet = open_sheet(sys.modules["pyarrow"].chunked_array([data]), name)
        return _single(sheet, None, lambda chunks: chunks.combine_chunks())
    if is_a(data, "pandas", "DataFrame"):
        return _open_pandas(data)
    if is_a(data, "xarray", "DataArray"):
        return _open_xarray(data, name, labels)
    if holds_tables(data):
        return _open_rows(data, name)
    if (frame := as_frame(data)) is not None:
        return _open_frame(frame)
    return _open_array(data, name) if open_table(data) is None else _open_columns(data, name)


def _single(sheet: Sheet, key: Hashable, unwrap: Callable[[Arrays], Arrays]) -> Sheet:
    keys = None if key is None else [key]
    return sheet._replace(keys=keys, replace=lambda new: unwrap(sheet.replace(new)))


def _open_array(data: Arrays, name: str) -> Sheet:
    array = plain(data)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}, but must be (n_times, n_sensors).")
    columns = np.atleast_2d(array.T)

    def replace(new: New) -> Arrays:
        out = _joined(columns, new).T.reshape(array.shape)
        if isinstance(data, list | tuple):
            return type(data)(out.tolist())
        if np.ma.isMaskedArray(data):
            gaps = np.equal(out, None) if out.dtype == object else np.isnan(out)  # type: ignore[call-overload]
            out = np.where(gaps, 0, out).astype(data.dtype) if out.dtype == object else out
            return np.ma.array(out, mask=gaps)
        return jax.device_put(out, data.sharding) if isinstance(data, jax.Array) else out

    return Sheet(None, columns, replace)


def _joined(columns: np.ndarray, new: New) -> np.ndarray:
    return np.array([new.get(i, column) for i, column in enumerate(columns)])


def _open_pandas(data: Arrays) -> Sheet:
    pandas, block, types = sys.modules["pandas"], pandas_block(data), list(data.dtypes)

    def typed(new: np.ndarray, old: Arrays) -> Arrays:
        keep = not isinstance(old, np.dtype) and (new.dtype == object or old.kind == "f")
        return pandas.array(new, old) if keep else new

    def replace(new: New) -> Arrays:
        if block is not None and all(part.dtype == block.dtype for part in new.values()):
            out = pandas.DataFrame(_joined(block, new).T, copy=False)
        else:
            parts = [part.array for _, part in data.items()]
            fresh = {i: typed(part, types[i]) for i, part in new.items()}
            kept = {
                i: pandas.Series(part, dtype=types[i], copy=False) for i, part in enumerate(parts)
            }
            out = pandas.DataFrame(kept | fresh)
        out.index, out.columns = data.index.copy(), data.columns.copy()
        return (out if type(data) is type(out) else type(data)(out)).__finalize__(data)

    levels = map(data.index.get_level_values, range(data.index.nlevels))
    return Sheet(
        items(list(data.columns)),
        [_exact(part) for _, part in data.items()] if block is None else block,
        replace,
        [Column(level.name, plain(level.to_numpy())) for level in levels],
        {i for i, dtype in enumerate(types) if isinstance(dtype, pandas.CategoricalDtype)},
    )


def _open_frame(frame: Frame) -> Sheet:
    keys = frame.table.columns if frame.is_named else None
    parts = list(frame.table.iter_columns())
    categories = {i for i, part in enumerate(parts) if str(part.dtype) == "Categorical"}
    return Sheet(keys, list(map(_exact, parts)), frame.replace, (), categories, frame.is_lazy)


def _exact(series: Arrays) -> np.ndarray:
    """A column of pandas or narwhals, by way of objects where NumPy's own types would lose some."""
    values = plain(series.to_numpy())
    integers = values.dtype.kind == "f" and "int" in str(series.dtype).lower()
    if getattr(series.dtype, "time_zone", None) or (integers and (abs(values) >= EXACT).any()):
        return plain(np.array(series.to_list(), object))
    return values


def _open_xarray(data: Arrays, name: str, labels: Names | None) -> Sheet:
    if data.ndim not in (1, 2):
        raise ValueError(f"{name} has dims {data.dims}, but must have just times and sensors.")
    along: dict[Hashable, list[Column]] = {dim: [] for dim in data.dims}
    for key, coordinate in data.coords.items():
        if coordinate.ndim == 1:
            along[coordinate.dims[0]].append(Column(key, plain(coordinate.to_index().to_numpy())))

    def evidence(dim: Hashable) -> tuple[bool, ...]:
        """Signs that ``dim`` is time, the strongest first."""
        dated = [key for key, values in along[dim] if holds_dates(values)]
        known = [(locate(items(values), labels or ()) >= 0).all() for _, values in along[dim]]
        return dim in dated, is_time_name(dim), not any(known), bool(dated)

    time = max(data.dims, key=evidence)
    turned = data.transpose(time, ...)
    if data.ndim == 1:
        keys = None if data.name is None else [data.name]
    else:
        table = open_table(turned.drop_vars([key for key, _ in along[time]]), labels)
        keys = None if table is None else table.keys
    sheet = _open_array(turned.values, name)
    return sheet._replace(
        keys=keys,
        replace=lambda new: turned.copy(data=sheet.replace(new)).transpose(*data.dims),
        levels=along[time],
    )


def _open_columns(data: Arrays, name: str) -> Sheet:
    """A record array, or a mapping or named tuple of columns, each of which keeps its own kind."""
    table: Arrays = open_table(data)
    shapes = sorted({np.shape(column) for column in table.columns})
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"{name} has columns of shapes {shapes}, but each must be (n_times,).")

    def like(old: Arrays, part: np.ndarray) -> Arrays:
        if series := open_table(old):  # whose own order may differ
            part = part[locate(series.keys, table.rows)]
        if isinstance(old, Mapping):
            return dict(zip(old, part.tolist(), strict=True))
        return open_sheet(old, name).replace({0: part})

    def replace(new: New) -> Arrays:
        if isinstance(data, np.ndarray):
            return table.rebuild(list(new), list(new.values()))
        olds = list(data.values() if isinstance(data, Mapping) else data)
        out = table.rebuild(list(new), [like(olds[i], part) for i, part in new.items()])
        return out if isinstance(data, Mapping) else type(data)(**out)

    index = [] if table.rows is None else [Column(None, plain(np.fromiter(table.rows, object)))]
    return Sheet(table.keys, list(table.columns), replace, index)


def _open_rows(rows: Arrays, name: str) -> Sheet:
    """A list of labelled rows, in which an entry that is left out is a gap."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{name} is a list of tables or series; join them into one table.")
    keys = list(dict.fromkeys(key for row in rows for key in row))

    def replace(new: New) -> Arrays:
        fresh = {keys[i]: part.tolist() for i, part in new.items()}
        return type(rows)(
            dict(row) | {key: part[i] for key, part in fresh.items()} for i, row in enumerate(rows)
        )

    return Sheet(keys, [plain([row.get(key) for row in rows]) for key in keys], replace)
