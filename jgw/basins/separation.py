"""One noisy pattern as signal, Gaussian noise and spikes, with their sizes at their likeliest.

The signal has a part that features share, of low rank, and a heavy-tailed part that is each
feature's own. Each round predicts every feature from the others, and then explains what is left of
it by a mixture of Gaussians: a few widths of own signal, or a spike, each with the noise added.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.blocks import map_blocks
from jgw.basins.model import Prior, matmul
from jgw.basins.prior import (
    AXES,
    CHOSEN,
    LOCALITY,
    NEIGHBORS,
    TINY,
    Local,
    local_gaussian,
    nearness,
)

__all__ = ["Parts", "map_patterns", "predict", "separate"]

T = TypeVar("T")

BLOCK = 16  # patterns at a time on a CPU
ROUNDS, MIXTURE_STEPS = 4, 3  # by which the error under Gaussian noise has settled
WILD = 6  # times the reach of the training patterns, beyond which a reading is no reading

# These were chosen on validation parts of images, traffic, temperatures and toy sets.
WIDTHS = np.array([0.6, 3.0, 40.0])  # of the own signal, in its expected variance
NOVEL = np.array([0, 0, 0.2])  # of the mean such variance, added: any feature may surprise
SHARES = np.array([0.845, 0.15, 0.005])  # of the features, expected at each width
SHARES_COUNT, OWN_COUNT = 10, 6  # readings that each expectation is worth
SHARED_COUNTS = np.array([4, 1])  # likewise, that the spokes and the axes scale as the own signal
FIRST_NOISE = 2.5  # geometric means of the squared residual, of which a Gaussian's variance is 3.6
FIRST_SPIKES = 0.02  # of the features
SPIKE = 6  # its variance, in those of the patterns and the residual together
STRAY = 2  # spikes that a pattern seems to have by chance


class Parts(NamedTuple):
    """What one pattern is made of."""

    known: jax.Array  # (n_features,) false where a reading is missing or wild
    signal: jax.Array  # (n_features,)
    removed: jax.Array  # (2, n_features) the Gaussian noise and the spikes
    strength: jax.Array  # (2,) their variances, discounted where the signal is large too


class _Sizes(NamedTuple):
    shared: jax.Array  # (2,) factors on the covariances of the spokes and of the axes
    own: jax.Array  # a factor on the own variances
    shares: jax.Array  # of the features at each of WIDTHS
    noise: jax.Array  # its variance
    spikes: jax.Array  # the share of the features that have one


def map_patterns(
    function: Callable[..., T], n_clean: int, rows: jax.Array, *others: jax.Array
) -> T:
    """Apply a function that calls `separate` to each row and its ``others``, in bounded memory."""
    rank = NEIGHBORS + AXES
    work = n_clean + 4 * rank * (rank + rows.shape[1])
    # Without the checkpoint, a gradient would keep every block's factors.
    policy = jax.checkpoint_policies.save_only_these_names(CHOSEN)
    return map_blocks(
        jax.checkpoint(jax.vmap(function), policy=policy), rows, *others, size=BLOCK, work=work
    )


def separate(
    clean: jax.Array, prior: Prior, sigma: jax.Array | None, locality: jax.Array, point: jax.Array
) -> Parts:
    """The parts of a point, all in ``prior.unit``. Given ``sigma``, there are no spikes."""
    known = _sound(point, prior.reach if sigma is None else prior.reach + sigma)
    point, weight = jnp.where(known, point, 0), known.astype(point.dtype)
    local = local_gaussian(clean, prior, point, weight, locality)
    residual = weight * (point - local.mean)
    gain = jnp.square(prior.unit.min() / prior.unit)  # the noise is alike in the user's units
    average = weight / jnp.maximum(weight.sum(), 1)
    spike = SPIKE * (1 + matmul(average, jnp.square(residual))) * (sigma is None)
    # Gaussian noise spares no feature, so a geometric mean tells it from a few large residuals.
    typical = jnp.exp(matmul(average, jnp.log(jnp.square(residual) + TINY)))
    noise = FIRST_NOISE * typical if sigma is None else jnp.square(sigma)

    def improve(_: int, state: tuple) -> tuple:
        sizes, variance, *_unused = state
        left, doubt, shared = _predict(local, sizes, residual, weight / variance)

        def step(_: int, state: tuple) -> tuple:
            sizes, *others = _explain(local.own, gain, spike, weight, left, doubt, state[0])
            return (sizes if sigma is None else sizes._replace(noise=state[0].noise)), *others

        sizes, *others = jax.lax.fori_loop(0, MIXTURE_STEPS, step, state[:3])
        return sizes._replace(shared=shared), *others, residual - left

    one, zero = jnp.ones_like(typical), jnp.zeros_like(residual)
    shares = one * SHARES.astype(one.dtype)
    sizes = _Sizes(jnp.stack([one, one]), one, shares, one * noise, one * FIRST_SPIKES)
    start = sizes, zero + local.own + gain * noise, jnp.stack([zero, zero]), zero
    sizes, _, removed, predicted = jax.lax.fori_loop(0, ROUNDS, improve, start)
    signal = jnp.where(known, point - removed.sum(axis=0), local.mean + predicted)
    strength = jnp.stack([sizes.noise, jnp.square(removed[1]).mean()])
    return Parts(known, signal, removed, strength * jax.lax.rsqrt(1 + jnp.square(signal).mean()))


def predict(clean: jax.Array, prior: Prior, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each feature's expectation given the other readings, and the nearest clean pattern."""
    known = _sound(point, prior.reach)
    point, weight = jnp.where(known, point, 0), known.astype(point.dtype)
    local = local_gaussian(clean, prior, point, weight, jnp.array(LOCALITY, point.dtype))
    residual, one = weight * (point - local.mean), jnp.ones((), point.dtype)
    sizes = _Sizes(jnp.stack([one, one]), one, one, one, one)
    expected = local.mean + residual - _predict(local, sizes, residual, weight / local.own)[0]
    return expected, clean[nearness(clean, point, weight).argmax()]


def _sound(point: jax.Array, reach: jax.Array) -> jax.Array:
    """The readings to use. If most are far out, that is the pattern and none of them is wild."""
    finite, inside = jnp.isfinite(point), abs(point) <= WILD * reach
    return jnp.where(2 * inside.sum() >= finite.sum(), inside, finite)


def _predict(
    local: Local, sizes: _Sizes, residual: jax.Array, precision: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each feature's error and its variance when the others predict it; and better shared sizes."""
    factors, n_spokes = jnp.concatenate([local.spokes, local.axes]), len(local.spokes)
    ridge = 1 / jnp.where(np.arange(len(factors)) < n_spokes, sizes.shared[0], sizes.shared[1])
    coefficients, variances, doubt = _posterior(factors, precision, ridge, residual)
    others = jnp.maximum(1 - doubt * precision, 1e-4)  # one less the feature's pull on itself

    # MacKay's step: the coefficients' energy over their degrees of freedom.
    totals = jnp.stack([jnp.square(coefficients), 1 - ridge * variances])
    energy, freedom = jnp.stack([t.sum(axis=1) for t in jnp.split(totals, [n_spokes], 1)], axis=1)
    ties = SHARED_COUNTS.astype(energy.dtype)
    shared = (energy + ties * sizes.own) / (freedom + ties)
    return (residual - matmul(coefficients, factors)) / others, doubt / others, shared


def _solve(
    factors: jax.Array, precision: jax.Array, ridge: jax.Array, residual: jax.Array
) -> tuple[tuple[jax.Array, jax.Array, jax.Array], jax.Array]:
    """`_posterior`, and a ``W`` such that ``WᵀW`` is the coefficients' covariance."""
    identity = jnp.eye(len(factors), dtype=factors.dtype)
    gram = matmul(factors * precision[None], factors.T)
    gram += identity * (ridge[None] + 16 * jnp.finfo(gram.dtype).eps * gram)  # definite if rounded
    lower = jnp.linalg.cholesky(gram, symmetrize_input=False)
    inverse = jax.scipy.linalg.solve_triangular(lower, identity, lower=True)
    mean = matmul(matmul(inverse, matmul(factors, precision * residual)), inverse)
    variances, doubt = (jnp.square(a).sum(axis=0) for a in (inverse, matmul(inverse, factors)))
    return (mean, variances, doubt), inverse


@jax.custom_jvp
def _posterior(*problem: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A ridge regression on the factors: its coefficients, their variances, and the fit's."""
    return _solve(*problem)[0]


@_posterior.defjvp
def _posterior_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    """By ``dC = -C dG C`` for the inverse ``C`` of the Gram matrix, and not through its factor."""
    factors, precision, _, residual = primals
    d_factors, d_precision, d_ridge, d_residual = tangents
    result, inverse = _solve(*primals)
    mean, covariance = result[0], matmul(inverse.T, inverse)
    solved = matmul(inverse.T, matmul(inverse, factors))
    half = matmul(d_factors * precision[None] + factors * (d_precision / 2)[None], factors.T)
    half += jnp.diag(d_ridge / 2)  # dG is this and its transpose
    pull = (d_factors * (precision * residual)[None]).sum(axis=1)
    pull += matmul(factors, d_precision * residual + precision * d_residual)
    return result, (
        matmul(matmul(inverse, pull - ((half + half.T) * mean[None]).sum(axis=1)), inverse),
        -2 * (covariance * matmul(half, covariance)).sum(axis=0),
        2 * (solved * (d_factors - matmul(half, solved))).sum(axis=0),
    )


@partial(jax.checkpoint, prevent_cse=False)  # cheaper to repeat than to store
def _explain(
    own: jax.Array,
    gain: jax.Array,
    spike: jax.Array,
    weight: jax.Array,
    left: jax.Array,
    doubt: jax.Array,
    sizes: _Sizes,
) -> tuple[_Sizes, jax.Array, jax.Array]:
    """Better sizes; each feature's variance outside the shared part; and the noise and spikes."""
    constants = WIDTHS, NOVEL, SHARES, SHARED_COUNTS
    widths, novel, expected, ties = (a.astype(own.dtype) for a in constants)
    signal = sizes.own * widths[:, None] * (own[None] + novel[:, None] * own.mean())
    noise, spike = sizes.noise * gain, spike * gain
    total = jnp.vstack([signal, sizes.own * own + spike]) + (noise + doubt)[None]
    odds = jnp.append(sizes.shares * (1 - sizes.spikes), sizes.spikes)
    surprise = jnp.square(left)[None] / total
    chance = jnp.exp((surprise.min(axis=0, keepdims=True) - surprise) / 2)
    chance *= odds[:, None] * jax.lax.rsqrt(total)
    chance /= chance.sum(axis=0, keepdims=True)
    precision = chance / total
    removed = (weight * left)[None] * jnp.stack([precision.sum(0) * noise, precision[-1] * spike])
    variance = jnp.maximum(1 / precision.sum(axis=0) - doubt, signal[0] + noise)

    # Each size grows by the ratio of the surprise that it met to the surprise that it expected.
    due = precision[:-1] * weight[None]
    met, counts = due * surprise[:-1], matmul(chance, weight)
    own_met = (met * signal).sum() + OWN_COUNT / sizes.own + ties.sum()
    own_due = (due * signal).sum() + OWN_COUNT + (ties * sizes.own / sizes.shared).sum()
    shares = counts[:-1] + SHARES_COUNT * expected
    sizes = sizes._replace(
        own=sizes.own * own_met / own_due,
        shares=shares / shares.sum(),
        noise=matmul(met, noise).sum() / (matmul(due, gain).sum() + TINY**2),
        spikes=jnp.clip((counts[-1] - STRAY) / jnp.maximum(weight.sum(), 1), 1e-6, 0.5),
    )
    return sizes, variance, removed
