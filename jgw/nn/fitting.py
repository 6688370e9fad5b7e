"""Fitting in one call."""

import os

import flax.linen as linen
from jax.sharding import Mesh

from jgw._core.types import Data
from jgw.graph import Graph
from jgw.nn.model import Classifier, Regressor
from jgw.nn.pooling import Hierarchy
from jgw.nn.problem import BATCH_SIZE, Loss, Optimizer, adamw, prepare
from jgw.nn.training import LEARNING_RATE, SMOOTHING, check_options, train
from jgw.wavelets import Wavelets

__all__ = ["fit"]


def fit(
    graph: Graph | Hierarchy | Wavelets,
    signals: Data,
    targets: Data,
    *,
    task: str | None = None,
    network: linen.Module | None = None,
    loss: Loss | None = None,
    epochs: int | None = None,
    batch_size: int = BATCH_SIZE,
    optimizer: Optimizer = adamw,
    validation: tuple[Data, Data] | None = None,
    patience: int | None = None,
    learning_rate: float = LEARNING_RATE,
    smoothing: float = SMOOTHING,
    seed: int = 0,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> Classifier | Regressor:
    """Train a network to classify signals on a graph, or to regress: `prepare`, then `train`.

    Args:
        graph: a graph, a `hierarchy` of your own making, or wavelets for a `Lifting`.
        signals: ``(n_signals, n_vertices)`` or ``(n_signals, n_maps, n_vertices)``.
        targets: ``(n_signals,)`` classes, or floats for each signal or each vertex.
        task, network, loss, epochs, batch_size, optimizer, validation, patience: as in `prepare`.
        learning_rate, smoothing, mesh, checkpoint, progress: as in `train`.
        seed: of both.

    Returns:
        The trained model, with a ``report``.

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
        targets,
        task=task,
        network=network,
        loss=loss,
        epochs=epochs,
        batch_size=batch_size,
        optimizer=optimizer,
        validation=validation,
        patience=patience,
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
