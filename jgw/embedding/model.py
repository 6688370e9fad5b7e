"""The classes of a graph's vertices, and how sure they are."""

from collections.abc import Hashable
from typing import NamedTuple

import jax
import numpy as np

from jgw._core.checks import is_traced, require
from jgw._core.classes import named
from jgw._core.pytree import PyTree, static
from jgw._core.types import Array

__all__ = ["Classifier", "Report", "predict", "probabilities"]

_softmax = jax.jit(jax.nn.softmax)


class Report(NamedTuple):
    """How the training went, and the options that it used."""

    loss: jax.Array
    """The leave-one-out squared error per label; for ``"note"``, the training loss."""
    iterations: jax.Array
    converged: jax.Array
    dimension: jax.Array
    heat: jax.Array
    penalty: jax.Array
    feature_penalty: jax.Array
    feature_share: jax.Array
    """The weight of the features' scores, from 0 to 1; the rest goes to the eigenvectors'."""


class Classifier(PyTree):
    """The classes of one graph's vertices."""

    embedding: jax.Array
    """``(n_vertices, dimension)``. By default each labelled component has its own unit rows."""
    logits: jax.Array
    """``(n_vertices, n_classes)`` log probabilities, up to a constant in each row."""
    reached: jax.Array
    """``(n_vertices,)`` whether the vertex's component has a label."""
    report: Report
    classes: tuple[Hashable, ...] = static()
    """The class of each column, ascending."""
    method: str = static()

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.reached.shape[:-1]

    def __repr__(self) -> str:
        facts: dict[str, object] = {"vertices": self.logits.shape[-2], "classes": len(self.classes)}
        if not is_traced(self):
            facts["unreached"] = np.sum(~np.asarray(self.reached), axis=-1).max()
            for name in ("dimension", "penalty", "loss"):
                value = np.asarray(getattr(self.report, name))
                facts[name] = f"{value:.3g}" if value.ndim == 0 else f"<sweep {value.shape}>"
        return f"Classifier({self.method!r}, {', '.join(f'{k}={v}' for k, v in facts.items())})"


def probabilities(model: Classifier) -> jax.Array:
    """``(n_vertices, n_classes)`` class probabilities, in the order of ``model.classes``.

    Without features, a vertex that is not ``reached`` gets the shares of the known labels. A
    sweep gives its own axes first, as `jax.vmap` would.
    """
    require(model, Classifier, "model", "jgw.embedding.fit")
    return _softmax(model.logits)


def predict(model: Classifier) -> Array:
    """``(n_vertices,)`` the likeliest class of each vertex, the lowest on a tie.

    Outside a JAX transformation it is a NumPy array, which holds classes of any kind. A labelled
    vertex is scored like any other, so its class may differ from its label. NaN scores give -1,
    or None among classes that are not integers. A sweep keeps its axes, as under `jax.vmap`.
    """
    require(model, Classifier, "model", "jgw.embedding.fit")
    return named(model.logits, model.classes)
