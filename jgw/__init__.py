"""Learning on graph signals in JAX.

Signals have shape ``(..., n_vertices)``. Builders and every ``fit`` run on the host and return
pytrees; functions of the form ``f(model, array, ...)`` work under ``jit``, ``vmap`` and ``grad``.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jgw import graph
from jgw.io import load, save

if TYPE_CHECKING:
    from jgw import basins, datasets, embedding, nn, parallel, plot, series, spectral, wavelets
    from jgw.series.imputer import Imputer, impute

__all__ = [
    "Imputer",
    "basins",
    "datasets",
    "embedding",
    "graph",
    "impute",
    "load",
    "nn",
    "parallel",
    "plot",
    "save",
    "series",
    "spectral",
    "wavelets",
]


def __getattr__(name: str) -> Any:
    """Import a subpackage on first use, which keeps ``import jgw`` quick."""
    if name in ("Imputer", "impute"):
        return getattr(importlib.import_module("jgw.series.imputer"), name)
    if name in __all__:
        return importlib.import_module(f"jgw.{name}")
    raise AttributeError(f"module 'jgw' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
