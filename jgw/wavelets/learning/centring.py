"""The centre: the usual signal, a multiple of which stands for what compression drops.

It is the median of each detail over the standardised signals. The mean would follow the rare
large details, such as a traffic jam's, which compression keeps anyway.
"""

import jax
import jax.numpy as jnp

from jgw.wavelets import pursuit
from jgw.wavelets.learning.training_signals import standardize
from jgw.wavelets.model import Wavelets
from jgw.wavelets.multiscale import analysis, synthesis

__all__ = ["choose"]

MAX_SIGNALS = 256  # the noise in their median adds under 1% to a squared error
MAX_ENTRIES = 2**24  # of those signals, which bounds the sorting on a large graph
MIN_SIGNALS = 8  # that bound gives way to this many
KEEP = 0.1  # the fraction at which the centre is tried
MIN_GAIN = 0.002  # the relative fall in error for which compression should take longer


def choose(w: Wavelets, atom_norm: jax.Array, signals: jax.Array) -> jax.Array:
    """``(n_vertices,)`` the centre for complete ``(n_signals, n_vertices)`` signals. It is pure.

    Its mean is zero. It is all zero for the paper's method, and unless the centre of the first
    half of the signals helps to compress the second.
    """
    if w.method == "paper" or len(signals) < 2:
        return jnp.zeros_like(atom_norm)
    limit = max(MIN_SIGNALS, min(MAX_SIGNALS, MAX_ENTRIES // w.n_vertices))
    sample = signals[:: -(-len(signals) // limit)].astype(atom_norm.dtype)
    standard = standardize(sample)
    details = analysis(w, standard).at[:, 0].set(0)
    deviation = ((sample - sample.mean(axis=1, keepdims=True)) * standard).mean(axis=1)
    centre = jnp.median(deviation) * synthesis(w, jnp.median(details, axis=0))
    return jnp.where(_pays(*jax.lax.stop_gradient((details, atom_norm))), centre, 0)


def _pays(details: jax.Array, atom_norm: jax.Array) -> jax.Array:
    """Whether centring lowers the error of held-out signals, as if the wavelets were orthogonal."""
    seen, unseen = jnp.split(details[:, None], [len(details) // 2])
    k, norm = max(1, int(KEEP * len(atom_norm))), atom_norm[None, None]
    plain, centred = (
        jnp.linalg.norm((unseen - choice.coeffs) * norm, axis=2)
        for choice in (
            pursuit.plain(unseen, norm, k),
            pursuit.centred(unseen, jnp.median(seen, axis=0, keepdims=True), norm, k),
        )
    )
    return jnp.minimum(centred, plain).sum() < (1 - MIN_GAIN) * plain.sum()
