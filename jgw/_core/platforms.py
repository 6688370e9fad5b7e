"""The choice between a CPU's route and an accelerator's, which JAX makes when it lowers.

`jax.lax.platform_dependent` traces both routes, which would double a first call. So wherever the
platform is known already, `assume` records it and `choose` traces that route alone. The tests use
`assume` to run the accelerator's routes on a CPU. `late` puts tracing off until it is known.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal, TypeVar

import jax
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import mlir

from jgw._core.types import Arrays

__all__ = ["assume", "choose", "holding", "late", "lower_by_platform"]

Platform = Literal["cpu", "accelerator"]
T = TypeVar("T")

_known = jax.make_user_context(None)  # part of the key of every jit cache


def choose(*args: Arrays, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """``cpu(*args)`` on a CPU and ``accelerator(*args)`` elsewhere. They must agree."""
    if _known.value:
        return (cpu if _known.value == "cpu" else accelerator)(*args)
    return jax.lax.platform_dependent(
        *args, cpu=_assuming("cpu", cpu), default=_assuming("accelerator", accelerator)
    )


def assume(platform: Platform | None) -> AbstractContextManager:
    """Take the routes of ``platform`` in this context, unless an outer one has chosen."""
    return _known(_known.value or platform)


def holding(array: object) -> Platform | None:
    """The platform that holds a concrete JAX array, and will run what is computed from it."""
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        return None
    return _kind(next(iter(array.devices())).platform)


def late(function: Callable[..., T], *args: Arrays) -> T:
    """``function(*args)`` under a transformation, with the routes of one platform traced.

    Those are the default platform's, unless it is then lowered for another. It has no derivative
    and no batching rule.
    """
    leaves, structure = jax.tree.flatten(args)

    def of_leaves(*leaves: jax.Array) -> T:
        return function(*jax.tree.unflatten(structure, leaves))

    guess = _known.value or _kind(jax.default_backend())
    jaxpr, shapes = jax.make_jaxpr(_assuming(guess, of_leaves), return_shape=True)(*leaves)
    # As a function, since JAX would look into a jaxpr and ask for rules to expand its parts.
    traced, avals = jaxpr_as_fun(jaxpr), tuple(jaxpr.out_avals)
    out = _late.bind(*leaves, function=of_leaves, guess=guess, traced=traced, avals=avals)
    return jax.tree.unflatten(jax.tree.structure(shapes), out)


def lower_by_platform(primitive: Primitive, function: Callable) -> None:
    """Lower ``primitive`` as ``function``, which is traced then, with the platform known."""
    lower = partial(mlir.lower_fun, multiple_results=primitive.multiple_results)
    mlir.register_lowering(primitive, lower(_assuming("cpu", function)), platform="cpu")
    mlir.register_lowering(primitive, lower(_assuming("accelerator", function)))


def _kind(name: str) -> Platform:
    return "cpu" if name == "cpu" else "accelerator"


def _assuming(platform: Platform, function: Callable[..., T]) -> Callable[..., T]:
    def call(*args: Arrays, **options: object) -> T:
        with assume(platform):
            return function(*args, **options)

    return call


def _run_late(
    *leaves: jax.Array, function: Callable, guess: Platform, traced: Callable, avals: tuple
) -> list:
    return jax.tree.leaves((traced if _known.value in (None, guess) else function)(*leaves))


_late = Primitive("late")
_late.multiple_results = True
_late.def_impl(_run_late)
_late.def_abstract_eval(lambda *_, avals, **__: avals)
lower_by_platform(_late, _run_late)
