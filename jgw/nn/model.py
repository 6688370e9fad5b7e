"""A trained network with its graph, and what it says about new signals."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np

from jgw import tables
from jgw._core.arrays import items
from jgw._core.blocks import map_blocks
from jgw._core.checks import is_traced, require_single
from jgw._core.classes import likeliest, named
from jgw._core.labels import locate
from jgw._core.pytree import PyTree, static
from jgw._core.types import Array, ArrayLike, Arrays, Data
from jgw.nn.cleaning import Cleaning, standardize
from jgw.nn.network import GraphCNN
from jgw.nn.pooling import Hierarchy
from jgw.tables import as_signal
from jgw.wavelets import Wavelets

__all__ = ["Classifier", "Regressor", "Report", "Scaling", "accuracy", "logits", "predict"]

BLOCK = 100  # signals at a time on a CPU
MAPS = 128  # that a network is taken to hold at each vertex, to size an accelerator's blocks


class Report(NamedTuple):
    """How training went. An epoch that did not run, or had no validation, has NaN."""

    loss: jax.Array
    """The mean loss of the last epoch, with dropout and smoothed labels."""
    iterations: jax.Array
    """The number of optimiser steps."""
    converged: jax.Array
    """Whether the run beat a guess, and stopped early or gained under 2% in its last epoch."""
    losses: jax.Array
    """``(epochs,)`` the mean loss of each epoch."""
    accuracies: jax.Array
    """``(epochs,)`` the accuracy on the validation signals after each epoch."""
    validation_losses: Arrays = None
    """``(epochs,)`` their mean loss. Files of version 1 have neither this nor the next."""
    best_epoch: Arrays = None
    """The epoch, from 0, whose weights the model has."""


class Scaling(NamedTuple):
    """Between a network's outputs and the targets. Each field has the shape of one target."""

    centre: Arrays
    spread: Arrays
    usual: Arrays
    """The mean over the training signals."""

    def restore(self, outputs: jax.Array) -> jax.Array:
        """A batch of outputs in the targets' shape and units."""
        centre, spread = (jnp.asarray(part, outputs.dtype)[None] for part in self[:2])
        return centre + spread * outputs.reshape(len(outputs), *self.centre.shape)


class Trained(PyTree):
    """A network, its weights, and the hierarchy that it runs on."""

    hierarchy: Hierarchy | Wavelets
    params: Arrays
    """As `flax.linen.Module.init` returns them: the weights, and any state."""
    mean: jax.Array
    """Subtracted from a signal first: a scalar, or ``(n_maps, 1)`` if signals have maps."""
    scale: jax.Array
    """Divides the signal next."""
    report: Report
    network: linen.Module = static()
    """A file holds no code, so a network of your own is loaded as its name. Put it back."""
    cleaning: Cleaning | None
    """Fills gaps, and tames wild readings and vertices in other units, as in training."""

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return jnp.shape(self.report.loss)

    def __repr__(self) -> str:
        sweep = self.sweep_shape
        n_params = sum(leaf.size for leaf in jax.tree.leaves(self.params)) // math.prod(sweep)
        outcome = f", sweep={sweep}" if sweep else ""
        if not sweep and not is_traced(self.report):
            outcome = f", loss={self.report.loss:.3g}, converged={self.report.converged}"
        return (
            f"{type(self).__name__}({_name(self.network)}, vertices={self.hierarchy.n_vertices}, "
            f"params={n_params:,}{outcome})"
        )

    def to_saved(self) -> dict[str, object]:
        """The fields, with a network of your own by its name."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return fields | ({} if type(self.network) is GraphCNN else {"network": _name(self.network)})


class Classifier(Trained):
    """What `fit` makes of classes."""

    classes: tuple[Hashable, ...] = static(default=())
    """The class of each logit; empty if they are numbered from 0."""

    @classmethod
    def from_saved(cls, cleaning: Cleaning | None = None, **fields: Arrays) -> Self:
        """Version 1 has no cleaning."""
        return cls(cleaning=cleaning, **fields)


class Regressor(Trained):
    """What `fit` makes of values."""

    scaling: Scaling
    columns: tuple[Hashable, ...] = static(default=())
    """The names along the last axis of a prediction, if the targets were a table."""


def logits(model: Classifier, signal: ArrayLike) -> jax.Array:
    """The scores of each class, ``(..., n_vertices) -> (..., n_classes)``.

    A NaN takes its vertex's training mean. A signal with no value, or an infinity, gives NaN.
    A model that was trained on signals with several maps takes ``(..., n_maps, n_vertices)``.
    """
    require_single(model, Classifier, "model", "jgw.nn.fit, given classes")
    return _predict(model, _checked(model, signal))


def predict(model: Classifier | Regressor, signal: ArrayLike) -> Array:
    """The targets of signals ``(..., n_vertices)``, as `fit` was given them.

    A `Regressor` gives ``(..., *shape of one target)``, in the targets' units. A `Classifier` gives
    the likeliest class ``(...)``; for NaN `logits`, -1, or None if the classes are not integers.
    """
    require_single(model, Classifier | Regressor, "model", "jgw.nn.fit")
    scores = _predict(model, _checked(model, signal))
    if isinstance(model, Regressor):
        return scores
    return (
        named(scores[..., : len(model.classes)], model.classes)
        if model.classes
        else likeliest(scores)
    )


def accuracy(model: Classifier, signal: ArrayLike, labels: Data) -> jax.Array:
    """The fraction of signals ``(..., n_vertices)`` whose label ``(...)`` `predict` gives."""
    scores = logits(model, signal)
    if is_traced(labels):
        given, predicted = jnp.asarray(labels), predict(model, signal)
    else:
        values, predicted = tables.by_rows(labels, "labels")[1], likeliest(scores)
        shape = values.shape[: predicted.ndim] if isinstance(labels, list) else values.shape
        names = items(values.reshape(-1, *values.shape[len(shape) :]))
        given = jnp.asarray(number(names, model.classes or range(scores.shape[-1])).reshape(shape))
    if given.shape != predicted.shape:
        raise ValueError(f"labels has shape {given.shape}, but must be {predicted.shape}.")
    return jnp.mean(predicted == given, dtype=model.mean.dtype)


def number(labels: list, classes: Sequence[Hashable]) -> np.ndarray:
    """The logit of each label. One that training never saw gets a number that is never right."""
    if None in labels:
        raise ValueError(
            f"the labels have a gap at signal {labels.index(None)}; drop unlabelled signals."
        )
    found = locate(labels, classes)
    if len(found) and found.max() < 0:
        raise ValueError(
            f"the labels hold {labels[0]!r}, but the classes are like {list(classes[:3])}."
        )
    return np.where(found < 0, len(classes), found).astype(np.int32)


def as_input(model: Trained, signals: jax.Array) -> jax.Array:
    """A batch of signals as the network sees it: standardised, ``(n, n_maps, n_vertices)``."""
    return standardize(signals, model.cleaning, model.mean, model.scale)


def outputs(model: Trained, signals: jax.Array) -> jax.Array:
    """What the network gives for a batch of signals, outside training."""

    def forward(block: jax.Array) -> Arrays:
        return model.network.apply(model.params, model.hierarchy, as_input(model, block))

    return map_blocks(forward, signals, size=BLOCK, work=MAPS * signals.shape[-1])


def _checked(model: Trained, signal: ArrayLike) -> jax.Array:
    if not isinstance(model.network, linen.Module):
        raise TypeError(
            f"model lacks its network, as a file holds no code; put the {model.network} back by "
            "model.replace(network=...)."
        )
    signal = as_signal(signal, model.hierarchy.n_vertices)
    if model.mean.ndim and signal.shape[-2:-1] != model.mean.shape[:1]:
        raise ValueError(
            f"signal has shape {signal.shape}, but the model was trained on "
            f"(..., {len(model.mean)}, {signal.shape[-1]}), one row per map."
        )
    return signal


@jax.jit
def _predict(model: Trained, signal: jax.Array) -> jax.Array:
    n_axes = max(model.mean.ndim, 1)
    scores = outputs(model, signal.reshape(-1, *signal.shape[-n_axes:]))
    scores = model.scaling.restore(scores) if isinstance(model, Regressor) else scores
    return scores.reshape((*signal.shape[:-n_axes], *scores.shape[1:]))


def _name(network: object) -> str:
    if isinstance(network, GraphCNN):
        return network.layers
    return network if isinstance(network, str) else type(network).__name__
