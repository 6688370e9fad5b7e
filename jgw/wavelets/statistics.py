"""The norms and training statistics of the coefficients, which rank and shrink them."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw.blocks import Kernel
from jgw.wavelets.examples import PRIOR_WORTH, Examples
from jgw.wavelets.lifting import analysis, analyze, synthesize_transposed
from jgw.wavelets.model import Statistics, Wavelets
from jgw.wavelets.multiscale import levels

__all__ = ["atom_norms", "calibrate", "level_sums"]


def atom_norms(w: Wavelets) -> jax.Array:
    """``(n_vertices,)`` the norm of each coefficient's synthesis atom."""
    return _row_norms(synthesize_transposed, w)


def calibrate(w: Wavelets, data: Examples) -> Wavelets:
    """``w`` with its coefficients measured on the signals, and on the smooth prior."""
    return w.replace(statistics=_measure(w, data), n_signals=len(data.signals))


@jax.jit
def _measure(w: Wavelets, data: Examples) -> Statistics:
    atom_norm, level, n = atom_norms(w), levels(w), len(data.signals)
    coeffs = analysis(w, jnp.concatenate([data.signals, data.prior]))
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

    by_level = jnp.sqrt(w.n_vertices * 2.0 ** (1 - level)).astype(atom_norm.dtype)
    return Statistics(
        importance=by_level if w.method == "paper" else atom_norm,
        atom_norm=atom_norm,
        noise_gain=_row_norms(analyze, w),
        mean=(data.unit * mean).at[0].add(data.offset),
        spread=data.unit * jnp.sqrt(variance),
    )


def level_sums(w: Wavelets, values: jax.Array) -> jax.Array:
    """``(..., n_vertices)`` values, each replaced by the sum over its level."""
    level = levels(w)
    sums = jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), level, w.n_levels)
    return jnp.moveaxis(sums[level], 0, -1)


def _row_norms(kernel: Kernel, w: Wavelets) -> jax.Array:
    """The norms of a linear map's rows, by probing: exact up to 256 vertices, unbiased beyond.

    Each probe has random signs on its own share of the vertices, which lie far apart, so a local
    row meets few of them at once.
    """
    n_probes = 256 if w.n_vertices < 2**16 else 64
    signs = jnp.where(np.random.default_rng(0).random(4093) < 0.5, -1, 1)[w.slot % 4093]

    def add(i: jax.Array, total: jax.Array) -> jax.Array:
        probes = signs[:, None] * (w.slot[:, None] % n_probes == 32 * i + jnp.arange(32)[None])
        return total + (kernel(w, probes.astype(total.dtype)) ** 2).sum(axis=1)

    return jnp.sqrt(jax.lax.fori_loop(0, n_probes // 32, add, jnp.zeros_like(w.volume)))
