"""Splitting a batch over a mesh of devices."""

from collections.abc import Callable
from functools import reduce
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgw._core.checks import is_traced
from jgw._core.types import Arrays

__all__ = ["alike", "shard", "spread", "total"]

T = TypeVar("T")


def shard(function: Callable[..., T], mesh: Mesh | None) -> Callable[..., T]:
    """Split ``function(*shared, batch)`` over a mesh, along the first axis of its last argument.

    Each device handles its rows alone, with no communication. The number of rows must be a
    multiple of the number of devices. Without a mesh it is ``function`` itself.

    >>> import jgw, numpy as np
    >>> analysis = shard(jgw.wavelets.analysis, jgw.parallel.mesh(jax.devices()[:1]))
    >>> analysis(jgw.wavelets.haar(jgw.graph.cycle(4)), np.ones((2, 4)))
    Array([[1., 0., 0., 0.],
           [1., 0., 0., 0.]], dtype=float32)
    """
    if mesh is None:
        return function
    return jax.jit(_split(function, mesh, PartitionSpec(mesh.axis_names)))


def total(function: Callable[..., T], mesh: Mesh | None) -> Callable[..., T]:
    """``function(*shared, batch)``, a sum over the rows of ``batch``, computed across a mesh.

    Its gradient in the shared arguments is summed too, which is data-parallel training. Without
    a mesh it is ``function`` itself.
    """
    if mesh is None:
        return function
    return _split(lambda *a: jax.lax.psum(function(*a), mesh.axis_names), mesh, PartitionSpec())


def spread(batch: T, mesh: Mesh | None) -> T:
    """``batch`` with its rows split over a mesh, for work under ``jit`` in which the rows meet."""
    if mesh is None:
        return batch
    rows = NamedSharding(Mesh(mesh.devices, mesh.axis_names), PartitionSpec(mesh.axis_names))
    return jax.lax.with_sharding_constraint(batch, rows)


def alike(tree: T) -> T:
    """``tree`` as it is, but inside a user's `jax.shard_map` each leaf varies as any other does.

    There a loop's carry must start with the type that it ends with.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    flags = [jnp.zeros_like(leaf, bool, ()) for leaf in jax.tree.leaves(tree) if is_traced(leaf)]
    flag = reduce(jnp.logical_or, flags, jnp.array(False))
    return jax.tree.map(lambda leaf: jnp.where(flag, leaf, leaf), tree)


def _split(function: Callable[..., T], mesh: Mesh, out: PartitionSpec) -> Callable[..., T]:
    def call(*args: Arrays) -> T:
        for leaf in jax.tree.leaves(args[-1]):
            if len(leaf) % mesh.size:
                raise ValueError(
                    f"{len(leaf)} rows cannot be split evenly over {mesh.size} devices; "
                    "pad or trim them to a multiple."
                )
        specs = (*[PartitionSpec()] * (len(args) - 1), PartitionSpec(mesh.axis_names))
        # `jax.make_mesh` has explicit axes, which demand that arguments are sharded already.
        if any(jax.typeof(leaf).sharding.mesh.explicit_axes for leaf in jax.tree.leaves(args)):
            over = mesh
            args = tuple(
                jax.sharding.reshard(arg, NamedSharding(mesh, spec))
                for arg, spec in zip(args, specs, strict=True)
            )
        else:
            over = Mesh(mesh.devices, mesh.axis_names)
        split = jax.shard_map(function, mesh=over, in_specs=specs, out_specs=out, check_vma=False)
        return split(*args)

    return call
