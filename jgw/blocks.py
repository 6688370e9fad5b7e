"""The bridge from the users' layout, ``(..., n_vertices)``, to the one that is fast.

Sparse kernels want the vertex axis first and a cache-sized block of signals contiguous behind
it. `along_vertices` arranges that. It is a JAX primitive so that a user's ``vmap`` joins the same
blocks instead of vectorising a one-signal kernel, which is some thirty times slower.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

__all__ = ["along_vertices", "map_blocks"]

Kernel = Callable[[Any, jax.Array], jax.Array]


def along_vertices(
    kernel: Kernel,
    operands: Any,
    signal: jax.Array,
    *,
    n_out: int | None = None,
    adjoint: Kernel | None = None,
) -> jax.Array:
    """Apply a linear map to the last axis, ``(..., n) -> (..., n_out)``. Call it under ``jit``.

    Args:
        kernel: a module-level function ``kernel(operands, x)`` that maps each column of ``x``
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


def map_blocks(function: Callable[..., Any], size: int, *arrays: jax.Array) -> Any:
    """Apply a batched function to ``size`` rows at a time on a CPU, and to all at once elsewhere.

    The last block overlaps its neighbour rather than being padded, so nothing is copied and the
    function is compiled once.
    """
    total = len(arrays[0])
    if total <= size:
        return function(*arrays)
    n_blocks = -(-total // size)
    size = -(-total // n_blocks)

    def in_blocks(*arrays: jax.Array) -> Any:
        def step(index: jax.Array, out: Any) -> Any:
            start = jnp.minimum(index * size, total - size)
            part = function(*(jax.lax.dynamic_slice_in_dim(a, start, size) for a in arrays))
            put = partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
            return jax.tree.map(put, out, part)

        # Unlike `zeros`, `zeros_like` inherits how its input varies inside a `shard_map`.
        shapes = jax.eval_shape(function, *arrays)
        out = jax.tree.map(lambda s: jnp.zeros_like(arrays[0], s.dtype, s.shape), shapes)
        return jax.lax.fori_loop(0, n_blocks, step, out)

    return jax.lax.platform_dependent(*arrays, cpu=in_blocks, default=function)


@dataclass(frozen=True)
class _Map:
    kernel: Kernel
    adjoint: Kernel
    structure: Any
    n_out: int


@dataclass(frozen=True)
class _Transposed:
    kernel: Kernel
    n_in: int

    def __call__(self, operands: Any, y: jax.Array) -> jax.Array:
        zero = jnp.zeros_like(y, shape=(self.n_in, y.shape[1]))
        return jax.vjp(partial(self.kernel, operands), zero)[1](y)[0]


@partial(jax.jit, static_argnames="spec")
def _evaluate(signal: jax.Array, *leaves: jax.Array, spec: _Map) -> jax.Array:
    shape = (*signal.shape[:-1], spec.n_out)
    if signal.size == 0:
        return jnp.zeros_like(signal, shape=shape)
    operands = jax.tree.unflatten(spec.structure, leaves)
    n = signal.shape[-1]
    block = 128 if n < 2**13 else 64 if n < 2**15 else 32
    out = map_blocks(lambda x: spec.kernel(operands, x.T).T, block, signal.reshape(-1, n))
    return out.reshape(shape)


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


def _transpose(cotangent: Any, signal: Any, *leaves: jax.Array, spec: _Map) -> list:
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
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
