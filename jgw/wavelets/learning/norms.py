"""The norms of the rows of linear maps, which are too large to form, by probing."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.sharding import alike
from jgw._core.types import Arrays
from jgw.wavelets.gaussian.probes import probes
from jgw.wavelets.transform import plan
from jgw.wavelets.transform.plan import Transform

__all__ = ["atom_norms", "noise_gains", "squared_norms"]

BLOCK = 32  # probes in one pass


def atom_norms(t: Transform) -> jax.Array:
    """``(n_vertices,)`` the norm of each coefficient's synthesis atom."""
    return jnp.sqrt(squared_norms(t, partial(plan.synthesize_transposed, t)))


def noise_gains(t: Transform) -> jax.Array:
    """``(n_vertices,)`` the deviation of each coefficient under white noise of deviation 1."""
    return jnp.sqrt(squared_norms(t, partial(plan.analyze, t)))


def squared_norms(t: Transform, kernel: Callable[[jax.Array], Arrays]) -> Arrays:
    """For each row of each matrix that ``kernel`` applies: exact up to 256 vertices."""
    n_probes = 256 if len(t.tree.vertex) < 2**16 else 64

    @jax.jit  # traced once, for its shapes and for the loop
    def of_block(i: jax.Array) -> Arrays:
        images = kernel(probes(t, n_probes, BLOCK * i + jnp.arange(BLOCK)))
        return jax.tree.map(lambda image: (image**2).sum(axis=1), images)

    def add(total: Arrays, i: jax.Array) -> tuple[Arrays, None]:
        return jax.tree.map(jnp.add, total, of_block(i)), None

    blocks = jnp.arange(-(-min(n_probes, len(t.tree.vertex)) // BLOCK))
    start = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, blocks[0]))
    return jax.lax.scan(add, alike((start, t))[0], blocks)[0]
