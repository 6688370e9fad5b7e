"""The host half of training: checked data, a hierarchy and the size of the run."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Self

import flax.linen as linen
import jax
import numpy as np
import optax

from jgw._core.arrays import items
from jgw._core.checks import whole
from jgw._core.labels import savable
from jgw._core.pytree import PyTree, static
from jgw._core.types import Arrays, Data
from jgw.graph import Graph
from jgw.graph.core import require_graph
from jgw.nn import examples
from jgw.nn.cleaning import Cleaning, measure
from jgw.nn.model import Scaling, number
from jgw.nn.network import GraphCNN
from jgw.nn.pooling import Hierarchy, hierarchy
from jgw.nn.targets import classes_of, is_regression, scaling_of, without_codes
from jgw.wavelets import Wavelets

__all__ = ["Problem", "prepare"]

BATCH_SIZE = 100
EPOCHS, MIN_STEPS = 10, 300  # by default, whichever is more

Loss = Callable[[jax.Array, jax.Array], jax.Array]
Optimizer = Callable[[optax.Schedule], optax.GradientTransformation]


class Problem(PyTree):
    """Everything that `train` needs but its hyperparameters."""

    hierarchy: Hierarchy | Wavelets
    signals: jax.Array
    targets: jax.Array  # values, or the number of each class
    validation: tuple[jax.Array, jax.Array] | None
    mean: jax.Array
    scale: jax.Array
    cleaning: Cleaning
    scaling: Scaling | None  # None for classes
    names: tuple[Hashable, ...] = static()  # of the classes, or of the targets' columns
    n_logits: int = static()  # which a network may have more of than there are classes
    network: linen.Module = static()
    optimizer: Optimizer = static()
    loss: Loss | None = static()
    epochs: int = static()
    patience: int | None = static()
    batch_size: int = static()

    @property
    def steps_per_epoch(self) -> int:
        return self.signals.shape[0] // self.batch_size

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.cleaning.limit.shape[:-2]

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
        if self.loss is not None:
            raise TypeError(
                "cannot save a problem with a loss of your own, as a file holds no code; save "
                "problem.replace(loss=None), and replace it again after loading."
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
    seed: int = 0,
) -> Problem:
    """Check the data and build what `train` needs. Runs on the host.

    Args:
        graph: a graph, or what the network is to be called with: a `hierarchy` of your own making,
            or wavelets for a network with a `Lifting`.
        signals: ``(n_signals, n_vertices)`` or ``(n_signals, n_maps, n_vertices)``. A NaN is
            missing, and takes the training mean of its vertex. Signals with no value are dropped.
        targets: ``(n_signals,)`` hashable classes, or floats to regress on: ``(n_signals,
            [n_targets])`` for whole signals, or ``(n_signals, [n_targets,] n_vertices)`` for
            vertices. A NaN among those is left out of the loss.
        task: ``"classification"`` or ``"regression"``, for whole numbers that could be either.
        network: by default ``GraphCNN()``, or ``GraphCNN.on_vertices()`` for targets on vertices.
            Any Linen module that is called as `GraphCNN` is will do, and it may keep state.
        loss: ``loss(predicted, targets)`` of a batch, with one number for each target, as
            ``optax.huber_loss`` gives. Values come in the targets' units, and classes as logits
            and their numbers. By default the squared error over the targets' variance, or the
            cross-entropy.
        epochs: by default 10, or as many as make 300 steps.
        batch_size: signals in a step. Each epoch shuffles them, and leaves out the remainder.
        optimizer: makes an optax optimiser from a learning-rate schedule, as ``optax.adam`` does.
            By default AdamW with a weight decay of 0.05.
        validation: signals and targets, scored after each epoch. The model gets the weights of the
            epoch of least loss; for classes and the default loss, that of highest accuracy.
        patience: stop after this many epochs with no better score on ``validation``.
        seed: of the hierarchy.

    Returns:
        The problem for `train`.
    """
    _check_options(network, loss, optimizer, validation, patience)
    ready = isinstance(graph, Hierarchy | Wavelets)
    names = range(graph.n_vertices) if ready else require_graph(graph).names  # type: ignore[arg-type]
    blind = ready and not getattr(graph, "by_position", False)
    given = examples.read(names, signals, targets, blind)
    regress = is_regression(given.targets, task, loss is not None)
    x, y, columns, _ = given = examples.usable(given, regress)
    cleaning, mean, scale = measure(x)

    on_vertices = regress and y.ndim > 1 and y.shape[-1] == len(names)
    classes = () if regress else classes_of(y)
    if network is None:
        network = GraphCNN.on_vertices() if on_vertices else GraphCNN()
    if isinstance(network, GraphCNN):
        n_outputs = len(classes) or y[0].size // (len(names) if network.ends_on_vertices else 1)
        network = network.clone(n_classes=network.n_classes or max(n_outputs, 1))
    levels: Arrays = graph if ready else _default_hierarchy(graph, network, seed)  # type: ignore[arg-type]
    sample = jax.ShapeDtypeStruct((1, mean.size, x.shape[-1]), x.dtype)
    shape = jax.eval_shape(network.init_with_output, jax.random.key(0), levels, sample)[0].shape
    _check_outputs(shape[1:], y.shape[1:], classes)
    if classes and loss:
        _check_loss_of_classes(loss, shape[-1], x.dtype)
    classes = range(shape[-1]) if isinstance(classes, range) else classes

    sets = [given]
    if validation is not None:
        held = examples.usable(examples.read(names, *validation, blind), regress)
        sets.append(examples.like(held, given))
    if regress:  # What is a code in one set is a code in the other.
        values = without_codes(np.concatenate([each.targets for each in sets]), on_vertices)
        wanted = np.split(values.astype(x.dtype), [len(x)])
    else:
        wanted = [number(items(each.targets), classes) for each in sets]
    filled = [np.where(np.isnan(each.signals), cleaning.usual, each.signals) for each in sets]
    x, y, held_out = filled[0], wanted[0], None if validation is None else (filled[1], wanted[1])
    scaling = scaling_of(y, on_vertices) if regress else None
    if scaling and isinstance(network, GraphCNN):  # spares it learning each vertex's bias
        scaling = scaling._replace(centre=scaling.usual)
    batch_size = min(whole(batch_size, "batch_size", 1), len(x))
    if epochs is None:
        epochs = max(EPOCHS, -(-MIN_STEPS // (len(x) // batch_size)))
    arrays: tuple = jax.device_put((x, y, held_out, mean, scale, cleaning, scaling))
    structure: tuple = (
        tuple(classes or map(savable, columns)),
        shape[-1] if classes else 0,
        network,
        optimizer,
    )
    run: tuple = loss, whole(epochs, "epochs", 1), patience, batch_size
    return Problem(levels, *arrays, *structure, *run)


def _check_options(
    network: object, loss: object, optimizer: object, validation: object, patience: int | None
) -> None:
    if not isinstance(network, linen.Module | None):
        raise TypeError(f"network is {network!r}, but must be a Linen module, as GraphCNN() is.")
    try:
        inspect.signature((network or GraphCNN()).__call__).bind(None, None, None)
    except TypeError:
        raise TypeError(
            f"network is a {type(network).__name__}, but must take (hierarchy, maps, keys=None); "
            "call a layer from a module of your own that does."
        ) from None
    if loss is not None and not callable(loss):
        raise TypeError(f"loss is {loss!r}, but must be a function, such as optax.huber_loss.")
    if not callable(optimizer):
        raise TypeError("optimizer must be a function of the learning rate, such as optax.adam.")
    if patience is not None and whole(patience, "patience", 1) and validation is None:
        raise ValueError("patience needs validation=(signals, targets), to score the epochs.")
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise TypeError("validation must be a pair, (signals, targets).")


def _check_outputs(shape: tuple, wanted: tuple, classes: Sequence[Hashable]) -> None:
    if not classes:
        if [n for n in shape if n != 1] != [n for n in wanted if n != 1]:
            raise ValueError(
                f"the network gives shape {shape} for each signal, but its targets have {wanted}."
            )
    elif len(shape) != 1:
        raise ValueError(f"the network gives shape {shape} for each signal, but must give logits.")
    elif len(classes) > shape[0]:
        raise ValueError(
            f"the classes go up to {classes[-1]!r}, but the network has {shape[0]} classes."
        )


def _check_loss_of_classes(loss: Loss, n_logits: int, dtype: np.dtype) -> None:
    size = n_logits + 1  # of a batch whose labels cannot pass for a row of logits
    try:
        jax.eval_shape(loss, np.zeros((size, n_logits), dtype), np.zeros(size, np.int32))
    except (TypeError, ValueError) as error:
        raise ValueError(
            "the targets are taken as classes, but loss fails on logits and class numbers; "
            "pass task='regression' if they are values."
        ) from error


def _default_hierarchy(graph: Graph, network: linen.Module, seed: int) -> Hierarchy:
    """Pool hard enough to leave the dense layers some 64 vertices; a step keeps about a quarter."""
    network = network if isinstance(network, GraphCNN) else GraphCNN()
    n_levels = max(network.n_levels, 1)
    steps = max(1, round(math.log(graph.n_vertices / 64, 4) / n_levels))
    dense = True if "C" in network.layers else None
    steps = 1 if network.ends_on_vertices else steps
    return hierarchy(graph, n_levels, steps=steps, dense=dense, seed=seed)
