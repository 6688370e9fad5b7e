"""Names for the kinds of argument that recur."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
import numpy.typing as npt

__all__ = ["Array", "ArrayLike", "Arrays", "Data", "Labels", "Scalar"]

Array: TypeAlias = jax.Array | np.ndarray
"""A field that is built on the host, and then moved to the device."""

ArrayLike: TypeAlias = npt.ArrayLike
"""A NumPy or JAX array, or nested lists of numbers. It has no labels."""

Data: TypeAlias = npt.ArrayLike | Mapping[Hashable, Any]
"""An array, or a table or mapping that is matched by its labels."""

Labels: TypeAlias = Collection[Hashable]
"""A unique name for each vertex."""

Scalar: TypeAlias = float | np.number | np.ndarray | jax.Array
"""One number, which may be traced."""

Arrays: TypeAlias = Any
"""Any pytree of arrays, for which Python's types have no spelling."""
