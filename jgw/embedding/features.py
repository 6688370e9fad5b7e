"""Vertex features, diffused along the edges and reduced to what the labels can determine."""

from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import real
from jgw._core.checks import is_traced
from jgw._core.pytree import PyTree, static
from jgw._core.types import Array, Data
from jgw.embedding.eigenvectors import check_size, mean_weight
from jgw.embedding.rows import divided, lengths, times
from jgw.embedding.scaling import in_units, measure, packed, standardized, unpacked
from jgw.graph import Graph

__all__ = ["Diffusion", "as_matrix", "diffused_features", "one_step"]

STEPS, RESTART = 16, 0.1
MAX_RANK = 5000
COLUMNS = 64  # diffused at a time, so that sparse features never become dense as a whole
PROBES = 128  # directions that measure a new row's length outside the labels' span, to about 6%


class Diffusion(PyTree):
    """The diffused features, as far as new vertices need them.

    The first columns of ``basis`` span the labelled rows. The rest serve to find a row's length.
    """

    scaling: jax.Array  # (3, 4, n_features) as `measure` gives it, `packed`
    level: jax.Array  # the constant column
    basis: jax.Array  # (n_features + 1, width)
    outflow: jax.Array  # (n_vertices, width) ``H`` over the root of the degree
    columns: tuple[Hashable, ...] | None = static(default=None)


def diffused_features(
    graph: Graph, features: Data | sp.sparray, labelled: np.ndarray
) -> tuple[Array, Diffusion]:
    """Unit rows ``X``, then 16 steps of ``H ← 0.9 Ŝ H + 0.1 X``, then unit rows again.

    ``X`` holds the standardised columns and a constant one. ``Ŝ`` is the normalised adjacency with
    self-loops of the mean edge weight. Ridge weights lie in the span of the labelled rows, so the
    result is given in an orthonormal basis of that span: ``(n_vertices, rank)``.
    """
    given, columns = _read(graph, features)
    scaling = measure(given)
    departures = standardized(given, scaling)
    level = _level(departures)
    x = sp.csc_array(_unit_rows(departures, level))
    rank = min(x.shape[1], len(labelled))
    remedy = "reduce the features first, as with sklearn's TruncatedSVD"
    check_size(graph.n_vertices, rank, remedy)
    if min(x.shape[1] - 1, len(labelled)) > MAX_RANK:
        raise ValueError(f"there are over {MAX_RANK} of both features and labels; {remedy}.")
    w = graph.adjacency / mean_weight(graph) + sp.eye_array(graph.n_vertices)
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
    basis = _basis(np.hstack(rows).T, rank)
    h = diffuse(x @ basis)
    arrays: tuple = (packed(scaling), level, basis, scale @ h)
    diffusion = jax.device_put(Diffusion(*arrays)).replace(columns=columns)
    return divided(h[:, :rank], np.sqrt(squares)[:, None]), diffusion


def one_step(
    diffusion: Diffusion, features: Array | sp.csr_array, inflow: Array, degree: Array
) -> Array:
    """``(n_new, width)`` the rows of ``H`` at new vertices, but for a factor, if the rest stay put.

    ``inflow`` is their edges times ``outflow``, and ``degree`` their sum, both in mean weights.
    """
    scaling, level = unpacked(diffusion.scaling), diffusion.level
    if is_traced(diffusion, features):
        dense = features.toarray() if isinstance(features, sp.csr_array) else features
        cells = tables.as_floats(dense.T, "features").T
        x = jnp.where(jnp.isinf(cells), jnp.nan, in_units(cells - scaling[0], scaling))
        x = jnp.column_stack([x, jnp.full(len(x), level)])
        x = x / lengths(x)
    else:
        x = _unit_rows(standardized(features, np.asarray(scaling)), float(level))
    return (1 - RESTART) * inflow / (1 + degree) ** 0.5 + RESTART * times(x, diffusion.basis)


def as_matrix(rows: np.ndarray | sp.sparray) -> sp.csr_array:
    """Rows of features as real numbers, each stored once, with no infinity."""
    if rows.dtype.kind == "c":
        real(rows.data, "features")
    matrix = sp.csr_array(rows, dtype=float, copy=True)
    matrix.sum_duplicates()
    if np.isinf(matrix.data).any():
        raise ValueError("features holds infinity; mark a cell that is missing with NaN.")
    return matrix


def _level(x: sp.csr_array) -> float:
    """The constant column, beside which a row's length survives scaling to a unit row.

    It is the share of entries that are not zero: near 1 for measurements, and near 0 for words,
    where a row's length is only that of its text. Columns that never vary do not count.
    """
    return x.nnz / (x.shape[0] * max(1, np.count_nonzero(np.bincount(x.indices))))


def _unit_rows(x: sp.csr_array, level: float) -> sp.csr_array:
    """``x`` and a constant column, in rows of length 1."""
    x = sp.hstack([x, sp.csr_array(np.full((x.shape[0], 1), level))], format="csr")
    squares = x.power(2).sum(axis=1)
    return sp.diags_array(np.where(squares > 0, squares, 1) ** -0.5) @ x


def _basis(spanning: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis of the columns, then up to `PROBES` directions at right angles to it.

    Those are random, and scaled so that lengths are kept on average: exactly, if none is left out.
    """
    rest = len(spanning) - rank
    probes = np.random.default_rng(0).standard_normal((len(spanning), min(rest, PROBES)))
    basis = scipy.linalg.qr(np.hstack([spanning, probes]), mode="economic")[0]
    basis[:, rank:] *= np.sqrt(max(1, rest / PROBES))
    return basis


def _read(graph: Graph, features: Data | sp.sparray) -> tuple[sp.csr_array, tuple | None]:
    """The features in vertex order, and the labels of their columns."""
    rows: sp.sparray = features
    columns = None
    if not sp.issparse(features):
        rows = real(tables.by_rows(features, "features", graph.names)[1], "features")
        columns = tables.value_columns(features, graph.names)
    if rows.ndim != 2 or rows.shape[0] != graph.n_vertices or not rows.shape[1]:
        raise ValueError(
            f"features has shape {rows.shape}, but must be ({graph.n_vertices}, n_features), "
            "one row per vertex; transpose it if the vertices come last."
        )
    matrix = as_matrix(rows)
    if np.isnan(matrix.data).sum() == np.prod(matrix.shape):
        raise ValueError("features holds nothing but NaN; leave the argument out.")
    return matrix, columns
