"""The signals that a fit learns from: the user's, made complete, and two smooth priors."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from jgw.graph import Graph, align, components
from jgw.graph.eigen import nonzero_eigenpairs
from jgw.wavelets.trees import means

__all__ = ["Examples", "for_adaptive", "for_paper", "read_signals", "scaled_eigenvectors"]

PRIOR_WORTH = 4  # the smooth prior counts as this many signals
MAX_TRAINING = 2048  # signals for the tree and L-BFGS; joint training draws on all of them


class Examples(NamedTuple):
    """Sets of signals ``(count, n_vertices)``."""

    signals: Any  # the user's, standardised
    prior: Any  # smooth ones, standardised
    training: Any  # what L-BFGS trains on
    worth: Any  # the weight of each of those
    offset: Any  # a typical signal is offset + unit * standardised
    unit: Any


def for_paper(signals: np.ndarray, embedding: np.ndarray) -> Examples:
    """Train on the signals in their own units, or without them on ``ξ / λ``."""
    training = signals - signals.mean(axis=1, keepdims=True) if len(signals) else embedding
    prior = embedding / (np.sqrt((embedding**2).mean()) or 1)
    return Examples(
        standardize(signals), prior, training, np.ones(len(training)), *_typical(signals)
    )


def for_adaptive(graph: Graph, signals: np.ndarray, rng: np.random.Generator) -> Examples:
    """Train on the standardised signals together with the smooth prior."""
    n_prior = 64 if graph.n_vertices < 2**15 else 8 if len(signals) >= 16 else 32
    prior, standard = (
        diffused_noise(graph, n_prior, rng),
        standardize(signals).astype(jnp.result_type(float)),
    )
    sample = standard[np.sort(rng.permutation(len(signals))[:MAX_TRAINING])]
    prior_worth = PRIOR_WORTH if len(signals) else n_prior
    worth = np.concatenate([np.ones(len(sample)), np.full(n_prior, prior_worth / n_prior)])
    return Examples(standard, prior, np.vstack([sample, prior]), worth, *_typical(signals))


def read_signals(graph: Graph, signals: Any) -> np.ndarray:
    """``(n_signals, n_vertices)`` in float64, with each NaN filled from the values around it.

    Constant signals have no details to learn from, and are left out.
    """
    if signals is None:
        return np.zeros((0, graph.n_vertices))
    values = align(graph, signals, name="signals")
    if values.dtype.kind == "c":
        raise TypeError(
            "signals is complex; pass its real and imaginary parts as separate signals."
        )
    values = values.astype(float).reshape(-1, graph.n_vertices)
    for signal, vertex in np.argwhere(np.isinf(values))[:1]:
        raise ValueError(f"signal {signal} is infinite at vertex {vertex}; use NaN for missing.")
    missing = np.isnan(values)
    if missing.size and missing.all():
        raise ValueError("signals is all NaN; leave it out to train on the smooth prior.")
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    values, missing = values[varies], missing[varies]
    if not missing.any():
        return values

    # Interpolate the departures from each signal's level and each vertex's usual offset.
    level = np.nanmean(values, axis=1, keepdims=True)
    usual = np.ma.array(values - level, mask=missing).mean(axis=0).filled(np.nan)
    expected = level + _harmonic(graph, usual[None])
    holed = missing.any(axis=1)
    values[holed] = expected[holed] + _harmonic(graph, (values - expected)[holed])
    return values


def standardize(signals: np.ndarray) -> np.ndarray:
    """Each signal with mean 0 and deviation 1."""
    centred = signals - signals.mean(axis=1, keepdims=True)
    deviation = centred.std(axis=1, keepdims=True)
    return centred / np.where(deviation > 0, deviation, 1)


def scaled_eigenvectors(graph: Graph, volume: np.ndarray) -> np.ndarray:
    """``ξ / λ`` for the 32 lowest non-constant eigenpairs (Rustamov and Guibas, §4.4)."""
    values, vectors = nonzero_eigenpairs(graph, volume, 32)
    if not len(values):
        return np.zeros((1, graph.n_vertices))
    return (vectors * np.sqrt(volume.mean()) / np.maximum(values, 1e-12)).T


def diffused_noise(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth standardised signals with no eigensolver: ``L⁻¹`` of white noise, on the 0/1 graph.

    That is a random sum of all the ``ξ / λ``. Components get independent offsets.
    """
    component = components(graph)
    noise = rng.standard_normal((graph.n_vertices, count), np.float32)
    smooth = _solve(graph, noise - means(noise, component)[component], True, 100)
    offsets = rng.standard_normal((component.max() + 1, count), np.float32)
    return standardize((smooth + 2 * (smooth.std() or 1) * offsets[component]).T)


def _typical(signals: np.ndarray) -> tuple[np.float64, np.float64]:
    """The signals' median mean and median deviation."""
    signals = signals if len(signals) else np.array([[-1.0, 1.0]])
    return np.median(signals.mean(axis=1)), np.median(signals.std(axis=1))


def _harmonic(graph: Graph, signals: np.ndarray) -> np.ndarray:
    """Each NaN as the mean of its neighbours; zero in a component with no value at all."""
    missing, known = np.isnan(signals.T), np.nan_to_num(signals.T)
    pull = missing * (graph.adjacency.astype(bool) @ known)
    return (known + _solve(graph, pull, missing, 300)).T


def _solve(graph: Graph, right: np.ndarray, free: Any, max_iter: int) -> np.ndarray:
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
