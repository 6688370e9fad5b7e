"""Loops over a few compiled steps.

They are Python's, and so reuse the programs that a step calls, unless JAX is tracing.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import is_traced
from jgw._core.progress import progress_bar
from jgw._core.types import Arrays

__all__ = ["each", "repeat"]

T = TypeVar("T")


def repeat(step: Callable[[T, Arrays], T], state: T, count: int) -> T:
    """``state`` after ``step(state, index)`` for each index."""
    indices = np.arange(count, dtype=np.int32)
    if is_traced(state):
        return jax.lax.scan(lambda state, index: (step(state, index), None), state, indices)[0]
    for index in indices:
        state = step(state, index)
    return state


def each(
    function: Callable[..., T],
    args: tuple,
    items: Arrays,
    description: str = "",
    show: bool = False,
) -> T:
    """`jax.lax.map` of ``function(*args, item)``, under a progress bar if ``show``."""
    if is_traced(args, items):
        return jax.lax.map(lambda item: function(*args, item), items)
    results, count = [], len(jax.tree.leaves(items)[0])
    with progress_bar(count, description, show) as bar:
        for index in range(count):
            item = jax.tree.map(lambda leaf: leaf[index], items)  # noqa: B023
            results.append(jax.block_until_ready(function(*args, item)))
            bar.update()
    return jax.tree.map(lambda *parts: jnp.stack(parts), *results)
