"""Fitting the chains to a filled table, by one robust, weighted regression for each series.

The weights of all series share a Gaussian prior, whose mean and variances are fitted too. So a
sensor with few readings behaves like the others, and parents that tell nothing get no weight.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from jgw._core.blocks import map_blocks
from jgw.series.gaussian.basis import Basis, analyze
from jgw.series.gaussian.chains import LAGS
from jgw.series.model import Chain
from jgw.wavelets import Wavelets
from jgw.wavelets.gaussian.operators import dot

__all__ = ["refit", "regress", "unfitted"]

HUBER = 1.3  # a residual counts less once this many times its size passes its deviation
AFTER_GAP = 0.3  # what a reading counts if the value before it is only a fill
N_PROBES = 4  # that measure how much of a wavelet coefficient rests on fills
PRIOR_STEPS = 4  # of expectation-maximisation, on the prior
START_VARIANCE, LEAST_VARIANCE = 0.02, 1e-4  # of a weight about the prior's mean
OWN_VARIANCE = 0.1  # the least for a series' own lags, in which sensors may differ widely
DAMPING = 1e-6  # of the normal equations' diagonal, which is about their rounding in float32
LEAST_NOISE = 1e-6  # an innovation's variance, below which float32 could not solve
USUAL_WORTH = 4  # readings, for which the variance of the usual series counts
BLOCK_ENTRIES = 2**20  # of regressors at a time, on a CPU


def unfitted(parents: jax.Array, dtype: jnp.dtype) -> Chain:
    """A chain with no weights, whose first fit treats all readings alike."""
    n, k = parents.shape
    return Chain(parents, jnp.zeros((n, 2 * k + 3), dtype), jnp.zeros(n, dtype))


def refit(basis: Basis, chains: tuple, z: jax.Array, gaps: jax.Array) -> tuple[Chain, ...]:
    """The chains, fitted once more to the table ``z``, whose ``gaps`` hold fills."""
    coeffs, known, worth = _targets(basis, z, gaps)
    of_vertices = (regress(chain, z, worth, True) for chain in chains[1:])
    return regress(chains[0], coeffs, known, True), *of_vertices


@jax.jit
def regress(chain: Chain, z: jax.Array, worth: jax.Array, lagged: bool) -> Chain:
    """One step of reweighted least squares on Huber's loss, from the weights that ``chain`` has.

    Args:
        chain: names the parents.
        z: ``(n_vertices, n_times)`` values.
        worth: what each counts as a target.
        lagged: whether the past is used at all.
    """
    (n, k), size = chain.parents.shape, chain.weights.shape[1]

    def moments(own: jax.Array, worth: jax.Array, *chain: jax.Array) -> tuple:
        parents, weights, sharpness = chain
        theirs, past = z[parents], jnp.stack([own[:, 1:-1], own[:, :-2], 1 + 0 * own[:, 2:]], 1)
        x = jnp.concatenate([theirs[..., 2:], theirs[..., 1:-1], past], axis=1)
        residual = own[:, LAGS:] - (weights[..., None] * x).sum(axis=1)
        robust = jnp.sqrt(worth / jnp.maximum(HUBER * abs(residual) * sharpness[:, None], 1))
        x = robust[:, None] * jnp.concatenate([x, residual[:, None]], axis=1)
        gram = jnp.matmul(x, x.mT, precision="highest")
        return gram, (worth * residual**2).sum(axis=1) / (gram[:, -1, -1] + 1e-30)

    work, worth = size * z.shape[1], worth[:, LAGS:]
    gram, tails = map_blocks(
        moments, z, worth, *chain, size=max(BLOCK_ENTRIES // work, 1), work=4 * work
    )
    real = chain.parents != jnp.arange(n)[:, None]
    own = jnp.broadcast_to(jnp.array([lagged, lagged, True])[None], (n, 3))
    used = jnp.hstack([real, real & lagged, own]).astype(z.dtype)
    weights, noise = _shrunk(gram, chain.weights, used, worth.sum(axis=1), k)
    return Chain(chain.parents, weights, jax.lax.rsqrt(noise * jnp.maximum(tails, 1) + LEAST_NOISE))


def _shrunk(
    gram: jax.Array, old: jax.Array, used: jax.Array, count: jax.Array, k: int
) -> tuple[jax.Array, jax.Array]:
    """The posterior weights and the noise, from the moments of regressors and old residuals."""
    normal = gram[:, :-1, :-1] * used[:, None] * used[..., None]
    slope, energy = gram[:, :-1, -1] * used, gram[:, -1, -1]
    identity, column = jnp.eye(old.shape[1], dtype=old.dtype)[None], jnp.arange(old.shape[1])
    least = jnp.where(column < 2 * k, LEAST_VARIANCE, OWN_VARIANCE).astype(old.dtype)[None]

    def times(matrix: jax.Array, vector: jax.Array) -> jax.Array:
        return (matrix * vector[:, None]).sum(axis=2)

    def step(state: tuple, _: None) -> tuple:
        _, noise, mean, variance = state
        penalty = noise[:, None] / variance
        system = normal * (1 + DAMPING * identity) + penalty[..., None] * identity
        inverse = cho_solve(cho_factor(system), jnp.broadcast_to(identity, system.shape))
        change = times(inverse, slope + penalty * used * (mean - old))
        weights = used * (old + change)
        taught = used * (1 - penalty * inverse.diagonal(0, 1, 2))  # how far the data set each
        total = taught.sum(axis=0, keepdims=True) + 1e-6
        mean += (used * (weights - mean)).sum(axis=0, keepdims=True) / (total + 1)
        scatter = (used * (weights - mean) ** 2).sum(axis=0, keepdims=True)
        variance = jnp.maximum((scatter + START_VARIANCE) / (total + 1), least)
        left = jnp.maximum(energy - (change * (2 * slope - times(normal, change))).sum(axis=1), 0)
        freedom = jnp.maximum(count - taught.sum(axis=1), 0)
        usual = jnp.exp(
            (freedom * jnp.log((left + 1e-30) / (freedom + 1e-6) + LEAST_NOISE)).sum()
            / (freedom.sum() + 1)
        )
        noise = (left + USUAL_WORTH * usual) / (freedom + USUAL_WORTH)
        return (weights, noise, mean, variance), None

    noise = (energy + USUAL_WORTH) / (count + USUAL_WORTH)
    start = old, noise, 0 * old[:1], least + START_VARIANCE + 0 * old[:1]
    return jax.lax.scan(step, start, length=PRIOR_STEPS)[0][:2]


@jax.jit
def _targets(basis: Basis, z: jax.Array, gaps: jax.Array) -> tuple:
    """The wavelet coefficients, what each counts, and what each vertex's value counts."""
    seen = (~gaps).astype(z.dtype)
    if isinstance(basis, Wavelets):
        signs = jax.random.rademacher(jax.random.key(0), (N_PROBES, len(z), 1), z.dtype)
        filled = jax.lax.map(lambda sign: analyze(basis, sign * gaps) ** 2, signs).sum(axis=0)
        known = jnp.maximum(1 - filled / (filled[:, :1] + 1e-30), 0)  # the first step is all gaps
    else:
        known = dot(basis[0] ** 2, seen) / (basis[0] ** 2).sum(axis=1, keepdims=True)
    known = (known * jnp.roll(known, 1, axis=1) * jnp.roll(known, 2, axis=1)) ** 2
    worth = seen * jnp.where(jnp.roll(gaps, 1, axis=1), AFTER_GAP, 1)
    return analyze(basis, z), known, worth
