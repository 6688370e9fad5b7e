"""The edges and features of new vertices, read and checked."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import real
from jgw._core.checks import check_last_axis, first, in_range, is_traced
from jgw._core.types import Array, Data
from jgw.embedding.features import Diffusion, as_matrix
from jgw.embedding.nystrom import Extension

__all__ = ["Arrivals", "read_arrivals"]


class Arrivals(NamedTuple):
    """A row for each new vertex: SciPy sparse if it is concrete, and dense if it is traced."""

    edges: Array | sp.csr_array
    features: Array | sp.csr_array | None
    shape: tuple[int, ...]  # of the leading axes, as they came


def read_arrivals(
    extension: Extension, affinities: Data | sp.sparray, features: Data | sp.sparray | None
) -> Arrivals:
    """The arguments of `extend`, with their columns and rows matched by label."""
    keys, edges, shape = _edges(affinities, extension.names)
    if extension.diffusion is not None:
        return Arrivals(edges, _features(extension.diffusion, features, keys, prod(shape)), shape)
    if features is not None:
        raise ValueError("model was fitted without features; leave them out, or fit it with them.")
    return Arrivals(edges, None, shape)


def _edges(affinities: Data | sp.sparray, names: Sequence[Hashable]) -> tuple:
    """The new vertices' labels, if any, their edges, and the shape that they came in."""
    n, keys = len(names), None
    if is_traced(affinities):
        weights = in_range(tables.as_signal(affinities, n, "affinities"), "affinities", 0)
        return keys, weights.reshape(-1, n), weights.shape[:-1]
    weights: sp.sparray = affinities  # type: ignore[no-redef]
    if not sp.issparse(affinities):
        keys, weights = tables.new_edges(affinities, "affinities", names)
    check_last_axis(weights.shape, n, "affinities")
    entries = sp.coo_array(weights if weights.ndim == 2 else weights.reshape(-1, n))
    values = real(entries.data, "affinities").astype(float)
    if (e := first(~np.isfinite(values) | (values < 0))) is not None:
        raise ValueError(
            f"affinities is {values[e]} from new vertex {entries.row[e]} to vertex "
            f"{names[entries.col[e]]!r}, but must be finite and not negative; use 0 for no edge."
        )
    return keys, sp.csr_array((values, entries.coords), entries.shape), weights.shape[:-1]


def _features(
    diffusion: Diffusion, features: Data | sp.sparray | None, keys: list | None, n_new: int
) -> Array | sp.csr_array:
    width = diffusion.scaling.shape[-1]
    if features is None:
        raise ValueError(
            "model was fitted with features, so pass those of the new vertices too, as "
            f"features=; np.full(({n_new}, {width}), np.nan) says that they are unknown."
        )
    rows: sp.sparray = features
    if is_traced(features):
        rows = tables.as_floats(features, "features", "an array, with the columns of the fit")
    elif not sp.issparse(features):
        own, rows = tables.new_rows(features, "features", diffusion.columns, width)
        rows = tables.follow(keys, own, rows, "features")
    if rows.shape[-1:] != (width,) or prod(rows.shape[:-1]) != n_new:
        raise ValueError(
            f"features has shape {rows.shape}, but must be ({n_new}, {width}): a row for each row "
            "of affinities, with the columns of the fit."
        )
    rows = rows.reshape(n_new, width)
    return rows if is_traced(rows) else as_matrix(rows)
