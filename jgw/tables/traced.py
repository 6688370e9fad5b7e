"""The arguments of traced functions, which take arrays and refuse tables."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.arrays import for_device, real
from jgw._core.checks import check_last_axis, is_traced
from jgw._core.types import Arrays
from jgw.tables.containers import has_labels

__all__ = ["as_floats", "as_signal", "refuse_labels"]


ALIGN = "jgw.graph.align(graph, data), or align(model, data) for the patterns of basins"


def as_floats(data: Arrays, name: str, remedy: str = ALIGN) -> jax.Array:
    """An argument of a traced function as real floats. It must have no labels to ignore."""
    if not isinstance(data, jax.Array):
        refuse_labels(data, name, remedy)
        traced = isinstance(data, list | tuple) and is_traced(data)
        data = jnp.asarray(data if traced else for_device(real(data, name), name))
    if data.dtype.kind == "c":
        raise TypeError(f"{name} is complex, but must be real; pass its two parts separately.")
    return data if data.dtype in (np.float32, np.float64) else data.astype(np.float32)


def as_signal(
    signal: Arrays, n_vertices: int, name: str = "signal", remedy: str = ALIGN
) -> jax.Array:
    """`as_floats` for an array of shape ``(..., n_vertices)``."""
    array = as_floats(signal, name, remedy)
    check_last_axis(array.shape, n_vertices, name)
    return array


def refuse_labels(data: Arrays, name: str, remedy: str) -> None:
    """Raise if ``data`` has labels, which a traced function would ignore."""
    if has_labels(data):
        raise TypeError(
            f"{name} is a {type(data).__name__}, whose labels would be ignored here; pass {remedy}."
        )
