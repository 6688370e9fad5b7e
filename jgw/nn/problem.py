"""The host half of training: checked data, a hierarchy and the size of the run."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import flax.linen as linen
import jax
import numpy as np
import optax

from jgw._core.checks import as_signal, is_labelled, whole
from jgw._core.pytree import PyTree, static
from jgw._core.types import Arrays, Data
from jgw.graph import Graph, align
from jgw.graph.core import require_graph
from jgw.nn.network import GraphCNN
from jgw.nn.pooling import Hierarchy, hierarchy

__all__ = ["Problem", "prepare"]

BATCH_SIZE = 100

Optimizer = Callable[[optax.Schedule], optax.GradientTransformation]


class Problem(PyTree):
    """Everything that `train` needs but its hyperparameters."""

    hierarchy: Hierarchy
    signals: jax.Array
    labels: jax.Array
    validation: tuple[jax.Array, jax.Array] | None
    mean: jax.Array
    scale: jax.Array
    network: linen.Module = static()
    optimizer: Optimizer = static()
    epochs: int = static()
    batch_size: int = static()

    @property
    def steps_per_epoch(self) -> int:
        return self.labels.shape[-1] // self.batch_size

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.labels.shape[:-1]

    def __repr__(self) -> str:
        return (
            f"Problem(signals={self.signals.shape}, epochs={self.epochs}, "
            f"batch_size={self.batch_size})"
        )

    def to_saved(self) -> dict[str, object]:
        """The fields, with the optimiser by its name in optax, or None for the default."""
        name = getattr(self.optimizer, "__name__", "")
        if self.optimizer is not adamw and self.optimizer is not getattr(optax, name, None):
            raise TypeError(
                "cannot save a problem with an optimiser of your own, as a file holds no code; "
                "save problem.replace(optimizer=optax.adam), and replace it again after loading."
            )
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return fields | {"optimizer": None if self.optimizer is adamw else name}

    @classmethod
    def from_saved(cls, optimizer: str | None, **fields: Arrays) -> Self:
        """The inverse of `to_saved`."""
        return cls(**fields, optimizer=adamw if optimizer is None else vars(optax)[optimizer])


def adamw(schedule: optax.Schedule) -> optax.GradientTransformation:
    """The default optimiser."""
    return optax.adamw(schedule, weight_decay=0.05)


def prepare(
    graph: Graph | Hierarchy,
    signals: Data,
    labels: Data,
    *,
    network: linen.Module | None = None,
    epochs: int | None = None,
    batch_size: int = BATCH_SIZE,
    optimizer: Optimizer = adamw,
    validation: tuple[Data, Data] | None = None,
    seed: int = 0,
) -> Problem:
    """Check the data and build what `train` needs. Runs on the host.

    Args:
        graph: a graph, or a `hierarchy` of your own making.
        signals: ``(n_signals, n_vertices)`` or ``(n_signals, n_maps, n_vertices)``. A NaN is
            missing, and takes the training mean of its vertex.
        labels: ``(n_signals,)`` classes, numbered from 0.
        network: by default ``GraphCNN()``. Any Linen module that is called as `GraphCNN` is, and
            keeps no state but its parameters, will do if you also give the hierarchy.
        epochs: by default 10, or as many as make 300 steps.
        batch_size: signals in a step. Each epoch shuffles them, and leaves out the remainder.
        optimizer: makes an optax optimiser from a learning-rate schedule, as ``optax.adam`` does.
            By default AdamW with a weight decay of 0.05.
        validation: signals and labels, scored after each epoch for the report alone.
        seed: of the hierarchy.

    Returns:
        The problem for `train`.
    """
    network = GraphCNN() if network is None else network
    if not callable(optimizer):
        raise TypeError("optimizer must be a function of the learning rate, such as optax.adam.")
    levels = graph if isinstance(graph, Hierarchy) else _default_hierarchy(graph, network, seed)
    x, y = _read(graph, levels.sizes[0], signals, labels)
    seen = ~np.isnan(x)
    if not seen.any(axis=(0, -1)).all():
        raise ValueError("signals has a map that is NaN throughout; leave it out.")
    per_map: dict[str, Any] = {"axis": (0, -1), "where": seen, "dtype": float}
    shape = (-1, 1) if x.ndim == 3 else ()
    mean, scale = (f(x, **per_map).astype(x.dtype).reshape(shape) for f in (np.mean, np.std))
    counts = seen.sum(axis=0)
    usual = np.where(counts, x.sum(axis=0, where=seen, dtype=float) / counts.clip(1), mean)

    def filled(x: np.ndarray, y: np.ndarray) -> tuple[jax.Array, jax.Array]:
        if x.shape[1:] != usual.shape:
            raise ValueError(f"validation has signals of shape {x.shape[1:]}, not {usual.shape}.")
        return jax.device_put((np.where(np.isnan(x), usual.astype(x.dtype), x), y))

    if validation is not None:
        validation = filled(*_read(graph, levels.sizes[0], *validation))
    if isinstance(network, GraphCNN) and network.n_classes is None:
        network = network.clone(n_classes=int(y.max()) + 1)
    sample = jax.ShapeDtypeStruct((1, mean.size, x.shape[-1]), x.dtype)
    scores = jax.eval_shape(network.init_with_output, jax.random.key(0), levels, sample)[0]
    if y.max() >= scores.shape[-1]:
        raise ValueError(
            f"labels go up to {y.max()}, but the network has {scores.shape[-1]} classes."
        )
    batch_size = min(whole(batch_size, "batch_size", 1), len(x))
    epochs = max(10, -(-300 // (len(x) // batch_size))) if epochs is None else epochs
    epochs = whole(epochs, "epochs", 1)
    mean, scale = jax.device_put((mean, np.where(scale > 0, scale, 1)))
    return Problem(
        levels, *filled(x, y), validation, mean, scale, network, optimizer, epochs, batch_size
    )


def _default_hierarchy(graph: Graph, network: linen.Module, seed: int) -> Hierarchy:
    """Pool hard enough to leave the dense layers some 64 vertices; a step keeps about a quarter."""
    require_graph(graph)
    if not isinstance(network, GraphCNN):
        raise TypeError("a network of your own needs jgw.nn.hierarchy(graph) in place of graph.")
    n_levels = max(network.n_levels, 1)
    steps = max(1, round(np.log(graph.n_vertices / 64) / np.log(4) / n_levels))
    dense = True if "C" in network.layers else None
    return hierarchy(graph, n_levels, steps=steps, dense=dense, seed=seed)


def _read(
    graph: Graph | Hierarchy, n_vertices: int, signals: Any, labels: Any
) -> tuple[np.ndarray, np.ndarray]:
    if (
        hasattr(signals, "columns")
        and is_labelled(labels)
        and list(labels.keys()) != list(signals.index)
    ):
        labels = [labels[row] for row in signals.index]
    labels = list(labels.values()) if isinstance(labels, dict) else labels
    if isinstance(graph, Graph):
        signals = align(graph, signals, name="signals")
    x, y = np.asarray(as_signal(signals, n_vertices, "signals")), np.asarray(labels)
    if x.ndim not in (2, 3) or x.size == 0:
        raise ValueError(
            f"signals has shape {x.shape}, but must be (n_signals, n_vertices) or "
            "(n_signals, n_maps, n_vertices), and not empty."
        )
    if np.isinf(x).any():
        raise ValueError("signals holds an infinity; mark a missing value with NaN.")
    if y.shape != x.shape[:1]:
        raise ValueError(f"labels has shape {y.shape}, but must be ({len(x)},), one per signal.")
    if (
        y.dtype.kind not in "biuf"
        or not (np.isfinite(y) & (y >= 0) & (y == np.round(1.0 * y))).all()
    ):
        raise ValueError(
            "labels must be whole numbers from 0; drop unlabelled signals, and number the classes "
            "with np.unique(labels, return_inverse=True)."
        )
    return x, y.astype(np.int32)
