"""Several devices and hosts, on `jax.shard_map`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
from jax.sharding import Mesh

from jgw._core.sharding import shard
from jgw._core.types import Arrays

__all__ = ["mesh", "shard", "sweep"]

T = TypeVar("T")


def mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:  # type: ignore[valid-type]
    """A one-axis mesh of ``devices``, by default those of all hosts."""
    return Mesh(jax.devices() if devices is None else devices, ("batch",))


def sweep(function: Callable[..., T], mesh: Mesh) -> Callable[..., T]:
    """`jax.vmap` of ``function(*shared, setting)`` over its last argument, split over a mesh."""

    def vectorised(*args: Arrays) -> T:
        return jax.vmap(lambda setting: function(*args[:-1], setting))(args[-1])

    return shard(vectorised, mesh)
