"""What follows the Gaussian stage: the learned correction, and the size of the error bars."""

import flax.linen as linen
import jax
import jax.numpy as jnp

from jgw._core.sharding import alike
from jgw.series.features import N_SPREADS, Cells, squash
from jgw.series.model import Correction, Widths

__all__ = ["RARITIES", "Network", "corrected", "error_size", "shift", "spreads", "stretch"]

EMBEDDING = 8  # numbers that the network learns of each vertex
WIDTH, DEPTH = 96, 3  # a wider one gained 0.5% on traffic, for twice the time
MAX_STRETCH = 10  # by which the features may widen or narrow an error bar
RARITIES = tuple(i / 4 for i in range(1, 33))  # -log(1 - level), where errors' sizes are measured


class Network(linen.Module):
    """One perceptron for all vertices, from a cell's features to the error of its Gaussian fill."""

    n_vertices: int

    @linen.compact
    def __call__(self, vertex: jax.Array, x: jax.Array) -> jax.Array:
        table = linen.Embed(self.n_vertices, EMBEDDING, embedding_init=linen.initializers.zeros)
        x = jnp.hstack([x, table(vertex)])
        for _ in range(DEPTH):
            x = linen.relu(linen.Dense(WIDTH, precision="highest")(x))
        return linen.Dense(1, kernel_init=linen.initializers.zeros, precision="highest")(x)[:, 0]


def shift(correction: Correction | None, cells: Cells) -> jax.Array:
    """What the network would add to each fill."""
    if correction is None:
        return 0 * cells.fill
    network = Network(len(correction.params["params"]["Embed_0"]["embedding"]))
    features = squash(cells.features, correction.moments)
    found = jnp.asarray(network.apply(correction.params, cells.vertex, features))
    return correction.unit * jnp.where(jnp.isfinite(found), found, 0)  # if its training diverged


def corrected(cells: Cells, shift: jax.Array, blend: jax.Array) -> jax.Array:
    """The final fills.

    No reading shows what a sensor does in the steps that it always skips, so no held-out cell can
    vouch for the model there. Interpolation keeps a share, and all if the neighbours skip too.
    """
    linear = jnp.maximum(blend[1], cells.skips * jnp.maximum(blend[2], 1 - 2 * cells.present))
    return (1 - linear) * (cells.fill + blend[0] * shift) + linear * cells.linear


def spreads(cells: Cells, moments: jax.Array) -> jax.Array:
    """The features of an error bar, the last of which is 1."""
    features = squash(cells.features[:, :N_SPREADS], moments)
    return jnp.hstack([features, jnp.ones_like(features[:, :1])])


def stretch(weights: jax.Array, spreads: jax.Array) -> jax.Array:
    """The expected absolute error, over the posterior's deviation."""
    local, limit = (spreads[:, :-1] * weights[None, :-1]).sum(axis=1), jnp.log(MAX_STRETCH)
    return jnp.exp(weights[-1] + jnp.clip(local, -limit, limit))


def error_size(widths: Widths, rarity: jax.Array) -> jax.Array:
    """The size that an error passes with probability ``exp(-rarity)``, over its expected size.

    For Laplace's distribution that is the rarity itself.
    """
    known, rarity = alike((jnp.array(RARITIES, widths.quantiles.dtype), rarity))
    return rarity * jnp.interp(rarity, known, widths.quantiles / known)
