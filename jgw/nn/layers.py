"""Layers: ordinary Linen modules on feature maps ``(..., n_maps, n_vertices)``."""

import flax.linen as linen
import jax
import jax.numpy as jnp
from flax.typing import Initializer, PrecisionLike

from jgw._core.checks import whole
from jgw._core.types import ArrayLike
from jgw.nn.convolution import by_recurrence, chebyshev_matrix, in_basis, spline_matrix
from jgw.nn.pooling import Pooling
from jgw.spectral import Basis
from jgw.spectral.filters import Domain, require_domain
from jgw.tables import as_signal

__all__ = ["ChebConv", "GlobalMix", "SpectralConv", "VertexDense"]


class SpectralConv(linen.Module):
    """Convolution by spline-smoothed spectral multipliers (Edwards and Xie 2016).

    ``y[o] = Φ Σ_i (Φᵀ f[i]) ⊙ (B kernel[:, i, o]) + bias[o]``, with ``B`` from `spline_matrix`.
    The backward pass is the paper's Equations 2 and 3. It has no forward-mode derivative.

    Attributes:
        features: the number of output maps.
        n_weights: tracked weights in a filter. Fewer make it smoother, and so more local.
        knots: ``"eigenvalue"`` or ``"rank"``, as in `spline_matrix`.
        use_bias: whether to add a number to each map.
        precision: of the matrix products, as in `jax.numpy.einsum`.

    >>> import jgw, numpy as np
    >>> basis, maps = jgw.spectral.basis(jgw.graph.cycle(8)), np.ones((5, 3, 8))
    >>> layer = SpectralConv(features=4)
    >>> layer.apply(layer.init(jax.random.key(0), basis, maps), basis, maps).shape
    (5, 4, 8)
    """

    features: int
    n_weights: int = 16
    knots: str = "eigenvalue"
    use_bias: bool = True
    precision: PrecisionLike = None

    @linen.compact
    def __call__(
        self, basis: Basis, signal: ArrayLike, pooling: Pooling | None = None
    ) -> jax.Array:
        """``(..., n_maps, n_vertices) -> (..., features, n_vertices)``.

        With ``pooling``, the result is that of `mean_pool` after the layer, at less cost.
        """
        if not isinstance(basis, Basis):
            raise TypeError(
                f"SpectralConv needs a jgw.spectral.basis, not a {type(basis).__name__}; build "
                "the hierarchy with dense=True, or use ChebConv on a large graph."
            )
        shapes = spline_matrix(basis, self.n_weights, knots=self.knots)
        signal = _as_maps(basis, signal, pooling)
        kernel = _kernel(self, linen.initializers.lecun_normal(batch_axis=0), signal)
        return _biased(self, in_basis(basis, shapes, kernel, signal, pooling, self.precision))


class ChebConv(linen.Module):
    """Convolution by polynomials of the Laplacian (Defferrard et al. 2016).

    ``y[o] = Σ_t Σ_i kernel[t, i, o] T_t(2 L / bound - I) f[i] + bias[o]``. In a
    `jgw.spectral.Chebyshev` it takes sparse products, on a graph of any size. In a full `Basis`
    the same weights give the same result, faster on a small graph, and with no forward mode.

    Attributes:
        features: the number of output maps.
        n_weights: coefficients in a filter, which reaches ``n_weights - 1`` hops. The domain's
            ``order`` plays no part.
        use_bias: whether to add a number to each map.
        precision: of the matrix products, as in `jax.numpy.einsum`.
    """

    features: int
    n_weights: int = 16
    use_bias: bool = True
    precision: PrecisionLike = None

    @linen.compact
    def __call__(
        self, domain: Domain, signal: ArrayLike, pooling: Pooling | None = None
    ) -> jax.Array:
        """As in `SpectralConv`, in either kind of domain."""
        signal = _as_maps(require_domain(domain), signal, pooling)
        kernel = _kernel(self, linen.initializers.he_normal(), signal)
        if isinstance(domain, Basis):
            shapes = chebyshev_matrix(domain, self.n_weights)
            return _biased(self, in_basis(domain, shapes, kernel, signal, pooling, self.precision))
        return _biased(self, by_recurrence(domain, kernel, signal, pooling, self.precision))


class VertexDense(linen.Module):
    """A dense layer that all vertices share. Each has a bias of its own, which tells them apart."""

    features: int
    use_bias: bool = True
    precision: PrecisionLike = None

    @linen.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """``(..., n_maps, n_vertices) -> (..., features, n_vertices)``."""
        *_, n_maps, n_vertices = maps.shape
        start = linen.initializers.lecun_normal()
        kernel = self.param("kernel", start, (n_maps, self.features), maps.dtype)
        y = jnp.einsum("io,...in->...on", kernel.astype(maps.dtype), maps, precision=self.precision)
        if not self.use_bias:
            return y
        bias = self.param("bias", linen.initializers.zeros, (self.features, n_vertices), y.dtype)
        return y + jax.lax.broadcast_to_rank(bias.astype(y.dtype), y.ndim)


class GlobalMix(linen.Module):
    """A matrix of low rank on the vertices, for what no edge joins. It starts at zero."""

    rank: int
    precision: PrecisionLike = None

    @linen.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """``(..., n_vertices) -> (..., n_vertices)``."""
        n, dtype = maps.shape[-1], maps.dtype
        into = self.param("into", linen.initializers.normal(1.0), (n, self.rank), dtype)
        back = self.param("back", linen.initializers.zeros, (self.rank, n), dtype)
        sums = jnp.dot(maps, into.astype(dtype), precision=self.precision) / n**0.5
        return jnp.dot(sums, back.astype(dtype), precision=self.precision)


def _as_maps(domain: Domain, signal: ArrayLike, pooling: Pooling | None) -> jax.Array:
    signal = as_signal(signal, domain.n_vertices)
    if signal.ndim < 2:
        raise ValueError(
            f"signal has shape {signal.shape}, but must be (..., n_maps, n_vertices); "
            "for a single map pass signal[..., None, :]."
        )
    if pooling is not None and pooling.restriction.shape[1] != domain.n_vertices:
        raise ValueError(f"{pooling} does not start from {domain}; take both from one level.")
    return signal


def _kernel(layer: SpectralConv | ChebConv, init: Initializer, signal: jax.Array) -> jax.Array:
    n_weights = whole(layer.n_weights, "n_weights", 1)
    shape = (n_weights, signal.shape[-2], whole(layer.features, "features", 1))
    return layer.param("kernel", init, shape, signal.dtype)


def _biased(layer: SpectralConv | ChebConv, y: jax.Array) -> jax.Array:
    if not layer.use_bias:
        return y
    bias = layer.param("bias", linen.initializers.zeros, (layer.features,), y.dtype)
    return y + jax.lax.broadcast_to_rank(bias[:, None].astype(y.dtype), y.ndim)
