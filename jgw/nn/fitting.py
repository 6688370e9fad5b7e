"""Fitting in one call."""

import os

import flax.linen as linen
from jax.sharding import Mesh

from jgw._core.types import Data
from jgw.graph import Graph
from jgw.nn.model import Classifier
from jgw.nn.pooling import Hierarchy
from jgw.nn.problem import BATCH_SIZE, Optimizer, adamw, prepare
from jgw.nn.training import LEARNING_RATE, SMOOTHING, check_options, train

__all__ = ["fit"]


def fit(
    graph: Graph | Hierarchy,
    signals: Data,
    labels: Data,
    *,
    network: linen.Module | None = None,
    epochs: int | None = None,
    batch_size: int = BATCH_SIZE,
    optimizer: Optimizer = adamw,
    validation: tuple[Data, Data] | None = None,
    learning_rate: float = LEARNING_RATE,
    smoothing: float = SMOOTHING,
    seed: int = 0,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> Classifier:
    """Train a classifier of signals on a graph: `prepare`, then `train`.

    Args:
        graph: a graph, or a `hierarchy` of your own making.
        signals: ``(n_signals, n_vertices)`` or ``(n_signals, n_maps, n_vertices)``.
        labels: ``(n_signals,)`` classes.
        network, epochs, batch_size, optimizer, validation: as in `prepare`.
        learning_rate, smoothing, mesh, checkpoint, progress: as in `train`.
        seed: of both.

    Returns:
        The trained classifier, with a ``report``.

    >>> import jgw, numpy as np
    >>> signals, labels = np.eye(6), [0, 0, 0, 1, 1, 1]
    >>> model = fit(jgw.graph.cycle(6), signals, labels, network=jgw.nn.GraphCNN("T4 R F"))
    >>> jgw.nn.predict(model, signals).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    check_options(learning_rate, smoothing, seed)  # before the hierarchy
    problem = prepare(
        graph,
        signals,
        labels,
        network=network,
        epochs=epochs,
        batch_size=batch_size,
        optimizer=optimizer,
        validation=validation,
        seed=seed,
    )
    return train(
        problem,
        learning_rate=learning_rate,
        smoothing=smoothing,
        seed=seed,
        mesh=mesh,
        checkpoint=checkpoint,
        progress=progress,
    )
