"""The pure half of a fit: the choice of options by leave-one-out error, and the regression."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core.checks import require_single, scalar
from jgw._core.types import Arrays, Scalar
from jgw.embedding import note, ridge
from jgw.embedding.model import Classifier, Report
from jgw.embedding.nystrom import Readout
from jgw.embedding.problem import Problem
from jgw.embedding.rows import einsum

__all__ = ["train"]

PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
HEATS = (2.0, 4.0, 8.0, 16.0)  # with all the eigenvectors; fewer are tried at the first
NOTE_PENALTY = 0.01  # only keeps the weights finite when the labels are separable


class Options(NamedTuple):
    """The options of `train`, of which those to be chosen are None."""

    dimension: Arrays
    heat: Arrays
    penalty: Arrays
    feature_penalty: Arrays

    def over(self, *defaults: Arrays) -> "Options":
        """These options, with ``defaults`` in place of those that are None."""
        return Options(*(b if a is None else a for a, b in zip(self, defaults, strict=True)))


def train(
    problem: Problem,
    *,
    dimension: Scalar | None = None,
    heat: Scalar | None = None,
    penalty: Scalar | None = None,
    feature_penalty: Scalar | None = None,
) -> Classifier:
    """The pure half of `fit`. One `jax.vmap` sweeps any of its options.

    Options that are left out are chosen by leave-one-out error on the labelled vertices, and the
    report says how. Nothing is random.

    Args:
        problem: from `prepare`.
        dimension: how many of its eigenvectors to use.
        heat: how strongly the smoothest of them are favoured.
        penalty: on the squared weights of the eigenvectors. It is the only option of ``"note"``,
            which takes 0.01 without it, and whose result has no reverse-mode derivative.
        feature_penalty: on the squared weights of the features.

    Returns:
        The classifier, for `predict` and `probabilities`, with a ``report``.
    """
    require_single(problem, Problem, "problem", "jgw.embedding.prepare")
    given = check_options(dimension, heat, penalty, feature_penalty)
    given = jax.tree.map(lambda option: jnp.asarray(option, problem.vectors.dtype), given)
    extension, bare = problem.extension, problem.replace(extension=None)  # names compile anew
    gain = None if extension is None else extension.gain
    return _train(bare, gain, *_cross_validate(bare, given)).replace(extension=extension)


def check_options(*values: Scalar | None) -> Options:
    """The options of `train`, in their order: a dimension of at least 1, and positive numbers."""
    return Options._make(
        None
        if value is None
        else scalar(value, name, name == "dimension", strict=name != "dimension")
        for name, value in zip(Options._fields, values, strict=True)
    )


@jax.jit
def _cross_validate(problem: Problem, given: Options) -> Options:
    """All options, with those that are ``given`` held fixed."""
    k, dtype = problem.vectors.shape[1], problem.vectors.dtype
    if problem.method == "note":
        return given.over(*jnp.array([k, HEATS[0], NOTE_PENALTY, 1], dtype))
    shapes = [(k, heat) for heat in (HEATS if given.heat is None else HEATS[:1])]
    shapes += [(2**i, HEATS[0]) for i in range(1, (k - 1).bit_length()) if given.dimension is None]
    penalties = PENALTIES if given.penalty is None else PENALTIES[:1]
    grid = jnp.array([(*shape, penalty, 1) for shape in shapes for penalty in penalties], dtype)
    problem, held = jax.lax.stop_gradient((problem, given))

    def of_graph(row: jax.Array) -> tuple:
        return ridge.mean_square(problem, ridge.graph_ridge(problem, *held.over(*row)[:3])[1])

    def of_features(penalty: jax.Array) -> tuple:
        return ridge.mean_square(problem, ridge.feature_ridge(problem, penalty)[1])

    best = grid[_pick(grid[:, 2], *jax.lax.map(of_graph, grid)) if len(grid) > 1 else 0]
    if problem.features is not None and given.feature_penalty is None:
        tried = jnp.array(PENALTIES, dtype)
        best = best.at[3].set(tried[_pick(tried, *jax.lax.map(of_features, tried))])
    as_clustering = jnp.array([len(problem.classes), HEATS[0], 1, 1], dtype)
    return given.over(*jnp.where(_lone(problem), as_clustering, best))


def _lone(problem: Problem) -> jax.Array:
    """Whether most classes have a single label, so that leaving it out says nothing."""
    return jnp.median(problem.targets.sum(axis=(0, 1))) == 1


def _pick(penalties: jax.Array, means: jax.Array, errors: jax.Array) -> jax.Array:
    """The candidate of largest penalty within half a standard error of the least loss.

    With few labels, the least loss alone often goes to a fit that has learnt their noise.
    """
    close = means <= (means + errors / 2)[jnp.nanargmin(means)]
    return jnp.where(
        close & (penalties == penalties.max(where=close, initial=0)), means, jnp.inf
    ).argmin()


@jax.jit
def _train(
    problem: Problem,
    gain: jax.Array | None,
    dimension: jax.Array,
    heat: jax.Array,
    penalty: jax.Array,
    feature_penalty: jax.Array,
) -> Classifier:
    dimension = jnp.minimum(dimension, problem.vectors.shape[1])
    prior, reached = ridge.prior(problem.targets)[0], problem.reached[:, None]
    share, sharpness, of_features = jnp.zeros_like(penalty), jnp.ones_like(penalty), None
    if problem.method == "note":
        weights, loss, iterations, converged = note.descend(problem, penalty)
        embedding, weights = problem.vectors, weights[None]
        logits = jax.nn.log_sigmoid(ridge.graph_scores(problem, embedding, weights))
    else:
        embedding = ridge.coordinates(problem, jnp.arange(len(reached)), dimension, heat)
        weights, errors = ridge.graph_ridge(problem, dimension, heat, penalty)
        scores = ridge.graph_scores(problem, embedding, weights)
        if problem.features is not None:
            of_features, others = ridge.feature_ridge(problem, feature_penalty)
            change = others - errors
            share = jnp.clip(-(errors * change).sum() / (jnp.square(change).sum() + 1e-12), 0, 1)
            errors += share * change
            from_features = einsum("nk,kc->nc", problem.features, of_features)
            scores += jnp.where(reached, share, 1) * (from_features - scores)
        judged = jnp.where(
            _lone(problem), (prior + scores)[problem.tiles], problem.targets - errors
        )
        sharpness = ridge.sharpness(problem.targets, judged)
        logits = sharpness * (prior + scores)
        loss, iterations = ridge.mean_square(problem, errors)[0], jnp.array(1)
        converged = jnp.isfinite(loss)
    if problem.features is None:
        logits = jnp.where(reached, logits, jnp.log(prior))
    options = (dimension, heat, penalty, feature_penalty, share)
    report = Report(loss, iterations, converged & problem.solved, *options)
    model = Classifier(embedding, logits, problem.reached, report, problem.classes, problem.method)
    if gain is None:
        return model
    votes = ridge.graph_scores(problem, embedding * gain[problem.component], weights)
    return model.replace(readout=Readout(votes, of_features, prior, sharpness))
