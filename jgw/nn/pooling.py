"""The hierarchy of coarser graphs that a network pools through, and the two pooling operators."""

from functools import partial, reduce
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw import spectral
from jgw._core import sparse
from jgw._core.blocks import along_vertices
from jgw._core.checks import one_of, require_single, scalar, whole
from jgw._core.pytree import PyTree, each_member, static
from jgw._core.types import ArrayLike, Arrays
from jgw.graph import Graph, coarsening
from jgw.graph.core import require_graph
from jgw.spectral import Basis, Chebyshev
from jgw.tables import as_signal

__all__ = ["Hierarchy", "Pooling", "hierarchy", "max_pool", "mean_pool"]

MAX_DENSE = 2048  # vertices, above which sparse polynomials are faster than a basis


class Pooling(PyTree):
    """The passage from one graph to a coarser one."""

    restriction: sparse.Matrix
    """``(n_coarse, n_fine)``, each row summing to 1."""
    kept: jax.Array
    """``(n_coarse,)`` the fine vertex that each coarse one stands for."""
    adjacency: sparse.Matrix
    """``(n_coarse, n_coarse)`` the coarse graph's weights."""
    spreading: sparse.Matrix
    """The transpose of ``restriction``, for gradients. It is derived, and never saved."""

    def to_saved(self) -> dict[str, object]:
        """The fields that a file holds."""
        return {name: getattr(self, name) for name in ("restriction", "kept", "adjacency")}

    @classmethod
    def from_saved(cls, restriction: sparse.Matrix, **rest: Arrays) -> Self:
        """The inverse of `to_saved`."""
        if restriction.rows.ndim == 1:
            return cls(restriction, **rest, spreading=sparse.matrix(restriction.to_scipy().T))
        return each_member(cls.from_saved, len(restriction.rows), restriction=restriction, **rest)

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.kept.shape[:-1]

    def __repr__(self) -> str:
        return f"Pooling(vertices={self.restriction.shape[1]} → {self.restriction.shape[0]})"


class Hierarchy(PyTree):
    """What a network needs of a graph. Level ``i`` filters in ``domains[i]``, then pools."""

    domains: tuple[Basis | Chebyshev, ...]
    poolings: tuple[Pooling, ...]
    by_position: bool = static(default=True)
    """Whether the graph's vertices go by 0, 1, 2, ..., as a hierarchy keeps no other labels."""

    @property
    def n_vertices(self) -> int:
        return self.domains[0].n_vertices

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of vertices of the graph, and after each pooling."""
        return self.n_vertices, *(p.restriction.shape[0] for p in self.poolings)

    def __repr__(self) -> str:
        routes = ", ".join(type(domain).__name__ for domain in self.domains)
        return f"Hierarchy(vertices={' → '.join(map(str, self.sizes))}; {routes})"


def hierarchy(
    graph: Graph,
    n_levels: int = 2,
    *,
    method: str = "amg",
    beta: float = 0.05,
    steps: int = 1,
    dense: bool | None = None,
    band: float = 1.0,
    kind: str = "normalized",
    seed: int = 0,
) -> Hierarchy:
    """Coarsen a graph ``n_levels`` times, and prepare each level for filtering. Runs on the host.

    Args:
        graph: the graph.
        n_levels: the number of poolings.
        method: ``"amg"`` (aggregation) or ``"kron"`` (Kron reduction).
        beta: AMG's coupling threshold, in ``[0, 0.99]``. A larger one keeps more vertices.
        steps: coarsening steps in each pooling.
        dense: whether the levels get a Fourier basis, which `SpectralConv` needs, or a sparse
            Laplacian. By default those of up to 2048 vertices get a basis.
        band: the fraction of the frequencies, from the lowest, that a basis keeps. Layers then cost
            about that fraction, and cannot see the rest.
        kind: the Laplacian, as in `jgw.spectral.basis`.
        seed: sets AMG's visiting order.

    >>> import jgw
    >>> hierarchy(jgw.graph.cycle(16), method="kron")
    Hierarchy(vertices=16 → 8 → 4; Basis, Basis)
    """
    require_graph(graph)
    one_of(method, "method", ["amg", "kron"])
    band, rng = scalar(band, "band", 0, 1, strict=True), np.random.default_rng(seed)
    domains: list[Basis | Chebyshev] = []
    poolings, by_position = [], list(graph.names) == list(range(graph.n_vertices))
    for _ in range(whole(n_levels, "n_levels", 1)):
        n = graph.n_vertices
        if dense or (dense is None and n <= MAX_DENSE):
            domains.append(_lowest(spectral.basis(graph, kind=kind), band))
        else:
            domains.append(spectral.chebyshev(graph, kind=kind))
        kept, restriction = np.arange(n, dtype=np.int32), sp.eye_array(n)
        for _ in range(whole(steps, "steps", 1)):
            step = (
                coarsening.amg(graph, rng, beta=beta) if method == "amg" else coarsening.kron(graph)
            )
            graph, kept, restriction = step.graph, kept[step.kept], step.restriction @ restriction
        down, coarse, up = map(sparse.matrix, (restriction, graph.adjacency, restriction.T))
        poolings.append(Pooling(down, jax.device_put(kept), coarse, up))
    return Hierarchy(tuple(domains), tuple(poolings), by_position)


def mean_pool(pooling: Pooling, signal: ArrayLike) -> jax.Array:
    """The weighted means ``R x``, ``(..., n_fine) -> (..., n_coarse)``. The gradient is ``Rᵀ g``.

    >>> import jgw
    >>> mean_pool(hierarchy(jgw.graph.cycle(3)).poolings[0], [1, 2, 3])
    Array([2.], dtype=float32)
    """
    return _mean(*_checked(pooling, signal))


def max_pool(pooling: Pooling, signal: ArrayLike) -> jax.Array:
    """The maximum over what `mean_pool` averages, ``(..., n_fine) -> (..., n_coarse)``.

    >>> import jgw
    >>> max_pool(hierarchy(jgw.graph.cycle(3)).poolings[0], [1, 2, 3])
    Array([3.], dtype=float32)
    """
    return _max(*_checked(pooling, signal))


def _checked(pooling: Pooling, signal: ArrayLike) -> tuple[Pooling, jax.Array]:
    require_single(pooling, Pooling, "pooling", "jgw.nn.hierarchy(graph).poolings")
    return pooling, as_signal(signal, pooling.restriction.shape[1])


def _lowest(basis: Basis, band: float) -> Basis:
    """The lowest fraction of a basis, never cut between the copies of a repeated eigenvalue."""
    values = np.asarray(basis.values)
    k = np.sum(values <= np.quantile(values, band, method="lower") + 1e-6 * values[-1])
    return basis.replace(values=basis.values[:k], vectors=basis.vectors[:, :k])


@jax.jit
def _mean(pooling: Pooling, signal: jax.Array) -> jax.Array:
    pair, n_coarse = (pooling.restriction, pooling.spreading), len(pooling.kept)
    return along_vertices(_restrict, pair, signal, n_out=n_coarse, adjoint=_spread)


def _restrict(pair: tuple, x: jax.Array) -> jax.Array:
    return sparse.product(pair[0], x)


def _spread(pair: tuple, y: jax.Array) -> jax.Array:
    return sparse.product(pair[1], y)


@jax.jit
def _max(pooling: Pooling, signal: jax.Array) -> jax.Array:
    rows = signal.reshape(-1, signal.shape[-1])
    return _maxima(pooling.restriction, rows).reshape(*signal.shape[:-1], len(pooling.kept))


@jax.custom_jvp
def _maxima(members: sparse.Matrix, rows: jax.Array) -> jax.Array:
    # The padding of a piece repeats one of its members, which leaves a maximum as it is.
    pieces = reduce(jnp.maximum, [sparse.take(rows.T, column) for column in members.columns])
    return jax.ops.segment_max(pieces, members.rows, members.shape[0]).T


@_maxima.defjvp
def _maxima_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """The tangent of one member that holds the maximum, where autodiff would weigh them all."""
    (members, rows), pick = primals, partial(jnp.take_along_axis, mode="promise_in_bounds")
    x = jax.lax.stop_gradient(rows.T)
    best, index = jnp.full((1, 1), -jnp.inf, x.dtype), members.columns[0, :, None]
    for column in members.columns:  # by pieces first
        best = jnp.maximum(best, value := sparse.take(x, column))
        index = jnp.where((value == best) | jnp.isnan(value), column[:, None], index)
    best = pick(x, index, 0)
    top = sparse.take(jax.ops.segment_max(best, members.rows, members.shape[0]), members.rows)
    index = jnp.where((best == top) | jnp.isnan(best), index, 0)
    winner = jax.ops.segment_max(index, members.rows, members.shape[0]).T
    return pick(rows, winner, 1), pick(tangents[1], winner, 1)
