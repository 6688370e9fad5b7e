"""Embeddings that need no labels: the top eigenvectors of a scaled adjacency matrix."""

import warnings

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lobpcg

from jgw._core.checks import one_of, whole
from jgw.graph import Graph, eigenpairs
from jgw.graph.core import require_graph
from jgw.graph.eigen import MAX_ENTRIES

__all__ = ["embed"]

KINDS = ("normalized", "regularized", "adjacency")


def embed(graph: Graph, dimension: int, *, kind: str = "normalized") -> np.ndarray:
    """``(n_vertices, dimension)`` orthonormal eigenvectors, the largest eigenvalue first.

    Runs on the host. Each vector is signed so that its largest entry is positive. On a
    disconnected graph the first normalised ones only mark components.

    Args:
        graph: the graph.
        dimension: how many eigenvectors.
        kind: the matrix. ``"normalized"`` is ``D^(-1/2) W D^(-1/2)``; ``"regularized"`` adds the
            mean degree to ``D``, which suits sparse graphs with uneven degrees (Qin and Rohe
            2013); ``"adjacency"`` is ``W``. The last two warn if their solver does not converge.

    >>> import jgw
    >>> embed(jgw.graph.cycle(4), 1, kind="adjacency").round(6).T
    array([[0.5, 0.5, 0.5, 0.5]])
    """
    require_graph(graph)
    one_of(kind, "kind", KINDS)
    dimension = whole(dimension, "dimension", 1, graph.n_vertices)
    if kind == "normalized":
        return eigenpairs(graph, dimension, kind=kind)[1]
    vectors, converged = top_eigenvectors(graph, dimension, kind)
    if not converged:
        message = f'the {kind} eigenvectors are approximate; kind="normalized" suits this graph.'
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return vectors


def top_eigenvectors(
    graph: Graph, k: int, kind: str, max_iter: int = 1000
) -> tuple[np.ndarray, bool]:
    """`embed` for the two matrices that are not Laplacians, and whether it converged.

    A block method finds every copy of a repeated eigenvalue, which Lanczos does not.
    """
    n, w = graph.n_vertices, graph.adjacency
    check_size(n, k, "ask for fewer")
    if kind == "regularized":
        scale = sp.diags_array((graph.degrees + (graph.degrees.mean() or 1)) ** -0.5)
        w = scale @ w @ scale
    w = w / (np.sqrt(w.power(2).sum(axis=1).max()) or 1)  # the top eigenvalue is now at least 1
    if n <= max(500, 10 * k):
        values, vectors = np.linalg.eigh(w.toarray())
    else:
        start = np.random.default_rng(0).standard_normal((n, k + 3))
        with warnings.catch_warnings(action="ignore"):  # convergence is measured below
            values, vectors = lobpcg(w, start, tol=1e-7, maxiter=max_iter)
    top = np.argsort(-values)[:k]
    values, vectors = values[top], vectors[:, top]
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(k)])
    return vectors, bool(np.linalg.norm(w @ vectors - vectors * values, axis=0).max() < 1e-5)


def check_size(n_vertices: int, dimension: int, remedy: str) -> None:
    """Refuse an embedding that would not fit in memory."""
    if n_vertices * dimension > MAX_ENTRIES:
        raise ValueError(
            f"{dimension} coordinates for each of {n_vertices} vertices would take "
            f"{8e-9 * n_vertices * dimension:.0f} GB; {remedy}."
        )
