"""Saved files: one ``.npz`` of arrays with a JSON header, and never a pickle."""

import dataclasses
import importlib
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from jgw import sparse
from jgw.checks import as_numpy

__all__ = ["load", "save"]

FORMAT_VERSION = 1

# A dataclass or named tuple that one of these packages exports is saved under its public name,
# as its fields, unless it defines `to_saved` and the class method `from_saved`. Renaming such a
# type or field changes the format.
PACKAGES = ("graph", "wavelets", "spectral", "nn", "embedding", "basins")


def save(path: str | os.PathLike, model: Any) -> None:
    """Save a graph, a model or an array, or dicts, lists and tuples of them, to exactly ``path``.

    The file is written under another name and then renamed, so a crash leaves the old one whole.
    """
    path = Path(path).expanduser().resolve()
    arrays: dict[str, Any] = {}
    header = {"format": "jgw", "version": FORMAT_VERSION, "content": _encode(model, arrays)}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def load(path: str | os.PathLike) -> Any:
    """Read back what `save` wrote."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != "jgw":
                raise ValueError("foreign header")
            if header["version"] <= FORMAT_VERSION:
                return _decode(header["content"], arrays)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not written by jgw.save ({error!r})."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, newer than the {FORMAT_VERSION} that "
        "this jgw reads; upgrade jgw."
    )


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """``value`` as JSON: a scalar, or ``[tag, content]``. Its arrays go into ``arrays``."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biufcSUM":
        name = f"array_{len(arrays)}"
        arrays[name] = as_numpy(value)
        return ["device" if isinstance(value, jax.Array) else "host", name]
    if isinstance(value, sparse.Matrix):
        return ["matrix", _encode(value.to_scipy(), arrays)]
    if sp.issparse(value):
        csr = sp.csr_array(value)
        return ["csr", _encode((csr.data, csr.indices, csr.indptr, csr.shape), arrays)]
    root, package, *_ = *type(value).__module__.split("."), ""
    if root == "jgw" and _saved_type(tag := f"{package}.{type(value).__name__}"):
        return [tag, {key: _encode(item, arrays) for key, item in _fields(value).items()}]
    if isinstance(value, Mapping):
        return ["dict", [_encode(item, arrays) for item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [_encode(item, arrays) for item in value]]
    raise TypeError(
        f"cannot save a {type(value).__name__}; jgw.save takes graphs, models, arrays of numbers, "
        "strings and numbers, and dicts, lists and tuples of those."
    )


def _saved_type(tag: str) -> Any:
    """The public type called ``tag``, such as ``"graph.Graph"``, or None."""
    package, _, name = tag.partition(".")
    if package not in PACKAGES:
        return None
    module = importlib.import_module(f"jgw.{package}")
    kind = getattr(module, name) if name in module.__all__ else None
    return kind if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") else None


def _fields(value: Any) -> dict[str, Any]:
    if hasattr(value, "to_saved"):
        return value.to_saved()
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(node, list):
        return node
    tag, content = node
    match tag:
        case "host":
            return arrays[content]
        case "device":
            return jax.device_put(arrays[content])
        case "matrix":
            return sparse.matrix(_decode(content, arrays))
        case "csr":
            *parts, shape = _decode(content, arrays)
            matrix = sp.csr_array(tuple(parts), shape=shape)
            matrix.check_format()
            return matrix
        case "dict" | "list" | "tuple":
            container: Any = {"dict": dict, "list": list, "tuple": tuple}[tag]
            return container(_decode(item, arrays) for item in content)
    kind = _saved_type(tag)
    fields = {key: _decode(item, arrays) for key, item in content.items()}
    return getattr(kind, "from_saved", kind)(**fields)
