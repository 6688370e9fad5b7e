"""Keeping the statistics true to other weights, or to other signals."""

from functools import partial

import jax
import jax.numpy as jnp

from jgw._core.checks import is_traced
from jgw._core.types import ArrayLike
from jgw.wavelets.gaussian.wild import wild_readings
from jgw.wavelets.inpainting import inpaint
from jgw.wavelets.learning import statistics
from jgw.wavelets.learning.norms import squared_norms
from jgw.wavelets.model import Statistics, Wavelets, finite_signal, size_of
from jgw.wavelets.multiscale import analysis, synthesis
from jgw.wavelets.transform import plan
from jgw.wavelets.transform.links import Weights

__all__ = ["calibrate", "with_weights"]


def calibrate(w: Wavelets, signals: ArrayLike) -> Wavelets:
    """``w`` with its statistics measured on other signals, and its weights as they are.

    Args:
        w: the transform.
        signals: ``(..., n_vertices)``. Gaps and wild readings are first filled by `inpaint`.

    Returns:
        Wavelets that compress, denoise and inpaint signals like these.
    """
    x = finite_signal(w, signals).reshape(-1, w.n_vertices)
    found = _calibrate(w, x)
    if not len(x) or (not is_traced(found) and found.trust == 0):
        raise ValueError(
            "signals holds nothing to measure: each is the same at all vertices, "
            "or misses a whole component."
        )
    return w.replace(statistics=found, n_signals=len(x))


def with_weights(w: Wavelets, new: Weights) -> Wavelets:
    """``w`` with other lifting weights, differentiably: a way to train it in your own model.

    The weight from each detail to its parent is replaced by the one that makes its row sum to
    zero, so the transform keeps both vanishing moments for any weights. The statistics become
    those that the new coefficients have under the old model, which `calibrate` improves on. That
    costs some 2,000 transforms of one signal, which `jax.jit` drops if the statistics are unused.

    Args:
        w: the transform.
        new: two arrays ``(n_links,)``, as `weights` returns them.

    Returns:
        The same tree and links with the new weights.
    """
    size_of(w)
    if [jnp.shape(part) for part in new] != [(w.n_links,)] * 2:
        raise ValueError(f"new must be two arrays of shape {(w.n_links,)}, as weights(w).")
    lifted = w.reweighted(Weights(*map(jnp.asarray, new)))
    return lifted.replace(statistics=_carried(w, lifted))


@jax.jit
def _calibrate(w: Wavelets, x: jax.Array) -> Statistics:
    hidden = jnp.isnan(x) | wild_readings(w, x)
    filled = jnp.where(hidden.all(axis=1, keepdims=True), jnp.nan, inpaint(w, x, hidden))  # type: ignore[arg-type]
    return statistics.measure(w, w.statistics.spread[1] ** 2, filled)


@jax.jit
@jax.checkpoint  # so that a gradient which does not use them stores nothing for them
def _carried(old: Wavelets, new: Wavelets) -> Statistics:
    """The statistics of ``A_new S_old c``, for coefficients c of the old model."""
    spread, factors = old.statistics.spread, old.statistics.factors

    def images(spread: jax.Array, white: jax.Array) -> jax.Array:
        return plan.analyze(new.transform, plan.synthesize(old.transform, spread[:, None] * white))

    variances = jax.lax.map(lambda row: squared_norms(new.transform, partial(images, row)), spread)
    rows = jnp.vstack([old.statistics.mean, factors[:-1] * spread[:1], factors[-1:] * spread[1:]])
    rows = analysis(new, synthesis(old, rows))
    new = statistics.with_norms(new.replace(statistics=old.statistics._replace(mean=rows[0])))
    return statistics.assemble(new, variances, rows[1:]).statistics
