"""The two support estimators: support vector domain description, and a Gaussian process."""

import jax
import jax.numpy as jnp

from jgw._core.blocks import map_blocks
from jgw._core.checks import pass_nan
from jgw.basins.model import BLOCK, Report, Support, heights, matmul
from jgw.basins.problem import Problem

__all__ = ["estimate", "hold_out"]

REFIT_TOL = 0.01  # a tighter one triples the work, and moves the share that passes by under 0.005
# Of the distance that filled gaps hide, the part to add back. It is added off every pattern's span,
# which the Gaussian process minds more. Chosen on digits, temperatures and toy sets.
HIDDEN = {"svdd": 1.0, "gp": 0.5}


@jax.jit
@jax.custom_batching.sequential_vmap
def estimate(
    problem: Problem, bandwidth: jax.Array, nu: jax.Array, ridge: jax.Array, tol: jax.Array
) -> Support:
    """The support function at one bandwidth.

    SVDD minimises ``aᵀKa`` with ``Σ a = 1`` and ``0 ≤ a ≤ 1 / (nu n)``. Its level is the largest
    ``f`` among the patterns below that bound. The Gaussian process (Kim and Lee 2007) takes the
    largest ``f`` of all patterns.
    """
    n, rate = len(problem.patterns), -0.5 / bandwidth**2
    if problem.kind == "svdd":
        cap = 1 / (nu * n)
        weights, report = _svdd(problem.squared_distances, rate, cap, tol, jnp.ones(n, bool))
        ceiling, inside = 1 + report.loss, weights < cap
    else:
        weights = jax.scipy.linalg.solve_triangular(
            _factor(jnp.exp(rate * problem.squared_distances), ridge),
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
    height = heights(model.replace(mean=jnp.zeros_like(problem.mean)), problem.patterns)
    return model.replace(critical_height=height.min(where=inside, initial=height.max()))


@jax.jit
@jax.custom_batching.sequential_vmap
def hold_out(
    problem: Problem, bandwidth: jax.Array, nu: jax.Array, ridge: jax.Array, tol: jax.Array
) -> jax.Array:
    """The heights of each fold's patterns under the estimate from the others, ascending."""
    distances, rate, folds = problem.squared_distances, -0.5 / bandwidth**2, problem.folds
    assert folds is not None
    loose = jnp.maximum(tol, REFIT_TOL)

    def refit(fold: tuple[jax.Array, jax.Array]) -> jax.Array:
        index, held = fold
        kept = jnp.asarray(folds.fold != index)
        logits = jnp.where(kept[None], rate * distances[held], -jnp.inf)
        top = logits.max(axis=1)
        if problem.kind == "svdd":
            weights = _svdd(distances, rate, 1 / (nu * kept.sum()), loose, kept)[0]
            height = jax.nn.logsumexp(logits + jnp.log(weights)[None], axis=1)
        else:
            gram = jnp.where(kept[:, None] & kept[None], jnp.exp(rate * distances), 0)
            shares = jnp.exp(logits - top[:, None]).T
            white = jax.scipy.linalg.solve_triangular(_factor(gram, ridge), shares, lower=True)
            height = top + jnp.log(jnp.square(white).sum(axis=0)) / 2
        # Filled gaps add little to a distance, so it grows by what their readings would have added.
        height += HIDDEN[problem.kind] * top * (1 / jnp.asarray(folds.known)[held] - 1)
        return jnp.where(held >= 0, height, jnp.nan)

    return jnp.sort(jax.lax.map(refit, (jnp.arange(len(folds.held)), folds.held)).ravel())


def _svdd(
    distances: jax.Array, rate: jax.Array, cap: jax.Array, tol: jax.Array, kept: jax.Array
) -> tuple[jax.Array, Report]:
    """Sequential minimal optimisation, with the second-order choice of pairs (Fan et al. 2005).

    Each iteration moves weight between two ``kept`` patterns, and reads two rows of the kernel.
    """
    n = len(distances)

    def optimal(a: jax.Array, slope: jax.Array) -> jax.Array:
        highest = slope.max(where=a > 0, initial=0)
        return highest * (1 - tol) <= slope.min(where=kept & (a < cap), initial=jnp.inf)

    def unfinished(carry: tuple) -> jax.Array:
        a, slope, count = carry
        return ~optimal(a, slope) & (count < 10_000 + 100 * n) & jnp.isfinite(slope[0])

    def exchange(carry: tuple) -> tuple:
        a, slope, count = carry
        i = jnp.where(kept & (a < cap), slope, jnp.inf).argmin()
        row = jnp.exp(rate * distances[i])
        gain, curvature = slope - slope[i], jnp.maximum(2 - 2 * row, 1e-7)
        j = jnp.where((a > 0) & (gain > 0), gain**2 / curvature, -1).argmax()
        room = cap - a[i]
        moved = jnp.minimum(gain[j] / curvature[j], jnp.minimum(room, a[j]))
        a = a.at[i].set(jnp.where(moved == room, cap, a[i] + moved)).at[j].add(-moved)
        return a, slope + moved * (row - jnp.exp(rate * distances[j])), count + 1

    def kernel_times(a: jax.Array) -> jax.Array:
        return map_blocks(
            lambda rows: matmul(jnp.exp(rate * rows), a), distances, size=BLOCK, work=n
        )

    # Start with all weight on the loneliest patterns, where most of it ends up.
    order = jnp.argsort(jnp.where(kept, kernel_times(kept.astype(distances.dtype)), jnp.inf))
    shares = pass_nan(jnp.clip(1 - cap * jnp.arange(n), 0, cap), rate, tol)
    a = jnp.zeros_like(shares).at[order].set(shares) * kept
    a, slope, count = jax.lax.while_loop(unfinished, exchange, (a, kernel_times(a), jnp.array(0)))
    loss = (a * slope).sum()
    return a, Report(loss, count, optimal(a, slope) & jnp.isfinite(loss))


def _factor(gram: jax.Array, ridge: jax.Array) -> jax.Array:
    """``L`` with ``LLᵀ = K + ridge I``."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return jnp.linalg.cholesky(gram + ridge * identity, symmetrize_input=False)
