"""Fitting in one call."""

import scipy.sparse as sp

from jgw._core.types import Data
from jgw.embedding.model import Classifier
from jgw.embedding.problem import prepare
from jgw.embedding.training import check_options, train
from jgw.graph import Graph

__all__ = ["fit"]


def fit(
    graph: Graph,
    labels: Data,
    features: Data | sp.sparray | None = None,
    *,
    method: str = "heat",
    dimension: int | None = None,
    heat: float | None = None,
    penalty: float | None = None,
    feature_penalty: float | None = None,
    progress: bool = True,
) -> Classifier:
    """Classify every vertex from the labels of a few: `prepare`, then `train`.

    Args:
        graph: the graph.
        labels: ``(n_vertices,)`` hashable classes, with -1, NaN or None where unknown.
        features: ``(n_vertices, n_features)``.
        method, progress: as in `prepare`.
        dimension: the number of eigenvectors in each component.
        heat, penalty, feature_penalty: as in `train`, which chooses whatever is left out.

    Returns:
        The classifier, for `predict` and `probabilities`, with a ``report``.

    >>> import jgw
    >>> jgw.embedding.predict(fit(jgw.graph.grid(1, 6), [7, 7, -1, -1, 3, 3]))
    array([7, 7, 7, 3, 3, 3])
    """
    check_options(dimension, heat, penalty, feature_penalty)  # before the eigensolver
    return train(
        prepare(graph, labels, features, method=method, dimension=dimension, progress=progress),
        dimension=dimension,
        heat=heat,
        penalty=penalty,
        feature_penalty=feature_penalty,
    )
