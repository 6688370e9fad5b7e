"""What the posterior leaves open: each signal's scale, and the errors of the mean.

An error is drawn by taking a signal from the prior, and inpainting it from the same vertices
(Matheron's rule). Variances are summed over `probes` in place of random draws.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw.wavelets.gaussian.operators import colour, precision, precision_diagonal
from jgw.wavelets.gaussian.posterior import Readings, condition
from jgw.wavelets.gaussian.prior import Prior, prior_for, root
from jgw.wavelets.gaussian.probes import probes
from jgw.wavelets.model import Wavelets

__all__ = ["FREEDOM", "PROBE_BLOCK", "Posterior", "errors", "posterior_for", "variances"]

N_PROBES = 64  # so variances are exact up to this many vertices, and cost this many inpaintings
PROBE_BLOCK = 16  # of them at a time
FREEDOM = 3  # readings that the first guess of a scale counts for: the fewest that give a variance


class Posterior(NamedTuple):
    """The mean, from which variances follow. But for `prior`, it is in units of its scale."""

    prior: Prior
    z: jax.Array
    pull: jax.Array  # Q z, which at the readings is (K + n)⁻¹ y
    energy: jax.Array  # (n_signals, 1) yᵀ (K + n)⁻¹ y
    n_seen: jax.Array  # (n_signals, 1)
    guess_worth: jax.Array  # (n_signals, 1) the readings for which the prior's scale counts
    converged: jax.Array

    @property
    def freedom(self) -> jax.Array:
        """That of Student's t, which an unknown scale leads to. The level took one reading."""
        return self.guess_worth + jnp.maximum(self.n_seen - 1, 0)

    @property
    def variance(self) -> jax.Array:
        """The square of each signal's scale."""
        return (self.guess_worth + self.energy) / self.freedom

    def level_spread(self, w: Wavelets) -> jax.Array:
        """The deviation of the level of a signal that has no reading to set it."""
        return (self.n_seen == 0) * w.statistics.level_spread.astype(self.z.dtype)

    def finish(self, w: Wavelets, converged: jax.Array, values: jax.Array) -> jax.Array:
        """``values``, but NaN where a solve failed, or where nothing tells the level or scale."""
        valid = self.prior.known(w) & ((self.n_seen > 1) | (w.n_signals > 0)) & converged[:, None]
        return jnp.where(jnp.broadcast_to(valid, values.shape), values, jnp.nan)


def posterior_for(w: Wavelets, x: jax.Array, sigma: jax.Array | None, max_iter: int) -> Posterior:
    """That of signals ``x``, with NaN for missing and noise of deviation ``sigma``."""
    prior = prior_for(w, x, sigma)
    readings, y = prior.readings, prior.departure
    z, converged = condition(w, readings, y, max_iter)
    pull = precision(w, readings.familiar, z)
    energy = (z * pull + readings.weight * (z - y) ** 2).sum(axis=1, keepdims=True)
    count = readings.seen.sum(axis=1, keepdims=True, dtype=x.dtype)
    # An untrusted guess counts only as far as there are too few readings to do without it.
    worth = jnp.clip(FREEDOM + 1 - count, FREEDOM * w.statistics.trust.astype(x.dtype), FREEDOM)
    return Posterior(prior, z, pull, energy, count, worth, converged)


def errors(
    w: Wavelets, readings: Readings, white: jax.Array, noise: jax.Array, max_iter: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A signal of the prior, the error of inpainting it from noisy readings, and convergence."""
    truth = colour(w, readings.familiar, white)
    y = jnp.where(readings.seen, truth + root(readings.noise) * noise, 0)
    z, converged = condition(w, readings, y, max_iter)
    return truth, truth - z, converged


def variances(
    w: Wavelets, readings: Readings, noisy: bool, max_iter: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The posterior's variances, the diagonal of ``(K + n)⁻¹``, and convergence.

    Given all other vertices, one has variance ``1 / H_ii`` with ``H = Q + 1/n``. Only the rest,
    the variance of its conditional mean, is left to the probes.
    """
    n_blocks = -(-min(w.n_vertices, N_PROBES) // PROBE_BLOCK)
    apply_q = partial(precision, w, readings.familiar)
    diagonal = precision_diagonal(w, readings.familiar).astype(readings.noise.dtype)
    local = 1 / (diagonal + readings.weight)

    def of_probe(probe: jax.Array, of_noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        probe = jnp.broadcast_to(probe.astype(local.dtype), local.shape)
        truth, error, converged = errors(w, readings, probe * ~of_noise, probe * of_noise, max_iter)
        force, left = apply_q(truth), apply_q(error)
        rest = error - local * (left + readings.weight * error)
        return jnp.stack([rest, force - left, force]) ** 2, converged

    def add(total: tuple, i: jax.Array) -> tuple[tuple, None]:
        block = probes(
            w.transform, N_PROBES, i % n_blocks * PROBE_BLOCK + jnp.arange(PROBE_BLOCK)
        ).T
        squares, converged = jax.vmap(of_probe, (0, None))(block, i >= n_blocks)
        return (total[0] + squares.sum(axis=0), total[1] & converged.all(axis=0)), None

    start = jnp.zeros_like(local, shape=(3, *local.shape)), jnp.ones_like(readings.familiar)
    (rest, pull, force), converged = jax.lax.scan(add, start, jnp.arange((1 + noisy) * n_blocks))[0]
    # With nothing missing the two sums are equal, so their ratio is free of most of their chance.
    return local + rest, diagonal * pull / force, converged
