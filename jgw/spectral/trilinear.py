"""Polynomials of a matrix whose order is traced, with derivatives of every mode and degree.

Reverse mode cannot pass through a loop of traced length, and need not. The form
``Σ_jk c_jk ⟨y_j, T_k(a) x⟩`` is linear in each of ``c``, ``x`` and ``y``. Given two of them, its
gradient in the third is a recurrence: `split` for ``y``, `merge` for ``x`` and `moments` for ``c``.
So one primitive computes any of the three, and its derivatives and transposes are itself.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from jgw._core import platforms, sparse
from jgw._core.blocks import along_vertices
from jgw.spectral import recurrences
from jgw.spectral.series import MAX_ORDER

__all__ = ["merge", "split"]

# The shapes are (n_bands, MAX_ORDER + 1), (..., 1, n) and (..., n_bands, n).
ROLES = "cxy"


def split(a: sparse.Matrix, c: jax.Array, orders: jax.Array, x: jax.Array) -> jax.Array:
    """``y_j = p_j(a) x``. ``orders`` holds the order, and that of derivatives in ``c``."""
    return _bind(_alike(c=c, x=x), orders, *jax.tree.leaves(a))


def merge(a: sparse.Matrix, c: jax.Array, orders: jax.Array, y: jax.Array) -> jax.Array:
    """``x = Σ_j p_j(a) y_j``, the transpose of `split`."""
    return _bind(_alike(c=c, y=y), orders, *jax.tree.leaves(a))


def _alike(**given: jax.Array) -> dict[str, jax.Array]:
    """Inside a `shard_map`, let each vary as the other does, so that gradients are summed."""
    zero = sum(jnp.zeros_like(array, shape=()) for array in given.values())
    return {role: array + zero for role, array in given.items()}


def _bind(given: dict[str, jax.Array], *fixed: jax.Array) -> jax.Array:
    roles = "".join(sorted(given))
    return _primitive.bind(*(given[role] for role in roles), *fixed, roles=roles)


def _shape(first: tuple[int, ...], second: tuple[int, ...], roles: str) -> tuple[int, ...]:
    if roles == "xy":
        return second[-2], MAX_ORDER + 1
    return *second[:-2], first[0] if roles == "cx" else 1, second[-1]


@partial(jax.jit, static_argnames="roles")
def _evaluate(
    first: jax.Array, second: jax.Array, orders: jax.Array, *leaves: jax.Array, roles: str
) -> jax.Array:
    *batch, n_in, n = second.shape
    rows, columns, weights = leaves
    a, shape = (
        sparse.Matrix(rows, columns, weights, (n, n)),
        _shape(first.shape, second.shape, roles),
    )
    n_out = shape[-2] * shape[-1]
    if roles == "xy":
        stacked = jnp.concatenate([first, second], axis=-2).reshape(-1, (1 + n_in) * n)
        operands = a, jnp.arange(MAX_ORDER + 1), orders[0]
        each = along_vertices(recurrences.moments, operands, stacked, n_out=n_out)
        return each.sum(axis=0).reshape(shape)
    kernel = recurrences.split if roles == "cx" else recurrences.merge
    flat = second.reshape(*batch, n_in * n)
    return along_vertices(kernel, (a, first, orders[0]), flat, n_out=n_out).reshape(shape)


def _jvp(primals: tuple, tangents: tuple, *, roles: str) -> tuple[jax.Array, jax.Array]:
    first, second, orders, *leaves = primals
    if any(type(tangent) is not ad.Zero for tangent in tangents[3:]):
        raise TypeError(
            "a Chebyshev domain that chooses its order has no derivative in its matrix; close "
            "over the domain or apply jax.lax.stop_gradient to it, or pass chebyshev an order."
        )
    bind, parts = partial(_primitive.bind, roles=roles), []
    if type(tangents[0]) is not ad.Zero:
        longer = orders if roles == "xy" else orders.at[0].set(orders[1])
        parts.append(bind(tangents[0], second, longer, *leaves))
    if type(tangents[1]) is not ad.Zero:
        parts.append(bind(first, tangents[1], orders, *leaves))
    return bind(*primals), sum(parts[1:], parts[0])


def _transpose(cotangent: jax.Array, *args: jax.Array, roles: str) -> list:
    (output,) = set(ROLES) - set(roles)
    known = int(ad.is_undefined_primal(args[0]))
    given = {output: ad.instantiate_zeros(cotangent), roles[known]: args[known]}
    return [_bind(given, *args[2:]) if i == 1 - known else None for i in range(len(args))]


def _batch(args: tuple, axes: tuple, *, roles: str) -> tuple[jax.Array, int]:
    batched = {i: jnp.moveaxis(args[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}

    def bind(values: dict[int, jax.Array]) -> jax.Array:
        return _primitive.bind(*(values.get(i, arg) for i, arg in enumerate(args)), roles=roles)

    # Signals join one batch. The members of a sweep take turns, each at its own order.
    joined = list(batched) == [1] and roles != "xy"
    return (bind(batched) if joined else jax.lax.map(bind, batched)), 0


_primitive = Primitive("chebyshev_form")
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(
    lambda first, second, *_, roles: second.update(shape=_shape(first.shape, second.shape, roles))
)
platforms.lower_by_platform(_primitive, _evaluate)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
