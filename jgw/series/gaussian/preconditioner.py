"""An estimate of ``Q_mm⁻¹``: each vertex solved alone along time, plus each wavelet alone.

The vertices suffice where neighbours have readings. In a blackout, and so in a forecast, whole
regions move together, and the wavelets take over. One pays for the readings that cut into it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jgw.series.gaussian import banded
from jgw.series.gaussian.basis import synthesize
from jgw.series.gaussian.chains import Gaussian, anchor

__all__ = ["preconditioner"]


def preconditioner(g: Gaussian, gaps: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """The estimate, as a function of residuals that are 0 at the readings."""
    seen = (~gaps).astype(g.band.dtype)
    held = anchor(seen) + 0 * seen
    cut = g.cuts[:, None] * (seen.mean(axis=0, keepdims=True) + held[:1] / g.band.trace().mean())
    free = jnp.vstack([gaps, gaps | True])
    factors = banded.factor(jnp.dstack([g.band, g.atoms]), free, jnp.vstack([held, cut]))

    def apply(r: jax.Array) -> jax.Array:
        both = banded.solve(factors, jnp.vstack([r, synthesize(g.basis, r, transposed=True)]))
        own, common = jnp.split(both, 2)
        return own + jnp.where(gaps, synthesize(g.basis, common), 0)

    return apply
