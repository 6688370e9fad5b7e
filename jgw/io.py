"""Saving and loading. ``docs/files.md`` gives the format."""

import dataclasses
import importlib
import os
from collections.abc import Callable
from typing import Any

import jax

from jgw._core import archive

__all__ = ["load", "save"]

# The dataclasses and named tuples that these packages export can be saved. Renaming such a type
# or one of its fields changes the format, and needs a new version and a migration.
PACKAGES = ("graph", "wavelets", "series", "spectral", "nn", "embedding", "basins")


def save(path: str | os.PathLike, model: object) -> None:
    """Save a graph, problem, model, result or array, or dicts, lists and tuples of them.

    The file goes to exactly ``path``. It is written under another name and then renamed, so a
    crash leaves the old one whole.
    """
    archive.write(path, model, _builder)


def load(path: str | os.PathLike) -> Any:
    """Read back what `save` wrote, in any release. A damaged file is a ``ValueError``."""
    return archive.read(path, _builder)


def _builder(tag: str, version: int) -> Callable | None:
    package, _, name = tag.partition(".")
    if package not in PACKAGES:
        return None
    module = importlib.import_module(f"jgw.{package}")
    kind: Any = getattr(module, name) if name in module.__all__ else None
    if not dataclasses.is_dataclass(kind) and not hasattr(kind, "_fields"):
        return None
    return _MIGRATIONS.get((tag, version), kind)


def _wavelets_from_version_1(**fields: Any) -> object:
    """Version 1 held the tree's and the links' fields side by side, and fewer statistics."""
    from jgw.wavelets import Links, Statistics, Tree, Wavelets
    from jgw.wavelets.learning.statistics import from_moments

    tree = Tree(*map(fields.pop, ("vertex", "parent", "volume", "component", "sizes")))
    links = Links(fields.pop("detail"), fields.pop("region"))
    saved = fields.pop("statistics")
    statistics = Statistics(**dict.fromkeys(Statistics._fields) | saved)
    w = Wavelets.from_saved(tree=tree, links=links, statistics=statistics, **fields)
    complete = from_moments
    for _ in w.sweep_shape:
        complete = jax.vmap(complete)
    return w.replace(statistics=complete(w))


# Each builds today's type from its fields as an earlier version saved them.
_MIGRATIONS: dict[tuple[str, int], Callable] = {("wavelets.Wavelets", 1): _wavelets_from_version_1}
