"""What the builders share: checking weights, ids, labels and vertex data."""

import numpy as np
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import items, plain, real
from jgw._core.checks import first
from jgw._core.labels import canonical, positions
from jgw._core.sparse import Entries
from jgw._core.types import Data, Labels
from jgw.graph.core import Graph

SYMMETRIZE = {
    "max": lambda w, reverse: w.maximum(reverse),
    "mean": lambda w, reverse: (w + reverse) / 2,
    "sum": lambda w, reverse: w + reverse,
}
REPEATS = {"max": np.maximum, "min": np.minimum, "sum": np.add, "mean": np.add}


def read_labels(labels: Labels | None, n: int | None = None) -> tuple | None:
    """Unique labels, ``n`` of them if that is known."""
    if labels is None:
        return None
    names = tuple(items(labels))
    if n not in (None, len(names)):
        raise ValueError(f"labels has {len(names)} entries, but the graph has {n} vertices.")
    if None in names:
        raise ValueError(f"labels has a gap at entry {names.index(None)}; name every vertex.")
    positions(names, "labels")
    return names


def read_ids(ids: np.ndarray, n: int, name: str) -> np.ndarray:
    """Positions among ``n`` vertices, as int64."""
    ids = real(ids, name) if ids.dtype.kind not in "iu" else ids
    if ids.dtype.kind == "f" and (i := first(ids != np.round(ids))) is not None:
        raise ValueError(
            f"{name} holds {ids.flat[i]} in row {i // ids.shape[1]}, but ids must be whole."
        )
    if ids.size and not 0 <= int(ids.min()) <= int(ids.max()) < n:
        raise ValueError(
            f"{name} has ids from {ids.min()} to {ids.max()}, but {n} vertices have ids 0 to "
            f"{n - 1}; subtract 1 once if they are 1-based."
        )
    return ids.astype(np.int64)


def read_edges(edges: Data, weights: Data | None) -> tuple[np.ndarray, np.ndarray]:
    """The ends ``(n_edges, 2)``, as numbers or names, and the weights. Empty rows are dropped."""
    ends = tables.cells(edges)
    ends = np.zeros((0, 2), int) if ends.size == 0 else ends
    if ends.ndim == 3:  # each end is a tuple
        ends = np.fromiter(items(ends.reshape(-1, ends.shape[2])), object).reshape(ends.shape[:2])
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(
            f"edges has shape {ends.shape}, but must be (n_edges, 2); "
            "transpose a (2, n_edges) index, and pass weights separately."
        )
    given = (
        np.full(len(ends), 1.0)
        if weights is None
        else real(tables.by_rows_of(edges, weights, "weights"), "weights")
    )
    if given.shape != (len(ends),):
        raise ValueError(f"weights has shape {given.shape}, but there are {len(ends)} edges.")
    gaps = (
        np.vectorize(lambda end: canonical(end) in (None, ""), [bool])(ends)
        if ends.dtype == object
        else ends != ends
    )
    empty = gaps.all(axis=1) & (weights is None or np.isnan(given))
    if (row := first(gaps.any(axis=1) & ~empty)) is not None:
        raise ValueError(
            f"edges lacks a vertex in row {row}, {ends[row].tolist()}; name it or drop the row."
        )
    return (plain(ends[~empty]), given[~empty]) if empty.any() else (ends, given)


def _edge(i: int, j: int, labels: tuple | None) -> str:
    return str((labels[i], labels[j]) if labels else (int(i), int(j)))


def checked_entries(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, labels: tuple | None
) -> Entries:
    """The entries off the diagonal, which must be finite and not negative."""
    if not (off := rows != columns).all():
        rows, columns, weights = rows[off], columns[off], weights[off]
    weights = weights.astype(float, copy=False)
    if (e := first(~np.isfinite(weights) | (weights < 0))) is not None:
        raise ValueError(
            f"edge {_edge(rows[e], columns[e], labels)} has weight {weights[e]}, but weights "
            "must be finite and not negative; use 0 for no edge."
        )
    return rows, columns, weights


def to_matrix(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, n: int) -> sp.csr_array:
    w = sp.csr_array((weights, (np.asarray(rows, np.int32), np.asarray(columns, np.int32))), (n, n))
    w.eliminate_zeros()
    return w


def merge_repeats(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    n: int,
    repeats: str | None,
    labels: tuple | None,
) -> sp.csr_array:
    """The matrix of the entries, with repeated ones combined by the rule ``repeats``."""
    rows, columns, weights = checked_entries(rows, columns, weights, labels)
    order = np.argsort(rows * n + columns)
    rows, columns, weights = rows[order], columns[order], weights[order]
    starts = np.flatnonzero(np.diff(rows * n + columns, prepend=-1))
    merged = REPEATS[repeats or "max"].reduceat(weights, starts)
    if repeats == "mean":
        merged /= np.diff(starts, append=len(weights))
    if repeats is None:
        least = np.minimum.reduceat(weights, starts)
        if (e := first(merged - least > 1e-6 * merged)) is not None:
            raise ValueError(
                f"edge {_edge(rows[starts[e]], columns[starts[e]], labels)} is listed with weights "
                f"{least[e]} and {merged[e]}; pass repeats= as one of {list(REPEATS)}."
            )
    return to_matrix(rows[starts], columns[starts], merged, n)


def symmetric(w: sp.csr_array, rule: str | None, labels: tuple | None) -> sp.csr_array:
    """``w``, whose indices are sorted, with its two directions combined by ``rule``."""
    reverse = w.T.tocsr()
    if rule is None:
        if np.array_equal(w.indices, reverse.indices) and np.array_equal(w.data, reverse.data):
            return w
        gap = abs(w - reverse).tocoo()
        top = w.max(axis=1).toarray().ravel()
        if (e := first(gap.data > 1e-6 * np.minimum(top[gap.row], top[gap.col]))) is not None:
            i, j = gap.row[e], gap.col[e]
            raise ValueError(
                f"the graph is directed: edge {_edge(i, j, labels)} weighs {w[i, j]} but its "
                f"reverse {w[j, i]}; pass symmetrize= as one of {list(SYMMETRIZE)}."
            )
    return SYMMETRIZE[rule or "max"](w, reverse)


def with_vertex_data(
    w: sp.sparray,
    vertex_weights: Data | None,
    labels: tuple | None,
    coords: Data | None,
    faces: np.ndarray | None = None,
) -> Graph:
    """The graph of a checked matrix, with its vertex data checked and copied."""
    n = w.shape[0]
    if vertex_weights is not None:
        given = tables.by_rows(vertex_weights, "vertex_weights", labels or range(n))[1]
        vertex_weights = np.array(
            real(given[:, 0] if given.shape == (n, 1) else given, "vertex_weights"), float
        )
        if vertex_weights.shape != (n,) or not all(
            np.isfinite(vertex_weights) & (vertex_weights > 0)
        ):
            raise ValueError(f"vertex_weights must be {n} finite, positive numbers.")
    if coords is not None:
        coords = np.array(
            real(tables.by_rows(coords, "coords", labels or range(n))[1], "coords"), float
        )
        coords = coords[:, None] if coords.ndim == 1 else coords
        if coords.ndim != 2 or len(coords) != n:
            raise ValueError(f"coords has shape {coords.shape}, but must be ({n}, n_dimensions).")
    w = sp.csr_array(w)
    w.sum_duplicates()
    return Graph(w, vertex_weights, labels, coords, faces)
