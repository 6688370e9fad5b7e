"""The progress bar of long fits."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jgw._core.checks import is_traced

if TYPE_CHECKING:
    from tqdm import tqdm

__all__ = ["map_with_progress", "progress_bar"]


def progress_bar(total: int, description: str, show: bool) -> "tqdm":
    """A tqdm bar, for terminal or notebook, that appears only once two seconds have passed."""
    with warnings.catch_warnings(action="ignore"):  # tqdm warns when it lacks ipywidgets
        from tqdm.auto import tqdm
    return tqdm(total=total, desc=description, disable=not show, delay=2, leave=False)


def map_with_progress(
    function: Callable[..., jax.Array], args: tuple, items: jax.Array, description: str, show: bool
) -> jax.Array:
    """`jax.lax.map` of ``function(*args, item)``, one call at a time under a bar if not traced."""
    if is_traced(args, items):
        return jax.lax.map(partial(function, *args), items)
    results = []
    with progress_bar(len(items), description, show) as bar:
        for item in items:
            results.append(function(*args, item).block_until_ready())
            bar.update()
    return jnp.stack(results)
