"""Vertex features, diffused along the edges and reduced to what the labels can determine."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import real
from jgw._core.types import Data
from jgw.embedding.eigenvectors import check_size
from jgw.embedding.scaling import standardized
from jgw.graph import Graph

__all__ = ["diffused_features"]

STEPS, RESTART = 16, 0.1
MAX_RANK = 5000
COLUMNS = 64  # diffused at a time, so that sparse features never become dense as a whole


def diffused_features(
    graph: Graph, features: Data | sp.sparray, labelled: np.ndarray
) -> np.ndarray:
    """Unit rows ``X``, then 16 steps of ``H ← 0.9 Ŝ H + 0.1 X``, then unit rows again.

    ``X`` holds the standardised columns and a constant one. ``Ŝ`` is the normalised adjacency with
    self-loops of the mean edge weight. Ridge weights lie in the span of the labelled rows, so the
    result is given in an orthonormal basis of that span: ``(n_vertices, rank)``.
    """
    from sklearn.preprocessing import normalize

    x = sp.csc_array(normalize(_with_level(standardized(_read(graph, features)))))
    rank = min(x.shape[1], len(labelled))
    remedy = "reduce the features first, as with sklearn's TruncatedSVD"
    check_size(graph.n_vertices, rank, remedy)
    if min(x.shape[1] - 1, len(labelled)) > MAX_RANK:
        raise ValueError(f"there are over {MAX_RANK} of both features and labels; {remedy}.")
    w = graph.adjacency
    w = w + (w.data.mean() if w.nnz else 1) * sp.eye_array(graph.n_vertices)
    scale = sp.diags_array(w.sum(axis=1) ** -0.5)
    walk = sp.csr_array((1 - RESTART) * scale @ w @ scale)

    def diffuse(start: np.ndarray) -> np.ndarray:
        h, source = start, RESTART * start
        for _ in range(STEPS):
            h = walk @ h
            h += source
        return h

    squares, rows = np.zeros(graph.n_vertices), []
    for first in range(0, x.shape[1], COLUMNS):
        h = diffuse(x[:, first : first + COLUMNS].toarray(order="C"))
        squares += np.einsum("ij,ij->i", h, h)
        rows.append(h[labelled])
    basis = scipy.linalg.qr(np.hstack(rows).T, mode="economic")[0]
    return diffuse(x @ basis) / np.sqrt(np.where(squares > 0, squares, 1))[:, None]


def _with_level(x: sp.csc_array) -> sp.csc_array:
    """``x`` and a constant column, beside which a row's length survives scaling to a unit row.

    The constant is the share of entries that are not zero: near 1 for measurements, and near 0 for
    words, where a row's length is only that of its text. Columns that never vary do not count.
    """
    level = x.nnz / (x.shape[0] * max(1, np.count_nonzero(np.diff(x.indptr))))
    return sp.hstack([x, sp.csc_array(np.full((x.shape[0], 1), level))], format="csc")


def _read(graph: Graph, features: Data | sp.sparray) -> sp.csr_array:
    rows: sp.sparray = features
    if not sp.issparse(features):
        rows = real(tables.by_rows(features, "features", graph.names)[1], "features")
    elif rows.dtype.kind == "c":
        real(rows.data, "features")
    if rows.ndim != 2 or rows.shape[0] != graph.n_vertices or not rows.shape[1]:
        raise ValueError(
            f"features has shape {rows.shape}, but must be ({graph.n_vertices}, n_features), "
            "one row per vertex; transpose it if the vertices come last."
        )
    matrix = sp.csr_array(rows, dtype=float)
    if np.isinf(matrix.data).any():
        raise ValueError("features holds infinity; mark a cell that is missing with NaN.")
    if np.isnan(matrix.data).sum() == np.prod(matrix.shape):
        raise ValueError("features holds nothing but NaN; leave the argument out.")
    return matrix
