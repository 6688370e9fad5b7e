"""A trained network with its graph, and what it says about new signals."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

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
from jgw.nn.pooling import Hierarchy
from jgw.tables import as_signal

__all__ = ["Classifier", "Report", "accuracy", "logits", "predict"]

BLOCK = 100  # signals at a time on a CPU
MAPS = 128  # that a network is taken to hold at each vertex, to size an accelerator's blocks


class Report(NamedTuple):
    """How training went."""

    loss: jax.Array
    """The mean loss of the last epoch, with dropout and smoothed labels."""
    iterations: jax.Array
    """The number of optimiser steps."""
    converged: jax.Array
    """Whether the run ended better than chance, and its loss fell by under 2% in the last epoch."""
    losses: jax.Array
    """``(epochs,)`` the mean loss of each epoch."""
    accuracies: jax.Array
    """``(epochs,)`` the accuracy on the validation signals after each epoch; NaN without any."""


class Classifier(PyTree):
    """A network, its weights, and the hierarchy that it runs on."""

    hierarchy: Hierarchy
    params: Arrays
    """As `flax.linen.Module.init` returns them."""
    mean: jax.Array
    """Subtracted from a signal first: a scalar, or ``(n_maps, 1)`` if signals have maps."""
    scale: jax.Array
    """Divides the signal next."""
    report: Report
    network: linen.Module = static()
    cleaning: Cleaning | None = None
    """Fills gaps, and tames wild readings and vertices in other units, as in training."""
    classes: tuple[Hashable, ...] = static(default=())
    """The class of each logit; empty if they are numbered from 0."""

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return jnp.shape(self.report.loss)

    def __repr__(self) -> str:
        sweep = self.sweep_shape
        n_params = sum(leaf.size for leaf in jax.tree.leaves(self.params)) // int(np.prod(sweep))
        outcome = f", sweep={sweep}" if sweep else ""
        if not sweep and not is_traced(self.report):
            outcome = f", loss={self.report.loss:.3g}, converged={self.report.converged}"
        name = getattr(self.network, "layers", type(self.network).__name__)
        sizes = " → ".join(map(str, self.hierarchy.sizes))
        return f"Classifier({name}, vertices={sizes}, params={n_params:,}{outcome})"


def logits(model: Classifier, signal: ArrayLike) -> jax.Array:
    """The scores of each class, ``(..., n_vertices) -> (..., n_classes)``.

    A NaN takes its vertex's training mean. A signal with no value, or an infinity, gives NaN.
    A model that was trained on signals with several maps takes ``(..., n_maps, n_vertices)``.
    """
    require_single(model, Classifier, "model", "jgw.nn.fit")
    signal = as_signal(signal, model.hierarchy.sizes[0])
    if model.mean.ndim and signal.shape[-2:-1] != model.mean.shape[:1]:
        raise ValueError(
            f"signal has shape {signal.shape}, but the model was trained on "
            f"(..., {len(model.mean)}, {signal.shape[-1]}), one row per map."
        )
    return _logits(model, signal)


def predict(model: Classifier, signal: ArrayLike) -> Array:
    """The likeliest class, ``(..., n_vertices) -> (...)``, as `fit` was given it.

    NaN `logits` give -1, or None among classes that are not integers.
    """
    scores = logits(model, signal)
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
            f"labels has a gap at signal {labels.index(None)}; drop unlabelled signals."
        )
    found = locate(labels, classes)
    if len(found) and found.max() < 0:
        raise ValueError(
            f"labels holds {labels[0]!r}, but the classes are like {list(classes[:3])}."
        )
    return np.where(found < 0, len(classes), found).astype(np.int32)


def as_input(model: Classifier, signals: jax.Array) -> jax.Array:
    """A batch of signals as the network sees it: standardised, ``(n, n_maps, n_vertices)``."""
    return standardize(signals, model.cleaning, model.mean, model.scale)


@jax.jit
def _logits(model: Classifier, signal: jax.Array) -> jax.Array:
    def forward(block: jax.Array) -> Arrays:
        return model.network.apply(model.params, model.hierarchy, as_input(model, block))

    n_axes = max(model.mean.ndim, 1)
    rows = signal.reshape(-1, *signal.shape[-n_axes:])
    scores = map_blocks(forward, rows, size=BLOCK, work=MAPS * signal.shape[-1])
    return scores.reshape(*signal.shape[:-n_axes], scores.shape[-1])
