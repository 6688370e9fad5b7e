"""Filling in missing vertices, with no matrix ever formed."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg

from jgw._core.checks import is_traced, one_of, scalar, whole
from jgw._core.sharding import alike
from jgw._core.types import ArrayLike, Scalar
from jgw.tables import as_signal
from jgw.wavelets.denoising import per_signal
from jgw.wavelets.model import Wavelets, finite_signal
from jgw.wavelets.multiscale import levels, synthesis

__all__ = ["Inpainted", "inpaint"]

_TOL = 1e-3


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
    max_iter: int = 500,
    full_output: bool = False,
) -> jax.Array | Inpainted:
    """Fill in the missing vertices of signals ``(..., n_vertices)``, which may differ by signal.

    Args:
        w: the transform, with or without training signals.
        signal: the signals, in which NaN is missing.
        missing: a mask, true or 1 at further missing vertices; ``(n_vertices,)`` or as ``signal``.
        sigma: the deviation of noise on the observed values, which are then denoised too.
            Without it they come back unchanged.
        method: ``"gaussian"`` takes the posterior mean, given each coefficient's training mean and
            variance. ``"lasso"`` is Rustamov and Guibas's least squares with an L1 penalty.
        penalty: the lasso's, as a fraction of the least one that makes every detail zero.
        max_level: details of finer levels are held at zero. The paper uses 6.
        max_iter: the limit on the solver's iterations, each about two transforms.
        full_output: return an `Inpainted`, which flags guesses and convergence.

    Returns:
        The completed signals, ``(..., n_vertices)``.
    """
    one_of(method, "method", ["gaussian", "lasso"])
    signal = finite_signal(w, signal)
    if missing is not None:
        missing = as_signal(missing, w.n_vertices, "missing")
        if missing.shape not in (signal.shape[-1:], signal.shape):
            raise ValueError(f"missing has shape {missing.shape}, but signal has {signal.shape}.")
        if not is_traced(missing) and (abs(missing * (1 - missing)) > 0).any():
            raise ValueError(
                "missing must hold only booleans, or 0 and 1; it is not a list of ids."
            )
    max_level = w.n_levels if max_level is None else whole(max_level, "max_level", 0)
    options = per_signal(sigma, signal), scalar(penalty, "penalty"), max_level
    result = _inpaint(w, signal, missing, *options, method, whole(max_iter, "max_iter", 1))
    return result if full_output else result.signal


@partial(jax.jit, static_argnames=("method", "max_iter"))
def _inpaint(
    w: Wavelets,
    signal: jax.Array,
    missing: jax.Array | None,
    sigma: jax.Array | None,
    penalty: Scalar,
    max_level: int,
    method: str,
    max_iter: int,
) -> Inpainted:
    w, signal = alike((w, signal))
    observed = ~jnp.isnan(signal)
    if missing is not None:
        observed &= jnp.broadcast_to(missing == 0, signal.shape)
    active = (levels(w) <= max_level).astype(signal.dtype)

    def complete(x: jax.Array, seen: jax.Array, sigma: jax.Array | None) -> Inpainted:
        x = jnp.where(seen, x, 0)
        if method == "gaussian":
            estimate, converged = _posterior_mean(w, x, seen, sigma, active, max_iter)
        else:
            estimate, converged = _lasso(w, x, seen, penalty, active, max_iter)
        exact = seen if sigma is None else seen & (sigma == 0)
        reached = jnp.zeros_like(seen).at[w.tree.component].max(seen)[w.tree.component]
        if not w.n_signals:  # then nothing at all is known of an unobserved component
            estimate = jnp.where(reached, estimate, jnp.nan)
        return Inpainted(jnp.where(exact, x, estimate), reached, converged)

    rows = (-1, w.n_vertices)
    result = jax.vmap(complete)(signal.reshape(rows), observed.reshape(rows), sigma)
    return Inpainted(*(a.reshape(signal.shape[:-1] + a.shape[1:]) for a in result))


def _centre(w: Wavelets, x: jax.Array, seen: jax.Array, guess: jax.Array) -> tuple:
    """``guess`` moved to each component's observed level, and the residual as unit times array."""
    parts = jnp.stack([jnp.where(seen, x - guess, 0), seen.astype(x.dtype)], axis=1)
    own = jax.ops.segment_sum(parts, w.tree.component, len(x))[w.tree.component]
    total, count = jnp.where(own[:, 1:] > 0, own, parts.sum(axis=0, keepdims=True)).T
    guess += total / jnp.maximum(count, 1)
    residual = jnp.where(seen, x - guess, 0)
    unit = jax.lax.stop_gradient(abs(residual).max())
    unit = jnp.where(unit == 0, 1, unit)
    return guess, unit, residual / unit


def _posterior_mean(
    w: Wavelets,
    x: jax.Array,
    seen: jax.Array,
    sigma: jax.Array | None,
    active: jax.Array,
    max_iter: int,
) -> tuple:
    """Conjugate gradients on the whitened coefficients z, for ``x = guess + S(spread * z)``.

    One more unknown, the last, says how strongly this signal shows the training mean's pattern.
    """
    _, atom_norm, _, mean, spread = (a.astype(x.dtype) for a in w.statistics[:5])
    typical = (spread * atom_norm).at[0].set(0).max() + 1e-30
    energy = (spread * atom_norm / typical).at[0].set(1) ** 2

    # The statistics are of standardised signals, so bring them to the observed values' scale.
    usual = synthesis(w, (active * mean).at[0].set(0))
    _, unit, varying = _centre(w, x, seen, jnp.zeros_like(x))
    _, usual_unit, shown = _centre(w, usual / typical, seen, jnp.zeros_like(x))
    expected = ((usual_unit * shown) ** 2).sum() + seen.mean() * energy[1:].sum()
    size = unit * jnp.sqrt(((varying**2).sum() + 1e-20) / (expected + 1e-20)).astype(x.dtype)
    size = jnp.where(seen.sum() > 1, size, typical)
    guess, unit, residual = _centre(w, x, seen, mean[0] * ~seen.any() + size * (usual / typical))

    # Observations are trusted to a fraction of the finest details, which bounds the conditioning.
    noise = 0.3 * energy[(0, *w.sizes)[-2] :].mean() + 1e-7
    if sigma is not None:
        noise += jnp.minimum(sigma[0] / size, 1e6) ** 2
    deviation = active * jnp.sqrt(energy) / atom_norm
    pattern = (0.5 * active * mean / typical).at[0].set(0)
    energy = jnp.append(active * energy, ((pattern * atom_norm) ** 2).sum())

    def forward(z: jax.Array) -> jax.Array:
        return synthesis(w, deviation * z[:-1] + pattern * z[-1])

    backward = jax.linear_transpose(forward, jnp.zeros_like(x, shape=energy.shape))
    diagonal = noise + seen.mean(dtype=x.dtype) * energy
    right = backward(residual)[0]

    def normal(z: jax.Array) -> jax.Array:
        return noise * z + backward(seen * forward(z))[0]

    scale = jax.lax.rsqrt(diagonal)
    tol = _TOL / 3 if x.dtype == jnp.float32 else 1e-10
    z = scale * cg(lambda u: scale * normal(scale * u), scale * right, tol=tol, maxiter=max_iter)[0]
    gap, size = (((scale * v) ** 2).sum() for v in (normal(z) - right, right))
    return guess + unit * forward(z), gap <= _TOL**2 * size


def _lasso(
    w: Wavelets, x: jax.Array, seen: jax.Array, penalty: Scalar, active: jax.Array, max_iter: int
) -> tuple:
    """FISTA (Beck and Teboulle 2009) on z, the coefficients times their atoms' norms."""
    guess, unit, residual = _centre(
        w, x, seen, jnp.broadcast_to((w.statistics.mean[0] * ~seen.any()).astype(x.dtype), x.shape)
    )

    atom_norm = w.statistics.atom_norm.astype(x.dtype)

    def forward(z: jax.Array) -> jax.Array:
        return synthesis(w, active * z / atom_norm)

    backward = jax.linear_transpose(forward, x)

    def power(v: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        v = backward(seen * forward(v))[0]
        norm = jnp.sqrt((v**2).sum() + 1e-30)
        return v / norm, norm

    start = alike((jnp.cos(jnp.arange(len(x), dtype=x.dtype) ** 2), x))[0]
    step = 0.9 / jax.lax.scan(power, start, length=20)[1][-1]
    cut = (step * penalty * abs(atom_norm * backward(residual)[0]).max() / atom_norm).at[0].set(0)

    def iterate(state: tuple, i: jax.Array) -> tuple[tuple, None]:
        z, previous = state
        ahead = z + i / (i + 3) * (z - previous)
        ahead += step * backward(residual - seen * forward(ahead))[0]
        return (ahead - jnp.clip(ahead, -cut, cut), z), None

    (z, previous), _ = jax.lax.scan(
        iterate, (jnp.zeros_like(x), jnp.zeros_like(x)), jnp.arange(max_iter, dtype=x.dtype)
    )
    return guess + unit * forward(z), ((z - previous) ** 2).sum() <= _TOL**2 * (z**2).sum()
