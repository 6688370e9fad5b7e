"""The graph Fourier basis, its transforms, and convolution by the convolution theorem."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.checks import require_single
from jgw._core.pytree import PyTree, static
from jgw._core.types import ArrayLike
from jgw.graph import Graph, eigenpairs
from jgw.graph.laplacians import positive_degrees
from jgw.spectral.bounds import upper_bound
from jgw.tables import as_floats, as_signal

__all__ = ["Basis", "basis", "convolve", "gft", "igft"]


class Basis(PyTree):
    """The lowest eigenpairs ``L Φ = Φ Λ`` of a Laplacian, with ``Φᵀ diag(mass) Φ = I``."""

    values: jax.Array
    """``(k,)`` eigenvalues, ascending."""
    vectors: jax.Array
    """``(n_vertices, k)`` eigenvectors, each with its largest entry positive."""
    mass: jax.Array
    """``(n_vertices,)`` the degrees for the random-walk Laplacian, and ones for the others."""
    bound: jax.Array
    """An upper bound on all eigenvalues of the Laplacian, the same as `Chebyshev.bound`."""
    kind: str = static()

    @property
    def n_vertices(self) -> int:
        return self.mass.shape[-1]

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.bound.shape

    def __repr__(self) -> str:
        return f"Basis(vertices={self.n_vertices}, k={self.values.shape[-1]}, kind={self.kind!r})"


def basis(graph: Graph, k: int | None = None, *, kind: str = "combinatorial") -> Basis:
    """The Fourier basis of a graph. Runs on the host.

    Args:
        graph: the graph.
        k: keep the ``k`` lowest frequencies, by default all. ``k * n_vertices`` may be at most 4e8.
        kind: ``"combinatorial"``, ``"normalized"`` or ``"random_walk"``.

    >>> import jgw
    >>> basis(jgw.graph.grid(1, 3)).values
    Array([0., 1., 3.], dtype=float32)
    """
    values, vectors = eigenpairs(graph, k, kind=kind)
    values, vectors, weights, bound = jax.device_put(
        (values, np.ascontiguousarray(vectors), mass(graph, kind), upper_bound(graph, kind))
    )
    return Basis(values, vectors, weights, bound, kind)


def gft(basis: Basis, signal: ArrayLike) -> jax.Array:
    """The Fourier transform ``Φᵀ diag(mass) x``, ``(..., n_vertices) -> (..., k)``.

    >>> import jgw
    >>> gft(basis(jgw.graph.cycle(4), k=1), [1, 1, 1, 1])
    Array([2.], dtype=float32)
    """
    return _forward(basis, as_signal(signal, require_basis(basis).n_vertices))


def igft(basis: Basis, coeffs: ArrayLike) -> jax.Array:
    """The inverse transform ``Φ x̂``, ``(..., k) -> (..., n_vertices)``."""
    coeffs = as_floats(coeffs, "coeffs")
    if coeffs.shape[-1:] != require_basis(basis).values.shape:
        raise ValueError(
            f"coeffs has shape {coeffs.shape}, but its last axis must hold the "
            f"{len(basis.values)} frequencies of the basis; transpose it if they come first."
        )
    return _inverse(basis, coeffs)


def convolve(basis: Basis, signal: ArrayLike, kernel: ArrayLike) -> jax.Array:
    """The convolution ``w ∗ h = Φ(ŵ ⊙ ĥ)`` of two signals ``(..., n_vertices)``, broadcast.

    It is defined by the eigenvectors in ``basis``, as a graph has no shift to define it by: other
    signs, or another choice where an eigenvalue repeats, give another product. `filter` takes a
    frequency response, and depends on the graph alone.
    """
    spectrum, gains = gft(basis, signal), gft(basis, as_signal(kernel, basis.n_vertices, "kernel"))
    return _inverse(
        basis, jnp.multiply(*jnp.broadcast_arrays(spectrum, gains.astype(spectrum.dtype)))
    )


def require_basis(basis: Basis) -> Basis:
    """``basis``, which must be a single one."""
    require_single(basis, Basis, "basis", "jgw.spectral.basis")
    return basis


def mass(graph: Graph, kind: str) -> np.ndarray:
    """The vertex weights under which the Laplacian is self-adjoint."""
    return positive_degrees(graph) if kind == "random_walk" else np.ones(graph.n_vertices)


@jax.jit
def _forward(basis: Basis, signal: jax.Array) -> jax.Array:
    weighted = signal * jnp.broadcast_to(basis.mass.astype(signal.dtype), signal.shape)
    return jnp.matmul(weighted, basis.vectors.astype(signal.dtype), precision="highest")


@jax.jit
def _inverse(basis: Basis, coeffs: jax.Array) -> jax.Array:
    return jnp.inner(coeffs, basis.vectors.astype(coeffs.dtype), precision="highest")
