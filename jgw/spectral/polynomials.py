"""Chebyshev polynomials of the Laplacian: filtering with no eigenvectors (Hammond et al. 2011)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw._core import sparse
from jgw._core.blocks import Kernel, along_vertices
from jgw._core.checks import one_of, whole
from jgw._core.pytree import PyTree, static
from jgw.graph import Graph, laplacian
from jgw.graph.core import require_graph
from jgw.graph.laplacians import KINDS
from jgw.spectral.fourier import mass, upper_bound

__all__ = ["Chebyshev", "chebyshev"]


class Chebyshev(PyTree):
    """A sparse Laplacian that stands in for a `Basis`, by polynomials of degree ``order``."""

    matrix: sparse.Matrix
    """``2 L / bound - I``, with ``L`` in its symmetric form."""
    mass: jax.Array
    """``(n_vertices,)`` as in `Basis`."""
    bound: jax.Array
    """An upper bound on the eigenvalues. The polynomials are fitted on ``[0, bound]``."""
    order: int = static()
    kind: str = static()

    @property
    def n_vertices(self) -> int:
        return self.matrix.shape[0]

    @property
    def values(self) -> jax.Array:
        """``(2 * order + 2,)`` the ascending Chebyshev nodes at which a response is sampled."""
        nodes = _cosines(2, 2 * self.order + 2)[1]
        return self.bound * ((1 + nodes) / 2).astype(self.bound.dtype)

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.bound.shape

    def __repr__(self) -> str:
        return f"Chebyshev(vertices={self.n_vertices}, order={self.order}, kind={self.kind!r})"


def chebyshev(graph: Graph, order: int = 30, *, kind: str = "combinatorial") -> Chebyshev:
    """Prepare a graph of any size for filtering by polynomials. Runs on the host.

    Args:
        graph: the graph.
        order: the degree of the polynomials. A filter reaches that many hops, and costs that many
            sparse products.
        kind: ``"combinatorial"``, ``"normalized"`` or ``"random_walk"``.

    >>> import jgw
    >>> float(chebyshev(jgw.graph.cycle(20)).bound)
    4.0
    """
    require_graph(graph)
    one_of(kind, "kind", KINDS)
    order, bound = whole(order, "order", 1, 1000), upper_bound(graph, kind)
    symmetric = laplacian(graph, "normalized" if kind == "random_walk" else kind)
    shifted = sparse.matrix(symmetric * (2 / bound) - sp.eye_array(graph.n_vertices))
    return Chebyshev(shifted, jax.device_put(mass(graph, kind)), jax.device_put(bound), order, kind)


def expand(gains: jax.Array, order: int) -> jax.Array:
    """``(..., order + 1)`` the Chebyshev series of a function sampled at the nodes."""
    transform = _cosines(order + 1, gains.shape[-1]) * 2 / gains.shape[-1]
    transform[0] /= 2
    return jnp.inner(gains, transform.astype(gains.dtype), precision="highest")


def at_nodes(series: jax.Array, n_nodes: int) -> jax.Array:
    """``(..., n_nodes)`` the values of a Chebyshev series at the nodes."""
    cosines = _cosines(series.shape[-1], n_nodes).astype(series.dtype)
    return jnp.matmul(series, cosines, precision="highest")


def split(domain: Chebyshev, series: jax.Array, signal: jax.Array) -> jax.Array:
    """``p_j(L) x`` for each row ``j`` of ``series``, ``(..., n) -> (..., n_bands, n)``."""
    return _apply(domain, _split, _merge, series, signal[..., None, :], len(series))


def merge(domain: Chebyshev, series: jax.Array, bands: jax.Array) -> jax.Array:
    """``Σ_j p_j(L) x_j``, ``(..., n_bands, n) -> (..., n)``."""
    return _apply(domain, _merge, _split, series, bands, 1)[..., 0, :]


def terms(domain: Chebyshev, n_terms: int, signal: jax.Array) -> jax.Array:
    """Each ``T_k(L) x``, ``(..., n) -> (..., n_terms, n)``."""
    return _apply(domain, _terms, _terms_back, jnp.arange(n_terms), signal[..., None, :], n_terms)


def _apply(
    domain: Chebyshev, kernel: Kernel, adjoint: Kernel, operand: jax.Array, x: jax.Array, n_out: int
) -> jax.Array:
    """Run a kernel on the symmetric Laplacian, ``(..., n_in, n) -> (..., n_out, n)``."""
    *batch, n_in, n = x.shape
    root = (
        jnp.sqrt(domain.mass).astype(x.dtype)
        if domain.kind == "random_walk"
        else jnp.ones(1, x.dtype)
    )
    root = jax.lax.broadcast_to_rank(root, x.ndim)
    flat, operands = (x * root).reshape(*batch, n_in * n), (domain.matrix, operand)
    flat = along_vertices(kernel, operands, flat, n_out=n_out * n, adjoint=adjoint)
    return flat.reshape(*batch, n_out, n) / root


def _recurrence(
    a: sparse.Matrix, x: jax.Array, n_terms: int, absorb: Callable, out: jax.Array
) -> jax.Array:
    """Fold each ``T_k(a) x`` in by ``absorb(out, k, term)``; ``T_k+1 = 2 a T_k - T_k-1``."""

    def step(k: jax.Array, carry: tuple) -> tuple:
        previous, term, out = carry
        following = jnp.where(k == 1, 1, 2) * sparse.product(a, term) - previous
        return term, following, absorb(out, k, following)

    start = jnp.zeros_like(x), x, absorb(out, 0, x)
    return jax.lax.fori_loop(1, n_terms, step, start, unroll=2)[2].reshape(-1, x.shape[1])


def _clenshaw(a: sparse.Matrix, n_terms: int, source: Callable) -> jax.Array:
    """``Σ_k T_k(a) source(k)`` by Clenshaw's recurrence, the transpose of `_recurrence`."""

    def step(i: jax.Array, carry: tuple) -> tuple:
        k, (later, term) = n_terms - 1 - i, carry
        return term, source(k) + jnp.where(k == 0, 1, 2) * sparse.product(a, term) - later

    last = source(n_terms - 1)
    return jax.lax.fori_loop(1, n_terms, step, (jnp.zeros_like(last), last), unroll=2)[1]


def _split(operands: tuple, x: jax.Array) -> jax.Array:
    a, series = operands

    def absorb(bands: jax.Array, k: jax.Array, term: jax.Array) -> jax.Array:
        return bands + series[:, k, None, None] * term[None]

    empty = jnp.zeros_like(x, shape=(len(series), *x.shape))
    return _recurrence(a, x, series.shape[1], absorb, empty)


def _merge(operands: tuple, x: jax.Array) -> jax.Array:
    a, series = operands
    bands = x.reshape(len(series), -1, x.shape[1])
    return _clenshaw(
        a, series.shape[1], lambda k: sum(series[j, k] * band for j, band in enumerate(bands))
    )


def _terms(operands: tuple, x: jax.Array) -> jax.Array:
    a, degrees = operands
    empty = jnp.zeros_like(x, shape=(len(degrees), *x.shape))
    return _recurrence(a, x, len(degrees), lambda out, k, term: out.at[k].set(term), empty)


def _terms_back(operands: tuple, x: jax.Array) -> jax.Array:
    a, degrees = operands
    return _clenshaw(a, len(degrees), x.reshape(len(degrees), -1, x.shape[1]).__getitem__)


def _cosines(n_terms: int, n_nodes: int) -> np.ndarray:
    """``(n_terms, n_nodes)`` the polynomials ``T_k`` at the ascending Chebyshev nodes."""
    return np.cos(np.outer(np.arange(n_terms), np.pi * (np.arange(n_nodes)[::-1] + 0.5) / n_nodes))
