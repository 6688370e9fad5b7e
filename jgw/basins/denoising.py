"""The choice between the two denoisers."""

import jax
import jax.numpy as jnp

from jgw._core.checks import one_of
from jgw._core.types import ArrayLike, Scalar
from jgw.basins.flow import MAX_STEPS, STEP, Denoised, land
from jgw.basins.model import Support, as_patterns
from jgw.basins.tangent import denoise_tangent

__all__ = ["denoise"]


def denoise(
    model: Support,
    noisy: ArrayLike,
    *,
    method: str | None = None,
    sigma: Scalar | None = None,
    level: Scalar | None = None,
    step: Scalar | None = None,
    max_steps: int | None = None,
) -> Denoised:
    """Remove the noise from each pattern.

    Args:
        model: from `fit` or `train`.
        noisy: ``(..., n_features)``.
        method: ``"tangent"`` is `denoise_tangent`, which has the smaller error, spares clean
            patterns and fills gaps. It is the default unless an option of the flow is given.
            ``"flow"`` is the paper's: it moves a pattern until it meets the support, ``f = r``.
            One that is inside comes back unchanged, and one with a NaN all NaN. Its derivatives
            are those of the steps taken; their memory does not depend on ``max_steps``.
        sigma: for the tangent, the standard deviation of the noise; by default it is estimated.
        level: for the flow, the ``r`` to stop at, by default ``model.level``.
        step: for the flow, the Euler step in ``(0, 1]``, by default 0.25; 1 goes to ``m(x)``.
        max_steps: for the flow, the most steps for one pattern, by default 200.

    Returns:
        The patterns ``(..., n_features)``, and for each whether it arrived and in how many steps.

    >>> import jgw
    >>> line = jgw.basins.fit([[x, 2.0 * x] for x in range(20)], bandwidth=2.0)
    >>> denoise(line, [7.0, float("nan")]).pattern.round()
    Array([ 7., 14.], dtype=float32)
    >>> model = jgw.basins.fit([[-1.0], [1.0]], bandwidth=2.0)
    >>> denoise(model, [[0.5], [7.0]], method="flow").pattern.round(3)
    Array([[0.5],
           [1. ]], dtype=float32)
    """
    of_flow = {"level": level, "step": step, "max_steps": max_steps}
    given = [name for name, value in of_flow.items() if value is not None]
    if method is None:
        method = "flow" if given else "tangent"
    one_of(method, "method", ["tangent", "flow"])
    noisy = as_patterns(model, noisy, "noisy")
    if method == "flow":
        if sigma is not None:
            raise ValueError(
                "sigma is given, but the flow stops at a level whatever the noise; give sigma to "
                "fit instead, or leave out method, level, step and max_steps."
            )
        step, max_steps = (
            STEP if step is None else step,
            MAX_STEPS if max_steps is None else max_steps,
        )
        return land(model, noisy, level, step, max_steps)
    if given:
        raise ValueError(f"{given[0]} is given, but method is 'tangent'; it belongs to 'flow'.")
    return _report(noisy, denoise_tangent(model, noisy, sigma=sigma))


@jax.jit
def _report(noisy: jax.Array, pattern: jax.Array) -> Denoised:
    reached = jnp.isfinite(pattern).all(axis=-1)
    return Denoised(pattern, reached, (reached & (pattern != noisy).any(axis=-1)).astype(jnp.int32))
