"""Polynomials of a symmetric matrix, with derivatives of every mode and degree.

Reverse mode cannot pass through a loop of traced length, and would store every term of a fixed
one. It need do neither. The form ``Σ_jk c_jk ⟨y_j, T_k(a) x⟩`` is linear in each of ``c``, ``x``
and ``y``, and each derivative in ``a`` adds a *change* of ``a`` in which it is linear too. Given
all but one of those, its gradient in that one is a recurrence. So one primitive computes any of
them, and its derivatives and transposes are itself. Changes of ``a`` must be symmetric.

Its operands go by their roles:

- ``c``, ``(n_bands, n_terms)``. Without it each term is a band.
- ``x``, ``(..., 1, n)``, and ``y``, ``(..., n_bands, n)``.
- ``rows``, ``columns`` and ``weights`` of ``a``, and each ``change`` of its weights.
- ``orders``, ``steep`` and ``steep_order``, where a `Series` has them.
"""

from collections.abc import Callable, Iterable
from functools import partial

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from jgw._core import platforms, sparse
from jgw._core.blocks import along_vertices, sum_over_signals
from jgw._core.sharding import alike
from jgw._core.types import Arrays
from jgw.spectral import recurrences
from jgw.spectral.series import Series

__all__ = ["merge", "split", "terms"]

Operands = list[tuple[str, Arrays]]

MOVING = ("c", "x", "y", "weights", "change")  # the rest are whole numbers, or change no value
SERIES = {"c", "orders", "steep", "steep_order"}


def split(a: sparse.Matrix, series: Series, x: jax.Array) -> jax.Array:
    """``y_j = p_j(a) x``."""
    return _start(a, series, ("x", x), "y", series.coefficients.shape[-1])


def merge(a: sparse.Matrix, series: Series, y: jax.Array) -> jax.Array:
    """``x = Σ_j p_j(a) y_j``, the transpose of `split`."""
    return _start(a, series, ("y", y), "x", series.coefficients.shape[-1])


def terms(a: sparse.Matrix, n_terms: int, x: jax.Array) -> jax.Array:
    """``y_k = T_k(a) x``."""
    return _start(a, None, ("x", x), "y", n_terms)


def _start(
    a: sparse.Matrix, series: Series | None, signal: tuple, wanted: str, n_terms: int
) -> jax.Array:
    given: dict[str, Arrays] = dict([signal], rows=a.rows, columns=a.columns)
    floats: dict[str, Arrays] = {"weights": a.weights}
    if series is not None:
        floats |= {"c": series.coefficients, "steep": series.steep}
        given |= {"orders": series.orders, "steep_order": series.steep_order}
    given |= jax.tree.map(lambda array: jnp.atleast_2d(array).astype(signal[1].dtype), floats)
    # Inside a `shard_map` each must vary as the others do, so that gradients are summed.
    return _bind(((r, v) for r, v in alike(given).items() if v is not None), wanted, n_terms)


def _bind(operands: Iterable[tuple[str, Arrays]], wanted: str, n_terms: int) -> jax.Array:
    roles, values = zip(*operands, strict=True)
    return _primitive.bind(*values, roles=roles, wanted=wanted, n_terms=n_terms)


def _result(*args: Arrays, roles: tuple, wanted: str, n_terms: int) -> Arrays:
    given = dict(zip(roles, args, strict=True))
    if wanted == "change":
        return given["weights"]
    if wanted == "c":
        return given["weights"].update(shape=(given["y"].shape[-2], n_terms))
    signal = given["y" if wanted == "x" else "x"]
    n_bands = 1 if wanted == "x" else given["c"].shape[0] if "c" in given else n_terms
    return signal.update(shape=(*signal.shape[:-2], n_bands, signal.shape[-1]))


@partial(jax.jit, static_argnames=("roles", "wanted", "n_terms"))
def _evaluate(*args: jax.Array, roles: tuple, wanted: str, n_terms: int) -> jax.Array:
    given = dict(zip(roles, args, strict=True))
    function: Callable = partial(_gradient, given, wanted, n_terms)
    for role, change in zip(roles, args, strict=True):
        if role == "change":
            function = partial(_along, function, change)
    return function(given["weights"])


def _along(function: Callable, change: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.jvp(function, (weights,), (change,))[1]


def _gradient(given: dict, wanted: str, n_terms: int, weights: jax.Array) -> jax.Array:
    """The form's gradient in ``wanted``, at the matrix of these weights."""
    signals = [given[role] for role in "xy" if role in given]
    *batch, _, n = signals[0].shape
    stacked = jnp.concatenate(signals, axis=-2)
    flat = stacked.reshape(*batch, stacked.shape[-2] * n)
    a, c = sparse.Matrix(given["rows"], given["columns"], weights, (n, n)), given.get("c")
    order = given["orders"][0] if "orders" in given else None
    if wanted == "change":
        return sum_over_signals(recurrences.in_entries, (a, c, order), flat, weights)
    if wanted == "c":
        c = jnp.zeros_like(flat, shape=(given["y"].shape[-2], n_terms))
        return sum_over_signals(recurrences.moments, (a, c, order), flat, c)
    if wanted == "x":
        return along_vertices(recurrences.merge, (a, c, order), flat, n_out=n)[..., None, :]
    if c is None:
        out = along_vertices(recurrences.terms, (a, jnp.arange(n_terms)), flat, n_out=n_terms * n)
    else:
        out = along_vertices(recurrences.split, (a, c, order), flat, n_out=len(c) * n)
    return out.reshape(*batch, out.shape[-1] // n, n)


def _jvp(primals: tuple, tangents: tuple, *, roles: tuple, wanted: str, n_terms: int) -> tuple:
    operands, parts = list(zip(roles, primals, strict=True)), []
    for i, (role, tangent) in enumerate(zip(roles, tangents, strict=True)):
        if type(tangent) is ad.Zero or role not in MOVING:
            continue
        if role == "weights":
            moved = [*_for_matrix(operands), ("change", tangent)]
        else:
            moved = [*operands[:i], (role, tangent), *operands[i + 1 :]]
        parts.append(_bind(_for_series(moved) if role == "c" else moved, wanted, n_terms))
    out = _bind(operands, wanted, n_terms)
    return out, sum(parts[1:], parts[0]) if parts else jnp.zeros_like(out)


def _for_matrix(operands: Operands) -> Operands:
    """The operands of a derivative in the matrix, which takes the steep series."""
    given, new = dict(operands), {}
    if "steep" in given:
        new["c"] = given["steep"]
    if "steep_order" in given:
        new["orders"] = jnp.maximum(given["orders"], given["steep_order"])
    return [(role, new.get(role, value)) for role, value in operands if role != "steep"]


def _for_series(operands: Operands) -> Operands:
    """The operands of a derivative in the coefficients, which takes the second order."""
    return [
        (role, value.at[0].set(value[1]) if role == "orders" else value)
        for role, value in operands
        if role != "steep"
    ]


def _transpose(cotangent: Arrays, *args: Arrays, roles: tuple, wanted: str, n_terms: int) -> list:
    i = next(i for i, arg in enumerate(args) if ad.is_undefined_primal(arg))
    operands = list(zip(roles, args, strict=True))
    operands[i] = wanted, ad.instantiate_zeros(cotangent)
    return [_bind(operands, roles[i], n_terms) if j == i else None for j in range(len(args))]


def _batch(args: tuple, axes: tuple, **params: Arrays) -> tuple[jax.Array, int]:
    batched = {i: jnp.moveaxis(args[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}

    def bind(values: dict[int, jax.Array]) -> jax.Array:
        return _primitive.bind(*(values.get(i, arg) for i, arg in enumerate(args)), **params)

    roles = {params["roles"][i] for i in batched}
    if params["wanted"] == "y" and "c" in roles and roles <= SERIES:
        return _as_bands(args, batched, **params)
    # Signals join one batch. The members of any other sweep take turns, each at its own order.
    joined = {params["wanted"], *roles} == {"x", "y"}
    return (bind(batched) if joined else jax.lax.map(bind, batched)), 0


def _as_bands(
    args: tuple, batched: dict[int, jax.Array], *, roles: tuple, wanted: str, n_terms: int
) -> tuple[jax.Array, int]:
    """A sweep over polynomials as one bank, which shares the recurrence up to the highest order."""
    size = len(batched[roles.index("c")])

    def joined(i: int, role: str) -> jax.Array:
        if role in ("c", "steep"):
            return jax.lax.collapse(batched.get(i, jax.lax.broadcast(args[i], [size])), 0, 2)
        return batched[i].max(axis=0, initial=0) if i in batched else args[i]

    out = _bind(((role, joined(i, role)) for i, role in enumerate(roles)), wanted, n_terms)
    n_bands = batched[roles.index("c")].shape[1]
    return out.reshape(*out.shape[:-2], size, n_bands, out.shape[-1]), out.ndim - 2


_primitive = Primitive("chebyshev_form")
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_result)
platforms.lower_by_platform(_primitive, _evaluate)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
