"""The classes of a graph's vertices, and how sure they are."""

from collections.abc import Hashable
from typing import NamedTuple

import jax
import numpy as np

from jgw._core.checks import is_traced
from jgw._core.pytree import PyTree, static
from jgw.embedding.nystrom import Extension, Readout

__all__ = ["Classifier", "Report"]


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
    extension: Extension | None = None
    """What new vertices need of the graph."""
    readout: Readout | None = None
    """What new vertices need of the training."""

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
