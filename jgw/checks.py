"""Checks on the arguments that cross from the user into traced code."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

__all__ = [
    "as_floats",
    "as_numpy",
    "as_signal",
    "in_range",
    "is_labelled",
    "is_traced",
    "one_of",
    "require",
    "whole",
]


def is_labelled(data: Any) -> bool:
    """Whether ``data`` is a mapping, a Series or a DataFrame, or a list of such."""
    if isinstance(data, list | tuple):
        return any(isinstance(item, Mapping) or hasattr(item, "reindex") for item in data)
    return is_labelled([data])


def is_traced(*values: Any) -> bool:
    """Whether any leaf of ``values`` is being traced by a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def as_numpy(data: Any) -> np.ndarray:
    """``data`` as a NumPy array, in which masked entries are NaN."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float), np.nan)
    return np.asarray(data)


def as_floats(data: Any, name: str) -> jax.Array:
    """``data`` as a real array of at least single precision; masked entries become NaN."""
    if is_labelled(data):
        raise TypeError(
            f"{name} is a {type(data).__name__}, whose labels would be ignored here; pass "
            "jgw.graph.align(graph, data), or data.to_numpy() if it is not on a graph."
        )
    if not isinstance(data, jax.Array) and not is_traced(data):
        data = as_numpy(data)
        if data.dtype.kind in "OSUMm":
            raise TypeError(f"{name} has dtype {data.dtype}; convert it to numbers first.")
        if data.dtype.kind in "iu":  # before JAX wraps wide integers round
            data = data.astype(float)
    array = jnp.asarray(data)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex; pass its real and imaginary parts separately.")
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float32)


def as_signal(signal: Any, n_vertices: int, name: str = "signal") -> jax.Array:
    """``signal`` as floats of shape ``(..., n_vertices)``."""
    array = as_floats(signal, name)
    check_last_axis(array.shape, n_vertices, name)
    return array


def check_last_axis(shape: tuple[int, ...], n_vertices: int, name: str) -> None:
    """Raise unless the last axis of ``shape`` has one entry per vertex."""
    if shape[-1:] != (n_vertices,):
        raise ValueError(
            f"{name} has shape {shape}, but its last axis must have length {n_vertices}, "
            "one entry per vertex; transpose it if the vertices come first."
        )


def in_range(
    value: Any, name: str, low: float, high: float = np.inf, *, strict: bool = False, hint: str = ""
) -> Any:
    """``value`` if it is finite and in ``[low, high]``; ``strict`` excludes ``low``.

    A concrete value out of range raises. A traced one cannot, and becomes NaN.
    """
    traced = is_traced(value)
    array = jnp.asarray(value) if traced else np.asarray(value, dtype=float)
    valid = (array > low if strict else array >= low) & (array <= high) & (array < np.inf)
    if traced:
        return jnp.where(valid, value, jnp.nan)
    if not valid.all():
        interval = f"{'(' if strict else '['}{low:g}, {high:g}{')' if high == np.inf else ']'}"
        raise ValueError(f"{name} is {value}, but must lie in {interval}{hint and '; '}{hint}.")
    return float(array) if array.ndim == 0 else array


def whole(value: Any, name: str, low: int, high: float = np.inf, *, hint: str = "") -> int:
    """``value`` as an int in ``[low, high]``, for arguments that set a shape."""
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} is {value!r}, but must be a Python int, as it sets a shape.")
    return int(in_range(value, name, low, high, hint=hint))


def require(value: Any, kind: type, name: str, source: str) -> None:
    """Raise unless ``value`` is a ``kind``, which ``source`` makes."""
    if not isinstance(value, kind):
        found = f"{type(value).__module__.partition('.')[0]} {type(value).__name__}"
        raise TypeError(f"{name} is a {found}, but must be a {kind.__name__} from {source}.")


def one_of(value: Any, name: str, choices: Collection[Any]) -> None:
    """Raise unless ``value`` is among ``choices``."""
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}, but must be one of {list(choices)}.")
