"""Ready-made frequency responses. Each pickles, and as a pytree can be an argument of ``jit``."""

import jax
import jax.numpy as jnp

from jgw._core.checks import scalar, whole
from jgw._core.pytree import PyTree
from jgw._core.types import Scalar
from jgw.spectral.filters import Domain, Response, require_domain

__all__ = ["heat", "tight_frame", "tikhonov"]


def heat(time: Scalar) -> Response:
    """The response ``exp(-time λ)``: diffusion along the edges for ``time ≥ 0``."""
    return Heat(scalar(time, "time"))


def tikhonov(penalty: Scalar) -> Response:
    """The response ``1 / (1 + penalty λ)``, whose output minimises ``‖y - x‖² + penalty yᵀLy``."""
    return Tikhonov(scalar(penalty, "penalty"))


def tight_frame(domain: Domain, n_bands: int = 4) -> Response:
    """A bank of spectral wavelets (Hammond et al. 2011) with ``Σ g_j² = 1``, so it keeps energy.

    The first band is the low-pass. The others are dilations of one kernel by octaves, and the
    last peaks at ``domain.bound``. Neighbours cross over as a sine and a cosine, as in Meyer's
    wavelet. In a `Chebyshev`, four bands take an order near 400, and seven are the most.

    >>> import jgw
    >>> ring = jgw.spectral.basis(jgw.graph.cycle(4))
    >>> tight_frame(ring, 3)(jnp.array([0.0, 2.0, 4.0]))
    Array([[1., 0., 0.],
           [0., 1., 0.],
           [0., 0., 1.]], dtype=float32)
    """
    octaves = jnp.arange(1 - whole(n_bands, "n_bands", 1, 64), 1)
    return TightFrame(require_domain(domain).bound, octaves)


class Heat(PyTree):
    """What `heat` returns."""

    time: Scalar

    @jax.jit
    def __call__(self, values: jax.Array) -> jax.Array:
        return jnp.exp(-self.time * values)


class Tikhonov(PyTree):
    """What `tikhonov` returns."""

    penalty: Scalar

    @jax.jit
    def __call__(self, values: jax.Array) -> jax.Array:
        return 1 / (1 + self.penalty * values)


class TightFrame(PyTree):
    """What `tight_frame` returns."""

    top: jax.Array
    octaves: jax.Array  # (n_bands,) where each band peaks, below the top

    @jax.jit
    def __call__(self, values: jax.Array) -> jax.Array:
        octaves = self.octaves.astype(values.dtype)
        octave = jnp.log2(jnp.clip(values / self.top, 2 ** octaves[0], 1))
        near = jnp.maximum(0, 1 - abs(octave[None] - octaves[:, None]))
        return jnp.sin(jnp.pi / 2 * near**2 * (3 - 2 * near))
