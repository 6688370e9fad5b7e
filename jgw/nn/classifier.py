"""A trained network with its graph, and what it says about new signals."""

from typing import Any, NamedTuple

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np

from jgw.blocks import map_blocks
from jgw.checks import as_signal, is_traced, require
from jgw.nn.pooling import Hierarchy
from jgw.pytree import PyTree, static

__all__ = ["Classifier", "Report", "accuracy", "logits", "predict"]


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
    params: Any
    """As `flax.linen.Module.init` returns them."""
    mean: jax.Array
    """Subtracted from a signal first: a scalar, or ``(n_maps, 1)`` if signals have maps."""
    scale: jax.Array
    """Divides the signal next."""
    report: Report
    network: linen.Module = static()

    def __repr__(self) -> str:
        sweep = jnp.shape(self.report.loss)
        n_params = sum(leaf.size for leaf in jax.tree.leaves(self.params)) // int(np.prod(sweep))
        outcome = f", sweep={sweep}" if sweep else ""
        if not sweep and not is_traced(self.report):
            outcome = f", loss={self.report.loss:.3g}, converged={self.report.converged}"
        name = getattr(self.network, "layers", type(self.network).__name__)
        sizes = " → ".join(map(str, self.hierarchy.sizes))
        return f"Classifier({name}, vertices={sizes}, params={n_params:,}{outcome})"


def logits(model: Classifier, signal: Any) -> jax.Array:
    """The scores of each class, ``(..., n_vertices) -> (..., n_classes)``. NaN gives NaN.

    A model that was trained on signals with several maps takes ``(..., n_maps, n_vertices)``.
    """
    require(model, Classifier, "model", "jgw.nn.fit")
    if jnp.ndim(model.report.loss):
        raise ValueError(f"model is a sweep, {model}; use jax.vmap, or pick one by jax.tree.map.")
    signal = as_signal(signal, model.hierarchy.sizes[0])
    if model.mean.ndim and signal.shape[-2:-1] != model.mean.shape[:1]:
        raise ValueError(
            f"signal has shape {signal.shape}, but the model was trained on "
            f"(..., {len(model.mean)}, {signal.shape[-1]}), one row per map."
        )
    return _logits(model, signal)


def predict(model: Classifier, signal: Any) -> jax.Array:
    """The likeliest class of each signal, or -1 for one that holds a NaN."""
    scores = logits(model, signal)
    return jnp.where(jnp.isnan(scores).any(axis=-1), -1, scores.argmax(axis=-1))


def accuracy(model: Classifier, signal: Any, labels: Any) -> jax.Array:
    """The fraction of signals for which `predict` gives the label."""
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
    def forward(block: jax.Array) -> Any:
        return model.network.apply(model.params, model.hierarchy, as_input(model, block))

    n_axes = max(model.mean.ndim, 1)
    scores = map_blocks(forward, 100, signal.reshape(-1, *signal.shape[-n_axes:]))
    return scores.reshape(*signal.shape[:-n_axes], scores.shape[-1])
