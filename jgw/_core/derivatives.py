"""Parts for derivative rules that serve forward and reverse mode alike."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
from jax.custom_derivatives import SymbolicZero

from jgw._core.blocks import row_by_row
from jgw._core.types import Arrays

__all__ = ["by_rows", "jvp_of_varied", "with_value"]

T = TypeVar("T")


def jvp_of_varied(function: Callable[..., T], primals: tuple, tangents: tuple) -> tuple[T, T]:
    """`jax.jvp`, for a rule with ``symbolic_zeros``: it does no work for what is held fixed."""
    leaves, structure = jax.tree.flatten(primals)
    varied = {i: t for i, t in enumerate(jax.tree.leaves(tangents)) if type(t) is not SymbolicZero}

    def of_varied(values: dict[int, jax.Array]) -> T:
        return function(
            *jax.tree.unflatten(structure, [values.get(i, a) for i, a in enumerate(leaves)])
        )

    return jax.jvp(of_varied, ({i: leaves[i] for i in varied},), (varied,))


@jax.custom_jvp
def with_value(tree: T, value: T) -> T:
    """``value``, which equals ``tree``, with the derivative of ``tree``.

    Reverse mode then has no need to store ``tree``.
    """
    return value


with_value.defjvp(lambda primals, tangents: (primals[1], tangents[0]))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def by_rows(function: Callable[..., T], shared: Arrays, *rows: jax.Array) -> T:
    """`row_by_row`, with the derivatives of ``function``, which must close over no tracer."""
    return row_by_row(function, shared, *rows)


by_rows.defjvp(jvp_of_varied, symbolic_zeros=True)
