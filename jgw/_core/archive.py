"""Saved files: one ``.npz`` of arrays with a JSON header, and never a pickle.

A dataclass or named tuple is saved under a tag such as ``"graph.Graph"``, as its fields, or as
what its ``to_saved`` returns. The caller says which tags there are, and what builds each.
"""

import dataclasses
import json
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from jgw._core import sparse
from jgw._core.checks import public_name
from jgw._core.types import Arrays

__all__ = ["FORMAT_VERSION", "read", "write"]

FORMAT_VERSION = 2

# What a flipped byte makes zipfile, NumPy or json raise: a bad offset, flag, codec or header.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    AttributeError,
    TypeError,
    ValueError,
)

Builders = Callable[[str, int], Callable | None]
"""What builds the type of a tag from the fields that a format version saved; None if unknown."""


def write(path: str | os.PathLike, content: object, builders: Builders) -> None:
    """Write under another name and then rename, so that a crash leaves the old file whole."""
    path = Path(path).expanduser().resolve()
    arrays: dict[str, Any] = {}
    encoded = _encode(content, arrays, builders)
    header = json.dumps({"format": "jgw", "version": FORMAT_VERSION, "content": encoded})
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def read(path: str | os.PathLike, builders: Builders) -> Arrays:
    """What `write` wrote, in this format version or an earlier one."""
    with Path(path).expanduser().open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip():  # NumPy may stop short of a member's checksum
                raise ValueError("wrong checksum")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != "jgw":
                raise ValueError("foreign header")
            if (version := header["version"]) <= FORMAT_VERSION:
                return _decode(header["content"], arrays, lambda tag: builders(tag, version))
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is truncated, damaged or not written by jgw.save ({error!r})."
            ) from error
    raise ValueError(
        f"{path} has format version {version}, newer than the {FORMAT_VERSION} that "
        "this jgw reads; upgrade jgw."
    )


def _encode(value: Arrays, arrays: dict[str, Any], builders: Builders) -> object:
    """``value`` as JSON: a scalar, or ``[tag, content]``. Its arrays go into ``arrays``."""

    def encode(item: object) -> object:
        return _encode(item, arrays, builders)

    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return ["key", encode((jax.random.key_data(value), str(jax.random.key_impl(value))))]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return ["objects", encode((value.ravel().tolist(), value.shape))]
    if isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biufcSUMm":
        name = f"array_{len(arrays)}"
        arrays[name] = (
            np.ma.filled(value.astype(float), np.nan)
            if np.ma.is_masked(value)
            else np.asarray(value)
        )
        return ["device" if isinstance(value, jax.Array) else "host", name]
    if isinstance(value, sparse.Matrix) and value.rows.ndim > 1:
        parts = zip(value.rows, value.columns, value.weights, strict=True)
        return ["sweep", [encode(sparse.Matrix(*part, value.shape)) for part in parts]]
    if isinstance(value, sparse.Matrix):
        return ["matrix", encode(value.to_scipy())]
    if sp.issparse(value):
        csr = sp.csr_array(value)
        return ["csr", encode((csr.data, csr.indices, csr.indptr, csr.shape))]
    if builders(tag := public_name(type(value)).partition("jgw.")[2], FORMAT_VERSION):
        return [tag, {key: encode(item) for key, item in _fields(value).items()}]
    if isinstance(value, Mapping):
        return ["dict", [encode(item) for item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [encode(item) for item in value]]
    raise TypeError(
        f"cannot save a {type(value).__name__}; jgw.save takes graphs, problems, models, results, "
        "arrays of numbers, strings and numbers, and dicts, lists and tuples of those. Turn "
        "labels and classes of other kinds into strings, and pickle an Imputer."
    )


def _fields(value: Arrays) -> dict[str, object]:
    if hasattr(value, "to_saved"):
        return value.to_saved()
    if hasattr(value, "_asdict"):
        return value._asdict()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _decode(node: object, arrays: dict[str, np.ndarray], builder: Callable) -> Arrays:
    def decode(item: object) -> Arrays:
        return _decode(item, arrays, builder)

    if not isinstance(node, list):
        return node
    tag, content = node
    match tag:
        case "host":
            return arrays[content]
        case "device":
            return jax.device_put(arrays[content])
        case "matrix":
            return sparse.matrix(decode(content))
        case "key":
            bits, kind = decode(content)
            return jax.random.wrap_key_data(bits, impl=kind)
        case "objects":
            flat, shape = decode(content)
            return np.fromiter(flat, object).reshape(shape)
        case "sweep":
            return jax.tree.map(lambda *parts: jax.numpy.stack(parts), *map(decode, content))
        case "csr":
            *parts, shape = decode(content)
            matrix = sp.csr_array(tuple(parts), shape=shape)
            matrix.check_format()
            return matrix
        case "dict":
            return dict(map(decode, content))
        case "list":
            return list(map(decode, content))
        case "tuple":
            return tuple(map(decode, content))
    build = getattr(kind := builder(tag), "from_saved", kind)
    return build(**{key: decode(item) for key, item in content.items()})
