"""Embeddings that need no labels: the top eigenvectors of a scaled adjacency matrix."""

import warnings

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lobpcg

from jgw._core.checks import one_of, whole
from jgw.embedding.strays import in_large_components, restrict
from jgw.graph import Graph, eigenpairs
from jgw.graph.core import require_graph
from jgw.graph.eigen import MAX_ENTRIES
from jgw.graph.lanczos import lowest

__all__ = ["embed"]

KINDS = ("normalized", "regularized", "adjacency")
BLOCK_STEPS = 200  # enough for a small-world graph; a mesh would take thousands, but factorises
RESIDUAL = 1e-6  # the most that ``|w v - λ v|`` may be
MARGIN = 10  # residuals, by which an eigenvalue may exceed its estimate
TIE = 1e-9  # eigenvalues closer than this share of the largest are one


def embed(graph: Graph, dimension: int, *, kind: str = "normalized") -> np.ndarray:
    """``(n_vertices, dimension)`` orthonormal eigenvectors, the largest eigenvalue first.

    Runs on the host. Each vector is signed so that its largest entry is positive. Isolated vertices
    and components too small to be one of ``dimension`` clusters (see `cluster`) use up no vector,
    and get rows of zeros. The first normalised vectors mark the other components.

    Args:
        graph: the graph.
        dimension: how many eigenvectors.
        kind: the matrix. ``"normalized"`` is ``D^(-1/2) W D^(-1/2)``; ``"regularized"`` adds the
            mean degree to ``D``, which suits sparse graphs with uneven degrees (Qin and Rohe
            2013); ``"adjacency"`` is ``W``.

    >>> import jgw
    >>> embed(jgw.graph.cycle(4), 1, kind="adjacency").round(6).T
    array([[0.5, 0.5, 0.5, 0.5]])
    """
    require_graph(graph)
    one_of(kind, "kind", KINDS)
    dimension = whole(dimension, "dimension", 1, graph.n_vertices)
    check_size(graph.n_vertices, dimension, "ask for fewer")
    kept = np.flatnonzero(in_large_components(graph, dimension))
    part, vectors = restrict(graph, kept), np.zeros((graph.n_vertices, dimension))
    if kind == "normalized":
        vectors[kept] = eigenpairs(part, dimension, kind=kind)[1]
    else:
        vectors[kept] = top_eigenpairs(scaled_adjacency(part, kind), dimension)[1]
    return vectors


def top_eigenvectors(graph: Graph, k: int) -> np.ndarray:
    """The note's V: the top ``k`` eigenvectors of the whole adjacency matrix.

    If the ``k``-th eigenvalue repeats, no choice among its vectors is better than another. So all
    are kept, or all are zeroed if that would make more than ``2 k``.
    """
    w = scaled_adjacency(graph, "adjacency")
    for count in (k + 1, 2 * k + 1):
        values, found = top_eigenpairs(w, min(count, graph.n_vertices))
        tied = abs(values - values[k - 1]) <= TIE * values[0]
        width = np.flatnonzero(tied)[-1] + 1
        if width < count:
            break
    else:
        found, width = found * ~tied, k
    return found[:, :width]


def scaled_adjacency(graph: Graph, kind: str) -> sp.csr_array:
    """The matrix of a ``kind`` that is no Laplacian, with its top eigenvalue at least 1."""
    w = graph.adjacency
    if kind == "regularized":
        scale = sp.diags_array((graph.degrees + (graph.degrees.mean() or 1)) ** -0.5)
        w = scale @ w @ scale
    return w / (np.sqrt(w.power(2).sum(axis=1).max()) or 1)


def top_eigenpairs(w: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``k`` largest eigenvalues of a `scaled_adjacency`, descending, and their vectors."""
    n = w.shape[0]
    values, vectors = np.linalg.eigh(w.toarray()) if n <= max(500, 10 * k) else _iterate(w, k)
    top = np.argsort(-values)[:k]
    values, vectors = values[top], vectors[:, top]
    return values, vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(k)])


def _iterate(w: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """By a block method, which finds every copy of an eigenvalue; failing that, by an inverse."""
    start = np.random.default_rng(0).standard_normal((w.shape[0], k + 3))
    with warnings.catch_warnings(action="ignore"):  # convergence is measured below
        values, vectors = lobpcg(w, start, tol=RESIDUAL / 10, maxiter=BLOCK_STEPS)
    top = np.argsort(-values)[:k]
    values, vectors = values[top], vectors[:, top]
    residuals = np.linalg.norm(w @ vectors - vectors * values, axis=0)
    if residuals.max() < RESIDUAL:
        return values, vectors
    # Keep the leading vectors that are sound, and invert just above the eigenvalue of the next.
    done = int(np.argmax(residuals >= RESIDUAL))
    bound = min(w.sum(axis=1).max(), values[done] + MARGIN * residuals[done])
    below = sp.csr_array(sp.eye_array(len(start)) - w / bound)
    gaps, rest = lowest(below, vectors[:, :done], k - done)
    return np.append(values[:done], bound * (1 - gaps)), np.hstack([vectors[:, :done], rest])


def mean_weight(graph: Graph) -> float:
    """The mean weight of an edge, or 1 if there is none."""
    return float(graph.adjacency.data.mean()) if graph.n_edges else 1.0


def check_size(n_vertices: int, dimension: int, remedy: str) -> None:
    """Refuse an embedding that would not fit in memory."""
    if n_vertices * dimension > MAX_ENTRIES:
        raise ValueError(
            f"{dimension} coordinates for each of {n_vertices} vertices would take "
            f"{8e-9 * n_vertices * dimension:.0f} GB; {remedy}."
        )
