"""Rows that share an integer label, such as the vertices of a component. Runs on the host."""

import numpy as np
import scipy.sparse as sp

__all__ = ["contract", "means", "members"]


def members(group: np.ndarray) -> list[np.ndarray]:
    """The ascending positions of the rows in group 0, in group 1, and so on."""
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])


def means(
    values: np.ndarray, group: np.ndarray, n_groups: int = 0, weights: np.ndarray | None = None
) -> np.ndarray:
    """The weighted mean of the rows of ``values`` in each group; zero for an empty group."""
    weights = np.ones(len(group)) if weights is None else weights
    total = np.bincount(group, weights, n_groups)
    share = (weights / total[group]).astype(values.dtype)
    return sp.csr_array((share, (group, np.arange(len(group)))), (len(total), len(group))) @ values


def contract(adjacency: sp.csr_array, parent: np.ndarray) -> sp.csr_array:
    """Which groups touch, once each row and column has joined its ``parent``."""
    i, j = (parent[ends] for ends in adjacency.tocoo().coords)
    apart = i != j
    return sp.csr_array((apart[apart], (i[apart], j[apart])), (parent.max() + 1,) * 2)
