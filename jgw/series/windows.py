"""A long table in overlapping windows, so that memory is bounded and devices can share it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.checks import whole
from jgw._core.loops import each
from jgw._core.types import Arrays
from jgw.series.gaussian.chains import LAGS
from jgw.series.readings import Readings

__all__ = ["Window", "default_window", "in_windows"]

CELLS = 2**22  # of a window, which takes about 200 bytes for each
MAX_CELLS = 2**23  # which it may grow to, to have `LEAST_ROWS`
LEAST_ROWS, MAX_ROWS = 1024, 2**15  # running sums over more rows would lose digits in float32
MARGIN = 8  # one part in so many, at each end of a window, only informs the rest


class Window(NamedTuple):
    """A stretch of a table, ``(n_vertices, n_times + 2)``, with two gaps in front."""

    values: jax.Array  # standard, with NaN for gaps
    gaps: jax.Array  # these include the readings that are not sound
    real: jax.Array  # as in `Readings`
    first: jax.Array  # the row of the table that it starts at


def default_window(n_vertices: int) -> int:
    """The rows in a window."""
    least = np.clip(MAX_CELLS // n_vertices, 4 * MARGIN, LEAST_ROWS)
    return int(np.clip(CELLS // n_vertices, least, MAX_ROWS))


def in_windows(
    function: Callable[[Arrays, Window], jax.Array],
    shared: Arrays,
    readings: Readings,
    window: int | None,
    mesh: Mesh | None,
    progress: bool = True,
) -> jax.Array:
    """``(n_results, n_times, n_vertices)`` from ``function(shared, window)`` of each window.

    The function gives ``(n_results, *window.values.shape)``.
    """
    n_times, n = readings.values.shape
    size = default_window(n) if window is None else whole(window, "window", MARGIN)
    size, margin = (n_times, 0) if n_times <= size else (size, size // MARGIN)
    core = size - 2 * margin
    n_devices = 1 if mesh is None or core == n_times else mesh.size
    starts = core * np.arange(-(-n_times // (core * n_devices)) * n_devices, dtype=np.int32)

    def of_window(shared: Arrays, readings: Readings, start: jax.Array) -> jax.Array:
        cut = _cut(readings, start - margin, size)
        return _core(function(shared, cut), start - cut.first, core)

    def of_some(shared: Arrays, readings: Readings, starts: jax.Array) -> jax.Array:
        return each(of_window, (shared, readings), starts, "windows", progress and len(starts) > 1)

    split = sharding.shard(of_some, mesh if n_devices > 1 else None)
    return _joined(split(shared, readings, starts), n_times)


@partial(jax.jit, static_argnames="size")
def _cut(readings: Readings, first: jax.Array, size: int) -> Window:
    first = jnp.clip(first, 0, len(readings.values) - size)
    values, sound, real = (jax.lax.dynamic_slice_in_dim(a, first, size).T for a in readings[:3])
    lead = (0, 0), (LAGS, 0)
    values = jnp.pad(values, lead, constant_values=jnp.nan)
    return Window(values, ~jnp.pad(sound, lead), jnp.pad(real, lead), first)


@partial(jax.jit, static_argnames="core")
def _core(results: jax.Array, skipped: jax.Array, core: int) -> jax.Array:
    return jnp.take(results.mT, LAGS + skipped + jnp.arange(core), axis=1, mode="clip")


@partial(jax.jit, static_argnames="n_times")
def _joined(cores: jax.Array, n_times: int) -> jax.Array:
    return jax.lax.collapse(jnp.moveaxis(cores, 1, 0), 1, 3)[:, :n_times]
