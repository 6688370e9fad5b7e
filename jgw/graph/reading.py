"""What the builders share: checking weights, ids, labels and vertex data."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from jgw._core.checks import first, is_labelled
from jgw._core.sparse import Entries
from jgw._core.types import Data
from jgw.graph.core import Graph, by_label, positions

SYMMETRIZE = {
    "max": lambda w: w.maximum(w.T),
    "mean": lambda w: (w + w.T) / 2,
    "sum": lambda w: w + w.T,
}
REPEATS = {"max": np.maximum, "min": np.minimum, "sum": np.add, "mean": np.add}


def read_frame(frame: Any, labels: Any) -> tuple[np.ndarray, Any]:
    """A DataFrame's weights and labels. An axis numbered 0, 1, 2, ... names nothing."""
    rows, columns = list(frame.index), list(frame.columns)
    numbered = list(range(len(rows)))
    if len(rows) != len(columns) or rows == columns == numbered:
        return frame.to_numpy(), labels
    if set(rows) != set(columns) and numbered in (rows, columns):
        rows = columns = columns if rows == numbered else rows
        frame = frame.set_axis(rows, axis=0).set_axis(rows, axis=1)
    labels = rows if labels is None else list(labels)
    by_label(labels, frame.T, "adjacency")  # the rows must name the same vertices
    return by_label(labels, frame.loc[labels], "adjacency"), labels


def read_labels(labels: Any, n: int) -> tuple | None:
    if labels is None:
        return None
    labels = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
    if len(labels) != n:
        raise ValueError(f"labels has {len(labels)} entries, but the graph has {n} vertices.")
    positions(labels, "labels")
    return labels


def read_ids(ids: np.ndarray, n: int, name: str) -> np.ndarray:
    if (ids != np.round(ids)).any():
        raise ValueError(f"{name} holds {ids[ids != np.round(ids)][0]}, but ids must be whole.")
    if ids.size and not 0 <= ids.min() <= ids.max() < n:
        raise ValueError(
            f"{name} has ids from {ids.min()} to {ids.max()}, but {n} vertices have ids 0 to "
            f"{n - 1}; subtract 1 once if they are 1-based."
        )
    return ids.astype(np.int64)


def _edge(i: int, j: int, labels: tuple | None) -> str:
    return str((labels[i], labels[j]) if labels else (int(i), int(j)))


def checked_entries(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, labels: tuple | None
) -> Entries:
    """The entries off the diagonal, which must be finite and not negative."""
    off = rows != columns
    rows, columns, weights = rows[off], columns[off], weights[off].astype(float)
    if (e := first(~np.isfinite(weights) | (weights < 0))) is not None:
        raise ValueError(
            f"edge {_edge(rows[e], columns[e], labels)} has weight {weights[e]}, but weights "
            "must be finite and not negative; use 0 for no edge."
        )
    return rows, columns, weights


def to_matrix(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, n: int) -> sp.csr_array:
    w = sp.csr_array((weights, (rows.astype(np.int32), columns.astype(np.int32))), shape=(n, n))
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
    if rule is None:
        gap = abs(w - w.T).tocoo()
        top = w.max(axis=1).toarray().ravel()
        if (e := first(gap.data > 1e-6 * np.minimum(top[gap.row], top[gap.col]))) is not None:
            i, j = gap.row[e], gap.col[e]
            raise ValueError(
                f"the graph is directed: edge {_edge(i, j, labels)} weighs {w[i, j]} but its "
                f"reverse {w[j, i]}; pass symmetrize= as one of {list(SYMMETRIZE)}."
            )
    return SYMMETRIZE[rule or "max"](w)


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
        if is_labelled(vertex_weights):
            vertex_weights = by_label(labels or range(n), vertex_weights, "vertex_weights")
        vertex_weights = np.array(vertex_weights, dtype=float)
        if vertex_weights.shape != (n,) or not all(
            np.isfinite(vertex_weights) & (vertex_weights > 0)
        ):
            raise ValueError(f"vertex_weights must be {n} finite, positive numbers.")
    if coords is not None:
        if is_labelled(coords):
            coords = by_label(labels or range(n), getattr(coords, "T", coords), "coords").T
        coords = np.array(coords, dtype=float)
        coords = coords[:, None] if coords.ndim == 1 else coords
        if coords.ndim != 2 or len(coords) != n:
            raise ValueError(f"coords has shape {coords.shape}, but must be ({n}, n_dimensions).")
    w = sp.csr_array(w)
    w.sum_duplicates()
    return Graph(w, vertex_weights, labels, coords, faces)
