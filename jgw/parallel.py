"""Several devices and hosts, on `jax.shard_map`."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec

__all__ = ["mesh", "shard", "sweep"]


def mesh(devices: Any = None) -> Mesh:
    """A one-axis mesh of ``devices``, by default those of all hosts."""
    return Mesh(jax.devices() if devices is None else devices, ("batch",))


def shard(function: Callable[..., Any], mesh: Mesh | None) -> Callable[..., Any]:
    """Split ``function(*shared, batch)`` over a mesh, along the first axis of its last argument.

    Each device handles its rows alone, with no communication. The number of rows must be a
    multiple of the number of devices. Without a mesh it is ``function`` itself.

    >>> import jgw, numpy as np
    >>> analysis = shard(jgw.wavelets.analysis, mesh(jax.devices()[:1]))
    >>> analysis(jgw.wavelets.haar(jgw.graph.cycle(4)), np.ones((2, 4)))
    Array([[1., 0., 0., 0.],
           [1., 0., 0., 0.]], dtype=float32)
    """
    if mesh is None:
        return function
    return jax.jit(_split(function, mesh, PartitionSpec(mesh.axis_names)))


def sweep(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """`jax.vmap` of ``function(*shared, setting)`` over its last argument, split over a mesh."""

    def vectorised(*args: Any) -> Any:
        return jax.vmap(lambda setting: function(*args[:-1], setting))(args[-1])

    return shard(vectorised, mesh)


def total(function: Callable[..., Any], mesh: Mesh | None) -> Callable[..., Any]:
    """``function(*shared, batch)``, a sum over the rows of ``batch``, computed across a mesh.

    Its gradient in the shared arguments is summed too, which is data-parallel training. Without
    a mesh it is ``function`` itself.
    """
    if mesh is None:
        return function
    return _split(lambda *a: jax.lax.psum(function(*a), mesh.axis_names), mesh, PartitionSpec())


def _split(function: Callable[..., Any], mesh: Mesh, out: PartitionSpec) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        for leaf in jax.tree.leaves(args[-1]):
            if len(leaf) % mesh.size:
                raise ValueError(
                    f"{len(leaf)} rows cannot be split evenly over {mesh.size} devices; "
                    "pad or trim them to a multiple."
                )
        specs = (*[PartitionSpec()] * (len(args) - 1), PartitionSpec(mesh.axis_names))
        split = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=out, check_vma=False)
        return split(*args)

    return call
