"""Arithmetic on rows that is the same on the host and under a JAX transformation."""

from functools import partial
from types import ModuleType

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw._core import sparse
from jgw._core.checks import is_traced
from jgw._core.types import Array

__all__ = ["divided", "einsum", "lengths", "numpy_for", "times"]

einsum = partial(jnp.einsum, precision="highest")


def numpy_for(*values: object) -> ModuleType:
    """NumPy, which compiles nothing for a new shape, unless one of ``values`` is traced."""
    return jnp if is_traced(values) else np


def times(a: Array | sp.csr_array, x: Array) -> Array:
    """``a @ x``, for a matrix ``a`` that may be SciPy's."""
    if not isinstance(a, sp.csr_array):
        return einsum("mn,nk->mk", a, x)
    if is_traced(x):
        return sparse.product(sparse.matrix(a), jnp.asarray(x))
    used = np.unique(a.indices)  # or SciPy would copy all of ``x`` into float64
    return a[:, used] @ np.asarray(x)[used]


def divided(rows: Array, by: Array) -> Array:
    """``rows / by``, where a row that is to be divided by zero is zero itself, and stays so."""
    return rows / numpy_for(by).where(by == 0, 1, by)


def lengths(rows: Array) -> Array:
    """``(..., 1)`` the length of each row, to divide it by: 1 for a row of zeros."""
    squares = (rows**2).sum(axis=-1, keepdims=True)
    return numpy_for(rows).where(squares == 0, 1, squares) ** 0.5
