"""Vectors that stand in for white noise, with much less chance in them."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import plan

__all__ = ["probes"]

N_SIGNS = 4093  # they repeat after this many regions: a prime, which no tree's pattern shares


def probes(w: Wavelets, n_probes: int, which: jax.Array) -> jax.Array:
    """``(n_vertices, len(which))`` some of ``n_probes`` probes, by region or by coefficient.

    Their outer products sum to the identity if there is one for each vertex, and on average
    otherwise. Each has random signs on its own share of the regions, which lie far apart in the
    tree, so that a local operator meets few of them at once.
    """
    signs = jnp.where(np.random.default_rng(0).random(N_SIGNS) < 0.5, -1, 1)
    own = plan.colors(w.transform, n_probes)[:, None] == which[None]
    return (signs[jnp.arange(w.n_vertices) % N_SIGNS, None] * own).astype(w.tree.volume.dtype)
