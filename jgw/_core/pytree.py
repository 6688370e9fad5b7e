"""The base class of every model: a frozen dataclass that JAX treats as a pytree."""

import dataclasses
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Self, dataclass_transform

import jax

__all__ = ["PyTree", "each_member", "static"]


def static(*, default: object = dataclasses.MISSING) -> Any:
    """Mark a field as structure. Each new value compiles anew: ints, strings and tuples only."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class PyTree:
    """Subclasses become frozen dataclasses whose fields are leaves, unless `static`."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=cls.__repr__ is object.__repr__)  # type: ignore[call-overload]
        jax.tree_util.register_dataclass(cls)

    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def each_member(build: Callable[..., Any], size: int, **arrays: Any) -> Any:
    """`jax.vmap` for a function on the host: ``build`` of each member of a sweep, stacked."""
    members = [build(**jax.tree.map(itemgetter(i), arrays)) for i in range(size)]
    return jax.tree.map(lambda *parts: jax.numpy.stack(parts), *members)
