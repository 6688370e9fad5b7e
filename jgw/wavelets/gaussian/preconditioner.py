"""A likeness of the model that the tree solves exactly, in one sweep up and one down.

In it a signal is a sum of independent steps, one for each region, that lift the region as a whole.
A step's variance is one over the region's *stiffness* ``1ᵀ Q 1``, so that it costs what it would
in the real model. Given readings, the likeness is a Kalman smoother on the tree (Chou, Willsky and
Benveniste 1994), which knows both the mask and every scale.

Only some levels take part, the *rungs*. Arrays are ``(n_regions, n_signals)``.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp

from jgw._core.sparse import IN_BOUNDS, take
from jgw.wavelets.transform.tree import Tree

__all__ = ["region_sums", "rungs", "smoother"]

# The least ratio of one rung's size to the next. Close neighbours need the two finest levels;
# above them, skipping levels costs almost no iterations, and saves much compilation.
FINE_RATIOS, COARSE_RATIO = (1.7, 1.7), 4


def rungs(tree: Tree) -> list[int]:
    """The number of regions on each rung, from the vertices to the root."""
    found, ratios = [tree.sizes[-1]], iter(FINE_RATIOS)
    while found[-1] > 1:
        most = max(found[-1] / next(ratios, COARSE_RATIO), 1)
        found.append(max(size for size in tree.sizes if size <= most))
    return found


def region_sums(tree: Tree, x: jax.Array) -> list[jax.Array]:
    """For each of the `rungs`, the sums of ``x`` over its regions."""
    sums = [x]
    for parent in _parents(tree, rungs(tree)):
        sums.append(_gather_up(sums[-1], parent))
    return sums


def smoother(
    tree: Tree, variances: Sequence[jax.Array], information: jax.Array
) -> Callable[[jax.Array], jax.Array]:
    """The posterior mean of the steps above the vertices, summed at each vertex.

    Args:
        tree: the regions.
        variances: of the steps on each rung above the vertices.
        information: the precision with which each vertex tells of that sum.

    Returns:
        A linear function of what the vertices tell, times that precision.
    """
    parents = _parents(tree, [len(information), *map(len, variances)])
    dampings = []  # how much of a region's evidence passes its own step
    for parent, variance in zip(parents, variances, strict=True):
        information = _gather_up(information, parent)
        dampings.append(1 / (1 + variance * information))
        information *= dampings[-1]

    def smooth(evidence: jax.Array) -> jax.Array:
        passed = []
        for parent, damping in zip(parents, dampings, strict=True):
            evidence = damping * _gather_up(evidence, parent)
            passed.append(evidence)
        mean = jnp.zeros_like(evidence)
        for rung in reversed(list(zip(parents, dampings, variances, passed, strict=True))):
            parent, damping, variance, evidence = rung
            mean = damping * mean + variance * evidence
            mean = jnp.concatenate([mean, take(mean, parent)])
        return mean

    return smooth


def _parents(tree: Tree, sizes: Sequence[int]) -> list[jax.Array]:
    """On each rung, the region of the next that holds each of its new regions."""
    found = []
    for fine, coarse in pairwise(sizes):
        region = jnp.asarray(tree.parent[coarse:fine])
        for _ in range(tree.sizes.index(fine) - tree.sizes.index(coarse) - 1):
            region = jnp.where(region < coarse, region, take(jnp.asarray(tree.parent), region))
        found.append(region)
    return found


def _gather_up(x: jax.Array, parent: jax.Array) -> jax.Array:
    n_coarse = len(x) - len(parent)
    return x[:n_coarse].at[parent].add(x[n_coarse:], **IN_BOUNDS)
