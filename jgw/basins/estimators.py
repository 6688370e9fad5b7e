"""The two support estimators: support vector domain description, and a Gaussian process."""

import jax
import jax.numpy as jnp

from jgw._core.blocks import map_blocks
from jgw._core.checks import pass_nan
from jgw.basins.model import BLOCK, Report, Support, heights, matmul
from jgw.basins.problem import Problem

__all__ = ["estimate"]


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
        weights, report = _svdd(problem.squared_distances, rate, cap, tol)
        ceiling, inside = 1 + report.loss, weights < cap
    else:
        weights = _whitening(problem.squared_distances, rate, ridge)
        loss = ridge - ridge**2 * jnp.square(weights).sum() / n
        report = Report(loss, jnp.array(1), jnp.isfinite(loss))
        ceiling, inside = jnp.ones_like(loss), jnp.ones(n, bool)
    unset = jnp.zeros_like(ceiling)
    fields = (problem.patterns, jnp.arange(n), weights, bandwidth, ceiling, unset, report)
    model = Support(problem.mean, *fields, problem.kind, problem.prior, problem.labels)
    # The level comes from the same arithmetic as the flow, so that the two agree.
    height = heights(model.replace(mean=jnp.zeros_like(problem.mean)), problem.patterns)
    return model.replace(critical_height=height.min(where=inside, initial=height.max()))


def _svdd(
    distances: jax.Array, rate: jax.Array, cap: jax.Array, tol: jax.Array
) -> tuple[jax.Array, Report]:
    """Sequential minimal optimisation, with the second-order choice of pairs (Fan et al. 2005).

    Each iteration moves weight from one pattern to another, and reads two rows of the kernel.
    """
    n = len(distances)

    def optimal(a: jax.Array, slope: jax.Array) -> jax.Array:
        highest = slope.max(where=a > 0, initial=0)
        return highest * (1 - tol) <= slope.min(where=a < cap, initial=jnp.inf)

    def unfinished(carry: tuple) -> jax.Array:
        a, slope, count = carry
        return ~optimal(a, slope) & (count < 10_000 + 100 * n) & jnp.isfinite(slope[0])

    def exchange(carry: tuple) -> tuple:
        a, slope, count = carry
        i = jnp.where(a < cap, slope, jnp.inf).argmin()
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
    order = jnp.argsort(kernel_times(jnp.ones_like(distances[0])))
    shares = pass_nan(jnp.clip(1 - cap * jnp.arange(n), 0, cap), rate, tol)
    a = jnp.zeros_like(shares).at[order].set(shares)
    a, slope, count = jax.lax.while_loop(unfinished, exchange, (a, kernel_times(a), jnp.array(0)))
    loss = (a * slope).sum()
    return a, Report(loss, count, optimal(a, slope) & jnp.isfinite(loss))


def _whitening(distances: jax.Array, rate: jax.Array, ridge: jax.Array) -> jax.Array:
    """``L⁻¹`` for ``LLᵀ = K + ridge I``, which loses half as many digits as the full inverse."""
    identity = jnp.eye(len(distances), dtype=distances.dtype)
    gram = jnp.exp(rate * distances) + ridge * identity
    factor = jnp.linalg.cholesky(gram, symmetrize_input=False)
    return jax.scipy.linalg.solve_triangular(factor, identity, lower=True)
