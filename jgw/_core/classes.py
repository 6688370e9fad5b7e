"""Classes of any hashable kind, numbered for the device and given back as they came."""

from collections.abc import Hashable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced
from jgw._core.types import Array

__all__ = ["distinct", "likeliest", "named"]


def distinct(labels: Sequence[Hashable], name: str) -> tuple[Hashable, ...]:
    """The classes among ``labels``, ascending. Whole floats, which a NaN makes, become ints."""
    found = {int(c) if isinstance(c, float) and c.is_integer() else c for c in set(labels)}
    measured = [c for c in found if isinstance(c, float | complex)]
    if measured and (2 * len(found) > len(labels) or not np.isfinite(measured).all()):
        raise ValueError(
            f"{name} holds measurements such as {measured[0]}, but must hold classes; bin them."
        )
    try:
        return tuple(sorted(found))  # type: ignore[type-var]
    except TypeError:  # of several kinds, which have no order
        return tuple(sorted(found, key=repr))


def likeliest(scores: jax.Array) -> jax.Array:
    """The position of the highest score along the last axis, or -1 if one is NaN."""
    return jnp.where(jnp.isnan(scores).any(axis=-1), -1, scores.argmax(axis=-1))


def named(scores: jax.Array, classes: Sequence[Hashable]) -> Array:
    """The class of the highest score along the last axis; for NaN, -1 or else None."""
    index, kinds = likeliest(scores), set(map(type, classes))
    if is_traced(index):
        if not kinds <= {int, bool}:
            raise TypeError(
                f"classes such as {classes[0]!r} cannot leave a JAX transformation; take the "
                "argmax of the scores there, and index model.classes with it afterwards."
            )
        return jnp.array([*classes, -1])[index]
    chosen = np.asarray(index)
    if kinds == {int}:
        return np.array([*classes, -1])[chosen]
    if len(kinds) == 1 and kinds < {str, bool, float} and (chosen >= 0).all():
        return np.array(classes)[chosen]
    return np.fromiter([*classes, None], object)[chosen]
