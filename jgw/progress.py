"""The progress bar of long fits."""

import warnings
from typing import Any

__all__ = ["progress_bar"]


def progress_bar(total: int, description: str, show: bool) -> Any:
    """A tqdm bar, for terminal or notebook, that appears only once two seconds have passed."""
    with warnings.catch_warnings(action="ignore"):  # tqdm warns when it lacks ipywidgets
        from tqdm.auto import tqdm
    return tqdm(total=total, desc=description, disable=not show, delay=2, leave=False)
