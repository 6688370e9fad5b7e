"""The choice between a CPU's route and an accelerator's, which JAX makes when it lowers.

`jax.lax.platform_dependent` traces both routes, which would double a first call. So wherever the
platform is known already, `assume` records it and `choose` traces that route alone. The tests use
`assume` to run the accelerator's routes on a CPU.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, TypeVar

import jax

from jgw._core.types import Arrays

__all__ = ["assume", "assuming", "choose", "holding"]

Platform = Literal["cpu", "accelerator"]
T = TypeVar("T")

_known = jax.make_user_context(None)  # part of the key of every jit cache


def choose(*args: Arrays, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """``cpu(*args)`` on a CPU and ``accelerator(*args)`` elsewhere. They must agree."""
    if _known.value:
        return (cpu if _known.value == "cpu" else accelerator)(*args)
    return jax.lax.platform_dependent(
        *args, cpu=assuming("cpu", cpu), default=assuming("accelerator", accelerator)
    )


def assume(platform: Platform | None) -> AbstractContextManager:
    """Take the routes of ``platform`` in this context, unless an outer one has chosen."""
    return _known(_known.value or platform)


def assuming(platform: Platform, function: Callable[..., T]) -> Callable[..., T]:
    """``function``, called under `assume`."""

    def call(*args: Arrays, **options: object) -> T:
        with assume(platform):
            return function(*args, **options)

    return call


def holding(array: jax.Array | object) -> Platform | None:
    """The platform that holds a concrete JAX array, and will run what is computed from it."""
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        return None
    return "cpu" if next(iter(array.devices())).platform == "cpu" else "accelerator"
