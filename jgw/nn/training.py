"""The pure half of a fit: the training loop."""

import os
from functools import partial
from typing import NamedTuple

import flax.linen as linen
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.checks import is_traced, random_key, require_single, scalar
from jgw._core.progress import progress_bar
from jgw._core.types import Arrays, Scalar
from jgw.nn import checkpoint as checkpoints
from jgw.nn.model import Classifier, Report, accuracy, as_input
from jgw.nn.pooling import Hierarchy
from jgw.nn.problem import Problem

__all__ = ["train"]

LEARNING_RATE = 6e-3
SMOOTHING = 0.1
SETTLED = 0.02  # of the first loss: a last epoch that gains less has converged
BEYOND_CHANCE = 0.97  # of the loss of guessing by the classes' shares, which noise alone can reach


class _Settings(NamedTuple):
    learning_rate: jax.Array
    smoothing: jax.Array
    key: jax.Array


class _State(NamedTuple):
    params: Arrays
    optimizer: optax.OptState
    report: Report


def train(
    problem: Problem,
    *,
    learning_rate: Scalar = LEARNING_RATE,
    smoothing: Scalar = SMOOTHING,
    seed: int | jax.Array = 0,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> Classifier:
    """Minimise the cross-entropy. It is pure, so `jax.vmap` can sweep all three numbers.

    Args:
        problem: from `prepare`.
        learning_rate: the peak. It rises linearly over a tenth of the steps, then falls to zero
            as a cosine.
        smoothing: the share of each label's probability that is spread over all classes.
        seed: an integer, which sets the first weights, the batches and the dropout.
        mesh: split each batch over these devices, whose number must divide ``batch_size``. The
            result is that of one device, to rounding.
        checkpoint: a file that is written after every epoch. If it exists, the run resumes from
            it, and ends as it would have without the break. Not under a JAX transformation.
        progress: show a bar during a long run. It is silent under a JAX transformation.

    Returns:
        The trained classifier, with a ``report``.
    """
    require_single(problem, Problem, "problem", "jgw.nn.prepare")
    settings = check_options(learning_rate, smoothing, seed)
    if is_traced(problem, settings):
        if checkpoint is not None:
            raise ValueError("checkpoint cannot be written under jit or vmap; save the result.")
        return _classifier(problem, _train(problem, settings, mesh))

    state = _start(problem, settings)
    if checkpoint is not None:
        run = checkpoints.fingerprint(problem, state.optimizer, (learning_rate, smoothing, seed))
        problem, state = checkpoints.resume(checkpoint, run, problem, state)
    done = int(state.report.iterations) // problem.steps_per_epoch
    with progress_bar(problem.epochs - done, "training", progress) as bar:
        for _ in range(done, problem.epochs):
            state = _epoch(problem, settings, state, mesh)
            if checkpoint is not None:
                checkpoints.write(checkpoint, run, problem, state)
            bar.set_postfix(loss=float(state.report.loss), refresh=False)
            bar.update()
    return _classifier(problem, state)


def check_options(learning_rate: Scalar, smoothing: Scalar, seed: int | jax.Array) -> _Settings:
    """The numbers of `train`, checked."""
    learning_rate = scalar(learning_rate, "learning_rate", strict=True)
    return _Settings(learning_rate, scalar(smoothing, "smoothing", 0, 1), random_key(seed))


def _classifier(problem: Problem, state: _State) -> Classifier:
    numbered = (
        problem.classes == tuple(range(len(problem.classes))) and type(problem.classes[0]) is int
    )
    return Classifier(
        problem.hierarchy,
        state.params,
        problem.mean,
        problem.scale,
        state.report,
        problem.network,
        problem.cleaning,
        () if numbered else problem.classes,
    )


def _optimizer(problem: Problem, settings: _Settings) -> optax.GradientTransformation:
    steps = problem.epochs * problem.steps_per_epoch
    shape = optax.warmup_cosine_decay_schedule(0, 1, steps // 10, steps)
    return problem.optimizer(lambda step: settings.learning_rate * shape(step))


@partial(jax.jit, static_argnames="mesh")
def _train(problem: Problem, settings: _Settings, mesh: Mesh | None) -> _State:
    # The runs of a sweep go one after another, as each is a few large matrix products already.
    @jax.custom_batching.sequential_vmap
    def run(problem: Problem, settings: _Settings) -> _State:
        def epoch(_: int, state: _State) -> _State:
            return _epoch(problem, settings, state, mesh)

        return jax.lax.fori_loop(
            0, problem.epochs, epoch, sharding.alike(_start(problem, settings))
        )

    return run(*sharding.alike((problem, settings)))


@jax.jit
def _start(problem: Problem, settings: _Settings) -> _State:
    sample = problem.signals[0].reshape(1, -1, problem.signals.shape[-1])
    params = problem.network.init(jax.random.fold_in(settings.key, 0), problem.hierarchy, sample)
    blank = jnp.full(problem.epochs, jnp.nan, sample.dtype)
    report = Report(blank[0], jnp.int32(0), jnp.bool(False), blank, blank)
    return _State(params, _optimizer(problem, settings).init(params), report)


@partial(jax.jit, static_argnames="mesh")
def _epoch(problem: Problem, settings: _Settings, state: _State, mesh: Mesh | None) -> _State:
    optimizer, model = _optimizer(problem, settings), _classifier(problem, state)

    def step(carry: tuple, batch: tuple) -> tuple[tuple, jax.Array]:
        (params, moments), (rows, keys) = carry, batch
        batch = as_input(model, problem.signals[rows]), problem.labels[rows], keys
        total = sharding.total(partial(_loss, problem.network), mesh)
        loss, gradient = jax.value_and_grad(
            lambda params: total(params, problem.hierarchy, settings.smoothing, batch) / len(rows)
        )(params)
        updates, moments = optimizer.update(gradient, moments, params)
        return (optax.apply_updates(params, updates), moments), loss

    shape, report = (problem.steps_per_epoch, problem.batch_size), state.report
    epoch = report.iterations // shape[0]
    shuffle, dropout = jax.random.split(jax.random.fold_in(settings.key, 1 + epoch))
    rows = jax.random.choice(shuffle, len(problem.labels), shape, replace=False)
    batches = rows, jax.random.split(dropout, shape)
    (params, moments), losses = jax.lax.scan(step, (state.params, state.optimizer), batches)

    loss, accuracies = losses.mean(), report.accuracies
    losses = report.losses.at[epoch].set(loss)
    converged = (loss < losses[0]) & (abs(losses[epoch - 1] - loss) < SETTLED * losses[0])
    shares = jnp.bincount(problem.labels, length=len(problem.classes)) / len(problem.labels)
    guess = optax.smooth_labels(shares, settings.smoothing)
    converged &= loss < BEYOND_CHANCE * jax.scipy.special.entr(guess).sum()
    if problem.validation is not None:
        signals, labels = problem.validation
        score = accuracy(model.replace(params=params, classes=()), signals, labels)
        accuracies = accuracies.at[epoch].set(score)
        commonest = jnp.bincount(labels, length=len(shares)).max()
        converged &= (jnp.round(score * len(labels)) > commonest) | (score == 1)
    report = Report(loss, report.iterations + shape[0], converged, losses, accuracies)
    return _State(params, moments, report)


def _loss(
    network: linen.Module, params: Arrays, hierarchy: Hierarchy, smoothing: Scalar, batch: tuple
) -> Arrays:
    maps, labels, keys = batch
    scores: Arrays = network.apply(params, hierarchy, maps, keys)
    targets = optax.smooth_labels(jax.nn.one_hot(labels, scores.shape[-1]), smoothing)
    return optax.softmax_cross_entropy(scores, targets.astype(scores.dtype)).sum()
