"""The model: a tree, links between its regions, and the weights on those links."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import no_infinity, require_single
from jgw._core.pytree import PyTree, static
from jgw._core.types import ArrayLike, Arrays
from jgw.tables import as_signal
from jgw.wavelets.transform.links import Links, Weights
from jgw.wavelets.transform.plan import Plan, Transform, derive, place
from jgw.wavelets.transform.tree import Tree

__all__ = ["Report", "Statistics", "Wavelets", "weights"]


class Report(NamedTuple):
    """How training went. The first three fields have one entry per lifted level, root first."""

    loss: jax.Array
    """The L-BFGS objective at the end, as a mean over details and signals."""
    iterations: jax.Array
    """The number of L-BFGS iterations."""
    converged: jax.Array
    """Whether L-BFGS met its tolerance, rather than its limit on iterations."""
    joint_loss: jax.Array
    """Mean log compression error before and after joint training; empty if that was skipped."""


class Statistics(NamedTuple):
    """What is known of the coefficients, and of the signals that `jgw.wavelets.gaussian` models.

    Fields are ``(n_vertices,)``, by coefficient, unless they say otherwise. A first axis of 2 holds
    the learned covariance and then the smooth prior's, both for signals of deviation 1.
    """

    importance: jax.Array
    """Ranks the coefficients: ``atom_norm``, or a multiple of the paper's ``2^(-level/2)``."""
    atom_norm: jax.Array
    """The norm of its *atom*: the wavelet ψ that it multiplies."""
    noise_gain: jax.Array
    """Its deviation under white noise of deviation 1."""
    mean: jax.Array
    """Its mean over the training signals."""
    spread: jax.Array
    """``(2, n_vertices)`` its deviation, apart from the factors."""
    factors: jax.Array
    """``(n_factors, n_vertices)`` F, in units of the spread. The last row is the smooth prior's."""
    stiffness: tuple[jax.Array, ...]
    """``(2, n_regions)`` ``1ᵀ Q 1`` of the regions of some levels, the vertices first."""
    unit: jax.Array
    """``()`` the median deviation of a training signal."""
    level_spread: jax.Array
    """``()`` the deviation of their means, in that unit."""
    amplitude_spread: jax.Array
    """``()`` the relative deviation of the strength of the mean's pattern."""
    departure: jax.Array
    """``()`` the share of a signal's variance that is not the mean's pattern."""
    trust: jax.Array
    """``()`` the weight of the training signals against the smooth prior, from 0 to 1."""
    grain: jax.Array
    """``()`` the variance of white noise that is as strong as their median detail, over unit²."""
    reach: jax.Array
    """By vertex, the furthest that a training signal lay from its own mean."""
    centre: jax.Array
    """By vertex, the usual signal that compression sets aside; zero if that does not pay."""


class Wavelets(PyTree):
    """A lifting transform with one coefficient per vertex, made by `fit` or `haar`."""

    tree: Tree
    links: Links
    weights: Weights
    """Change them by `with_weights`, which brings the statistics and the plan along."""
    statistics: Statistics
    report: Report
    plan: Plan
    """The first three fields, laid out for speed. It is derived, never saved, and not public."""
    method: str = static()
    """``"adaptive"`` or ``"paper"``."""
    n_signals: int = static(default=0)
    """The number of training signals."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of regions at each level, from the root (level 1) to the vertices."""
        return self.tree.sizes

    @property
    def n_vertices(self) -> int:
        return self.sizes[-1]

    @property
    def n_levels(self) -> int:
        return len(self.sizes)

    @property
    def n_links(self) -> int:
        return self.links.detail.shape[-1]

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.tree.vertex.shape[:-1]

    @property
    def transform(self) -> Transform:
        """What the kernels read."""
        return Transform(self.tree, self.links, self.weights, self.plan)

    def replace(self, **changes: Arrays) -> Self:
        """A copy with other statistics, or another report."""
        if changes.keys() & {"tree", "links", "weights"}:
            raise ValueError(
                "the tree and the links of wavelets are fixed; for weights, use with_weights."
            )
        return super().replace(**changes)

    def reweighted(self, new: Weights) -> Self:
        """For training: other weights and their plan, but the old statistics, which are stale."""
        weights, plan = place(self.plan, new)
        return super().replace(weights=weights, plan=plan)

    def __repr__(self) -> str:
        return (
            f"Wavelets(method={self.method!r}, vertices={self.n_vertices}, levels={self.n_levels}, "
            f"links={self.n_links}, training_signals={self.n_signals}"
            f"{f', batch={self.sweep_shape}' if self.sweep_shape else ''})"
        )

    def to_saved(self) -> dict[str, object]:
        """Every field but the plan. A sweep saves the tree and links that it shares once."""

        def shared(array: jax.Array) -> np.ndarray:
            rows = np.asarray(array).reshape(math.prod(self.sweep_shape), array.shape[-1])
            if (rows[1:] != rows[:1]).any():
                raise ValueError("a batch of wavelets must share one tree; save them as a list.")
            return rows[0]

        tree, links = jax.tree.map(shared, (self.tree, self.links))
        names = "weights", "statistics", "report", "method", "n_signals"
        return {"tree": tree, "links": links} | {name: getattr(self, name) for name in names}

    @classmethod
    def from_saved(cls, tree: Tree, links: Links, weights: Weights, **rest: Arrays) -> "Wavelets":
        """The inverse of `to_saved`."""
        haar = unlifted(tree, links, rest.pop("method"))
        lifted: Callable = haar.reweighted
        for _ in weights.predict.shape[:-1]:
            lifted = jax.vmap(lifted)
        return lifted(weights).replace(**rest)


def weights(w: Wavelets) -> Weights:
    """``w.weights``, two arrays ``(n_links,)`` in the order of ``w.links``."""
    size_of(w)
    return w.weights


def size_of(w: Wavelets) -> int:
    """The number of vertices of ``w``, which must be one model."""
    require_single(w, Wavelets, "w", "jgw.wavelets.fit")
    return w.n_vertices


def finite_signal(w: Wavelets, signal: ArrayLike) -> jax.Array:
    """The signals of a task, in which NaN is missing and an infinity is an error."""
    return no_infinity(as_signal(signal, size_of(w)), "signal")


def unlifted(tree: Tree, links: Links, method: str) -> Wavelets:
    """Haar wavelets, which have weights of zero (§4.3), and no statistics yet. On the host."""
    n_lifted, n_links = len(tree.sizes) - 1, len(links.detail)
    report = np.ones(n_lifted), np.zeros(n_lifted, int), np.ones(n_lifted, bool), np.zeros(0)
    dtype = jnp.result_type(float)
    tree = tree.replace(volume=np.asarray(tree.volume, dtype))  # as a saved file will have it
    zeros = Weights._make(np.zeros((2, n_links), dtype))
    statistics = Statistics._make(np.zeros((len(Statistics._fields), 0), dtype))
    return Wavelets(
        jax.device_put(tree),
        jax.device_put(links),
        jax.device_put(zeros),
        jax.device_put(statistics),
        jax.device_put(Report._make(report)),
        derive(tree, links),
        method,
    )
