"""The progress bar of long fits."""

import warnings
from typing import TYPE_CHECKING

import jax

from jgw._core.types import Arrays

if TYPE_CHECKING:
    from tqdm import tqdm

__all__ = ["advance_bar", "progress_bar"]


def progress_bar(total: int, description: str, show: bool) -> "tqdm":
    """A tqdm bar, for terminal or notebook, that appears only once two seconds have passed."""
    with warnings.catch_warnings(action="ignore"):  # tqdm warns when it lacks ipywidgets
        from tqdm.auto import tqdm
    return tqdm(total=total, desc=description, disable=not show, delay=2, leave=False)


def advance_bar(bar: "tqdm", result: Arrays, count: int) -> None:
    """Move a bar on, once ``result`` has been computed."""
    jax.block_until_ready(result)
    bar.update(count)
