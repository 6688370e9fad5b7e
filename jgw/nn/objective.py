"""What training minimises: the cross-entropy, the squared error, or a loss of the user's own."""

from functools import partial

import jax
import jax.numpy as jnp
import optax

from jgw._core.pytree import PyTree, static
from jgw._core.types import Scalar
from jgw.nn.model import Scaling
from jgw.nn.problem import Loss, Problem

__all__ = ["Objective", "objective_of"]


class Objective(PyTree):
    """Scores a network's outputs. A NaN target, or a class that training lacks, is left out."""

    guess: jax.Array  # the output that ignores the signal: the classes' shares, or the means
    scaling: Scaling | None  # None for classes
    smoothing: Scalar
    loss: Loss | None = static()

    def total(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The sum of the losses of a batch."""
        known = self._known(targets)
        if self.scaling is None:
            values = (self.loss or self._cross_entropy)(outputs, jnp.where(known, targets, 0))
        else:  # The stand-in for a gap is a usual value, at which any loss has a finite slope.
            pair = self.scaling.restore(outputs), targets
            predicted, given = (jnp.where(known, each, self.scaling.usual[None]) for each in pair)
            if self.loss is None:
                values = ((predicted - given) / self.scaling.spread[None]) ** 2
            else:
                values = self.loss(predicted, given)
        shape = jnp.shape(values)
        if shape != targets.shape[: len(shape)]:
            raise ValueError(
                f"loss gives shape {shape} for targets of shape {targets.shape}, but must give "
                "one number for each target, one for each signal, or their mean."
            )
        spread = partial(
            jax.lax.broadcast_in_dim, shape=targets.shape, broadcast_dimensions=range(len(shape))
        )
        of_gaps: Scalar = 0
        if self.scaling and self.loss and shape != targets.shape:  # a mean takes the stand-ins in
            usual = jax.lax.broadcast(self.scaling.usual, targets.shape[:1])
            of_gaps = spread(values - self.loss(usual, usual))
        return jnp.where(known, spread(values), of_gaps).sum(dtype=self.guess.dtype)

    def count(self, targets: jax.Array) -> jax.Array:
        """The number of targets that are not left out."""
        return self._known(targets).sum(dtype=self.guess.dtype)

    def mean(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The mean loss of a target."""
        return self.total(outputs, targets) / self.count(targets)

    def guesses(self, targets: jax.Array) -> jax.Array:
        """The guess for each signal."""
        return jax.lax.broadcast(self.guess, targets.shape[:1])

    def unit(self, targets: jax.Array) -> Scalar:
        """The size of a loss's slopes in the targets' units, so that one rate suits all units."""
        if self.scaling is None or self.loss is None:
            return 1
        unit = abs(jax.grad(self.mean)(self.guesses(targets), targets)).sum()
        return jnp.where((unit > 0) & (unit < jnp.inf), unit, 1)

    def _known(self, targets: jax.Array) -> jax.Array:
        return targets < len(self.guess) if self.scaling is None else ~jnp.isnan(targets)

    def _cross_entropy(self, scores: jax.Array, labels: jax.Array) -> jax.Array:
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, len(self.guess)), self.smoothing)
        return optax.softmax_cross_entropy(scores, wanted.astype(scores.dtype))


def objective_of(problem: Problem, smoothing: Scalar) -> Objective:
    """The objective of a problem."""
    scaling, dtype = problem.scaling, problem.signals.dtype
    if scaling is None:
        shares = jnp.bincount(problem.targets, length=problem.n_logits) / len(problem.targets)
        guess = jnp.log(optax.smooth_labels(shares, smoothing) + jnp.finfo(dtype).tiny)
    else:
        guess = (scaling.usual - scaling.centre) / scaling.spread
    return Objective(jnp.asarray(guess, dtype), scaling, smoothing, problem.loss)
