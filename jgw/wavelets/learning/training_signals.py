"""The signals that a fit learns from: the user's, made complete, and the smooth prior."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jgw._core.arrays import real
from jgw._core.checks import first
from jgw._core.outliers import wild
from jgw._core.types import Arrays, Data
from jgw.graph import Graph, align
from jgw.wavelets.learning.smooth_prior import diffused_noise, solve_laplacian

__all__ = [
    "TrainingSignals",
    "for_adaptive",
    "for_paper",
    "harmonic",
    "read_signals",
    "standardize",
]

PRIOR_WORTH = 4  # the smooth prior counts as this many signals
MAX_TRAINING = 2048  # signals for the tree and L-BFGS; joint training draws on all of them


class TrainingSignals(NamedTuple):
    """Sets of signals ``(count, n_vertices)``."""

    centred: Arrays  # the user's, complete and in their own units, less their level
    level: Arrays  # (count, 1) their means, apart so that float32 keeps the variation
    prior: Arrays  # smooth ones, standardised
    training: Arrays  # what L-BFGS trains on
    worth: Arrays  # the weight of each of those


def for_paper(signals: np.ndarray, embedding: np.ndarray) -> TrainingSignals:
    """Train on the signals in their own units, or without them on ``ξ / λ``."""
    centred, level = _levelled(signals)
    training = centred if len(signals) else embedding
    prior = embedding / (np.sqrt((embedding**2).mean()) or 1)
    return TrainingSignals(centred, level, prior, training, np.ones(len(training)))


def for_adaptive(graph: Graph, signals: np.ndarray, rng: np.random.Generator) -> TrainingSignals:
    """Train on the standardised signals together with the smooth prior."""
    n_prior = 64 if graph.n_vertices < 2**15 else 8 if len(signals) >= 16 else 32
    prior = standardize(diffused_noise(graph, n_prior, rng))
    sample = standardize(signals[np.sort(rng.permutation(len(signals))[:MAX_TRAINING])])
    prior_worth = PRIOR_WORTH if len(signals) else n_prior
    worth = np.concatenate([np.ones(len(sample)), np.full(n_prior, prior_worth / n_prior)])
    return TrainingSignals(
        *_levelled(signals), prior, np.vstack([sample, prior], dtype=jnp.result_type(float)), worth
    )


def read_signals(graph: Graph, signals: Data | None) -> np.ndarray:
    """``(n_signals, n_vertices)`` in float64, with each NaN filled from the values around it.

    A wild reading counts as missing. Constant signals have no details to learn from, and are
    left out.
    """
    if signals is None:
        return np.zeros((0, graph.n_vertices))
    values = real(align(graph, signals, name="signals"), "signals")
    values = values.astype(float).reshape(-1, graph.n_vertices)
    if (cell := first(np.isinf(values))) is not None:
        signal, vertex = divmod(cell, graph.n_vertices)
        raise ValueError(f"signal {signal} is infinite at vertex {vertex}; use NaN for missing.")
    values[wild(values)] = np.nan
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
    expected = level + harmonic(graph, usual[None])
    holed = missing.any(axis=1)
    values[holed] = expected[holed] + harmonic(graph, (values - expected)[holed])
    return values


def standardize(signals: Arrays) -> Arrays:
    """Each signal with mean 0 and deviation 1, on the host or on the device."""
    xp = signals.__array_namespace__()
    centred = signals - signals.mean(axis=1, keepdims=True)
    peak = abs(centred).max(axis=1, keepdims=True)
    centred = centred / xp.where(peak > 0, peak, 1)  # or its squares may overflow
    return centred / xp.sqrt(xp.where(peak > 0, (centred**2).mean(axis=1, keepdims=True), 1))


def _levelled(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level = signals.mean(axis=1, keepdims=True)
    return signals - level, level


def harmonic(graph: Graph, signals: np.ndarray) -> np.ndarray:
    """Each NaN as the mean of its neighbours; zero in a component with no value at all."""
    missing, known = np.isnan(signals.T), np.nan_to_num(signals.T)
    pull = missing * (graph.adjacency.astype(bool) @ known)
    return (known + solve_laplacian(graph, pull, missing, 300)).T
