"""How sure the model is: error bars, samples, and the surprise of readings and of whole signals."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, ndtri

from jgw._core.blocks import anywhere, map_blocks
from jgw._core.checks import require_key, scalar, whole
from jgw._core.sharding import alike
from jgw._core.types import ArrayLike, Arrays, Scalar
from jgw.wavelets.arguments import per_signal, solved, with_gaps
from jgw.wavelets.gaussian.doubt import FREEDOM, PROBE_BLOCK, errors, posterior_for, variances
from jgw.wavelets.gaussian.operators import precision_diagonal, weigh
from jgw.wavelets.gaussian.posterior import MAX_ITER
from jgw.wavelets.gaussian.prior import root
from jgw.wavelets.model import Wavelets, finite_signal
from jgw.wavelets.multiscale import analysis
from jgw.wavelets.transform import plan

__all__ = ["interval", "log_prob", "sample", "surprise"]

ROUNDING = 1e-6  # of an energy, below which a difference of two is not to be believed
BLOCK_ENTRIES = 2**19  # of the signals' probes at a time, on a CPU


def interval(
    w: Wavelets,
    signal: ArrayLike,
    level: Scalar = 0.9,
    *,
    missing: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    max_iter: int = MAX_ITER,
) -> tuple[jax.Array, jax.Array]:
    """Bounds around `inpaint` that hold each vertex's true value with probability ``level``.

    Args:
        w: the transform.
        signal: ``(..., n_vertices)``, in which NaN is missing.
        level: a probability, such as 0.9.
        missing, sigma, max_iter: as in `inpaint`. Without ``sigma`` both bounds of a reading are
            the reading.

    Returns:
        The lower and the upper bounds, each ``(..., n_vertices)``.
    """
    signal = with_gaps(w, signal, missing)
    level = scalar(level, "level", 0, 1, hint="for 90%, pass 0.9")
    limit = whole(max_iter, "max_iter", 1)
    return solved(*_interval(w, signal, per_signal(sigma, signal), level, limit))


def sample(
    w: Wavelets,
    signal: ArrayLike,
    key: jax.Array,
    n: int,
    *,
    missing: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    max_iter: int = MAX_ITER,
) -> jax.Array:
    """``n`` ways to complete each signal, drawn from the posterior that `interval` describes.

    Unlike the bounds, they show how vertices vary together, and so give error bars for any function
    of a signal. A signal that is all NaN gives new signals like the training ones.

    Args:
        w: the transform.
        signal: ``(..., n_vertices)``, in which NaN is missing.
        key: from `jax.random.key`.
        n: the number of draws.
        missing, sigma, max_iter: as in `inpaint`.

    Returns:
        ``(n, ..., n_vertices)``.
    """
    signal = with_gaps(w, signal, missing)
    counts = whole(n, "n", 0), whole(max_iter, "max_iter", 1)
    return solved(*_sample(w, signal, per_signal(sigma, signal), require_key(key), *counts))


def surprise(
    w: Wavelets, signal: ArrayLike, *, missing: ArrayLike | None = None, max_iter: int = MAX_ITER
) -> jax.Array:
    """A z-score for each reading, given all the others: large where a sensor may be at fault.

    Args:
        w: the transform.
        signal: ``(..., n_vertices)``, in which NaN is missing.
        missing, max_iter: as in `inpaint`.

    Returns:
        ``(..., n_vertices)`` by how many deviations each reading exceeds what the others predict
        for it, and NaN where there is none.
    """
    return solved(*_surprise(w, with_gaps(w, signal, missing), whole(max_iter, "max_iter", 1)))


def log_prob(w: Wavelets, signal: ArrayLike) -> jax.Array:
    """The log-density of complete signals, ``(..., n_vertices) -> (...)``. A NaN gives NaN.

    It is in the training signals' unit and at their level, and without any at deviation 1 around
    0. With each signal's own scale integrated out, it is Student's t with 3 degrees of freedom.
    """
    return _log_prob(w, finite_signal(w, signal))


def _student(normal: jax.Array, freedom: jax.Array) -> jax.Array:
    """The quantile of Student's t that matches a normal one.

    At 90% it is 2.4% short for 3 degrees of freedom, and within 0.2% from 8 on.
    """
    return root(freedom * jnp.expm1(normal**2 * (freedom - 1.5) / (freedom - 1) ** 2))


def _in_blocks(function: Callable, x: jax.Array, *rest: Arrays) -> tuple:
    """``function`` of a few signals at a time, each with a block of probes."""
    work = PROBE_BLOCK * x.shape[1]
    return map_blocks(function, x, *rest, size=max(1, BLOCK_ENTRIES // work), work=16 * work)


@partial(jax.jit, static_argnames="max_iter")
def _interval(
    w: Wavelets, signal: jax.Array, sigma: jax.Array | None, level: Scalar, max_iter: int
) -> tuple:
    w, x = alike((w, signal.reshape(-1, w.n_vertices)))
    normal = ndtri((1 + jnp.asarray(level, x.dtype)) / 2)

    def bounds(x: jax.Array, sigma: jax.Array | None = None) -> tuple:
        p = posterior_for(w, x, sigma, max_iter)
        variance, _, converged = variances(w, p.prior.readings, sigma is not None, max_iter)
        half = _student(normal, p.freedom) * root(p.variance * variance + p.level_spread(w) ** 2)
        converged &= p.converged
        ends = (p.finish(w, converged, p.prior.restore(p.z + side * half)) for side in (-1, 1))
        return *(jnp.where(p.prior.standing, x, end) for end in ends), converged

    *ends, converged = _in_blocks(bounds, x, *[sigma] * (sigma is not None))
    return tuple(end.reshape(signal.shape) for end in ends), converged


@partial(jax.jit, static_argnames=("n", "max_iter"))
def _sample(
    w: Wavelets, signal: jax.Array, sigma: jax.Array | None, key: jax.Array, n: int, max_iter: int
) -> tuple[jax.Array, jax.Array]:
    w, x = alike((w, signal.reshape(-1, w.n_vertices)))
    p = posterior_for(w, x, sigma, max_iter)

    def draw(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        of_signal, of_noise, of_level, of_scale = jax.random.split(key, 4)
        white = jax.random.normal(of_signal, x.shape, x.dtype)
        noise = 0 * white if sigma is None else jax.random.normal(of_noise, x.shape, x.dtype)
        _, error, converged = errors(w, p.prior.readings, white, noise, max_iter)
        shift = p.level_spread(w) * jax.random.normal(of_level, p.n_seen.shape, x.dtype)
        stretch = jax.lax.rsqrt(
            jax.random.chisquare(of_scale, p.freedom, dtype=x.dtype) / p.freedom
        )
        drawn = p.prior.restore(p.z + stretch * (root(p.variance) * error + shift))
        converged &= p.converged
        return jnp.where(p.prior.standing, x, p.finish(w, converged, drawn)), converged

    size = max(1, BLOCK_ENTRIES // max(x.size, 1), PROBE_BLOCK // max(len(x), 1))
    keys = alike((jax.random.split(key, n), x))[0]
    drawn, converged = map_blocks(jax.vmap(draw), keys, size=size, work=16 * max(x.size, 1))
    return drawn.reshape(n, *signal.shape), converged.all(axis=0)


@partial(jax.jit, static_argnames="max_iter")
def _surprise(w: Wavelets, signal: jax.Array, max_iter: int) -> tuple[jax.Array, jax.Array]:
    w, x = alike((w, signal.reshape(-1, w.n_vertices)))

    def scores(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        p = posterior_for(w, x, None, max_iter)
        readings = p.prior.readings
        diagonal = precision_diagonal(w, readings.familiar).astype(x.dtype)
        variance, sharpness, converged = jax.lax.cond(
            ~anywhere(~readings.seen),
            lambda: (1 / diagonal, diagonal, jnp.ones_like(p.converged)),
            lambda: variances(w, readings, False, max_iter),
        )
        score = p.pull / jnp.sqrt(jnp.where(readings.seen, sharpness, 1))
        # A reading has no say in the scale that it is measured by.
        rest = p.guess_worth + jnp.maximum(p.energy - score**2, ROUNDING * p.energy)
        score /= jnp.sqrt(jnp.where(rest > 0, rest, 1) / (p.freedom - 1))
        gap = jnp.where(p.prior.wild, x - p.prior.restore(p.z), 0)
        score = jnp.where(
            p.prior.wild, p.prior.standardize(gap) / root(p.variance * variance), score
        )
        converged &= p.converged
        return jnp.where(jnp.isnan(x), jnp.nan, p.finish(w, converged, score)), converged

    score, converged = _in_blocks(scores, x)
    return score.reshape(signal.shape), converged


@jax.jit
def _log_prob(w: Wavelets, signal: jax.Array) -> jax.Array:
    n, found = w.n_vertices, jax.tree.map(lambda a: a.astype(signal.dtype), w.statistics)
    found = found._replace(
        spread=found.spread.at[0, 0].set(jnp.hypot(found.spread[0, 0], found.level_spread))
    )
    c = (analysis(w, signal.reshape(-1, n)) - found.mean[None]).T / found.unit
    energy = (c * weigh(found, jnp.array([True]), c, -1)).sum(axis=0)
    log_volume = (  # of the square root of K
        jnp.log(found.unit * found.spread[0]).sum()
        + jnp.log1p((found.factors[:-1] ** 2).sum(axis=1)).sum() / 2
        - plan.log_determinant(w.transform).astype(signal.dtype)
    )
    constant = gammaln((FREEDOM + n) / 2) - gammaln(FREEDOM / 2)
    constant -= n / 2 * jnp.log(FREEDOM * jnp.pi)
    density = constant - log_volume - (FREEDOM + n) / 2 * jnp.log1p(energy / FREEDOM)
    return density.reshape(signal.shape[:-1])
