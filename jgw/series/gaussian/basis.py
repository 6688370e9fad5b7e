"""The wavelet transform A and its inverse S, on the columns of ``(n_vertices, n_times)``."""

import jax
import jax.numpy as jnp

from jgw.wavelets import Wavelets
from jgw.wavelets.gaussian.operators import dot
from jgw.wavelets.multiscale import analysis, analysis_transposed, synthesis, synthesis_transposed

__all__ = ["Basis", "analyze", "basis_of", "synthesize"]

MAX_DENSE = 512  # vertices, up to which one matrix product is quicker than the lifting steps

Basis = Wavelets | jax.Array  # the transform, or on a small graph the matrices A and S


def basis_of(w: Wavelets) -> Basis:
    """The transform in the form that is quicker to apply, and to compile."""
    return w if w.n_vertices > MAX_DENSE else _matrices(w)


def analyze(basis: Basis, z: jax.Array, transposed: bool = False) -> jax.Array:
    """``A z``, or ``Aᵀ z``."""
    if isinstance(basis, Wavelets):
        return (analysis_transposed if transposed else analysis)(basis, z.T).T
    return dot(basis[0].T if transposed else basis[0], z)


def synthesize(basis: Basis, c: jax.Array, transposed: bool = False) -> jax.Array:
    """``S c``, or ``Sᵀ c``."""
    if isinstance(basis, Wavelets):
        return (synthesis_transposed if transposed else synthesis)(basis, c.T).T
    return dot(basis[1].T if transposed else basis[1], c)


@jax.jit
def _matrices(w: Wavelets) -> jax.Array:
    identity = jnp.eye(w.n_vertices, dtype=w.tree.volume.dtype)
    return jnp.stack([analyze(w, identity), synthesize(w, identity)])
