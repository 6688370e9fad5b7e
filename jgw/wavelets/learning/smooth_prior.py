"""Smooth signals, to train on when there are few others (Rustamov and Guibas 2013, §4.4)."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from jgw._core.groups import means
from jgw.graph import Graph, components
from jgw.graph.eigen import nonzero_eigenpairs

__all__ = ["diffused_noise", "scaled_eigenvectors", "solve_laplacian"]

N_EIGENVECTORS = 32  # as in the paper's experiments


def scaled_eigenvectors(graph: Graph, volume: np.ndarray) -> np.ndarray:
    """``ξ / λ`` for the lowest non-constant solutions of ``(D - W) ξ = λ S ξ``, one a row.

    Each ξ has unit norm under S scaled to mean 1, so the unit of the weights does not matter.
    """
    values, vectors = nonzero_eigenpairs(graph, volume, N_EIGENVECTORS)
    if not len(values):
        return np.zeros((1, graph.n_vertices))
    return (vectors * np.sqrt(volume.mean()) / np.maximum(values, 1e-12)).T


def diffused_noise(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth signals with no eigensolver: ``L⁻¹`` of white noise, on the 0/1 graph.

    That is a random sum of all the ``ξ / λ``. Components get independent offsets.
    """
    component = components(graph)
    noise = rng.standard_normal((graph.n_vertices, count), np.float32)
    smooth = solve_laplacian(graph, noise - means(noise, component)[component], True, 100)
    offsets = rng.standard_normal((component.max() + 1, count), np.float32)
    return (smooth + 2 * (smooth.std() or 1) * offsets[component]).T


def solve_laplacian(
    graph: Graph, right: np.ndarray, free: np.ndarray | bool, max_iter: int
) -> np.ndarray:
    """Solve ``L x = right`` for the ``free`` entries of each column, with L the 0/1 Laplacian."""
    pattern = graph.adjacency.astype(bool).astype(right.dtype)
    degree = pattern.sum(axis=1)
    scale = sp.diags_array(np.maximum(degree, 1) ** -0.5)
    matrix = sp.csr_array(scale @ (sp.diags_array(degree * (1 + 1e-5)) - pattern) @ scale)
    operator = LinearOperator(
        (right.size, right.size),
        lambda x: (free * (matrix @ x.reshape(right.shape))).ravel(),
        dtype=right.dtype,
    )
    solution, _ = cg(operator, (scale @ right).ravel(), rtol=1e-4, maxiter=max_iter)
    return scale @ solution.reshape(right.shape)
