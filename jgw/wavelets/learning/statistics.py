"""The norms and training statistics of the coefficients, which rank and shrink them."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import Kernel
from jgw.wavelets.learning import centring
from jgw.wavelets.learning.training_signals import PRIOR_WORTH, TrainingSignals, standardize
from jgw.wavelets.model import Statistics, Wavelets
from jgw.wavelets.multiscale import analysis, level_sums, levels
from jgw.wavelets.transform import plan

__all__ = ["atom_norms", "calibrate"]

PROBE_BLOCK = 32  # probes in one pass


def atom_norms(w: Wavelets) -> jax.Array:
    """``(n_vertices,)`` the norm of each coefficient's synthesis atom."""
    return _row_norms(plan.synthesize_transposed, w)


def calibrate(w: Wavelets, data: TrainingSignals) -> Wavelets:
    """``w`` with its coefficients measured on the signals, and on the smooth prior."""
    return w.replace(statistics=_measure(w, data), n_signals=len(data.raw))


@jax.jit
def _measure(w: Wavelets, data: TrainingSignals) -> Statistics:
    atom_norm, level, n = atom_norms(w), levels(w), len(data.raw)
    offset, unit = (jnp.median(a) for a in (data.raw.mean(1), data.raw.std(1))) if n else (0, 1)
    coeffs = analysis(w, jnp.concatenate([standardize(data.raw), data.prior]))
    mean = coeffs[:n].sum(axis=0) / (n + 1)  # one signal says little about the mean
    scatter = ((coeffs[:n] - mean[None]) ** 2).sum(axis=0)

    # The prior's energies, averaged with their level's, stand in for a few more signals.
    count = level_sums(w, jnp.ones_like(mean))
    energy = (coeffs[n:] ** 2).mean(axis=0) * atom_norm**2
    energy = 0.5 * (energy + level_sums(w, energy) / count) + 1e-10 * energy.max() + 1e-20
    if n:
        seen = level_sums(w, scatter * atom_norm**2) / n + 1e-10 * count
        energy *= seen / level_sums(w, energy)
    else:  # real signals are rougher: the root turns a spectrum of 1/λ² into one of 1/λ
        energy = jnp.sqrt(energy)
    variance = (scatter + PRIOR_WORTH * energy / atom_norm**2) / (n + PRIOR_WORTH)

    # The paper ranks by 2^(-level/2) (§4.1), which is the norm of a wavelet of a dyadic tree.
    by_level = jnp.sqrt(w.n_vertices * 2.0 ** (1 - level)).astype(atom_norm.dtype)
    return Statistics(
        importance=by_level if w.method == "paper" else atom_norm,
        atom_norm=atom_norm,
        noise_gain=_row_norms(plan.analyze, w),
        mean=(unit * mean).at[0].add(offset),
        spread=unit * jnp.sqrt(variance),
        centre=centring.choose(w, atom_norm, data.raw),
    )


def _row_norms(kernel: Kernel, w: Wavelets) -> jax.Array:
    """The norms of a linear map's rows, by probing: exact up to 256 vertices, unbiased beyond.

    Each probe has random signs on its own share of the vertices, which lie far apart in the tree,
    so a local row meets few of them at once.
    """
    n_probes = 256 if w.n_vertices < 2**16 else 64
    region, probe = jnp.arange(w.n_vertices), plan.colors(w.transform, n_probes)
    signs = jnp.where(np.random.default_rng(0).random(4093) < 0.5, -1, 1)[region % 4093]  # a prime

    def add(i: jax.Array, total: jax.Array) -> jax.Array:
        own = probe[:, None] == PROBE_BLOCK * i + jnp.arange(PROBE_BLOCK)[None]
        probes = (signs[:, None] * own).astype(total.dtype)
        return total + (kernel(w.transform, probes) ** 2).sum(axis=1)

    start = jnp.zeros_like(w.tree.volume)
    return jnp.sqrt(jax.lax.fori_loop(0, n_probes // PROBE_BLOCK, add, start))
