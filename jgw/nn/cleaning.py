"""What a signal goes through before the network, alike in training and in prediction."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.outliers import wild
from jgw._core.types import Array

__all__ = ["Cleaning", "measure", "standardize"]

FOREIGN = 10  # typical deviations, past which a vertex's level or spread is in another unit
HEADROOM = 2  # times the largest sound training value, where inputs are clipped


class Cleaning(NamedTuple):
    """Measured on the training signals. All but ``limit`` have the shape of one signal."""

    usual: Array
    """Each vertex's mean, which fills its gaps."""
    shift: Array
    """Subtracted from a vertex in another unit than the rest; zero for the others."""
    gain: Array
    """Multiplies such a vertex next; one for the others."""
    limit: Array
    """``(n_maps, 1)`` the largest standardised value. A wild one keeps its sign, and no more."""


def measure(
    signals: np.ndarray, *, find_wild: bool = True
) -> tuple[Cleaning, np.ndarray, np.ndarray]:
    """The cleaning, and the mean and scale of each map, from ``(n, [n_maps,] n_vertices)``."""
    maps = np.moveaxis(signals.reshape(len(signals), -1, signals.shape[-1]), 1, 0)
    measured = (_measure_map(x, np.isnan(x) | (find_wild and wild(x))) for x in maps)
    *by_vertex, limit, mean, scale = (
        np.array(part, signals.dtype) for part in zip(*measured, strict=True)
    )
    shape = (-1, 1) if signals.ndim == 3 else ()
    usual, shift, gain = (part.reshape(signals.shape[1:]) for part in by_vertex)
    return Cleaning(usual, shift, gain, limit[:, None]), mean.reshape(shape), scale.reshape(shape)


def standardize(
    signals: jax.Array, cleaning: Cleaning | None, mean: jax.Array, scale: jax.Array
) -> jax.Array:
    """A batch as the network sees it, ``(n, n_maps, n_vertices)``.

    A signal with an infinity, or with no value at all, is NaN. So is one with any gap, for a model
    from a file of version 1, which has no ``cleaning``.
    """
    x = signals.reshape(len(signals), mean.size, signals.shape[-1])

    def cast(array: Array) -> jax.Array:
        return jnp.asarray(array, x.dtype).reshape(1, mean.size, -1)

    if cleaning is None:
        return (x - cast(mean)) / cast(scale)
    usual, shift, gain, limit = map(cast, cleaning)
    unusable = (jnp.isnan(x).all((1, 2)) | jnp.isinf(x).any((1, 2)))[:, None, None]
    x = ((jnp.where(jnp.isnan(x), usual, x) - shift) * gain - cast(mean)) / cast(scale)
    return jnp.where(unusable, jnp.nan, jnp.clip(x, -limit, limit))


def _measure_map(x: np.ndarray, unsound: np.ndarray) -> tuple:
    sound = ~unsound
    if not sound.any():
        raise ValueError("signals has a map that is NaN throughout; leave it out.")
    counts = sound.sum(axis=0)
    seen, share = counts > 0, counts / counts.sum()
    usual = x.sum(axis=0, where=sound, dtype=float) / counts.clip(1)
    squares = np.square(x - usual.astype(x.dtype), dtype=float)
    spread = np.sqrt(squares.sum(axis=0, where=sound) / counts.clip(1))

    centre, varies = np.median(usual[seen]), spread > 1e-6 * abs(usual)
    unit = np.median(spread[varies]) if varies.any() else np.inf
    foreign = seen & ((abs(usual - centre) > FOREIGN * unit) | (spread > FOREIGN * unit))
    gain = np.where(foreign & varies, unit / np.where(varies, spread, 1), 1)
    shift = np.where(foreign, usual - centre / gain, 0)

    level = (usual - shift) * gain
    mean = share @ level
    scale = np.sqrt(share @ ((spread * gain) ** 2 + (level - mean) ** 2)) or 1
    furthest = abs(level - mean) + gain * np.sqrt(squares.max(axis=0, where=sound, initial=0))
    limit = HEADROOM * furthest[seen].max() / scale
    return np.where(seen, usual, mean), shift, gain, limit or np.inf, mean, scale
