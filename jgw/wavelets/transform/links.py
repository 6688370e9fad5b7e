"""The pattern and the constraints of P and U (Rustamov and Guibas 2013, §4.2).

- Locality: a detail is predicted only by its parent and the regions near it, its *links*.
- Vanishing moments: ``P 1 = 0``, so that a constant has no details, and ``U = A_c⁻¹ Pᵀ A_f``, so
  that every level keeps the integral. The second holds for any Q with P's pattern and zero row
  sums in place of P, which is how joint training unties U.

A_c holds the volumes of the coarse regions, and A_f those of the active ones. `plan` measures them
and assembles P and U, and `plan.Window.tied` sets Q to P.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw._core.groups import contract, means
from jgw._core.types import Array
from jgw.graph import Graph
from jgw.wavelets.transform.tree import Tree

__all__ = ["Links", "Weights", "eliminate_parents", "find_links", "update_entries"]

# U multiplies a detail by its volume over the linked region's. A far smaller region would be
# swamped and lose its digits, so it gets no link. The paper has no such limit.
MAX_RATIO = 100

# Without a width, links grow faster than the vertices. Past both of these a fit takes hours.
MAX_LINKS, MAX_LINKS_A_VERTEX = 1_000_000, 50


class Links(NamedTuple):
    """Where P is not zero: ascending by detail, and each detail's link to its parent first."""

    detail: Array
    """``(n_links,)`` the row: an active region, which is also the index of its coefficient."""
    region: Array
    """``(n_links,)`` the column: a region of the level above."""


class Weights(NamedTuple):
    """The lifting weights, one per link. They are equal where the update is tied."""

    predict: jax.Array
    """``(n_links,)`` the entries of P."""
    update: jax.Array
    """``(n_links,)`` the entries of Q in ``U = A_c⁻¹ Qᵀ A_f``."""


def eliminate_parents(values: jax.Array, to_parent: Array) -> jax.Array:
    """``P 1 = 0``, as §4.3 imposes it: a parent's weight is minus the sum of the rest of its row.

    ``to_parent`` gives, for each link, the link from the same detail to its parent.
    """
    free = jnp.where(to_parent != jnp.arange(len(values)), values, 0)
    return free.at[to_parent].add(-free)


def update_entries(values: jax.Array, volume_ratio: jax.Array) -> jax.Array:
    """``U = A_c⁻¹ Qᵀ A_f``, entry by entry: Q's, times the detail's volume over the region's."""
    return values * volume_ratio


def find_links(
    graph: Graph, tree: Tree, features: np.ndarray, hops: int, width: int | None
) -> Links:
    """The links of every level. Runs on the host.

    A detail links to the regions within ``hops`` of its parent. With a ``width`` it keeps that
    many: the nearest in hops, and among those the most like the parent in ``features``, which
    are ``(n_vertices, n_features)`` values of the training signals.
    """
    adjacency = contract(graph.adjacency, np.argsort(tree.vertex))
    features, volume = features[tree.vertex], np.asarray(tree.volume)
    rows, columns, n_links = [], [], 0
    for n_coarse, parent in tree.merges():
        child_volume = volume[n_coarse:]
        features = means(features, parent, weights=volume)
        volume, adjacency = np.bincount(parent, volume), contract(adjacency, parent)
        parents, details = parent[n_coarse:], np.arange(n_coarse, len(parent), dtype=np.int32)
        near = _within(adjacency, hops, width, features)
        n_links += np.diff(near.indptr)[parents].sum(dtype=int)
        if width is None and n_links > max(MAX_LINKS, MAX_LINKS_A_VERTEX * graph.n_vertices):
            raise ValueError(
                f"the graph's hubs or density would give over {n_links:,} links, past the limit of "
                f"{MAX_LINKS:,} or {MAX_LINKS_A_VERTEX} a vertex; pass width=16, "
                "or use the default method."
            )
        row, column = near[parents].tocoo().coords
        stable = child_volume[row] <= MAX_RATIO * volume[column]
        first = np.searchsorted(row[stable], np.arange(len(parents)))
        rows.append(np.insert(details[row[stable]], first, details))
        columns.append(np.insert(column[stable].astype(np.int32), first, parents))
    empty = np.zeros(0, np.int32)
    return Links(np.concatenate([empty, *rows[::-1]]), np.concatenate([empty, *columns[::-1]]))


def squared_distances(points: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """``|points[i] - points[j]|²``, a cache-sized batch at a time."""
    out, batch = np.empty(len(i), points.dtype), 1 + 2**17 // points.shape[1]
    for start in range(0, len(i), batch):
        gap = points.take(i[start : start + batch], 0) - points.take(j[start : start + batch], 0)
        out[start : start + batch] = np.einsum("ij,ij->i", gap, gap)
    return out


def _within(
    adjacency: sp.csr_array, hops: int, width: int | None, features: np.ndarray
) -> sp.csr_array:
    """The other regions within ``hops``, capped before each further hop so that hubs stay cheap."""
    itself = sp.eye_array(adjacency.shape[0], dtype=np.int8, format="csr")
    reach = step = adjacency * (hops > 0)
    for hop in range(max(hops, 1)):
        closer = reach if hop else itself
        reach = (reach + reach @ step if hop else reach) > itself
        if width is not None:
            i, j = reach.tocoo().coords
            distance = squared_distances(features, i, j).astype(float)
            further = (reach.astype(np.int8) + closer * reach).data == 1
            # Sort by row, then by hops, then by distance: each term is below the last's step.
            key = i + 0.5 * further + 0.4 * distance / (distance.max(initial=0) or 1)
            keep = np.argsort(key)[np.arange(len(i)) - reach.indptr[i] < width - 1]
            reach = sp.csr_array((np.ones(len(keep), bool), (i[keep], j[keep])), reach.shape)
        step = step if hop else reach
    return reach
