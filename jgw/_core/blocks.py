"""The bridge from the users' layout, ``(..., n_vertices)``, to the one that is fast.

Sparse kernels want the vertex axis first and a cache-sized block of signals contiguous behind
it. `along_vertices` arranges that. It is a JAX primitive so that a user's ``vmap`` joins the same
blocks instead of vectorising a one-signal kernel, which is some thirty times slower.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from jgw._core import platforms
from jgw._core.types import Arrays

__all__ = [
    "accelerator_rows",
    "along_vertices",
    "anywhere",
    "block_size",
    "map_blocks",
    "row_by_row",
    "sum_over_signals",
    "transposed",
]

ACCELERATOR_ENTRIES = 2**26  # of a block's temporaries: 256 MB in float32, enough to fill a GPU

Kernel = Callable[[Arrays, jax.Array], jax.Array]
T = TypeVar("T")


def along_vertices(
    kernel: Kernel,
    operands: Arrays,
    signal: jax.Array,
    *,
    n_out: int | None = None,
    adjoint: Kernel | None = None,
) -> jax.Array:
    """Apply a linear map to the last axis, ``(..., n) -> (..., n_out)``. Call it under ``jit``.

    Args:
        kernel: a function ``kernel(operands, x)`` that maps each column of ``x``
            linearly, ``(n, block) -> (n_out, block)``, and keeps its dtype.
        operands: a pytree of arrays, in which the result is differentiable too.
        signal: ``(..., n)``.
        n_out: the length of the result's last axis, by default ``n``.
        adjoint: the transposed kernel, where it beats the one that autodiff derives.
    """
    leaves, structure = jax.tree.flatten(operands)
    n = signal.shape[-1]
    spec = _Map(kernel, adjoint or _Transposed(kernel, n), structure, n if n_out is None else n_out)
    return _primitive.bind(signal, *leaves, spec=spec)


def sum_over_signals(
    kernel: Kernel, operands: Arrays, signal: jax.Array, like: jax.Array
) -> jax.Array:
    """The sum of ``kernel(operands, x)`` over blocks ``(n, block)`` of signals ``(..., n)``.

    The kernel sums over its columns, to which zeros add nothing, and gives an array ``like``.
    """
    n = signal.shape[-1]
    rows, size = signal.reshape(-1, n), block_size(n)

    def in_blocks(size: int, rows: jax.Array) -> jax.Array:
        n_blocks = -(-len(rows) // size)
        if n_blocks == 1:
            return kernel(operands, rows.T)
        blocks = jnp.pad(rows, ((0, -len(rows) % n_blocks), (0, 0))).reshape(n_blocks, -1, n)
        return jax.lax.scan(
            lambda total, x: (total + kernel(operands, x.T), None), jnp.zeros_like(like), blocks
        )[0]

    if signal.size == 0:
        return jnp.zeros_like(like)
    work = n + max(leaf.size for leaf in jax.tree.leaves(operands))
    return platforms.choose(
        rows,
        cpu=partial(in_blocks, size),
        accelerator=partial(in_blocks, accelerator_rows(size, work)),
    )


def map_blocks(function: Callable[..., T], *arrays: jax.Array, size: int, work: int) -> T:
    """Apply a batched function to a block of rows at a time, so that its memory is bounded.

    Args:
        function: maps arrays with any number of rows to a pytree with as many.
        *arrays: its arguments.
        size: the rows in a block on a CPU, which its cache should hold.
        work: the entries of the function's temporaries for each row. An accelerator, which pays
            for each launch, takes as many rows as `ACCELERATOR_ENTRIES` allows.
    """
    if len(arrays[0]) <= size:
        return function(*arrays)
    return platforms.choose(
        *arrays,
        cpu=partial(_in_blocks, function, size),
        accelerator=partial(_in_blocks, function, accelerator_rows(size, work)),
    )


def row_by_row(function: Callable[..., T], shared: Arrays, *rows: jax.Array) -> T:
    """``function(shared, *rows)``, which treats each row alone, so that `jax.vmap` adds rows.

    It has no derivative.
    """

    @jax.custom_batching.custom_vmap
    def call(shared: Arrays, rows: tuple) -> T:
        return platforms.late(function, shared, *rows)

    @call.def_vmap
    def batch(size: int, mapped: list, shared: Arrays, rows: tuple) -> tuple[T, Arrays]:
        if any(jax.tree.leaves(mapped[0])):  # a sweep over models
            out = jax.lax.map(
                lambda i: call(
                    *jax.tree.map(lambda a, m: a[i] if m else a, [shared, rows], mapped)
                ),
                jnp.arange(size),
            )
        else:
            rows = jax.tree.map(
                lambda a, m: a if m else jax.lax.broadcast(a, [size]), rows, mapped[1]
            )
            out = call(shared, tuple(jax.lax.collapse(a, 0, 2) for a in rows))
            out = jax.tree.map(lambda a: a.reshape(*rows[0].shape[:2], *a.shape[1:]), out)
        return out, jax.tree.map(lambda _: True, out)

    return call(shared, rows)


@jax.custom_batching.custom_vmap
def anywhere(flags: jax.Array) -> jax.Array:
    """Whether any flag is set, in any member of a `jax.vmap` too: the test of a loop or a branch.

    On a test that differs between members, JAX would run both branches, with a copy of the model
    for each member.
    """
    return flags.any()


anywhere.def_vmap(lambda size, mapped, flags: (anywhere(flags), False))


def block_size(n_vertices: int) -> int:
    """The signals that a CPU's sparse kernels take at a time: the fastest, as measured."""
    return 128 if n_vertices < 2**13 else 64 if n_vertices < 2**15 else 32


def accelerator_rows(size: int, work: int) -> int:
    """The rows in a block on an accelerator, for the arguments of `map_blocks`."""
    return max(size, ACCELERATOR_ENTRIES // work)


def transposed(kernel: Kernel, operands: Arrays, y: jax.Array, n_in: int) -> jax.Array:
    """The transpose of a kernel that takes ``n_in`` rows, applied to ``y``, by autodiff."""
    zero = jnp.zeros_like(y, shape=(n_in, y.shape[1]))
    return jax.vjp(partial(kernel, operands), zero)[1](y)[0]


def _in_blocks(function: Callable[..., T], size: int, *arrays: jax.Array) -> T:
    """The last block overlaps its neighbour, so nothing is padded and one shape is compiled."""
    chex.assert_equal_shape_prefix(arrays, 1)
    total = len(arrays[0])
    if total <= size:
        return function(*arrays)
    n_blocks = -(-total // size)
    size = -(-total // n_blocks)
    function = jax.jit(function, inline=True)  # traced once, for its shapes and for the loop

    def step(index: jax.Array, out: T) -> T:
        start = jnp.minimum(index * size, total - size)
        part = function(*(jax.lax.dynamic_slice_in_dim(a, start, size) for a in arrays))
        put = partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(put, out, part)

    def room(part: jax.ShapeDtypeStruct) -> jax.Array:
        # Unlike `zeros`, `zeros_like` inherits how its input varies inside a `shard_map`.
        return jnp.zeros_like(arrays[0], part.dtype, (total, *part.shape[1:]))

    parts = jax.eval_shape(function, *(a[:size] for a in arrays))
    return jax.lax.fori_loop(0, n_blocks, step, jax.tree.map(room, parts))


@dataclass(frozen=True)
class _Map:
    kernel: Kernel
    adjoint: Kernel
    structure: jax.tree_util.PyTreeDef
    n_out: int


@dataclass(frozen=True)
class _Transposed:
    kernel: Kernel
    n_in: int

    def __call__(self, operands: Arrays, y: jax.Array) -> jax.Array:
        return transposed(self.kernel, operands, y, self.n_in)


@partial(jax.jit, static_argnames="spec")
def _evaluate(signal: jax.Array, *leaves: jax.Array, spec: _Map) -> jax.Array:
    shape = (*signal.shape[:-1], spec.n_out)
    if signal.size == 0:
        return jnp.zeros_like(signal, shape=shape)
    operands = jax.tree.unflatten(spec.structure, leaves)
    n = signal.shape[-1]
    out = map_blocks(
        lambda x: _by_rows(spec.kernel(operands, _by_rows(x.T))).T,
        signal.reshape(-1, n),
        size=block_size(n),
        work=n + spec.n_out + max(leaf.size for leaf in leaves),  # a product gathers its entries
    )
    return out.reshape(shape)


def _by_rows(x: jax.Array) -> jax.Array:
    """``x``, with each row contiguous. On a GPU, XLA would carry the users' layout through."""

    def pinned(x: jax.Array) -> jax.Array:
        return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)

    return platforms.choose(x, cpu=lambda x: x, accelerator=pinned)


def _jvp(primals: tuple, tangents: tuple, *, spec: _Map) -> tuple[jax.Array, jax.Array]:
    signal, *leaves = primals
    moving = [i for i, tangent in enumerate(tangents) if i and type(tangent) is not ad.Zero]
    if not moving:
        bind = partial(_primitive.bind, spec=spec)
        return bind(signal, *leaves), bind(ad.instantiate_zeros(tangents[0]), *leaves)
    if type(tangents[0]) is not ad.Zero:
        moving.append(0)

    def of_moving(values: dict[int, jax.Array]) -> jax.Array:
        return _evaluate(*(values.get(i, primal) for i, primal in enumerate(primals)), spec=spec)

    return jax.jvp(
        of_moving, ({i: primals[i] for i in moving},), ({i: tangents[i] for i in moving},)
    )


def _transpose(
    cotangent: jax.Array, signal: ad.UndefinedPrimal, *leaves: jax.Array, spec: _Map
) -> list:
    back = _Map(spec.adjoint, spec.kernel, spec.structure, signal.aval.shape[-1])
    cotangent = _primitive.bind(ad.instantiate_zeros(cotangent), *leaves, spec=back)
    return [cotangent] + [None] * len(leaves)


def _batch(args: tuple, axes: tuple, *, spec: _Map) -> tuple[jax.Array, int]:
    batched = {i: jnp.moveaxis(args[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}

    def bind(values: dict[int, jax.Array]) -> jax.Array:
        return _primitive.bind(*(values.get(i, arg) for i, arg in enumerate(args)), spec=spec)

    # Batched operands, as in a sweep over models, run faster one after another than vectorised.
    return (bind(batched) if list(batched) == [0] else jax.lax.map(bind, batched)), 0


_primitive = Primitive("along_vertices")
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda x, *_, spec: x.update(shape=(*x.shape[:-1], spec.n_out)))
platforms.lower_by_platform(_primitive, _evaluate)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
