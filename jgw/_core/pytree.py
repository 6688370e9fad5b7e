"""The base class of every model: a frozen dataclass that JAX treats as a pytree."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax

__all__ = ["PyTree", "static"]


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
