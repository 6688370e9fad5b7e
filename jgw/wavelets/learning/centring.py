"""The usual signal, which compression sets aside."""

import jax
import jax.numpy as jnp

from jgw.wavelets.model import Wavelets

__all__ = ["choose"]


def choose(w: Wavelets, atom_norm: jax.Array, signals: jax.Array) -> jax.Array:
    """``(n_vertices,)`` the centre for complete ``(n_signals, n_vertices)`` signals. It is pure."""
    return jnp.zeros_like(atom_norm)
