"""Learning on graph signals in JAX.

Signals have shape ``(..., n_vertices)``. Builders and every ``fit`` run on the host and return
pytrees; functions of the form ``f(model, array, ...)`` work under ``jit``, ``vmap`` and ``grad``.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from jgw import graph
from jgw.io import load, save

if TYPE_CHECKING:
    from jgw import basins, datasets, embedding, nn, parallel, plot, spectral, wavelets

__all__ = [
    "basins",
    "datasets",
    "embedding",
    "graph",
    "load",
    "nn",
    "parallel",
    "plot",
    "save",
    "spectral",
    "wavelets",
]


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage on first use, which keeps ``import jgw`` quick."""
    if name in __all__:
        return importlib.import_module(f"jgw.{name}")
    raise AttributeError(f"module 'jgw' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
