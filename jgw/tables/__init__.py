"""The border for users' data: any array or table in, numbers in a known order out, and back.

Nothing outside it asks what kind of container it was given. A gap, however it was marked, comes out
as NaN. pandas, polars, pyarrow and xarray are never imported here, and none is required.
"""

from jgw.tables.features import read_features
from jgw.tables.matching import (
    by_columns,
    by_rows,
    by_rows_of,
    cells,
    column_labels,
    put_back,
    square,
)
from jgw.tables.timeline import Timeline, all_columns, put_timeline, read_timeline
from jgw.tables.traced import as_floats, as_signal

__all__ = [
    "Timeline",
    "all_columns",
    "as_floats",
    "as_signal",
    "by_columns",
    "by_rows",
    "by_rows_of",
    "cells",
    "column_labels",
    "put_back",
    "put_timeline",
    "read_features",
    "read_timeline",
    "square",
]
