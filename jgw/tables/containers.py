"""Each library's labelled containers, opened as one kind of table and rebuilt from it."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jgw._core.arrays import is_text, items, plain, stack
from jgw._core.labels import locate
from jgw._core.types import Arrays

__all__ = [
    "Frame",
    "Table",
    "as_frame",
    "has_labels",
    "holds_tables",
    "is_a",
    "is_mapping",
    "open_table",
    "pandas_block",
]

Names = Sequence[Hashable]


class Table(NamedTuple):
    """A labelled container, whatever its library. A series is a table of one row."""

    keys: list  # the label of each column
    columns: Sequence[np.ndarray] | np.ndarray
    rows: list | None  # the label of each row, if rows have any
    rebuild: Callable[[np.ndarray, np.ndarray], Arrays]  # a copy with some columns replaced
    is_series: bool = False  # whether the keys name single entries, which may be vectors
    layers: list | None = None  # the labels of an axis between the rows and the columns

    def take(self, places: Sequence[int] | np.ndarray) -> np.ndarray:
        """The columns at ``places``, along the last axis."""
        if isinstance(self.columns, np.ndarray):
            return np.moveaxis(plain(self.columns[np.asarray(places, int)]), 0, -1)
        return np.moveaxis(stack(self.columns[i] for i in places), 0, -1)


def holds_tables(data: object) -> bool:
    """Whether ``data`` is a list of labelled rows."""
    if not isinstance(data, list | tuple):
        return False
    return any(
        open_table(item) is not None for item in {type(item): item for item in data}.values()
    )


def is_mapping(data: object) -> bool:
    """Whether ``data`` has keys that could name either its rows or its columns."""
    return isinstance(data, Mapping)


def has_labels(data: Arrays) -> bool:
    """Whether reading ``data`` by position would ignore labels, on any of its axes."""
    if is_a(data, "xarray", "DataArray") and not _is_index(data):
        return any(coordinate.ndim for coordinate in data.coords.values())
    return open_table(data) is not None or holds_tables(data)


def is_a(data: object, library: str, kind: str) -> bool:
    """Whether ``data`` is of a class in a library that need not be installed."""
    return library in sys.modules and isinstance(data, getattr(sys.modules[library], kind))


def open_table(data: Arrays, labels: Names | None = None, *, by_rows: bool = False) -> Table | None:
    """``data`` as a table, or None if it has no labels. ``labels`` helps to find their axis."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _open_records(data)
    if isinstance(data, tuple) and hasattr(data, "_asdict"):
        return _open_mapping(data._asdict())
    if isinstance(data, np.ndarray | np.generic | jax.Array | list | tuple | float | int | str):
        return None
    if is_a(data, "xarray", "Dataset"):
        raise TypeError("a Dataset holds several arrays; pass one, or data.to_dataarray().")
    if is_a(data, "xarray", "DataArray"):
        return _open_xarray(data, labels, by_rows)
    if isinstance(data, Mapping):
        return _open_mapping(data)
    if is_a(data, "pandas", "Series") or is_a(data, "pandas", "DataFrame"):
        return _open_pandas(data)
    return _open_frame(data)


def _open_mapping(data: Mapping) -> Table:
    values, rows = list(data.values()), None

    def rebuild(places: np.ndarray, new: np.ndarray) -> dict:
        keys = list(data)
        return dict(data) | {keys[i]: part for i, part in zip(places, new, strict=True)}

    if holds_tables(values):  # a dict of series, whose own orders may differ
        series = [open_table(value) for value in values]
        rows = next(each.keys for each in series if each)
        for i, each in enumerate(series):
            if each and each.keys != rows:
                found = locate(rows, each.keys)
                if len(each.keys) != len(rows) or len(np.unique(found[found >= 0])) < len(rows):
                    raise ValueError("the series in a dict differ in their labels; join them.")
                values[i] = each.take(found)
            elif each:
                values[i] = each.take(range(len(rows)))
    single = all(np.isscalar(value) or value is None for value in values)
    return Table(
        items(data), plain(values) if single else list(map(plain, values)), rows, rebuild, True
    )


def _open_records(data: np.ndarray) -> Table:
    names: Arrays = list(data.dtype.names or ())

    def rebuild(places: np.ndarray, new: np.ndarray) -> np.ndarray:
        fresh = {names[i]: part for i, part in zip(places, new, strict=True)}
        records = np.rec.fromarrays([fresh.get(name, data[name]) for name in names], names=names)
        return records.view(type(data))

    return Table(names, [plain(data[name]) for name in names], None, rebuild)


def _open_pandas(data: Arrays) -> Table:
    def rebuild(places: np.ndarray, new: np.ndarray) -> Arrays:
        if data.ndim == 1:
            out = data.astype(new.dtype if len(places) == len(data) else object)
            out.iloc[places] = new
        else:
            out = data.copy()
            out.isetitem(places.tolist(), new.T)
        return out

    if data.ndim == 1:
        return Table(items(list(data.index)), plain(data.to_numpy()), None, rebuild, True)
    columns = pandas_block(data)
    if columns is None:
        columns = [plain(part.to_numpy()) for _, part in data.items()]
    return Table(items(list(data.columns)), columns, list(data.index), rebuild)


def pandas_block(data: Arrays) -> Arrays:
    """A DataFrame as one array ``(n_columns, n_rows)``, if it holds numbers of one type."""
    kinds = set(data.dtypes)
    alike = len(kinds) == 1 and isinstance(dtype := kinds.pop(), np.dtype) and dtype.kind in "biuf"
    return plain(data.to_numpy()).T if alike else None


class Frame(NamedTuple):
    """A table of polars or pyarrow, or of any other library that narwhals reads."""

    table: Arrays  # narwhals' own, collected
    is_named: bool  # polars makes names up for a bare array
    is_lazy: bool
    replace: Callable[[Mapping[int, np.ndarray]], Arrays]  # the user's kind, with these columns new


def as_frame(data: Arrays) -> Frame | None:
    """``data`` as a `Frame`, if it is one. New numbers held as objects keep a column's type."""
    import narwhals

    batch = is_a(data, "pyarrow", "RecordBatch")
    frame: Arrays = narwhals.from_native(
        sys.modules["pyarrow"].table(data) if batch else data, pass_through=True
    )
    lazy = isinstance(frame, narwhals.LazyFrame)
    frame = frame.collect() if lazy else frame
    if not isinstance(frame, narwhals.DataFrame):
        return None
    names, backend = frame.columns, frame.implementation

    def column(name: str, part: np.ndarray) -> Arrays:
        if part.dtype != object or is_text(part) or not frame[name].dtype.is_numeric():
            fresh = narwhals.new_series(name, part, backend=backend)
            return fresh.fill_nan(None) if fresh.dtype.is_float() else fresh
        old = frame[name].to_native()
        if is_a(old, "polars", "Series"):
            new = type(old)(name, part.tolist(), old.dtype)
        else:
            new = sys.modules["pyarrow"].chunked_array([part.tolist()], old.type)
        return narwhals.from_native(new, series_only=True).alias(name)

    def replace(new: Mapping[int, np.ndarray]) -> Arrays:
        out = frame.with_columns([column(names[i], part) for i, part in new.items()])
        return (
            type(data).from_pydict(out.to_native().to_pydict(), out.to_native().schema)
            if batch
            else (out.lazy() if lazy else out).to_native()
        )

    return Frame(frame, lazy or names != [f"column_{i}" for i in range(len(names))], lazy, replace)


def _open_frame(data: Arrays) -> Table | None:
    if is_a(data, "polars", "Series") and hasattr(data.dtype, "fields"):
        data = data.struct.unnest()
    if (frame := as_frame(data)) is None or not frame.is_named:
        return None

    def rebuild(places: np.ndarray, new: np.ndarray) -> Arrays:
        return frame.replace(dict(zip(places, new, strict=True)))

    columns = [plain(part.to_numpy()) for part in frame.table.iter_columns()]
    return Table(frame.table.columns, columns, None, rebuild)


def _is_index(data: Arrays) -> bool:
    """Whether a DataArray is its own coordinate: a list of names, and not a table."""
    return data.dims == (data.name,) and np.array_equal(data, data[data.name])


def _open_xarray(data: Arrays, labels: Names | None, by_rows: bool) -> Table | None:
    """The vertices lie along the coordinate that holds the labels, or else along the usual axis."""
    if data.ndim == 0 or _is_index(data):
        return None
    along = {
        key: items(c.values)
        for key, c in data.coords.items()
        if c.ndim == 1 and (key != data.name or key in data.dims)
    }
    fits = {}
    for key, names in along.items() if labels is not None else ():
        found = locate(names, labels or ())
        if len(np.unique(found[found >= 0])) > len(names) / 2:
            fits[key] = (bool((found >= 0).all()), int((found >= 0).sum()))
    best = [key for key in fits if fits[key] == max(fits.values())]
    usual = data.dims[0 if by_rows else -1]
    # Without labels, an axis that has no coordinate may be the vertices just as well.
    rival = isinstance(labels, range) and usual not in along and data.sizes[usual] == len(labels)
    if len({data[key].dims for key in best} | ({(usual,)} if rival else set())) > 1:
        raise ValueError(
            f"the coordinates {best} and the other axes all look like the vertices; name one."
        )
    key = min(best, key=lambda key: key not in data.dims, default=usual)
    if key not in along:
        return None
    (dim,) = data[key].dims
    turned = data.transpose(dim, ...)

    def rebuild(places: np.ndarray, new: np.ndarray) -> Arrays:
        return turned.copy(data=new).transpose(*data.dims)

    values = plain(turned.values)
    if by_rows and data.ndim == 2:
        keys = along.get(turned.dims[1], list(range(values.shape[1])))
        return Table(keys, values.T, along[key], rebuild)
    rows = along.get(turned.dims[1]) if data.ndim > 1 else None
    layers = along.get(turned.dims[2]) if data.ndim == 3 else None
    return Table(along[key], values, rows, rebuild, data.ndim != 2, layers)
