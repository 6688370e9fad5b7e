"""The two support estimators: support vector domain description, and a Gaussian process."""

import jax
import jax.numpy as jnp

from jgw._core.checks import pass_nan
from jgw._core.types import Scalar
from jgw.basins import smo
from jgw.basins.model import BLOCK, Report, Support, heights
from jgw.basins.problem import Problem

__all__ = ["estimate"]

REFIT_TOL = 0.01  # a tighter one triples the work, and moves the share that passes by under 0.005
# Of the distance that filled gaps hide, the part to add back. It is added off every pattern's span,
# which the Gaussian process minds more. Chosen on digits, temperatures and toy sets.
HIDDEN = {"svdd": 1.0, "gp": 0.5}


@jax.jit
@jax.custom_batching.sequential_vmap
def estimate(problem: Problem, *options: Scalar) -> Support:
    """The support function for a bandwidth, nu, ridge and tol; with held-out heights, given folds.

    SVDD minimises ``aᵀKa`` with ``Σ a = 1`` and ``0 ≤ a ≤ 1 / (nu n)``. Its level is the largest
    ``f`` among the patterns below that bound. The Gaussian process (Kim and Lee 2007) takes the
    largest ``f`` of all patterns.
    """
    bandwidth, nu, ridge, tol = (jnp.asarray(a, problem.mean.dtype) for a in options)
    n, rate = len(problem.patterns), -0.5 / bandwidth**2
    distances, rows = problem.squared_distances, jnp.arange(n)
    if problem.kind == "svdd":
        cap = pass_nan(jnp.full(n, 1 / (nu * n)), rate, tol)
        solved = smo.minimise(distances, rate, tol, cap[None], 0 * cap[None])
        weights, slope, report = jax.tree.map(lambda leaf: leaf[0], solved)
        ceiling, inside = 1 + report.loss, weights < cap
        if n > BLOCK:  # the slopes, in [0, 1], tell which patterns may set the level
            rows = jax.lax.top_k(jnp.where(inside, -slope, slope - 3), BLOCK)[1]
    else:
        weights = jax.scipy.linalg.solve_triangular(
            _factor(jnp.exp(rate * distances), ridge),
            jnp.eye(n, dtype=rate.dtype),
            lower=True,
        )  # L⁻¹ loses half as many digits as the full inverse
        loss = ridge - ridge**2 * jnp.square(weights).sum() / n
        report = Report(loss, jnp.array(1), jnp.isfinite(loss))
        ceiling, inside = jnp.ones_like(loss), jnp.ones(n, bool)
    unset = jnp.zeros_like(ceiling)
    fields = (problem.patterns, jnp.arange(n), weights, bandwidth, ceiling, unset, report)
    model = Support(problem.mean, *fields, problem.kind, problem.prior, problem.labels)
    # The level comes from the same arithmetic as the flow, so that the two agree.
    height = heights(model.replace(mean=jnp.zeros_like(problem.mean)), problem.patterns[rows])
    return model.replace(
        critical_height=height.min(where=inside[rows], initial=height.max()),
        held_out=problem.folds and _hold_out(problem, weights, rate, nu, ridge, tol),
    )


def _hold_out(
    problem: Problem,
    weights: jax.Array,
    rate: jax.Array,
    nu: jax.Array,
    ridge: jax.Array,
    tol: jax.Array,
) -> jax.Array:
    """The heights of each fold's patterns under the estimate from the others, ascending."""
    distances, folds = problem.squared_distances, problem.folds
    assert folds is not None
    others, refitted = jnp.asarray(folds.fold)[None] != jnp.arange(len(folds.held))[:, None], None
    if problem.kind == "svdd":  # each refit starts from the weights of all, as shares of their cap
        cap, caps = 1 / (nu * len(weights)), others / (nu * others.sum(axis=1, keepdims=True))
        guesses = caps * jnp.where(weights >= cap, 1, weights / cap)[None]
        refitted = smo.minimise(distances, rate, jnp.maximum(tol, REFIT_TOL), caps, guesses)[0]

    def score(fold: tuple) -> jax.Array:
        kept, held, weights = fold
        logits = jnp.where(kept[None], rate * distances[held], -jnp.inf)
        top = logits.max(axis=1)
        if problem.kind == "svdd":
            height = jax.nn.logsumexp(logits + jnp.log(weights)[None], axis=1)
        else:
            gram = jnp.where(kept[:, None] & kept[None], jnp.exp(rate * distances), 0)
            shares = jnp.exp(logits - top[:, None]).T
            white = jax.scipy.linalg.solve_triangular(_factor(gram, ridge), shares, lower=True)
            height = top + jnp.log(jnp.square(white).sum(axis=0)) / 2
        # Filled gaps add little to a distance, so it grows by what their readings would have added.
        height += HIDDEN[problem.kind] * top * (1 / jnp.asarray(folds.known)[held] - 1)
        return jnp.where(held >= 0, height, jnp.nan)

    return jnp.sort(jax.lax.map(score, (others, folds.held, refitted)).ravel())


def _factor(gram: jax.Array, ridge: jax.Array) -> jax.Array:
    """``L`` with ``LLᵀ = K + ridge I``."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return jnp.linalg.cholesky(gram + ridge * identity, symmetrize_input=False)
