"""Values with no labels, as NumPy holds them: one dtype, and one mark for what is missing."""

import math
import numbers
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain

import jax
import numpy as np

from jgw._core.types import Arrays

__all__ = ["for_device", "is_text", "items", "objects", "plain", "real", "stack"]

NUMBER = (numbers.Number, np.bool_, Decimal)
MAX_LOSS = 0.01  # of a signal's variation, that single precision may cost it


def plain(data: Arrays) -> np.ndarray:
    """``data`` as numbers with NaN where it is missing or masked, or else as objects with None."""
    if isinstance(data, list | tuple):
        kinds = _leaf_types(data)
        if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds):
            return stack([plain(item) for item in data])  # which may hide masks
        data = np.array(data, None if all(issubclass(kind, NUMBER) for kind in kinds) else object)
    if np.ma.isMaskedArray(data) and np.ma.is_masked(data):
        if data.dtype.kind in "fc":
            return plain(data.filled(np.nan))
        data = np.where(data.mask, None, objects(data.data))  # type: ignore[call-overload]
    array = np.asarray(data)
    if array.dtype.kind in "OSUT":
        return _tidy(array.astype(object))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def stack(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Arrays of one shape along a new first axis. Numbers beside text stay numbers."""
    parts = list(parts)
    if len({part.shape for part in parts}) > 1:
        raise ValueError(f"the rows differ in shape: {sorted({part.shape for part in parts})}.")
    kinds = {part.dtype.kind for part in parts}
    if kinds <= set("biufc") or kinds in ({"M"}, {"m"}):
        return np.array(parts)
    return _tidy(np.stack(list(map(objects, parts))))


def objects(array: np.ndarray) -> np.ndarray:
    """``array`` as objects. ``astype`` would turn dates into integers."""
    if array.dtype.kind in "Mm":
        return np.fromiter(array.flat, object, array.size).reshape(array.shape)
    return array.astype(object)


def items(data: Arrays) -> list:
    """A sequence of names, which may be tuples, as Python objects with None where it is missing."""
    if not hasattr(data, "__array__"):
        return [None if _is_missing(item) else _python(item) for item in data]
    array = plain(data)
    array = array.ravel() if array.shape[1:] in ((), (1,)) else array
    if array.ndim != 1:
        return [None if all(map(_is_missing, row)) else tuple(row) for row in array.tolist()]
    listed = list(array) if array.dtype.kind in "Mm" else array.tolist()
    return [None if item != item else item for item in listed]


def is_text(array: np.ndarray) -> bool:
    """Whether a `plain` array holds anything but numbers, such as names or dates."""
    if array.dtype.kind == "O":
        return not all(item is None or isinstance(item, NUMBER) for item in array.flat)
    return array.dtype.kind in "Mm"


def real(data: Arrays, name: str) -> np.ndarray:
    """``data`` as float32 if it is that or narrower, and else as float64. NaN is missing."""
    array = plain(data)
    if array.dtype.kind == "O":
        return np.reshape([_float(item, name) for item in array.flat], array.shape)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex, but must be real; pass its two parts separately.")
    if array.dtype.kind in "Mm" or array.dtype.names:
        raise TypeError(f"{name} has dtype {array.dtype}; convert it to numbers first.")
    single = array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2)
    return array.astype(np.float32 if single else np.float64, copy=False)


def for_device(array: np.ndarray, name: str, axis: int = -1) -> np.ndarray:
    """Floats in the precision that JAX will use, which must keep their variation along ``axis``."""
    if array.dtype == np.float32 or jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return array
    remedy = 'turn on x64 with jax.config.update("jax_enable_x64", True)'
    try:
        with np.errstate(over="raise"):
            single = array.astype(np.float32)
    except FloatingPointError:
        largest = abs(array[np.isfinite(array)]).max()
        raise ValueError(f"{name} holds {largest:g}, too large for float32; {remedy}.") from None
    if array.ndim == 0 or array.size == 0:
        return single

    # Two entries that differ well within seven digits prove that a row is safe, as most are.
    rows = array.swapaxes(axis, -1)
    a, b = rows[..., 0], rows[..., rows.shape[-1] // 2]
    with np.errstate(invalid="ignore"):
        doubtful = ~(abs(a - b) > 1e-5 * math.sqrt(rows.shape[-1]) * abs(a) + 1e-30)
    if not doubtful.any():
        return single
    exact = np.ma.masked_invalid(rows[doubtful])
    variation, size = exact.std(axis=-1), abs(exact).max(axis=-1)
    loss = abs(exact - exact.astype(np.float32)).max(axis=-1)
    # What varies by less than 1e-12 of its size is a constant, but for float64's own rounding.
    harmed = ((loss > MAX_LOSS * variation) & (variation > 1e-12 * size)).filled(False)
    if harmed.any():
        row = harmed.argmax()
        raise ValueError(
            f"{name} varies by {variation[row]:.3g} around {size[row]:.3g}, and float32 would lose "
            f"{loss[row] / variation[row]:.0%} of that; subtract the offset, or {remedy}."
        )
    return single


def _leaf_types(nested: list | tuple) -> set[type]:
    level, leaves = nested, set()
    while level:
        kinds = set(map(type, level))
        leaves |= kinds - {list, tuple}
        inner = (item for item in level if type(item) in (list, tuple))
        level = list(chain.from_iterable(inner)) if kinds & {list, tuple} else []
    return leaves


def _tidy(array: np.ndarray) -> np.ndarray:
    """Objects with None for every kind of gap; as numbers instead, if that loses nothing."""
    cells = [None if _is_missing(item) else _python(item) for item in array.flat]
    kinds = set(map(type, cells))
    if kinds == {np.ndarray}:  # such as a series of vectors
        return stack(map(plain, cells)).reshape(*array.shape, -1)
    if kinds == {bool}:
        return np.reshape(cells, array.shape)  # type: ignore[arg-type]
    if kinds <= {int, float, type(None)}:
        largest = max((abs(cell) for cell in cells if type(cell) is int), default=0)
        if largest < (2**63 if kinds == {int} else 2**53):
            return np.array(cells, int if kinds == {int} else float).reshape(array.shape)
    return np.fromiter(cells, object, len(cells)).reshape(array.shape)


def _is_missing(item: object) -> bool:
    """None, NaN, NaT, NumPy's masked constant, or pandas' NA, which is neither equal nor not."""
    if isinstance(item, np.ndarray):
        return item is np.ma.masked
    same = item == item
    return item is None or not (same is True or same is np.True_)


def _python(item: Arrays) -> object:
    if isinstance(item, np.generic) and item.dtype.kind not in "Mm":
        item = item.item()
    return item


def _float(item: Arrays, name: str) -> float:
    try:
        return math.nan if item is None else float(item)
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} holds {item!r}, but must hold real numbers; use NaN for a missing one."
        ) from None
