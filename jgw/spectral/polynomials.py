"""Chebyshev polynomials of the Laplacian: filtering with no eigenvectors (Hammond et al. 2011)."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw._core import sparse
from jgw._core.checks import one_of, whole
from jgw._core.pytree import PyTree, each_member, static
from jgw._core.types import Arrays
from jgw.graph import Graph
from jgw.graph.core import require_graph
from jgw.graph.laplacians import KINDS, with_zeros
from jgw.spectral import trilinear
from jgw.spectral.bounds import upper_bound
from jgw.spectral.fourier import mass
from jgw.spectral.series import MAX_ORDER, Series, nodes

__all__ = ["Chebyshev", "chebyshev"]


class Chebyshev(PyTree):
    """A sparse Laplacian that stands in for a `Basis`, by polynomials."""

    matrix: sparse.Matrix
    """``2 L / bound - I``, with ``L`` in its symmetric form. Its derivative holds the bound
    still, since an exact filter does not depend on it; `stretched` adds that part."""
    mass: jax.Array
    """``(n_vertices,)`` as in `Basis`."""
    bound: jax.Array
    """An upper bound on the eigenvalues. The polynomials are fitted on ``[0, bound]``."""
    order: int | None = static()
    """The degree of the polynomials, or None if each response gets the one that it needs."""
    kind: str = static()
    slots: jax.Array
    """The edge of each weight of the matrix; ``n_edges`` on the diagonal, and more if padding."""
    n_edges: int = static()

    @property
    def n_vertices(self) -> int:
        return self.matrix.shape[0]

    @property
    def values(self) -> jax.Array:
        """The ascending Chebyshev nodes of ``[0, bound]`` at which a response is sampled."""
        return self.bound * nodes(self.order).astype(self.bound.dtype)

    @property
    def on_diagonal(self) -> jax.Array:
        """Which of the matrix's weights are on its diagonal."""
        return self.slots == self.n_edges

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.bound.shape

    def to_saved(self) -> dict[str, object]:
        """The fields that a file holds. The edges are the entries of the matrix, zeros included."""
        return {key: getattr(self, key) for key in ("matrix", "mass", "bound", "order", "kind")}

    @classmethod
    def from_saved(cls, matrix: sparse.Matrix, **rest: Arrays) -> Self:
        """The inverse of `to_saved`."""
        if matrix.rows.ndim == 1:
            shifted = matrix.to_scipy()
            stored = shifted.copy()
            stored.data[:] = 1
            room = stored + stored.T + sp.eye_array(matrix.shape[0])
            full = sp.csr_array(shifted + 1j * room)  # a real sum would drop its zeros
            return cls(**_laid_out(full.sorted_indices().real), **rest)
        arrays = {"matrix": matrix, "mass": rest.pop("mass"), "bound": rest.pop("bound")}
        return each_member(partial(cls.from_saved, **rest), len(matrix.rows), **arrays)

    def __repr__(self) -> str:
        return f"Chebyshev(vertices={self.n_vertices}, order={self.order}, kind={self.kind!r})"


def chebyshev(graph: Graph, order: int | None = None, *, kind: str = "combinatorial") -> Chebyshev:
    """Prepare a graph of any size for filtering by polynomials. Runs on the host.

    Args:
        graph: the graph.
        order: the degree of the polynomials. A filter reaches that many hops, and costs that many
            sparse products. By default each response gets the order, up to 1000, that brings it
            within 1e-3 of its peak gain at every eigenvalue.
        kind: ``"combinatorial"``, ``"normalized"`` or ``"random_walk"``.

    >>> import jgw
    >>> float(chebyshev(jgw.graph.cycle(20)).bound)
    4.0
    """
    require_graph(graph)
    one_of(kind, "kind", KINDS)
    order = None if order is None else whole(order, "order", 1, MAX_ORDER)
    bound = upper_bound(graph, kind)
    shifted = with_zeros(graph, "normalized" if kind == "random_walk" else kind)
    shifted.data *= 2 / bound
    shifted.setdiag(shifted.diagonal() - 1)
    weights, bound = jax.device_put((mass(graph, kind), bound))
    return Chebyshev(**_laid_out(shifted), mass=weights, bound=bound, order=order, kind=kind)


def split(domain: Chebyshev, series: Series, signal: jax.Array) -> jax.Array:
    """``p(L) x`` for one polynomial or each of a bank, ``(..., n) -> (..., [n_bands,] n)``."""
    x = signal[..., None, :]
    root = _root(domain, x)
    if series.orders is None:
        bands = trilinear.split(domain.matrix, series, x * root) / root
    else:
        level = _level(domain, x)
        rest = trilinear.split(domain.matrix, series, (x - level) * root) / root
        bands = rest + _at_zero(series, level)
    return bands if series.at_zero.ndim else bands[..., 0, :]


def merge(domain: Chebyshev, series: Series, bands: jax.Array) -> jax.Array:
    """``Σ_j p_j(L) x_j``, ``(..., n_bands, n) -> (..., n)``."""
    root = _root(domain, bands)
    if series.orders is None:
        return (trilinear.merge(domain.matrix, series, bands * root) / root)[..., 0, :]
    level = _level(domain, bands)
    rest = trilinear.merge(domain.matrix, series, (bands - level) * root) / root
    return rest[..., 0, :] + _at_zero(series, level).sum(axis=-2)


def terms(domain: Chebyshev, n_terms: int, signal: jax.Array) -> jax.Array:
    """Each ``T_k(2 L / bound - I) x``, ``(..., n) -> (..., n_terms, n)``."""
    x = signal[..., None, :]
    root = _root(domain, x)
    return trilinear.terms(stretched(domain).matrix, n_terms, x * root) / root


def stretched(domain: Chebyshev) -> Chebyshev:
    """The same numbers, but the matrix's derivative takes in that of the bound."""
    if domain.kind != "combinatorial":
        return domain
    weights = _unchanged(domain.matrix.weights, domain.on_diagonal, domain.bound)
    return domain.replace(matrix=domain.matrix.replace(weights=weights))


@jax.custom_jvp  # so that a sweep over responses, which may each hold the bound, shares one matrix
def _unchanged(weights: jax.Array, on_diagonal: jax.Array, bound: jax.Array) -> jax.Array:
    return weights


@_unchanged.defjvp
def _unchanged_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    def rescaled(weights: jax.Array, bound: jax.Array) -> jax.Array:
        shrink = 1 / (bound / jax.lax.stop_gradient(bound))  # 1, in any units
        return weights + (weights + primals[1]) * (shrink - 1)

    return jax.jvp(rescaled, primals[::2], tangents[::2])


def _laid_out(full: sp.csr_array) -> dict[str, Arrays]:
    """The fields of a matrix that stores, in order, its diagonal and every edge, zero or not."""
    matrix, place = sparse.placed(full)
    n, n_edges = full.shape[0], (full.nnz - full.shape[0]) // 2
    upper = full.indices > np.repeat(np.arange(n, dtype=np.int32), np.diff(full.indptr))
    edge = np.full(full.nnz, n_edges, np.int32)
    edge[np.flatnonzero(upper)] = np.arange(n_edges, dtype=np.int32)
    mirrored = sp.csr_array((edge, full.indices, full.indptr), full.shape).tocsc().data
    slots = np.full(matrix.columns.shape, n_edges + 1, np.int32)
    slots[place] = np.minimum(edge, mirrored)
    return {"matrix": matrix, "slots": jax.device_put(slots), "n_edges": n_edges}


def _root(domain: Chebyshev, x: jax.Array) -> jax.Array:
    """The factor that takes ``x`` to where the Laplacian is symmetric."""
    root = jnp.sqrt(domain.mass) if domain.kind == "random_walk" else jnp.ones(1)
    return jax.lax.broadcast_to_rank(root.astype(x.dtype), x.ndim)


def _level(domain: Chebyshev, x: jax.Array) -> jax.Array:
    """``(..., 1)`` a constant that can bypass the recurrence, whose rounding would move it."""
    if domain.kind == "normalized":  # constants are no eigenvectors of it
        return jnp.zeros_like(x, shape=(*x.shape[:-1], 1))
    return x.mean(axis=-1, keepdims=True)


def _at_zero(series: Series, level: jax.Array) -> jax.Array:
    gains = series.at_zero.reshape(-1, 1).astype(level.dtype)
    return level * jax.lax.broadcast_to_rank(gains, level.ndim)
