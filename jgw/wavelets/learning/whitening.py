"""Coordinates in which the objective of a level is nearly round, for L-BFGS. Not in the paper.

A detail's predictors are neighbours, and so move much alike. But for the update, each detail is a
small regression of its own, so the Cholesky factor of its curvature whitens its weights.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.blocks import map_blocks
from jgw._core.types import Scalar
from jgw.wavelets.transform.plan import Window

__all__ = ["whitened"]

LEFT = 0.3  # of a Haar detail's size, that a prediction usually leaves
DAMPING = 1e-2  # of a detail's whole curvature; the update blurs what is smaller
ECHO = 2.0  # the weight of the update that a link makes; at 0.3 a few early steps overshoot
CACHED = 2**18  # values of predictors that a CPU takes at a time

einsum = partial(jnp.einsum, precision="highest")


def whitened(
    window: Window,
    gain: jax.Array,
    ridge: Scalar,
    smoothing: Scalar,
    blocks: tuple,
    mesh: Mesh | None,
) -> tuple[jax.Array, Callable[[jax.Array], jax.Array]]:
    """The origin of the new coordinates, and the linear map from them to the free weights.

    ``blocks`` holds the Haar coefficients ā and d̄, and the signals' worths.
    """
    P, parent, width = window.level.P, window.level.parent, max(window.width - 1, 1)
    place = jnp.arange(len(P.rows)) - window.to_parent - 1  # in its row; -1 if it is not free
    at = P.rows, jnp.where(place < 0, width, place)
    linked = jnp.tile(parent[:, None], (1, width)).at[at].set(P.columns, mode="drop")

    def curvature(linked: jax.Array, parent: jax.Array, blocks: tuple) -> jax.Array:
        a_bar, _, worth = blocks
        gaps = a_bar[:, linked] - a_bar[:, parent, None]
        return einsum("bkis,bkjs->kij", gaps * worth[:, None, None], gaps)

    def inverse_root(
        linked: jax.Array, parent: jax.Array, weight: jax.Array, echo: jax.Array
    ) -> jax.Array:
        hessian = sharding.total(curvature, mesh)(linked, parent, blocks)
        identity = jnp.broadcast_to(jnp.eye(width, dtype=gain.dtype), hessian.shape)
        hessian = weight[:, None, None] * (hessian + echo[:, None] * identity)
        floor = 2 * ridge + DAMPING * (1 + (hessian * identity).sum(axis=(1, 2), keepdims=True))
        lower = jnp.linalg.cholesky(hessian + floor * identity, symmetrize_input=False)
        return jax.scipy.linalg.solve_triangular(lower, identity, lower=True)

    _, d_bar, worth = blocks
    size = (abs(d_bar) * worth[:, None]).sum(axis=(0, 2)) / worth.sum()
    # A link to a far smaller region moves it far, and must take shorter steps.
    ratio = jnp.zeros_like(linked, gain.dtype).at[at].set(window.ratio, mode="drop")
    echo = worth.sum() * (ECHO * ratio * size[:, None]) ** 2
    weight = gain**2 * jax.lax.rsqrt(smoothing + (LEFT * gain * size) ** 2)  # s″, in effect
    work = width * (worth.size + width)
    roots = map_blocks(
        inverse_root, linked, parent, weight, echo, size=1 + CACHED // work, work=4 * work
    )

    def free(z: jax.Array) -> jax.Array:
        return einsum("kij,ki->kj", roots, z).at[at].get(mode="fill", fill_value=0)

    return jnp.zeros_like(roots[:, 0]), free
