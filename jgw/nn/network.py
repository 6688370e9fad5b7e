"""A graph CNN, spelled out layer by layer as in Edwards and Xie (2016)."""

import dataclasses
import re

import flax.linen as linen
import jax
import jax.numpy as jnp
from flax.typing import PrecisionLike

from jgw._core.checks import require, scalar, whole
from jgw._core.types import ArrayLike, Arrays
from jgw.nn.layers import ChebConv, GlobalMix, SpectralConv, VertexDense
from jgw.nn.pooling import Hierarchy, max_pool, mean_pool
from jgw.tables import as_signal

__all__ = ["GraphCNN"]

_GRAMMAR = re.compile(r"([CTV][1-9]\d* |[PMRB] )*(F[1-9]\d* |[RDB] )*F|([CTVG][1-9]\d* |[RBD] )*V")
MOMENTUM = 0.9  # of batch normalisation's averages, which must settle within a run of 300 steps


class GraphCNN(linen.Module):
    """A network for signals on one graph.

    ``layers`` is a list of words. Those that work on the graph come first:

    - ``C20``, ``T20``: a `SpectralConv` or a `ChebConv` with 20 output maps.
    - ``P``, ``M``: `mean_pool` or `max_pool` to the next level of the hierarchy.
    - ``V32``: a dense layer to 32 maps that all vertices share, each with a bias of its own.
    - ``G8``: one more map, from 8 sums over all vertices of the input, with dropout on those.
    - ``R``: a rectifier. ``B``: batch normalisation. ``D``: dropout, after any pooling.
    - ``F256``: a dense layer of 256 units, on all vertices together.

    A plain ``F`` ends the list, and gives the outputs for a whole signal. In a list with no pooling
    and no ``F``, a plain ``V`` gives them at each vertex, from the last maps, the input and
    any ``G``, which only such a list takes.

    Attributes:
        layers: the architecture.
        n_classes: the number of outputs: logits, values or maps. `fit` takes it from the targets.
        n_weights: weights in each filter.
        knots: as in `SpectralConv`.
        dropout: the fraction of units that ``D`` drops in training.
        precision: of the matrix products, as in `jax.numpy.einsum`.

    >>> GraphCNN.paper()
    GraphCNN('C20 P C50 P R F', n_weights=60)
    """

    layers: str = "T32 P R T64 R T64 P R F256 R D F"
    n_classes: int | None = None
    n_weights: int = 16
    knots: str = "eigenvalue"
    dropout: float = 0.3
    precision: PrecisionLike = None

    @classmethod
    def paper(cls, **changes: Arrays) -> "GraphCNN":
        """The network of Edwards and Xie. Pass ``knots="rank"`` for their knots too."""
        return cls("C20 P C50 P R F", n_weights=60).clone(**changes)

    @classmethod
    def on_vertices(cls, **changes: Arrays) -> "GraphCNN":
        """The default for targets on vertices, which keeps the graph's resolution."""
        return cls("V32 R T32 R G8 V32 R V", n_weights=8, dropout=0.5).clone(**changes)

    @property
    def ends_on_vertices(self) -> bool:
        """Whether it gives its outputs at each vertex."""
        return self._words()[-1] == "V"

    @property
    def n_levels(self) -> int:
        """How many levels of a hierarchy it uses."""
        on_graph = "".join(word[0] for word in self._words() if word[0] in "CTPM")
        return len(re.findall("[CT]*[PM]|[CT]+", on_graph))

    @linen.compact
    def __call__(
        self, hierarchy: Hierarchy, signal: ArrayLike, keys: jax.Array | None = None
    ) -> jax.Array:
        """``(..., n_maps, n_vertices) -> (..., n_classes)``, or ``(..., n_classes, n_vertices)``.

        ``keys`` turns training on: dropout, and the batch's own statistics. It holds one key a
        signal, ``(...)``, so that a signal's mask does not depend on how its batch is split.
        """
        require(hierarchy, Hierarchy, "hierarchy", "jgw.nn.hierarchy")
        if self.n_levels > len(hierarchy.domains):
            raise ValueError(f"{self!r} needs n_levels={self.n_levels}, but got {hierarchy}.")
        x = signal = as_signal(signal, hierarchy.n_vertices)
        words, level = self._words(), 0
        while words and words[0][0] != "F" and (words[0] != "D" or words[-1] == "V"):
            word = words.pop(0)
            if word in "RBD":
                x = self._pointwise(word, x, keys, len(words), axis=-2)
            elif word in "PM":
                x = (mean_pool if word == "P" else max_pool)(hierarchy.poolings[level], x)
                level += 1
            elif word[0] == "G":
                one = VertexDense(1, use_bias=False, precision=self.precision)(signal)
                one = self._pointwise("D", one, keys, len(words), axis=-2)
                one = GlobalMix(self._units(word), self.precision)(one)
                x, signal = (jnp.concatenate([maps, one], axis=-2) for maps in (x, signal))
            elif word[0] == "V":
                x = x if word[1:] else jnp.concatenate([x, signal], axis=-2)
                x = VertexDense(self._units(word), precision=self.precision)(x)
            else:
                pooling = hierarchy.poolings[level] if words[0] == "P" else None
                x = self._convolution(word)(hierarchy.domains[level], x, pooling)
                if pooling is not None:  # the layer has pooled already
                    words, level = words[1:], level + 1
        x = x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) if words else x
        for index, word in enumerate(words):
            if word in "RBD":
                x = self._pointwise(word, x, keys, index, axis=-1)
            else:
                dense = linen.Dense(
                    self._units(word), dtype=x.dtype, param_dtype=x.dtype, precision=self.precision
                )
                x = dense(x)
        return x

    @linen.nowrap
    def to_saved(self) -> dict[str, object]:
        """The settings, without what Linen adds."""
        names = (field.name for field in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names if name not in ("parent", "name")}

    def __repr__(self) -> str:
        changed = {k: v for k, v in self.to_saved().items() if v != getattr(GraphCNN, k)}
        options = [f"{name}={value!r}" for name, value in changed.items() if name != "layers"]
        return f"GraphCNN({', '.join([repr(self.layers), *options])})"

    @linen.nowrap
    def _words(self) -> list[str]:
        if not isinstance(self.layers, str) or not _GRAMMAR.fullmatch(
            " ".join(self.layers.split())
        ):
            raise ValueError(
                f"layers is {self.layers!r}, but must be like 'C20 P C50 P R F': any of C<maps>, "
                "T<maps>, V<maps>, P, M, R and B, then any of F<units>, R, B and D, and a final "
                "F. Or, with no P, M or F but any G<rank>, a final V."
            )
        return self.layers.split()

    @linen.nowrap
    def _units(self, word: str) -> int:
        return int(word[1:]) if word[1:] else whole(self.n_classes, "n_classes", 1)

    @linen.nowrap
    def _pointwise(
        self, word: str, x: jax.Array, keys: jax.Array | None, index: int, axis: int
    ) -> jax.Array:
        if word == "R":
            return jax.nn.relu(x)
        if word == "D":
            return _drop(x, scalar(self.dropout, "dropout", 0, 0.99), keys, index)
        return linen.BatchNorm(keys is None, axis, MOMENTUM, dtype=x.dtype, param_dtype=x.dtype)(x)

    @linen.nowrap
    def _convolution(self, word: str) -> linen.Module:
        if word[0] == "T":
            return ChebConv(int(word[1:]), self.n_weights, precision=self.precision)
        return SpectralConv(int(word[1:]), self.n_weights, self.knots, precision=self.precision)


def _drop(x: jax.Array, rate: float, keys: jax.Array | None, index: int) -> jax.Array:
    if keys is None:
        return x

    def mask(key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(jax.random.fold_in(key, index), 1 - rate, x.shape[keys.ndim :])

    return jnp.where(jax.vmap(mask)(keys.reshape(-1)).reshape(x.shape), x / (1 - rate), 0)
