"""The model of the spectral embedding note: ``σ(V W)``, fitted by gradient descent."""

import jax
import jax.numpy as jnp
import optax

from jgw._core.sharding import alike
from jgw.embedding.problem import Problem
from jgw.embedding.rows import einsum

__all__ = ["descend"]

MAX_STEPS, TOL = 20_000, 1e-9


def descend(problem: Problem, penalty: jax.Array) -> tuple:
    """``W``, and the loss, steps and convergence of its fit.

    ``σ`` is the logistic function and the surrogate of the 0-1 loss is its cross-entropy, plus
    ``penalty ‖W‖² / 2 n_vertices``. Gradients, with Nesterov's momentum, are scaled by a fixed
    bound on the curvature, so there is no learning rate.
    """
    targets = problem.targets.reshape(-1, len(problem.classes))
    known = targets.sum(axis=1, keepdims=True)
    size = len(problem.vectors) ** 0.5
    rows = known * size * problem.vectors[problem.tiles.ravel()]
    identity = jnp.eye(rows.shape[1], dtype=rows.dtype)
    scaling = jnp.linalg.inv(einsum("ik,il->kl", rows, rows) / 4 + penalty * identity)

    def loss(weights: jax.Array) -> jax.Array:
        misfit = optax.sigmoid_binary_cross_entropy(einsum("ik,kc->ic", rows, weights), targets)
        return (known * misfit).sum() + penalty * jnp.square(weights).sum() / 2

    def step(carry: tuple) -> tuple:
        weights, previous, _, count = carry
        ahead = weights + (count / (count + 3)).astype(rows.dtype) * (weights - previous)
        gradient = jax.grad(loss)(ahead)
        move = einsum("kl,lc->kc", scaling, gradient)
        return ahead - move, weights, (move * gradient).sum() / known.sum(), count + 1

    start = jnp.zeros((rows.shape[1], targets.shape[1]), rows.dtype)
    weights, _, gain, count = jax.lax.while_loop(
        lambda carry: (carry[2] > TOL) & (carry[3] < MAX_STEPS),
        step,
        alike(((start, start, jnp.ones((), rows.dtype), 0), scaling))[0],
    )
    return size * weights, loss(weights) / known.sum(), count, gain <= TOL
