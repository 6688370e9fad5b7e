"""The host half of training: checked data, a hierarchy and the size of the run."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Self

import flax.linen as linen
import jax
import numpy as np
import optax

from jgw import tables
from jgw._core.arrays import for_device, items, real
from jgw._core.checks import whole
from jgw._core.classes import distinct
from jgw._core.pytree import PyTree, static
from jgw._core.types import Arrays, Data
from jgw.graph import Graph
from jgw.graph.core import require_graph
from jgw.nn.cleaning import Cleaning, measure
from jgw.nn.model import number
from jgw.nn.network import GraphCNN
from jgw.nn.pooling import Hierarchy, hierarchy

__all__ = ["Problem", "prepare"]

BATCH_SIZE = 100
MAX_NUMBERED = 1000  # integer classes below this are their own logits, whether all occur or not

Optimizer = Callable[[optax.Schedule], optax.GradientTransformation]


class Problem(PyTree):
    """Everything that `train` needs but its hyperparameters."""

    hierarchy: Hierarchy
    signals: jax.Array
    labels: jax.Array
    validation: tuple[jax.Array, jax.Array] | None
    mean: jax.Array
    scale: jax.Array
    cleaning: Cleaning
    classes: tuple[Hashable, ...] = static()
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
            missing, and takes the training mean of its vertex. Signals with no value are dropped.
        labels: ``(n_signals,)`` hashable classes.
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
    names = graph.names if isinstance(graph, Graph) else range(levels.sizes[0])
    x, given = _read(names, signals, labels)
    cleaning, mean, scale = measure(x)
    classes = _classes(given)
    if isinstance(network, GraphCNN) and network.n_classes is None:
        network = network.clone(n_classes=len(classes))
    sample = jax.ShapeDtypeStruct((1, mean.size, x.shape[-1]), x.dtype)
    n_logits = jax.eval_shape(network.init_with_output, jax.random.key(0), levels, sample)[0].shape[
        -1
    ]
    if len(classes) > n_logits:
        raise ValueError(
            f"labels go up to {classes[-1]!r}, but the network has {n_logits} classes."
        )
    classes = range(n_logits) if isinstance(classes, range) else classes

    def filled(x: np.ndarray, given: list) -> tuple[jax.Array, jax.Array]:
        if x.shape[1:] != (shape := cleaning.usual.shape):
            raise ValueError(f"validation has signals of shape {x.shape[1:]}, not {shape}.")
        return jax.device_put((np.where(np.isnan(x), cleaning.usual, x), number(given, classes)))

    held_out = None if validation is None else filled(*_read(names, *validation))
    batch_size = min(whole(batch_size, "batch_size", 1), len(x))
    epochs = max(10, -(-300 // (len(x) // batch_size))) if epochs is None else epochs
    epochs = whole(epochs, "epochs", 1)
    scaling: tuple = jax.device_put((mean, scale, cleaning))
    structure: tuple = tuple(classes), network, optimizer, epochs, batch_size
    return Problem(levels, *filled(x, given), held_out, *scaling, *structure)


def _default_hierarchy(graph: Graph, network: linen.Module, seed: int) -> Hierarchy:
    """Pool hard enough to leave the dense layers some 64 vertices; a step keeps about a quarter."""
    require_graph(graph)
    if not isinstance(network, GraphCNN):
        raise TypeError("a network of your own needs jgw.nn.hierarchy(graph) in place of graph.")
    n_levels = max(network.n_levels, 1)
    steps = max(1, round(np.log(graph.n_vertices / 64) / np.log(4) / n_levels))
    dense = True if "C" in network.layers else None
    return hierarchy(graph, n_levels, steps=steps, dense=dense, seed=seed)


def _read(names: Sequence[Hashable], signals: Data, labels: Data) -> tuple[np.ndarray, list]:
    """The signals that have any value, and their labels."""
    x = for_device(real(tables.by_columns(names, signals, "signals"), "signals"), "signals")
    if x.ndim not in (2, 3) or x.size == 0:
        raise ValueError(
            f"signals has shape {x.shape}, but must be (n_signals, n_vertices) or "
            "(n_signals, n_maps, n_vertices), and not empty."
        )
    if np.isinf(x).any():
        raise ValueError("signals holds an infinity; mark a missing value with NaN.")
    y = tables.by_rows_of(signals, labels, "labels", names)
    if y.shape[:1] != x.shape[:1] or (y.ndim > 1 and hasattr(labels, "shape")):
        raise ValueError(f"labels has shape {y.shape}, but must be ({len(x)},), one per signal.")
    empty = np.isnan(x).reshape(len(x), -1).all(axis=1)
    return (x[~empty], items(y[~empty])) if empty.any() and not empty.all() else (x, items(y))


def _classes(labels: list) -> Sequence[Hashable]:
    classes: tuple = distinct([label for label in labels if label is not None], "labels")
    if not classes:
        raise ValueError("labels has no class at all; drop unlabelled signals.")
    if {type(each) for each in classes} != {int}:
        return classes
    if classes[:2] == (-1, 0):
        raise ValueError(
            "labels holds -1 beside 0, where it often means unlabelled; drop unlabelled signals, "
            "or add 1 if it is a class."
        )
    return range(classes[-1] + 1) if 0 <= classes[0] <= classes[-1] < MAX_NUMBERED else classes
