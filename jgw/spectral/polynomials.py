"""Chebyshev polynomials of the Laplacian: filtering with no eigenvectors (Hammond et al. 2011)."""

import jax
import jax.numpy as jnp
import scipy.sparse as sp

from jgw._core import sparse
from jgw._core.blocks import Kernel, along_vertices
from jgw._core.checks import one_of, whole
from jgw._core.pytree import PyTree, static
from jgw.graph import Graph, laplacian
from jgw.graph.core import require_graph
from jgw.graph.laplacians import KINDS
from jgw.spectral import recurrences, trilinear
from jgw.spectral.fourier import mass, upper_bound
from jgw.spectral.series import MAX_ORDER, Series, nodes

__all__ = ["Chebyshev", "chebyshev"]


class Chebyshev(PyTree):
    """A sparse Laplacian that stands in for a `Basis`, by polynomials."""

    matrix: sparse.Matrix
    """``2 L / bound - I``, with ``L`` in its symmetric form."""
    mass: jax.Array
    """``(n_vertices,)`` as in `Basis`."""
    bound: jax.Array
    """An upper bound on the eigenvalues. The polynomials are fitted on ``[0, bound]``."""
    order: int | None = static()
    """The degree of the polynomials, or None if each response gets the one that it needs."""
    kind: str = static()

    @property
    def n_vertices(self) -> int:
        return self.matrix.shape[0]

    @property
    def values(self) -> jax.Array:
        """The ascending Chebyshev nodes of ``[0, bound]`` at which a response is sampled."""
        return self.bound * nodes(self.order).astype(self.bound.dtype)

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.bound.shape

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
    symmetric = laplacian(graph, "normalized" if kind == "random_walk" else kind)
    shifted = sparse.matrix(symmetric * (2 / bound) - sp.eye_array(graph.n_vertices))
    return Chebyshev(shifted, jax.device_put(mass(graph, kind)), jax.device_put(bound), order, kind)


def split(domain: Chebyshev, series: Series, signal: jax.Array) -> jax.Array:
    """``p(L) x`` for one polynomial or each of a bank, ``(..., n) -> (..., [n_bands,] n)``."""
    x = signal[..., None, :]
    root, c = _root(domain, x), jnp.atleast_2d(series.coefficients).astype(x.dtype)
    if series.orders is None:
        operands = domain.matrix, c, None
        bands = _apply(recurrences.split, recurrences.merge, operands, x * root, len(c)) / root
    else:
        level = _level(domain, x)
        rest = trilinear.split(domain.matrix, c, series.orders, (x - level) * root) / root
        bands = rest + _at_zero(series, level)
    return bands if series.at_zero.ndim else bands[..., 0, :]


def merge(domain: Chebyshev, series: Series, bands: jax.Array) -> jax.Array:
    """``Σ_j p_j(L) x_j``, ``(..., n_bands, n) -> (..., n)``."""
    root, c = _root(domain, bands), series.coefficients.astype(bands.dtype)
    if series.orders is None:
        operands = domain.matrix, c, None
        merged = _apply(recurrences.merge, recurrences.split, operands, bands * root, 1) / root
        return merged[..., 0, :]
    level = _level(domain, bands)
    rest = trilinear.merge(domain.matrix, c, series.orders, (bands - level) * root) / root
    return rest[..., 0, :] + _at_zero(series, level).sum(axis=-2)


def terms(domain: Chebyshev, n_terms: int, signal: jax.Array) -> jax.Array:
    """Each ``T_k(L) x``, ``(..., n) -> (..., n_terms, n)``."""
    x, operands = signal[..., None, :], (domain.matrix, jnp.arange(n_terms))
    root = _root(domain, x)
    return _apply(recurrences.terms, recurrences.terms_back, operands, x * root, n_terms) / root


def _apply(kernel: Kernel, adjoint: Kernel, operands: tuple, x: jax.Array, n_out: int) -> jax.Array:
    """Run a kernel of fixed order, ``(..., n_in, n) -> (..., n_out, n)``."""
    *batch, n_in, n = x.shape
    flat = x.reshape(*batch, n_in * n)
    flat = along_vertices(kernel, operands, flat, n_out=n_out * n, adjoint=adjoint)
    return flat.reshape(*batch, n_out, n)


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
