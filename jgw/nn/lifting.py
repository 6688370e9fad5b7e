"""The wavelet transform as a layer, and the non-linear step that Rustamov and Guibas leave open.

Lifting is invertible whatever predicts a detail from the approximation. Here that is

    P a + Σ_h v_h ⊙ relu(G_h a)

where each G_h has the links of P, and rows that sum to zero as P's do. So a constant still has no
details. With no biases, the coefficients of λ x are those of x times λ, for any λ > 0.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as linen
import jax
import jax.numpy as jnp

from jgw import wavelets
from jgw._core.blocks import map_blocks
from jgw._core.checks import whole
from jgw._core.pytree import PyTree
from jgw._core.types import ArrayLike, Arrays
from jgw.tables import as_signal
from jgw.wavelets import Wavelets, Weights
from jgw.wavelets.model import size_of
from jgw.wavelets.transform import lifting, plan
from jgw.wavelets.transform.lifting import Level, SegmentSum

__all__ = ["Lifting"]

GATE = 0.3  # the deviation of G's first entries, about that of fitted weights
BLOCK = 32  # signals at a time on a CPU, as each holds a number for every link and hidden unit


class Lifting(linen.Module):
    """`jgw.wavelets.analysis` with trainable weights, and its exact inverse.

    The parameters are *changes* to the wavelets that it is called with, and start at zero. So it
    starts as their transform, and weight decay pulls it back there.

    Attributes:
        hidden: rectified units that help to predict each detail. With none the layer is linear.

    >>> import jgw, numpy as np
    >>> w, layer = jgw.wavelets.haar(jgw.graph.grid(1, 4), tree=[[0, 0, 1, 1]]), Lifting()
    >>> coeffs, params = layer.init_with_output(jax.random.key(0), w, [1.0, 3.0, 6.0, 6.0])
    >>> layer.apply(params, w, coeffs, inverse=True)
    Array([1., 3., 6., 6.], dtype=float32)
    """

    hidden: int = 0

    @linen.compact
    def __call__(self, w: Wavelets, signal: ArrayLike, *, inverse: bool = False) -> jax.Array:
        """Signals to coefficients, ``(..., n_vertices) -> (..., n_vertices)``, or back."""
        x = as_signal(signal, size_of(w), "coeffs" if inverse else "signal")
        zeros, dtype = linen.initializers.zeros, w.weights.predict.dtype
        change = Weights(*(self.param(n, zeros, (w.n_links,), dtype) for n in Weights._fields))
        if not (hidden := whole(self.hidden, "hidden", 0)):
            self._require_linear()
            return _linear(w, change, x, inverse)
        gates = self.param("gates", linen.initializers.normal(GATE), (hidden, w.n_links), dtype)
        gains = self.param("gains", zeros, (hidden, w.n_vertices), dtype)
        return _nonlinear(w, change, _Units(gates, gains), x, inverse)

    def wavelets(self, w: Wavelets) -> Wavelets:
        """A linear layer as wavelets, by ``layer.apply(params, w, method="wavelets")``."""
        if self.hidden:
            raise ValueError(f"hidden is {self.hidden}, but only a linear layer has wavelets.")
        self._require_linear()
        change = Weights(*(self.get_variable("params", name) for name in Weights._fields))
        return wavelets.with_weights(w, _changed(w, change))

    def _require_linear(self) -> None:
        if (found := sorted(self.variables.get("params", {}))) != sorted(Weights._fields):
            raise ValueError(
                f"params holds {found}, but a linear layer has {list(Weights._fields)}; "
                "pass its own parameters, and the hidden= that it was trained with."
            )


class _Units(NamedTuple):
    gates: jax.Array  # (hidden, n_links) the entries of each G
    gains: jax.Array  # (hidden, n_vertices) v


class _Predictor(PyTree):
    """Stands in for the P of one level."""

    P: SegmentSum
    parent: jax.Array  # of each detail
    units: _Units

    def onto(self, base: jax.Array, sign: int, a: jax.Array) -> jax.Array:
        def unit(gates: jax.Array, gains: jax.Array) -> jax.Array:
            G = self.P.replace(values=gates)
            row_sums = G @ jnp.ones_like(a, shape=(len(a), 1))
            return gains.astype(a.dtype)[:, None] * jax.nn.relu(G @ a - row_sums * a[self.parent])

        return self.P.onto(base + sign * jax.vmap(unit)(*self.units).sum(axis=0), sign, a)


def _changed(w: Wavelets, change: Weights) -> Weights:
    return jax.tree.map(jnp.add, w.weights, change)


@partial(jax.jit, static_argnames="inverse")
def _linear(w: Wavelets, change: Weights, x: jax.Array, inverse: bool) -> jax.Array:
    transform = wavelets.synthesis if inverse else wavelets.analysis
    return transform(w.reweighted(_changed(w, change)), x)


@partial(jax.jit, static_argnames="inverse")
def _nonlinear(w: Wavelets, change: Weights, units: _Units, x: jax.Array, inverse: bool) -> Arrays:
    t = w.reweighted(_changed(w, change)).transform
    levels = [
        _with_units(*pair, units) for pair in zip(plan.levels(t), plan.extents(t), strict=True)
    ]

    # As in the linear transform, a signal's level is set aside, so that it adds no rounding.
    def analyze(x: jax.Array) -> jax.Array:
        level = x.mean(axis=0, keepdims=True)
        return lifting.analysis(levels, plan.by_region(t, x - level)).at[:1].add(level)

    def synthesize(c: jax.Array) -> jax.Array:
        return plan.by_vertex(t, lifting.synthesis(levels, c.at[0].set(0))) + c[:1]

    kernel: Callable = synthesize if inverse else analyze
    rows = x.reshape(-1, w.n_vertices)
    work = w.n_vertices + units.gates.size
    return map_blocks(lambda rows: kernel(rows.T).T, rows, size=BLOCK, work=work).reshape(x.shape)


def _with_units(level: Level, extent: plan.Extent, units: _Units) -> Level:
    links = slice(extent.first_link, extent.first_link + extent.n_links)
    own = _Units(units.gates[:, links], units.gains[:, extent.n_coarse : extent.n_fine])
    return level._replace(P=_Predictor(level.P, level.parent, own))  # type: ignore[arg-type]
