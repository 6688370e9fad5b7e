"""Filling in missing vertices, with no matrix ever formed."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.checks import one_of, scalar, whole
from jgw._core.sharding import alike
from jgw._core.types import ArrayLike, Scalar
from jgw.wavelets.arguments import in_blocks, per_signal, solved, with_gaps
from jgw.wavelets.gaussian.posterior import MAX_ITER, condition
from jgw.wavelets.gaussian.prior import prior_for
from jgw.wavelets.lasso import LASSO_ITER, lasso
from jgw.wavelets.model import Wavelets
from jgw.wavelets.multiscale import approximation

__all__ = ["Inpainted", "inpaint"]


class Inpainted(NamedTuple):
    """What ``inpaint(..., full_output=True)`` returns."""

    signal: jax.Array
    """``(..., n_vertices)`` the completed signals."""
    reached: jax.Array
    """``(..., n_vertices)`` False in components with no observed vertex.

    Those are guessed from the training signals, and are NaN without any.
    """
    converged: jax.Array
    """``(...)`` whether the solver met its tolerance."""


def inpaint(
    w: Wavelets,
    signal: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    sigma: ArrayLike | None = None,
    method: str = "gaussian",
    penalty: Scalar = 0.01,
    max_level: int | None = None,
    max_iter: int | None = None,
    full_output: bool = False,
) -> jax.Array | Inpainted:
    """Fill in the missing vertices of signals ``(..., n_vertices)``, which may differ by signal.

    A wild reading, such as a 9999.9, comes back as it is and has no say in the rest.

    Args:
        w: the transform, with or without training signals.
        signal: the signals, in which NaN is missing.
        missing: a mask, true or 1 at further missing vertices; ``(n_vertices,)`` or as ``signal``.
        sigma: the deviation of noise on the observed values, which are then denoised too.
            Without it they come back unchanged.
        method: ``"gaussian"`` takes the posterior mean, which `interval` gives error bars.
            ``"lasso"`` is Rustamov and Guibas's least squares with an L1 penalty.
        penalty: the lasso's, as a fraction of the least one that makes every detail zero.
        max_level: details of finer levels are held at zero. The paper uses 6.
        max_iter: the limit on the solver's iterations, each about two transforms: 500, or 50,000
            for the lasso. Not to converge is a ``RuntimeError``, or NaN under a transformation.
        full_output: return an `Inpainted`, which flags guesses, and unconverged results instead.

    Returns:
        The completed signals, ``(..., n_vertices)``.

    >>> import jgw
    >>> w = jgw.wavelets.haar(jgw.graph.grid(1, 4), tree=[[0, 0, 1, 1]])
    >>> inpaint(w, [2.0, jnp.nan, 2.0, 2.0])
    Array([2., 2., 2., 2.], dtype=float32)
    """
    one_of(method, "method", ["gaussian", "lasso"])
    signal = with_gaps(w, signal, missing)
    max_level = None if max_level is None else min(whole(max_level, "max_level", 0), w.n_levels - 1)
    if max_iter is None:
        max_iter = MAX_ITER if method == "gaussian" else LASSO_ITER
    options = per_signal(sigma, signal), scalar(penalty, "penalty"), max_level
    result = _inpaint(w, signal, *options, method, whole(max_iter, "max_iter", 1), full_output)
    remedy = "raise max_iter, or pass full_output=True to have them as they are"
    return result if full_output else solved(result.signal, result.converged, remedy)


@partial(jax.jit, static_argnames=("method", "max_iter", "unconverged"))
def _inpaint(
    w: Wavelets,
    signal: jax.Array,
    sigma: jax.Array | None,
    penalty: Scalar,
    max_level: int | None,
    method: str,
    max_iter: int,
    unconverged: bool,
) -> Inpainted:
    w, x = alike((w, signal.reshape(-1, w.n_vertices)))

    def complete(x: jax.Array, sigma: jax.Array | None = None) -> Inpainted:
        prior = prior_for(w, x, sigma, with_pattern=method == "gaussian")
        if method == "gaussian":
            z, converged = condition(w, prior.readings, prior.departure, max_iter)
            estimate = prior.restore(z)
            if max_level is not None:
                estimate = approximation(w, estimate, max_level + 1)
        else:
            finest = w.n_levels if max_level is None else max_level
            each = partial(lasso, w, penalty=penalty, max_level=finest, max_iter=max_iter)
            z, converged = jax.vmap(each)(prior.departure, prior.readings.seen)
            estimate = prior.restore(z)
        estimate = jnp.where(prior.known(w) & (converged[:, None] | unconverged), estimate, jnp.nan)
        return Inpainted(jnp.where(prior.standing, x, estimate), prior.reached, converged)

    result = in_blocks(complete, w, x, sigma)
    return Inpainted(*(a.reshape(signal.shape[:-1] + a.shape[1:]) for a in result))
