"""The arguments that denoising, inpainting and their error bars share."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

from jgw._core.blocks import block_size, map_blocks
from jgw._core.checks import in_range, is_traced
from jgw._core.types import ArrayLike
from jgw.tables import as_signal
from jgw.wavelets.model import Wavelets, finite_signal

__all__ = ["in_blocks", "per_signal", "solved", "with_gaps"]

T = TypeVar("T")

N_TEMPORARIES = 24  # arrays as large as the signals, about, that a task holds


def with_gaps(w: Wavelets, signal: ArrayLike, missing: ArrayLike | None) -> jax.Array:
    """``signal``, with NaN where the mask ``missing`` is true."""
    signal = finite_signal(w, signal)
    if missing is None:
        return jnp.asarray(signal)
    missing = as_signal(missing, w.n_vertices, "missing")
    if missing.shape not in (signal.shape[-1:], signal.shape):
        raise ValueError(f"missing has shape {missing.shape}, but signal has {signal.shape}.")
    holed, invalid = _hide(signal, missing)
    if not is_traced(invalid) and invalid:
        raise ValueError("missing must hold only booleans, or 0 and 1; it is not a list of ids.")
    return holed


def per_signal(sigma: ArrayLike | None, signal: jax.Array) -> jax.Array | None:
    """A checked noise level, as a column with one entry per signal."""
    if sigma is None:
        return None
    sigma = jnp.asarray(in_range(sigma, "sigma", 0), signal.dtype)
    if sigma.shape not in ((), signal.shape[:-1]):
        raise ValueError(
            f"sigma has shape {sigma.shape}, but must be one number or one per signal, "
            f"{signal.shape[:-1]}; to try several, use jax.vmap."
        )
    return jnp.broadcast_to(sigma, signal.shape[:-1]).reshape(-1, 1)


def in_blocks(
    task: Callable[..., T], w: Wavelets, x: jax.Array, sigma: jax.Array | None, copies: int = 0
) -> T:
    """``task(x)`` or ``task(x, sigma)`` in bounded memory, if it makes so many more ``copies``."""
    work = (N_TEMPORARIES + 2 * copies) * w.n_vertices + w.n_links
    rows = (x,) if sigma is None else (x, sigma)
    return map_blocks(task, *rows, size=block_size(w.n_vertices) // 2, work=work)


def solved(result: T, converged: jax.Array, remedy: str = "raise max_iter") -> T:
    """``result``, which is NaN where a solver failed; if that can be known, an error instead."""
    if not is_traced(converged) and not (flags := jax.device_get(converged)).all():
        raise RuntimeError(
            f"the solver did not converge on {(~flags).sum()} of {flags.size} signals; {remedy}."
        )
    return result


@jax.jit
def _hide(signal: jax.Array, missing: jax.Array) -> tuple[jax.Array, jax.Array]:
    hidden = jnp.broadcast_to(missing != 0, signal.shape)
    return jnp.where(hidden, jnp.nan, signal), (abs(missing * (1 - missing)) > 0).any()
