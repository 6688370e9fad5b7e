"""Checks on the arguments that cross from the user into traced code."""

from collections.abc import Collection
from types import UnionType
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.arrays import real
from jgw._core.platforms import holding
from jgw._core.types import ArrayLike, Arrays, Scalar

__all__ = [
    "check_last_axis",
    "first",
    "in_range",
    "is_traced",
    "no_infinity",
    "one_of",
    "pass_nan",
    "public_name",
    "random_key",
    "require",
    "require_key",
    "require_single",
    "scalar",
    "whole",
]


def is_traced(*values: object) -> bool:
    """Whether any leaf of ``values`` is being traced by a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def check_last_axis(shape: tuple[int, ...], n_vertices: int, name: str) -> None:
    """Raise unless the last axis of ``shape`` has one entry per vertex."""
    if shape[-1:] != (n_vertices,):
        raise ValueError(
            f"{name} has shape {shape}, but its last axis must have length {n_vertices}, "
            "one entry per vertex; transpose it if the vertices come first."
        )


def in_range(
    value: ArrayLike,
    name: str,
    low: float,
    high: float = np.inf,
    *,
    strict: bool = False,
    hint: str = "",
) -> Arrays:
    """``value`` if it is finite and in ``[low, high]``; ``strict`` excludes ``low``.

    A concrete value out of range raises. A traced one cannot, and becomes NaN.
    """
    traced = is_traced(value)
    array = jnp.asarray(value) if traced else real(value, name).astype(float)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex, but must be real.")
    valid = (array > low if strict else array >= low) & (array <= high) & (array < np.inf)
    if traced:
        return jnp.where(valid, array, jnp.nan)
    if not valid.all():
        interval = f"{'(' if strict else '['}{low:g}, {high:g}{')' if high == np.inf else ']'}"
        raise ValueError(f"{name} is {value!s}, but must lie in {interval}{hint and '; '}{hint}.")
    return float(array) if array.ndim == 0 else array


def scalar(
    value: Scalar,
    name: str,
    low: float = 0,
    high: float = np.inf,
    *,
    strict: bool = False,
    hint: str = "",
) -> Arrays:
    """`in_range` for an option that is one number."""
    _require_one(value, name)
    return in_range(value, name, low, high, strict=strict, hint=hint)


def random_key(seed: int | jax.Array) -> jax.Array:
    """The key of an integer ``seed``, which may be traced."""
    _require_one(seed, "seed")
    return jax.random.key(seed)


def require_key(key: jax.Array) -> jax.Array:
    """One random key, typed or raw, as a typed one."""
    if isinstance(key, jax.Array) and key.dtype == np.uint32 and key.ndim == 1:
        return jax.random.wrap_key_data(key)
    if not isinstance(key, jax.Array) or not jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        raise TypeError(f"key is {key!r}, but must be a random key, such as jax.random.key(0).")
    _require_one(key, "key")
    return key


def whole(value: object, name: str, low: int, high: float = np.inf, *, hint: str = "") -> int:
    """``value`` as an int in ``[low, high]``, for arguments that set a shape."""
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} is {value!r}, but must be a Python int, as it sets a shape.")
    return int(in_range(value, name, low, high, hint=hint))


def one_of(value: object, name: str, choices: Collection[object]) -> None:
    """Raise unless ``value`` is among ``choices``."""
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}, but must be one of {list(choices)}.")


def public_name(kind: type) -> str:
    """``"jgw.graph.Graph"`` for a type of jgw, and ``"networkx Graph"`` for any other."""
    root, package, *_ = *kind.__module__.split("."), ""
    return f"jgw.{package}.{kind.__name__}" if root == "jgw" else f"{root} {kind.__name__}"


def require(value: object, kind: type | UnionType, name: str, source: str) -> None:
    """Raise unless ``value`` is a ``kind``, which ``source`` makes."""
    if not isinstance(value, kind):
        wanted = " or ".join(each.__name__ for each in get_args(kind) or [kind])  # type: ignore[union-attr]
        raise TypeError(
            f"{name} is a {public_name(type(value))}, but must be a {wanted} from {source}."
        )


def require_single(model: object, kind: type | UnionType, name: str, source: str) -> None:
    """`require` one model: its ``sweep_shape``, the axes that `jax.vmap` added, must be empty."""
    require(model, kind, name, source)
    if shape := model.sweep_shape:  # type: ignore[attr-defined]
        raise ValueError(
            f"{name} holds a whole sweep, of shape {shape}; call this under jax.vmap, or pick one "
            f"by jax.tree.map(lambda leaf: leaf[0], {name})."
        )


def no_infinity(signal: jax.Array, name: str) -> jax.Array:
    """``signal``, which must hold no infinity if it is concrete. A traced one gives NaN later."""
    # NumPy reads a CPU's array in place, and compiles nothing.
    isinf = np.isinf if holding(signal) == "cpu" else jnp.isinf
    if not is_traced(signal) and not is_traced(found := isinf(signal).any()) and found:
        where = np.argwhere(np.isinf(signal))[0].tolist()
        raise ValueError(f"{name} is infinite at {where}; mark a missing value with NaN.")
    return signal


def first(mask: np.ndarray) -> int | None:
    """The flat position of the first true entry, for an error to name; None if there is none."""
    return int(mask.argmax()) if mask.any() else None


def pass_nan(result: jax.Array, *options: Scalar) -> jax.Array:
    """``result``, but NaN wherever an option is, as a traced one out of range becomes."""
    return jnp.where(jnp.isnan(sum(map(jnp.asarray, options))), jnp.nan, result)


def _require_one(value: Scalar, name: str) -> None:
    if np.ndim(value):
        raise ValueError(
            f"{name} has shape {np.shape(value)}, but must be one number; to try several, use "
            "jax.vmap."
        )
