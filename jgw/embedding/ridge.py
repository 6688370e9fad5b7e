"""The default classifier: ridge regression on heat-weighted eigenvectors and diffused features.

Leaving out one label has a closed form, so every choice here is cross-validated at no extra cost.
"""

from functools import partial
from types import EllipsisType

import jax
import jax.numpy as jnp

from jgw._core.checks import pass_nan
from jgw.embedding.problem import Problem
from jgw.embedding.rows import einsum, lengths

__all__ = [
    "coordinates",
    "feature_ridge",
    "graph_ridge",
    "graph_scores",
    "mean_square",
    "prior",
    "sharpness",
]


def coordinates(
    problem: Problem, vertices: jax.Array, dimension: jax.Array, heat: jax.Array
) -> jax.Array:
    """Unit rows of eigenvectors weighted by ``√(exp(-heat λ / λ_cut) - exp(-heat))``.

    ``λ_cut`` is the first eigenvalue left out. The weight falls to zero there, so a repeated
    eigenvalue is kept or dropped as a whole and the choice of its eigenvectors does not matter.
    """
    k = problem.vectors.shape[1]
    cut = problem.values[:, jnp.clip(dimension, 1, k).astype(int), None]
    ratio = problem.values[:, :k] / jnp.maximum(cut, 1e-30)
    kept = ratio < 1 - 100 * jnp.finfo(ratio.dtype).eps
    ratio = jnp.where(kept, ratio, 0)
    weights = kept * jnp.exp(-heat * ratio / 2) * jnp.sqrt(-jnp.expm1(heat * (ratio - 1)))
    rows = problem.vectors[vertices] * weights[problem.component[vertices]]
    return pass_nan(rows / lengths(rows), dimension)


def graph_ridge(
    problem: Problem, dimension: jax.Array, heat: jax.Array, penalty: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Weights ``(n_groups, dimension, n_classes)``, and leave-one-out errors like ``targets``."""
    rows = _shifted(problem, problem.tiles, coordinates(problem, problem.tiles, dimension, heat))
    group = problem.group[problem.tiles[:, 0]]
    return _ridge(rows, problem.targets, group, problem.n_groups, penalty)


def feature_ridge(problem: Problem, penalty: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`graph_ridge` for the features, whose weights all components share."""
    assert problem.features is not None
    rows = problem.features[problem.tiles.reshape(1, -1)]
    targets = problem.targets.reshape(1, -1, len(problem.classes))
    weights, errors = _ridge(rows, targets, jnp.zeros(1, int), 1, penalty)
    return weights[0], errors.reshape(problem.targets.shape)


def graph_scores(problem: Problem, embedding: jax.Array, weights: jax.Array) -> jax.Array:
    """``(n_vertices, n_classes)`` each row of the embedding times the weights of its group."""
    rows = _shifted(problem, ..., embedding)
    if problem.n_groups == 1:
        return einsum("nk,kc->nc", rows, weights[0])
    by_class = jnp.moveaxis(weights, -1, 0)
    return jax.lax.map(lambda w: (rows * w[problem.group]).sum(axis=1), by_class).T


def prior(targets: jax.Array) -> jax.Array:
    """``(1, 1, n_classes)`` the share of each class among the labels."""
    return targets.sum(axis=(0, 1), keepdims=True) / targets.sum()


def mean_square(problem: Problem, errors: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean over labelled vertices of the squared error, and its standard error."""
    squares, known = jnp.square(errors).sum(axis=-1), problem.targets.any(axis=-1)
    return squares.mean(where=known), squares.std(where=known) / jnp.sqrt(known.sum())


def sharpness(targets: jax.Array, scores: jax.Array) -> jax.Array:
    """The ``β ≥ 1`` for which ``softmax(β scores)`` is likeliest, by Newton's method.

    As in Platt scaling, the targets are softened by one pseudo-label, which keeps ``β`` finite.
    """
    known, n = targets.sum(axis=-1, keepdims=True), targets.sum()
    soft = (n * targets + known / targets.shape[-1]) / (n + 1)

    def newton(_: int, beta: jax.Array) -> jax.Array:
        p = known * jax.nn.softmax(beta * scores)
        centred = scores - (p * scores).sum(axis=-1, keepdims=True)
        change = ((soft - p) * scores).sum() / ((p * centred**2).sum() + 1e-6)
        return jnp.clip(beta + change, jnp.maximum(1, beta / 2), 2 * beta)

    return jax.lax.fori_loop(0, 12, newton, jnp.ones_like(scores, shape=()))


def _shifted(problem: Problem, vertices: jax.Array | EllipsisType, rows: jax.Array) -> jax.Array:
    """The rows of ``vertices``, rolled to their component's columns."""
    if len(problem.values) == 1:
        return rows
    roll = jnp.vectorize(jnp.roll, signature="(k),()->(k)")
    return roll(rows, problem.shift[vertices])


def _ridge(
    rows: jax.Array, targets: jax.Array, group: jax.Array, n_groups: int, penalty: jax.Array
) -> tuple[jax.Array, jax.Array]:
    known = targets.sum(axis=-1, keepdims=True)
    rows, centred = known * rows, targets - known * prior(targets)
    total = partial(jax.ops.segment_sum, segment_ids=group, num_segments=n_groups)
    gram = total(einsum("tik,til->tkl", rows, rows))
    identity = jnp.broadcast_to(jnp.eye(rows.shape[-1], dtype=rows.dtype), gram.shape)
    floor = 4 * jnp.finfo(rows.dtype).eps * gram.max()  # what rounding may take off an eigenvalue
    factor = jnp.linalg.cholesky(gram + (penalty + floor) * identity)
    whitening = jax.scipy.linalg.solve_triangular(factor, identity, lower=True)
    white = einsum("til,tkl->tik", rows, whitening[group])
    moments = total(einsum("tik,tic->tkc", white, centred))
    residual = centred - einsum("tik,tkc->tic", white, moments[group])
    leverage = jnp.square(white).sum(axis=-1, keepdims=True)
    held_out = centred - residual / jnp.maximum(1 - leverage, 1e-6)
    # A penalty also shrinks all scores alike, which changes no class. Undo that before judging it.
    gain = jnp.maximum(1, (held_out * centred).sum() / (jnp.square(held_out).sum() + 1e-6))
    return gain * einsum("glk,glc->gkc", whitening, moments), centred - gain * held_out
