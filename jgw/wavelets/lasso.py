"""The paper's inpainting (Rustamov and Guibas 2013, §5): least squares with an L1 penalty."""

import jax
import jax.numpy as jnp

from jgw._core.sharding import alike
from jgw._core.types import Scalar
from jgw.wavelets.model import Wavelets
from jgw.wavelets.multiscale import levels, synthesis

__all__ = ["lasso"]

TOL = 1e-3  # the relative size of the last step, at which the solver has converged
POWER_STEPS = 20  # that bound the curvature, from below
MARGIN = 0.9  # on the step, for what they miss


def lasso(
    w: Wavelets, y: jax.Array, seen: jax.Array, penalty: Scalar, max_level: int, max_iter: int
) -> tuple[jax.Array, jax.Array]:
    """One signal from readings ``y`` of mean zero, and whether the solver converged.

    It runs FISTA (Beck and Teboulle 2009) on z, the coefficients times their atoms' norms.
    """
    atom_norm = w.statistics.atom_norm.astype(y.dtype)

    def forward(z: jax.Array) -> jax.Array:
        return synthesis(w, (levels(w) <= max_level) * z / atom_norm)

    backward = jax.linear_transpose(forward, y)

    def power(v: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        v = backward(seen * forward(v))[0]
        norm = jnp.sqrt((v**2).sum() + jnp.finfo(v.dtype).tiny ** 0.5)
        return v / norm, norm

    start = alike((jnp.cos(jnp.arange(len(y), dtype=y.dtype) ** 2), y))[0]
    step = MARGIN / jax.lax.scan(power, start, length=POWER_STEPS)[1][-1]
    cut = (step * penalty * abs(atom_norm * backward(y)[0]).max() / atom_norm).at[0].set(0)

    def iterate(state: tuple, i: jax.Array) -> tuple[tuple, None]:
        z, previous = state
        ahead = z + i / (i + 3) * (z - previous)
        ahead += step * backward(y - seen * forward(ahead))[0]
        return (ahead - jnp.clip(ahead, -cut, cut), z), None

    zeros = jnp.zeros_like(y)
    (z, previous), _ = jax.lax.scan(iterate, (zeros, zeros), jnp.arange(max_iter, dtype=y.dtype))
    return forward(z), ((z - previous) ** 2).sum() <= TOL**2 * (z**2).sum()
