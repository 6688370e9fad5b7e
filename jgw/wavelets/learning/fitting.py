"""Fitting in one call."""

from jax.sharding import Mesh

from jgw._core.types import Data
from jgw.graph import Graph
from jgw.wavelets.learning.problem import lay_out, prepare
from jgw.wavelets.learning.training import train
from jgw.wavelets.model import Wavelets

__all__ = ["fit", "haar"]


def fit(
    graph: Graph,
    signals: Data | None = None,
    *,
    method: str = "adaptive",
    tree: Data | None = None,
    hops: int | None = None,
    width: int | None = None,
    ridge: float | None = None,
    smoothing: float | None = None,
    max_iter: int | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Wavelets:
    """Learn wavelets that represent signals like ``signals`` sparsely: `prepare`, then `train`.

    Args:
        graph: the graph.
        signals: ``(..., n_vertices)`` or labelled data, in which NaN is missing. Without them the
            wavelets are trained on smooth signals.
        method: ``"adaptive"``, or ``"paper"`` for the recipe of Rustamov and Guibas (2013).
        tree, hops, width: the regions and their links, as in `prepare`.
        ridge, smoothing, max_iter, steps, learning_rate, mesh, progress: as in `train`.
        seed: of both.

    Returns:
        The trained wavelets, with a ``report``.
    """
    return train(
        lay_out(graph, signals, method, tree, hops, width, seed),  # `train` measures it anyway
        ridge=ridge,
        smoothing=smoothing,
        max_iter=max_iter,
        steps=steps,
        learning_rate=learning_rate,
        seed=seed,
        mesh=mesh,
        progress=progress,
    )


def haar(
    graph: Graph, *, method: str = "adaptive", tree: Data | None = None, seed: int = 0
) -> Wavelets:
    """Haar wavelets: the tree, volumes and ranking that `fit` has without signals, unlifted.

    The arguments are those of `prepare`.
    """
    return prepare(graph, method=method, tree=tree, hops=0, seed=seed).wavelets
