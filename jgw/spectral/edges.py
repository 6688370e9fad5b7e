"""A Chebyshev domain with new weights on its graph's edges, so that a graph can be learned."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core import sparse
from jgw._core.arrays import real
from jgw._core.checks import first, is_traced, require_single
from jgw._core.types import ArrayLike
from jgw.spectral.bounds import NORMALIZED_BOUND, collatz_wielandt
from jgw.spectral.fourier import Basis
from jgw.spectral.polynomials import Chebyshev
from jgw.tables import as_floats, refuse_labels

__all__ = ["with_edge_weights"]


def with_edge_weights(domain: Chebyshev, weights: ArrayLike) -> Chebyshev:
    """The domain of the same edges with other weights, in which results are differentiable.

    It is what `chebyshev` would build from those weights, with their own ``bound`` and ``mass``.
    The weights that ``domain`` had play no part.

    Args:
        domain: from `chebyshev`, of any order and kind.
        weights: ``(n_edges,)``, in the order of ``graph.edges``. A zero turns an edge off, and
            still has a gradient. One that is negative or not finite is an error, or gives NaN if
            it is traced.

    >>> import jgw
    >>> path = with_edge_weights(jgw.spectral.chebyshev(jgw.graph.grid(1, 3)), [1, 3])
    >>> jgw.spectral.filter(path, [0, 1, 0], lambda λ: λ).round()
    Array([-1.,  4., -3.], dtype=float32)
    """
    if isinstance(domain, Basis):
        raise TypeError(
            "domain is a Basis, whose eigenvectors cannot follow the weights; pass "
            "jgw.spectral.chebyshev(graph), or a domain of jgw.nn.hierarchy(graph, dense=False)."
        )
    require_single(domain, Chebyshev, "domain", "jgw.spectral.chebyshev")
    refuse_labels(weights, "weights", "an array in the order of graph.edges")
    given = as_floats(weights, "weights") if is_traced(weights) else real(weights, "weights")
    if given.shape != (domain.n_edges,):
        raise ValueError(
            f"weights has shape {given.shape}, but must be ({domain.n_edges},), one for each row "
            "of graph.edges; use jax.vmap for several sets."
        )
    if isinstance(given, np.ndarray):
        _check(given)
    return _reweighted(domain, given) if domain.n_edges else domain


def _check(weights: np.ndarray) -> None:
    if (e := first(~np.isfinite(weights) | (weights < 0))) is not None:
        raise ValueError(
            f"weights[{e}] is {weights[e]}, but weights must be finite and not negative; to learn "
            "them, clip after each step or pass jax.nn.softplus of free parameters."
        )
    largest, floats = float(weights.max(initial=0)), np.finfo(jnp.result_type(float))
    if largest and not float(floats.tiny / floats.eps) < largest < float(floats.max * floats.eps):
        raise ValueError(
            f"the largest of weights is {largest:g}, too near the limits of {floats.dtype}; "
            "rescale them."
        )


@jax.jit
def _reweighted(domain: Chebyshev, weights: jax.Array) -> Chebyshev:
    weights = weights.astype(float)
    # A product, so that gradients are NaN too.
    valid = jnp.where(((weights >= 0) & (weights < jnp.inf)).all(), 1, jnp.nan).astype(float)
    values = jnp.concatenate([valid * weights, jnp.zeros(2)])  # for the diagonal and padding
    adjacency = domain.matrix.replace(weights=sparse.take(values, domain.slots))
    build = _combinatorial if domain.kind == "combinatorial" else _normalized
    links, diagonal, bound, mass = build(adjacency)
    entries = jnp.where(domain.on_diagonal, _at_rows(adjacency, diagonal) - 1, -links)
    return domain.replace(
        matrix=adjacency.replace(weights=valid * entries),
        mass=mass if domain.kind == "random_walk" else jnp.ones_like(mass),
        bound=valid * bound,
    )


def _combinatorial(adjacency: sparse.Matrix) -> tuple[jax.Array, ...]:
    """``2 W / bound``, the diagonal of ``2 L / bound``, the bound, and the mass."""
    # In units of the largest weight, no derivative overflows.
    largest = jax.lax.stop_gradient(adjacency.weights.max())
    empty, scale = largest == 0, jnp.where(largest == 0, 1, largest)
    adjacency = adjacency.replace(weights=adjacency.weights / scale)
    degrees = _degrees(adjacency)
    diagonal = jnp.where(empty, 1, degrees)  # with no weight, keep the unused ratio differentiable
    unit = diagonal.max()

    def signless(v: jax.Array) -> jax.Array:
        return (diagonal * v + sparse.product(adjacency, v[:, None])[:, 0]) / unit

    ratio = collatz_wielandt(signless, jnp.ones_like(degrees))
    bound = jnp.where(empty, NORMALIZED_BOUND, unit * ratio)
    shrink = 2 / jax.lax.stop_gradient(bound)  # as `Chebyshev.matrix` says
    return shrink * adjacency.weights, shrink * degrees, scale * bound, jnp.ones_like(degrees)


def _normalized(adjacency: sparse.Matrix) -> tuple[jax.Array, ...]:
    """The same for ``D^(-1/2) L D^(-1/2)``, with the mass of the random walk."""
    connected = _degrees(adjacency) != 0
    # This Laplacian jumps as a vertex gains its first weight, so such edges have no gradient.
    live = _at_rows(adjacency, connected) & sparse.take(connected, adjacency.columns)
    weights = jnp.where(live, adjacency.weights, 0)
    degrees = jnp.where(connected, _degrees(adjacency.replace(weights=weights)), 1)
    # A constant first, then a factor of one, so that no derivative overflows at a tiny degree.
    rough = jax.lax.rsqrt(jax.lax.stop_gradient(degrees))
    for factor in rough, jax.lax.rsqrt(degrees * rough * rough):
        weights = weights * _at_rows(adjacency, factor) * sparse.take(factor, adjacency.columns)
    return weights, connected.astype(float), jnp.array(NORMALIZED_BOUND, float), degrees


def _degrees(adjacency: sparse.Matrix) -> jax.Array:
    ones = jnp.ones_like(adjacency.weights, shape=(adjacency.shape[0], 1))
    return sparse.product(adjacency, ones)[:, 0]


def _at_rows(a: sparse.Matrix, values: jax.Array) -> jax.Array:
    return sparse.take(values, a.rows)[None]
