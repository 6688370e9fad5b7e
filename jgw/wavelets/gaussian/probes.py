"""Vectors that stand in for white noise, with much less chance in them."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw.wavelets.transform import plan
from jgw.wavelets.transform.plan import Transform

__all__ = ["probes"]

N_SIGNS = 4093  # they repeat after this many regions: a prime, which no tree's pattern shares


def probes(t: Transform, n_probes: int, which: jax.Array) -> jax.Array:
    """``(n_vertices, len(which))`` some of ``n_probes`` probes, by region or by coefficient.

    Their outer products sum to the identity if there is one for each vertex, and on average
    otherwise. Each has random signs on its own share of the regions, which lie far apart in the
    tree, so that a local operator meets few of them at once.
    """
    signs = jnp.where(np.random.default_rng(0).random(N_SIGNS) < 0.5, -1, 1)
    own = plan.colors(t, n_probes)[:, None] == which[None]
    return (signs[jnp.arange(len(t.tree.vertex)) % N_SIGNS, None] * own).astype(t.tree.volume.dtype)
