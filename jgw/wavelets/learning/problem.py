"""The host half of a fit: the training signals, the tree and the links."""

from typing import Self

import jax
import numpy as np

from jgw._core import platforms
from jgw._core.checks import one_of, whole
from jgw._core.pytree import PyTree
from jgw._core.types import Data
from jgw.graph import Graph, components
from jgw.graph.core import require_graph
from jgw.graph.laplacians import positive_degrees
from jgw.wavelets.learning import partitions, smooth_prior, training_signals
from jgw.wavelets.learning.statistics import with_statistics
from jgw.wavelets.learning.training_signals import TrainingSignals
from jgw.wavelets.model import Wavelets, unlifted
from jgw.wavelets.transform.links import find_links
from jgw.wavelets.transform.tree import from_partition

__all__ = ["Problem", "lay_out", "prepare"]

HOPS = {"adaptive": 2, "paper": 1}  # the paper links to the parent's immediate neighbours (§4.2)
WIDTH = 16  # links of a detail by default; twice as many gained under 2%
MAX_HUB = 10_000  # neighbours; uncapped links grow as their 1.6th power, to a million here


class Problem(PyTree):
    """What `train` needs: untrained wavelets with their links, and the signals to learn from."""

    wavelets: Wavelets
    data: TrainingSignals

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.wavelets.sweep_shape

    def __repr__(self) -> str:
        return f"Problem({self.wavelets!r}, signals={self.data.centred.shape[-2]})"

    def to_saved(self) -> dict[str, object]:
        """The fields, with the signals as a plain mapping."""
        return {"wavelets": self.wavelets, "data": self.data._asdict()}

    @classmethod
    def from_saved(cls, wavelets: Wavelets, data: dict[str, jax.Array]) -> Self:
        """The inverse of `to_saved`."""
        return cls(wavelets, TrainingSignals(**data))


def prepare(
    graph: Graph,
    signals: Data | None = None,
    *,
    method: str = "adaptive",
    tree: Data | None = None,
    hops: int | None = None,
    width: int | None = None,
    seed: int = 0,
) -> Problem:
    """The host half of `fit`: check the signals, and build the tree and the links.

    Args:
        graph: the graph. Its ``vertex_weights`` are the paper's S, the vertices' volumes. Without
            them S holds the degrees for the paper's method, and ones for the default.
        signals: ``(..., n_vertices)`` or labelled data, in which NaN is missing. Without them the
            wavelets are trained on smooth signals.
        method: ``"adaptive"``, or ``"paper"`` for the recipe of Rustamov and Guibas (2013).
        tree: your own partition, ``(n_levels, n_vertices)`` nested region labels from coarse to
            fine, dyadic or not. The root and the single vertices may be left out.
        hops: how far from its parent a detail's predictors lie: 2, or 1 for the paper.
        width: the most predictors of a detail: 16, or unlimited for the paper.
        seed: draws the smooth prior.

    Returns:
        The problem for `train`.
    """
    bare = lay_out(graph, signals, method, tree, hops, width, seed)
    with platforms.assume(platforms.holding(bare.wavelets.tree.volume)):
        return bare.replace(wavelets=with_statistics(bare.wavelets, bare.data))


def lay_out(
    graph: Graph,
    signals: Data | None,
    method: str = "adaptive",
    tree: Data | None = None,
    hops: int | None = None,
    width: int | None = None,
    seed: int = 0,
) -> Problem:
    """`prepare`, but for the statistics, which the transform itself does not need."""
    require_graph(graph)
    one_of(method, "method", HOPS)
    hops = whole(HOPS[method] if hops is None else hops, "hops", 0)
    width = None if width is None else whole(width, "width", 1)
    hub = np.diff(graph.adjacency.indptr).max()
    if method == "paper" and hops and width is None and tree is None and hub > MAX_HUB:
        raise ValueError(
            f"the graph has a vertex of {hub:,} neighbours, past the limit of {MAX_HUB:,} for the "
            "paper's uncapped links; pass width=16, or use the default method."
        )
    partition = None if tree is None else partitions.read_partition(graph, tree)
    complete = training_signals.read_signals(graph, signals)

    volume = graph.vertex_weights
    if method == "paper":
        volume = positive_degrees(graph) if volume is None else volume  # S of §4
        embedding = smooth_prior.scaled_eigenvectors(graph, volume)
        data, features = training_signals.for_paper(complete, embedding), embedding.T
        partition = partitions.by_two_means(graph, features) if partition is None else partition
    else:
        volume = np.ones(graph.n_vertices) if volume is None else volume
        data = training_signals.for_adaptive(graph, complete, np.random.default_rng(seed))
        features = np.ascontiguousarray(data.training.T * np.sqrt(data.worth), np.float32)
        if partition is None:
            partition = partitions.by_pairing(graph, features, volume)
        width = width or WIDTH

    regions = from_partition(partition, volume, components(graph))
    links = find_links(graph, regions, features, hops, width)
    return Problem(unlifted(regions, links, method), jax.device_put(data))
