"""A trained network with its graph, and what it says about new signals."""

from typing import NamedTuple

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import map_blocks
from jgw._core.checks import as_signal, is_traced, require_single
from jgw._core.pytree import PyTree, static
from jgw._core.types import ArrayLike, Arrays
from jgw.nn.pooling import Hierarchy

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
    """Whether the loss fell over the run, and by under 2% of its start in the last epoch."""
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
    """The scores of each class, ``(..., n_vertices) -> (..., n_classes)``. NaN gives NaN.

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


def predict(model: Classifier, signal: ArrayLike) -> jax.Array:
    """The likeliest class, ``(..., n_vertices) -> (...)``; -1 for a signal that holds a NaN."""
    scores = logits(model, signal)
    return jnp.where(jnp.isnan(scores).any(axis=-1), -1, scores.argmax(axis=-1))


def accuracy(model: Classifier, signal: ArrayLike, labels: ArrayLike) -> jax.Array:
    """The fraction of signals ``(..., n_vertices)`` whose label ``(...)`` `predict` gives."""
    predicted, labels = predict(model, signal), jnp.asarray(labels)
    if labels.shape != predicted.shape:
        raise ValueError(f"labels has shape {labels.shape}, but must be {predicted.shape}.")
    return jnp.mean(predicted == labels, dtype=model.mean.dtype)


def as_input(model: Classifier, signals: jax.Array) -> jax.Array:
    """A batch of signals as the network sees it: standardised, ``(n, n_maps, n_vertices)``."""
    mean, scale = (a.astype(signals.dtype).reshape(1, -1, 1) for a in (model.mean, model.scale))
    return (signals.reshape(len(signals), mean.size, signals.shape[-1]) - mean) / scale


@jax.jit
def _logits(model: Classifier, signal: jax.Array) -> jax.Array:
    def forward(block: jax.Array) -> Arrays:
        return model.network.apply(model.params, model.hierarchy, as_input(model, block))

    n_axes = max(model.mean.ndim, 1)
    rows = signal.reshape(-1, *signal.shape[-n_axes:])
    scores = map_blocks(forward, rows, size=BLOCK, work=MAPS * signal.shape[-1])
    return scores.reshape(*signal.shape[:-n_axes], scores.shape[-1])
