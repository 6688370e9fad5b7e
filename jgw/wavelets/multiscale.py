"""The parts of a transform: its regions, scaling functions, wavelets and approximations."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgw.blocks import along_vertices
from jgw.checks import in_range, whole
from jgw.wavelets.lifting import analysis, synthesis, synthesize
from jgw.wavelets.model import Wavelets, size_of
from jgw.wavelets.slots import Slots

__all__ = ["approximation", "levels", "partition", "regions", "scaling_function", "wavelet"]


def levels(w: Wavelets) -> jax.Array:
    """``(n_vertices,)`` the level of each coefficient.

    A detail of level ℓ refines a region of level ℓ, with the root at level 1. The mean,
    coefficient 0, has level 0.
    """
    index = jnp.arange(w.n_vertices)
    return jnp.searchsorted(jnp.array(w.sizes), index, side="right", method="compare_all")


def regions(w: Wavelets) -> jax.Array:
    """``(n_vertices,)`` the region that each coefficient refines, as `partition` numbers them.

    Detail ``i`` compares region ``i`` of the next level with that parent.
    """
    return w.parent


def partition(w: Wavelets, level: int | None = None) -> np.ndarray:
    """Each vertex's region at ``level``, numbered from 0. Runs on the host.

    Without a level it is the whole tree, ``(n_levels, n_vertices)``, which ``tree=`` accepts.
    """
    size_of(w)
    tree = [np.asarray(w.slot)]
    for _, parent in Slots(np.asarray(w.vertex), np.asarray(w.parent), w.sizes).merges():
        tree.append(parent[tree[-1]])
    return np.array(tree[::-1]) if level is None else tree[-whole(level, "level", 1, w.n_levels)]


def approximation(w: Wavelets, signal: Any, level: Any) -> jax.Array:
    """The signal without its details from ``level`` on: its mean at 1, itself at ``n_levels``."""
    level = in_range(level, "level", 1, w.n_levels)
    kept = jnp.where(jnp.isnan(level), jnp.nan, levels(w) < level)
    coeffs = analysis(w, signal)
    return synthesis(w, coeffs * jnp.broadcast_to(kept.astype(coeffs.dtype), coeffs.shape))


def wavelet(w: Wavelets, index: Any) -> jax.Array:
    """The wavelets of coefficients ``index``, as signals ``(*index.shape, n_vertices)``."""
    return synthesis(w, _one_hot(w, index, "index", w.n_vertices))


def scaling_function(w: Wavelets, level: int, region: Any) -> jax.Array:
    """The scaling functions of ``region`` at ``level``, as signals ``(*region.shape, n_vertices)``.

    ``partition(w, level)[vertex]`` is the region that holds a vertex.
    """
    level = whole(level, "level", 1, w.n_levels)
    unit = _one_hot(w, region, "region", w.sizes[level - 1])

    return _scaling_function(w, unit, level)


@partial(jax.jit, static_argnames="level")
def _scaling_function(w: Wavelets, unit: jax.Array, level: int) -> jax.Array:
    """Synthesis with the tree cut off above ``level``, whose means become coefficients."""
    finer, n_regions = w.chunk_starts[4 * (w.n_levels - level)], w.sizes[level - 1]
    opened = slice(1, n_regions)  # a region keeps what its slot began with, less what split off
    volume = w.region_volume.at[w.parent[opened]].add(-w.region_volume[opened])
    cut = w.replace(shears=jax.tree.map(lambda a: a[:finer], w.shears), region_volume=volume)
    return along_vertices(synthesize, cut, unit)


def _one_hot(w: Wavelets, index: Any, name: str, limit: int) -> jax.Array:
    index = jnp.asarray(in_range(index, name, 0, limit - 1))[..., None]
    unit = jax.nn.one_hot(index[..., 0].astype(int), size_of(w), dtype=w.volume.dtype)
    return jnp.where(index == jnp.round(index), unit, jnp.nan)
