"""What training minimises: the cross-entropy, the squared error, or a loss of the user's own."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from jgw._core.pytree import PyTree, static
from jgw._core.types import Scalar
from jgw.nn.model import Scaling

__all__ = ["Loss", "Objective"]

Loss = Callable[[jax.Array, jax.Array], jax.Array]


class Objective(PyTree):
    """Scores a batch of a network's outputs. A NaN target, or an unseen class, counts for nothing."""

    scaling: Scaling | None  # None for classes
    smoothing: Scalar
    n_classes: int = static()
    loss: Loss | None = static()

    def total(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The sum of the losses."""
        known = self.known(targets)
        if self.scaling is None:
            values = (self.loss or self._cross_entropy)(outputs, jnp.where(known, targets, 0))
        else:  # The stand-in for a gap is a usual value, at which any loss has a finite slope.
            pair = self.scaling.restore(outputs), targets
            pair = (jnp.where(known, each, self.scaling.usual[None]) for each in pair)
            values = (self.loss or self._squared_error)(*pair)
        values = jnp.asarray(values)
        if values.shape != targets.shape[: values.ndim]:
            raise ValueError(
                f"loss gives shape {values.shape} for targets of shape {targets.shape}, but must "
                "give one number for each target, one for each signal, or their mean."
            )
        values = values.reshape(values.shape + (1,) * (targets.ndim - values.ndim))
        return jnp.where(known, values, 0).sum()

    def known(self, targets: jax.Array) -> jax.Array:
        """Which targets count."""
        return targets < self.n_classes if self.scaling is None else ~jnp.isnan(targets)

    def mean(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The mean loss of a target."""
        return self.total(outputs, targets) / self.known(targets).sum(dtype=outputs.dtype)

    def guess(self, training: jax.Array, n: int, dtype: jnp.dtype) -> jax.Array:
        """``n`` outputs that ignore the signal: the classes' shares, or the targets' means."""
        if self.scaling is None:
            shares = jnp.bincount(training, length=self.n_classes) / len(training)
            output = jnp.log(optax.smooth_labels(shares, self.smoothing) + jnp.finfo(dtype).tiny)
        else:
            output = (self.scaling.usual - self.scaling.centre) / self.scaling.spread
        return jnp.broadcast_to(output.astype(dtype), (n, *output.shape))

    def unit(self, guess: jax.Array, targets: jax.Array) -> Scalar:
        """What divides a loss in the targets' units, so that one learning rate suits all units."""
        if self.scaling is None or self.loss is None:
            return 1
        slopes = abs(jax.grad(self.total)(guess, targets))
        unit = slopes.sum() / self.known(targets).sum(dtype=guess.dtype)
        return jnp.where((unit > 0) & (unit < jnp.inf), unit, 1)

    def _cross_entropy(self, scores: jax.Array, labels: jax.Array) -> jax.Array:
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, self.n_classes), self.smoothing)
        return optax.softmax_cross_entropy(scores, wanted.astype(scores.dtype))

    def _squared_error(self, predicted: jax.Array, targets: jax.Array) -> jax.Array:
        return ((predicted - targets) / self.scaling.spread[None]) ** 2  # type: ignore[union-attr]
