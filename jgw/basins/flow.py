"""The multi-basin system ``dx/dt = m(x) - x``, whose paths are those of steepest descent on ``f``.

The source's own equation is not available: this form of it is reconstructed.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw import tables
from jgw._core.checks import require_single, scalar, whole
from jgw._core.types import ArrayLike, Data, Scalar
from jgw.basins import integrate
from jgw.basins.model import Support, as_patterns, height_at, landscape, to_patterns, to_points

__all__ = ["Denoised", "Equilibrium", "equilibrium", "label", "land", "trajectory"]

STEP, MAX_STEPS = 0.25, 200


class Denoised(NamedTuple):
    """Where the denoiser stopped."""

    pattern: jax.Array
    """``(..., n_features)``"""
    reached: jax.Array
    """``(...)`` whether there is an estimate. For the flow, whether ``f ≤ r`` there; if not, the
    basin's floor is higher, or steps ran out."""
    steps: jax.Array
    """``(...)`` the steps tried, one for the tangent; 0 for a pattern that had nowhere to go."""


class Equilibrium(NamedTuple):
    """The floor of a pattern's basin."""

    pattern: jax.Array
    """``(..., n_features)``"""
    converged: jax.Array
    """``(...)`` whether the flow came to rest within ``max_steps``."""


def land(
    model: Support, noisy: jax.Array, level: Scalar | None, step: Scalar, max_steps: int
) -> Denoised:
    """Move each pattern along the flow until it meets the support, ``f = r``."""
    return _flow(model, noisy, _target(model, level), *_stepping(step, max_steps))[0]


def trajectory(
    model: Support,
    noisy: ArrayLike,
    *,
    level: Scalar | None = None,
    step: Scalar = STEP,
    max_steps: int = MAX_STEPS,
) -> jax.Array:
    """The path of the flow, ``(..., n_features) -> (..., max_steps + 1, n_features)``.

    It begins at ``noisy``, and repeats its last point once it has stopped, which is where
    `denoise` ends with ``method="flow"`` and the same options.
    """
    noisy = as_patterns(model, noisy, "noisy")
    return _trajectory(model, noisy, _target(model, level), *_stepping(step, max_steps))


def equilibrium(
    model: Support, pattern: ArrayLike, *, step: Scalar = 0.5, max_steps: int = 2000
) -> Equilibrium:
    """Follow the flow past the critical level to where it rests, a local minimum of ``f``.

    ``pattern`` and the result's are ``(..., n_features)``.
    The options are as in `denoise`. A pattern exactly on a ridge may rest at a saddle.
    """
    pattern = as_patterns(model, pattern, "pattern")
    result, at_rest = _flow(model, pattern, np.inf, *_stepping(step, max_steps))
    return Equilibrium(result.pattern, at_rest)


def label(
    model: Support, pattern: Data, *, step: Scalar = 0.5, max_steps: int = 2000
) -> tuple[np.ndarray, np.ndarray]:
    """Number the basins that patterns fall in. Runs on the host, as their count sets a shape.

    Equilibria less than half a bandwidth apart count as one.

    Returns:
        The basin of each pattern ``(...)``, numbered in order of appearance, or -1 if it did not
        come to rest; and the basins' equilibria ``(n_basins, n_features)``.

    >>> import jgw
    >>> label(jgw.basins.fit([[-5.0], [5.0]], bandwidth=1.0), [[4.0], [-1.0], [9.0]])[0]
    array([0, 1, 0])
    """
    require_single(model, Support, "model", "jgw.basins.fit")
    pattern = tables.by_columns(model.names, pattern, "pattern")
    ends, converged = map(np.asarray, equilibrium(model, pattern, step=step, max_steps=max_steps))
    ends, left = ends.reshape(-1, ends.shape[-1]), np.flatnonzero(converged)
    basin, first, radius = np.full(len(ends), -1), [], float(model.bandwidth) / 2
    while len(left):
        near = np.linalg.norm(ends[left] - ends[left[0]], axis=1) < radius
        first.append(left[0])
        basin[left[near]], left = len(first) - 1, left[~near]
    return basin.reshape(converged.shape), ends[first]


def _target(model: Support, level: Scalar | None) -> jax.Array:
    if level is None:
        return model.critical_height
    return height_at(model, scalar(level, "level"))


def _stepping(step: Scalar, max_steps: int) -> tuple[Scalar, int]:
    return scalar(step, "step", 0, 1, strict=True), whole(max_steps, "max_steps", 1)


def _course(
    model: Support, dtype: np.dtype, target: Scalar, step: Scalar, max_steps: int
) -> integrate.Course:
    offset = jax.lax.stop_gradient(jnp.linalg.norm(model.mean / model.bandwidth))
    numbers = (jnp.asarray(number, dtype) for number in (target, step, offset))
    return integrate.Course(landscape(model, dtype), jnp.int32(max_steps), *numbers)


def _leave(
    model: Support, course: integrate.Course, given: jax.Array, start: jax.Array, end: jax.Array
) -> jax.Array:
    """The patterns at ``end``: bit for bit as ``given`` if unmoved, NaN after any invalid input."""
    unmoved = (start == end).all(axis=1, keepdims=True)
    patterns = jnp.where(unmoved, given.reshape(end.shape), to_patterns(model, end))
    valid = jnp.isfinite(start).all(axis=1, keepdims=True)
    valid &= ~jnp.isnan(course.target + course.step)
    return jnp.where(valid, patterns, jnp.nan).reshape(given.shape)


@partial(jax.jit, static_argnames="max_steps")
def _flow(
    model: Support, noisy: jax.Array, target: Scalar, step: Scalar, max_steps: int
) -> tuple[Denoised, jax.Array]:
    course, start = _course(model, noisy.dtype, target, step, max_steps), to_points(model, noisy)
    state = integrate.run(*integrate.begin(course, start), max_steps)
    flags = (integrate.arrived(course, state), state.steps, integrate.at_rest(course, state))
    reached, steps, at_rest = (flag.reshape(noisy.shape[:-1]) for flag in flags)
    return Denoised(_leave(model, course, noisy, start, state.point), reached, steps), at_rest


@partial(jax.jit, static_argnames="max_steps")
def _trajectory(
    model: Support, noisy: jax.Array, target: Scalar, step: Scalar, max_steps: int
) -> jax.Array:
    course, start = _course(model, noisy.dtype, target, step, max_steps), to_points(model, noisy)
    later = integrate.path(*integrate.begin(course, start), max_steps)[1]
    points = jnp.concatenate([start[None], later])
    return jax.vmap(partial(_leave, model, course, noisy, start), out_axes=-2)(points)
