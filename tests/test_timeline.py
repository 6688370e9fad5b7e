"""The time axis of every kind of table, and results put back into it."""

import collections
import datetime as dt
import io
from decimal import Decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from jgw.tables import put_timeline, read_timeline

nan = np.nan
GRID = np.array([[1, 10], [nan, 20], [3, 30], [nan, nan], [5, nan], [6, 60]])
ROWS = [4, 0, 5, 2, 1]  # unsorted, and one is absent
HOURS = pd.date_range("2025-03-01", periods=6, freq="h")
INDEXED = pd.DataFrame(GRID, HOURS, ["a", "b"]).iloc[ROWS]
FLAT = INDEXED.reset_index(names="when").assign(note=list("vwxyz"), ok=True)
ARRAY = xr.DataArray(INDEXED, dims=("time", "station"))
COLUMNS = {"when": HOURS.to_numpy()[ROWS], "a": GRID[ROWS, 0], "b": GRID[ROWS, 1]}

TABLES = {
    "pandas index": INDEXED,
    "pandas column": FLAT,
    "pandas text": FLAT.astype({"when": str}),
    "pandas nullable": FLAT.convert_dtypes(),
    "pandas arrow": FLAT.convert_dtypes(dtype_backend="pyarrow"),
    "pandas periods": INDEXED.to_period("h"),
    "pandas durations": INDEXED.set_axis(INDEXED.index - HOURS[0]),
    "pandas zone": INDEXED.tz_localize("Asia/Kolkata"),
    "polars": pl.from_pandas(FLAT),
    "polars lazy": pl.from_pandas(FLAT).lazy(),
    "pyarrow": pa.Table.from_pandas(INDEXED),
    "pyarrow batch": pa.RecordBatch.from_pandas(FLAT),
    "xarray": ARRAY,
    "xarray turned": ARRAY.T,
    "dict of arrays": COLUMNS,
    "dict with bytes": COLUMNS | {"when": COLUMNS["when"].astype("M8[m]").astype("S")},
    "dict of lists": FLAT.to_dict("list"),
    "dict of series": {"a": INDEXED.a, "b": INDEXED.b.sort_index()},
    "dict of dicts": INDEXED.to_dict(),
    "named tuple": collections.namedtuple("Columns", COLUMNS)(**COLUMNS),
    "list of rows": FLAT.to_dict("records"),
    "records": FLAT.to_records(index=False),
}


def read(table, labels=None):
    return read_timeline(table, "table", labels)


def fill(table, value=0.5, labels=None, keep_readings=True):
    timeline = read(table, labels)
    values = np.full(timeline.values.shape, value, np.float32)
    return put_timeline(timeline, values, table, keep_readings=keep_readings)


def at(times):
    return pd.DataFrame({"a": np.arange(len(times), dtype=float)}, times)


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_goes_onto_the_grid_and_back(kind):
    table = TABLES[kind]
    timeline = read(table)
    assert_array_equal(timeline.values, GRID)
    assert (timeline.labels, timeline.step) == (("a", "b"), "1 hour")
    assert timeline.rows.tolist() == ROWS

    ordered = read(table, ["b", "c", "a"])
    assert_array_equal(ordered.values, np.column_stack([GRID[:, 1], [nan] * 6, GRID[:, 0]]))
    new = np.arange(18.0).reshape(6, 3) + 100.5
    for keep in True, False:
        out = put_timeline(ordered, new, table, keep_readings=keep)
        assert type(out) is type(table)
        expected = np.where(np.isnan(GRID) | (not keep), new[:, [2, 0]], GRID)
        expected[3] = nan
        assert_array_equal(read(out).values, expected)
        assert read(out).rows.tolist() == ROWS
    assert_array_equal(read(table).values, GRID)


@pytest.mark.parametrize(
    "make", [np.array, jnp.array, np.ma.masked_invalid, np.ndarray.tolist, xr.DataArray]
)
@pytest.mark.parametrize("values", [GRID, GRID[:, 0]], ids=["table", "one sensor"])
def test_an_array_comes_back_in_its_kind(make, values):
    data = make(values)
    timeline, out = read(data), fill(data)
    assert timeline[1:4] == (None, None, None)
    assert type(out) is type(data)
    assert_array_equal(np.asarray(out), np.nan_to_num(values, nan=0.5))


@pytest.mark.parametrize(
    "data",
    [
        pd.Series([1, None, 3], HOURS[:3], name="a"),
        pd.Series([1, None, 3]),
        pl.Series("a", [1, None, 3]),
        pa.array([1.0, None, 3]),
        pa.chunked_array([[1, None], [3]]),
        pl.DataFrame(np.array([[1], [nan], [3]])),
    ],
    ids=type,
)
def test_a_series_is_one_sensor(data):
    out = fill(data)
    assert type(out) is type(data)
    assert getattr(out, "name", None) == getattr(data, "name", None)
    assert np.asarray(out).ravel().tolist() == [1, 0.5, 3]


def test_float32_is_not_copied_and_cannot_be_changed():
    x = GRID.astype(np.float32)
    for data in x, pd.DataFrame(x, HOURS, copy=False):
        values = read(data).values
        assert np.shares_memory(values, x) and not values.flags.writeable
        assert np.asarray(fill(data)).dtype == np.float32
    assert x.flags.writeable


MIXED = pa.table(
    {
        "big": [2**60 + 1, 2**60 + 3, 5],
        "big gap": [2**60 + 1, None, 5],
        "double": [0.1, None, 1 / 3],
        "single": pa.array([0.1, None, 1], pa.float32()),
        "small": pa.array([1, 2, 3], pa.int8()),
        "small gap": pa.array([1, None, 3], pa.int8()),
        "money": [Decimal("0.10"), None, Decimal("2.25")],
        "flag": [True, None, False],
        "kind": pa.array(["1", None, "2"]).dictionary_encode(),
    }
)


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t,
        pl.from_arrow,
        lambda t: t.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    ],
    ids=["pyarrow", "polars", "pandas"],
)
def test_readings_stay_bit_for_bit(make):
    table = make(MIXED)
    assert read(table).labels == tuple(MIXED.column_names[:-2])
    out = pa.table(fill(table, 1.75))
    fills = {"big gap": 2, "double": 1.75, "single": 1.75, "small gap": 1.75}
    expected = MIXED.to_pylist()
    expected[1] |= fills | {"money": Decimal("1.75")}
    assert out.to_pylist() == expected
    for key in "big", "big gap", "double", "single", "small", "money", "flag":
        assert out[key].type == MIXED[key].type


def test_pandas_keeps_all_but_the_gaps():
    table = FLAT.astype({"a": "Float32", "note": object}).assign(
        kind=pd.Categorical([1, 2] * 2 + [1])
    )
    table = table.set_axis([7, 7, 1, 2, 3]).rename_axis(index="i", columns="c")
    table.attrs["unit"] = "mph"
    out = fill(table)
    pd.testing.assert_frame_equal(out, table.fillna({"a": 0.5, "b": 0.5}))
    assert out.attrs == table.attrs


def test_large_masked_integers_stay_exact():
    out = fill(np.ma.array([2**60 + 1, 0, 7], mask=[0, 1, 0]), 3)
    assert out.tolist() == [2**60 + 1, 3, 7]


@pytest.mark.parametrize(
    ("freq", "step"),
    [
        ("100ms", "100 milliseconds"),
        ("5min", "5 minutes"),
        ("D", "1 day"),
        ("B", "1 business day"),
        ("W", "1 week"),
        ("28D", "4 weeks"),
        ("30D", "30 days"),
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QE", "3 months"),
        ("YS", "1 year"),
        ("YE", "1 year"),
    ],
)
def test_steps(freq, step):
    times, rows = pd.date_range("2019-12-31", periods=30, freq=freq), np.r_[29:5:-1, 0, 1, 3]
    timeline = read(at(times[rows]))
    assert timeline.step == step
    assert_array_equal(timeline.rows, rows)
    assert_array_equal(timeline.times, times)


@pytest.mark.parametrize("freq", ["BME", "BMS"])
def test_working_days_at_the_ends_of_months_are_monthly(freq):
    assert read(at(pd.date_range("2020", periods=40, freq=freq))).step == "1 month"


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize(("freq", "step"), [("h", "1 hour"), ("D", "1 day")])
@pytest.mark.parametrize("form", ["index", "polars", "pyarrow", "text"])
def test_summer_time(start, freq, step, form):
    table = at(pd.date_range(start, periods=80, freq=freq, tz="Europe/Berlin", name="when"))
    flat = table.reset_index()
    forms = {
        "polars": pl.from_pandas,
        "pyarrow": pa.table,
        "text": lambda t: t.astype({"when": str}),
    }
    timeline = read(forms[form](flat) if form in forms else table)
    assert timeline.step == step
    assert_array_equal(timeline.rows, np.arange(80))
    clock = table.index.tz_convert(None) if freq == "h" else table.index.tz_localize(None)
    assert_array_equal(timeline.times, clock)


def test_local_times_without_a_zone():
    spring, autumn = (
        pd.date_range(day, periods=9, freq="h", tz="Europe/Berlin").tz_localize(None)
        for day in ("2024-03-31", "2024-10-27")
    )
    assert read(at(spring)).rows.tolist() == [0, 1, *range(3, 10)]
    with pytest.raises(ValueError, match=r"2024-10-27 02:00.*zone"):
        read(at(autumn))


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d %H:%M:%S",
        "%Y-%m-%dT%H:%MZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y %H:%M",
        "%A, %B %d, %Y %H:%M",
        "%Y%m%d%H",
        "%d/%m/%Y;%H:%M",
        "%Y%m%d;%H:%M:%S",
    ],
)
@pytest.mark.parametrize("start", ["2024-02-01", "2024-02-11"])
def test_dates_as_a_file_spells_them(form, start):
    times = pd.date_range(start, periods=16, freq="6h")
    header = "date;clock;a" if ";" in form else "date;a"
    text = "\n".join([header, *(f"{time:{form}};{i}" for i, time in enumerate(times))])
    for table in (
        pd.read_csv(io.StringIO(text), sep=";", index_col=0),
        pl.read_csv(text.encode(), separator=";"),
    ):
        timeline = read(table)
        assert timeline.labels == ("a",)
        assert_array_equal(timeline.times, times)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize(("freq", "n"), [("D", 366), ("MS", 24)])
def test_the_order_of_day_and_month_is_found(form, freq, n):
    times = pd.date_range("2024", periods=n, freq=freq)
    timeline = read(at(times.strftime(form)))
    assert_array_equal(timeline.times[timeline.rows], times)


def test_times_in_several_columns():
    times = pd.date_range("2024-02-28", periods=9, freq="12h")
    parts = {key: getattr(times, key) for key in ("year", "month", "day", "hour")}
    for columns in (
        parts,
        {"date": times.date, "clock": times.time},
        {"date": times.date, "hour": times.hour},
        {"date": times.date, "stamp": times, "end": times + dt.timedelta(hours=1)} | parts,
    ):
        timeline = read(pd.DataFrame(columns | {"a": 1.0}))
        assert timeline.labels == ("a",)
        assert_array_equal(timeline.times, times)


@pytest.mark.parametrize(
    ("key", "numbers", "step"),
    [
        ("Year", [2003, 2000, 2001], "1"),
        ("unix_time", [1_700_000_180, 1_700_000_000, 1_700_000_060], "60"),
        ("date", ["20250201", "20250129", "20250130"], "1 day"),
        ("time (s)", [0.3, 0, 0.1], "0.1"),
        ("Unnamed: 0", [3, 0, 1], None),
    ],
)
def test_numbers_that_tell_the_time(key, numbers, step):
    table = pd.DataFrame({key: numbers, "a": [1, nan, 2]})
    for each in table, table.set_index(key):
        timeline = read(each)
        assert (timeline.labels, timeline.step) == (("a",), step)
        assert timeline.rows.tolist() == [3, 0, 1]
    assert fill(table)[key].tolist() == numbers
    assert read(table, ["a", key]).times is None


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        ([2, 0, 1], [2, 0, 1]),
        ([5, 6, 8], [0, 1, 3]),
        ([0, 1, 0], [0, 1, 2]),
        ([9, 1, 907], [0, 1, 2]),
    ],
)
def test_row_numbers_are_followed_where_they_fit(index, rows):
    timeline = read(at(index))
    assert (timeline.rows.tolist(), timeline.step) == (rows, None)


def test_hours_that_pass_midnight_keep_their_order():
    timeline = read({"hour": [22, 23, 0, 1], "a": [1, 2, 3, 4]})
    assert (timeline.labels, timeline.rows.tolist()) == (("a",), [0, 1, 2, 3])


def test_codes_are_not_dates():
    timeline = read({"version": ["1.2.4", "1.2.3"], "code": ["12-34", "10-55"], "a": [1, 2]})
    assert (timeline.labels, timeline.times) == (("a",), None)


def test_an_empty_row_without_a_time_passes_through():
    table = pd.read_csv(io.StringIO("day,a,\n2025-01-01,1,\n,,\n2025-01-02,,\n"))
    timeline = read(table, ["a"])
    assert timeline.rows.tolist() == [0, -1, 1]
    assert_array_equal(fill(table).a, [1, nan, 0.5])


def test_numbers_held_as_text_are_filled():
    table = pd.DataFrame({"a": ["1.5", " ", "3"], "month": ["May", "June", "July"]})
    assert fill(table).to_dict("list") == {"a": [1.5, 0.5, 3], "month": ["May", "June", "July"]}


def test_cells_are_named():
    timeline = read(INDEXED)
    assert timeline.cells(timeline.values == 30) == [(HOURS[2], "b")]
    assert read(GRID).cells(GRID == 30) == [(2, 1)]


DAY = pd.date_range("2025-03-01", periods=24, freq="h")
MONTHS = pd.date_range("2020", periods=24, freq="MS")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (at(DAY.insert(3, "2025-03-01 12:00")), "repeated.*2025-03-01 12:00.*average"),
        (at(DAY.insert(3, "2025-03-01 02:01")), "step is 1 hour.*2025-03-01 02:01"),
        (at(DAY.insert(3, "2025-03-01 02:30")), "step is 1 hour.*2025-03-01 02:30"),
        (at(DAY.insert(0, "2025-02-28 23:59")), "1 of its 25.*2025-02-28 23:59"),
        (at(MONTHS.insert(3, "2020-03-15")), "step is 1 month.*1 of.*2020-03-15"),
        (at(DAY.insert(3, "2205-03-01 02:00")), "leaps.*2205-03-01 02:00"),
        (at(DAY.append(DAY + pd.Timedelta(days=365))), "at most 90% may be absent"),
        (at(DAY.insert(3, pd.NaT)), "row 3 .* no time"),
        (at(["01/02/2024", "02/02/2024", "03/02/2024"]), "ambiguous.*2024-01-02 or 2024-02-01"),
        (at(["13/02/2024", "02/14/2024"]), "day first in '13/02/2024'"),
        (at(["2024-01-01", "2024-01-02", "Total"]), "'Total', which is no date"),
        (at(["2024-01-01", "2024-01-02", "7"]), "'7', which is no date"),
        (at(["2024-01-01 00:00Z", "2024-01-01 01:00"]), "with a zone"),
        (FLAT.melt("when", ["a", "b"]), "repeated.*pivot"),
        (INDEXED.fillna(0).stack(), "repeated.*pivot"),
        (FLAT.assign(other=HOURS[:5]), "'when' and 'other'"),
        (INDEXED.replace(30, np.inf), "infinite at 2025-03-01 02:00, in column 'b'"),
        (np.array([[1, 2], [np.inf, 3]]), "infinite at row 1, in column 0"),
        (FLAT.assign(a=["1", "n/a", "3", "4", "5"]), "'n/a' in row 1 of column 'a'"),
        (FLAT.assign(a=["1,5", "2,5", "10,45", None, "5"]), "'1,5' in row 0.*decimal"),
        (FLAT[["when", "note"]], "no column of readings"),
        (INDEXED.set_axis(["a", "a"], axis=1), "'a' more than once"),
        (INDEXED[:0], "empty"),
        (np.zeros((2, 2, 2)), r"\(n_times, n_sensors\)"),
        ({"a": 1.0, "b": 2.0}, r"\(n_times,\)"),
        (GRID + 1j, "complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(table)


def test_errors_with_labels():
    with pytest.raises(ValueError, match=r"lacks, such as \['b'\]"):
        read(FLAT, ["a", "c"])
    with pytest.raises(ValueError, match="pivot"):
        read(FLAT.melt("when", ["a", "b"]), ["a", "b"])
    with pytest.raises(ValueError, match="must have length 3"):
        read(GRID, range(3))
