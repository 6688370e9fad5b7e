"""The pure half of a fit: the training loop."""

import os
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.checks import is_traced, random_key, require_single, scalar
from jgw._core.classes import likeliest
from jgw._core.progress import progress_bar
from jgw._core.types import Arrays, Scalar
from jgw.nn import checkpoint as checkpoints
from jgw.nn.model import Classifier, Regressor, Report, Trained, as_input, outputs
from jgw.nn.objective import Objective
from jgw.nn.problem import Problem

__all__ = ["train"]

LEARNING_RATE = 6e-3
SMOOTHING = 0.1
SETTLED = 0.02  # of the first loss: a last epoch that gains less has converged
BEYOND_CHANCE = 0.03  # of the loss of a guess that ignores the signal, which noise alone can gain


class _Settings(NamedTuple):
    learning_rate: jax.Array
    smoothing: jax.Array
    key: jax.Array


class _State(NamedTuple):
    params: Arrays
    optimizer: optax.OptState
    report: Report
    best: Arrays  # the params of the best epoch, if there is validation


def train(
    problem: Problem,
    *,
    learning_rate: Scalar = LEARNING_RATE,
    smoothing: Scalar = SMOOTHING,
    seed: int | jax.Array = 0,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> Classifier | Regressor:
    """Minimise the problem's loss. It is pure, so `jax.vmap` can sweep all three numbers.

    Args:
        problem: from `prepare`.
        learning_rate: the peak. It rises linearly over a tenth of the steps, then falls to zero
            as a cosine.
        smoothing: the share of each label's probability that the cross-entropy spreads over all
            classes.
        seed: an integer, which sets the first weights, the batches and the dropout.
        mesh: split each batch over these devices, whose number must divide ``batch_size``. The
            result is that of one device, to rounding.
        checkpoint: a file that is written after every epoch. If it exists, the run resumes from
            it, and ends as it would have without the break. Not under a JAX transformation.
        progress: show a bar during a long run. It is silent under a JAX transformation.

    Returns:
        The trained model, with a ``report``.
    """
    require_single(problem, Problem, "problem", "jgw.nn.prepare")
    settings = check_options(learning_rate, smoothing, seed)
    if is_traced(problem, settings):
        if checkpoint is not None:
            raise ValueError("checkpoint cannot be written under jit or vmap; save the result.")
        return _model(problem, _train(problem, settings, mesh))

    state = _start(problem, settings)
    if checkpoint is not None:
        numbers = (learning_rate, smoothing, seed, *_marks(problem, settings))
        run = checkpoints.fingerprint(problem, state.optimizer, numbers)
        problem, state = checkpoints.resume(checkpoint, run, problem, state)
    done = int(state.report.iterations) // problem.steps_per_epoch
    with progress_bar(problem.epochs - done, "training", progress) as bar:
        for _ in range(done, problem.epochs):
            if problem.patience and _stopped(problem, state.report):
                break
            state = _epoch(problem, settings, state, mesh)
            if checkpoint is not None:
                checkpoints.write(checkpoint, run, problem, state)
            bar.set_postfix(loss=float(state.report.loss), refresh=False)
            bar.update()
    return _model(problem, state)


def check_options(learning_rate: Scalar, smoothing: Scalar, seed: int | jax.Array) -> _Settings:
    """The numbers of `train`, checked."""
    learning_rate = scalar(learning_rate, "learning_rate", strict=True)
    return _Settings(learning_rate, scalar(smoothing, "smoothing", 0, 1), random_key(seed))


def _model(problem: Problem, state: _State) -> Classifier | Regressor:
    """The model with the best weights so far."""
    params = state.params
    if state.best is not None:
        params = optax.tree.where(state.report.best_epoch < 0, params, state.best)
    parts = problem.hierarchy, params, problem.mean, problem.scale, state.report, problem.network
    if problem.scaling is not None:
        return Regressor(*parts, problem.cleaning, problem.names, scaling=problem.scaling)
    names = problem.names
    numbered = names == tuple(range(len(names))) and type(names[0]) is int
    return Classifier(*parts, problem.cleaning, () if numbered else names)


def _objective(problem: Problem, settings: _Settings) -> Objective:
    return Objective(problem.scaling, settings.smoothing, len(problem.names), problem.loss)


def _guess(problem: Problem, objective: Objective, targets: jax.Array) -> jax.Array:
    return objective.guess(problem.targets, len(targets), problem.signals.dtype)


def _marks(problem: Problem, settings: _Settings) -> list[str]:
    """What tells a checkpoint's loss and patience from others. A loss goes by a value of it."""
    marks = [f"patience={problem.patience}"] if problem.patience else []
    if problem.loss is not None:
        objective = _objective(problem, settings)
        guess = _guess(problem, objective, problem.targets)
        probe = guess + jnp.linspace(0, 1, guess.size).reshape(guess.shape)
        marks.append(f"{objective.mean(probe, problem.targets):.3g}")
    return marks


def _optimizer(problem: Problem, settings: _Settings) -> optax.GradientTransformation:
    steps = problem.epochs * problem.steps_per_epoch
    shape = optax.warmup_cosine_decay_schedule(0, 1, steps // 10, steps)
    return problem.optimizer(lambda step: settings.learning_rate * shape(step))


def _stopped(problem: Problem, report: Report) -> jax.Array:
    waited = report.iterations // problem.steps_per_epoch - 1 - report.best_epoch
    return waited >= (problem.patience or problem.epochs + 1)


@partial(jax.jit, static_argnames="mesh")
def _train(problem: Problem, settings: _Settings, mesh: Mesh | None) -> _State:
    # The runs of a sweep go one after another, as each is a few large matrix products already.
    @jax.custom_batching.sequential_vmap
    def run(problem: Problem, settings: _Settings) -> _State:
        def unfinished(state: _State) -> jax.Array:
            more = state.report.iterations < problem.epochs * problem.steps_per_epoch
            return more & ~_stopped(problem, state.report)

        epoch = partial(_epoch, problem, settings, mesh=mesh)
        return jax.lax.while_loop(unfinished, epoch, sharding.alike(_start(problem, settings)))

    return run(*sharding.alike((problem, settings)))


@jax.jit
def _start(problem: Problem, settings: _Settings) -> _State:
    sample = problem.signals[0].reshape(1, -1, problem.signals.shape[-1])
    params = problem.network.init(jax.random.fold_in(settings.key, 0), problem.hierarchy, sample)
    blank = jnp.full(problem.epochs, jnp.nan, sample.dtype)
    report = Report(blank[0], jnp.int32(0), jnp.bool(False), blank, blank, blank, jnp.int32(-1))
    moments = _optimizer(problem, settings).init(_split(params)[0])
    return _State(params, moments, report, None if problem.validation is None else params)


def _split(params: dict) -> tuple[dict, dict]:
    """A network's weights, and the rest of its variables: its state."""
    rest = {name: part for name, part in params.items() if name != "params"}
    return {"params": params.get("params", {})}, rest


@partial(jax.jit, static_argnames="mesh")
def _epoch(problem: Problem, settings: _Settings, state: _State, mesh: Mesh | None) -> _State:
    optimizer, model = _optimizer(problem, settings), _model(problem, state)
    objective, targets = _objective(problem, settings), problem.targets
    per_batch = objective.known(targets).mean(dtype=model.mean.dtype) * targets[0].size
    per_batch *= problem.batch_size
    unit = objective.unit(_guess(problem, objective, targets), targets)

    def total(params: dict, hierarchy: Arrays, objective: Objective, batch: tuple) -> tuple:
        maps, targets, keys = batch
        rngs, mutable = {"dropout": keys[0]}, list(_split(params)[1])
        out, rest = model.network.apply(params, hierarchy, maps, keys, rngs=rngs, mutable=mutable)
        return objective.total(out, targets), rest

    def step(carry: tuple, batch: tuple) -> tuple[tuple, jax.Array]:
        (weights, rest), moments, (rows, keys) = _split(carry[0]), carry[1], batch
        batch = as_input(model, problem.signals[rows]), targets[rows], keys
        # State comes from the whole batch, so there the compiler must split the work.
        batch, over = (sharding.spread(batch, mesh), None) if rest else (batch, mesh)

        def scaled(weights: dict) -> tuple:
            loss, new = sharding.total(total, over)(
                weights | rest, model.hierarchy, objective, batch
            )
            return loss / (per_batch * unit), (loss / per_batch, new)

        gradient, (loss, rest) = jax.grad(scaled, has_aux=True)(weights)
        updates, moments = optimizer.update(gradient, moments, weights)
        return (optax.apply_updates(weights, updates) | rest, moments), loss

    shape = problem.steps_per_epoch, problem.batch_size
    epoch = state.report.iterations // shape[0]
    shuffle, dropout = jax.random.split(jax.random.fold_in(settings.key, 1 + epoch))
    rows = jax.random.choice(shuffle, len(targets), shape, replace=False)
    batches = rows, jax.random.split(dropout, shape)
    (params, moments), losses = jax.lax.scan(step, (state.params, state.optimizer), batches)

    report = _record(problem, objective, model.replace(params=params), losses.mean(), epoch)
    best = state.best and optax.tree.where(report.best_epoch == epoch, params, state.best)
    return _State(params, moments, report, best)


def _record(
    problem: Problem, objective: Objective, model: Trained, loss: jax.Array, epoch: jax.Array
) -> Report:
    """The report after one more epoch, whose mean loss was ``loss``."""

    def beats_a_guess(loss: jax.Array, targets: jax.Array) -> jax.Array:
        chance = objective.mean(_guess(problem, objective, targets), targets)
        return loss < chance - BEYOND_CHANCE * abs(chance)

    loss, report = loss.astype(model.report.loss.dtype), model.report
    losses = report.losses.at[epoch].set(loss)
    settled = (loss < losses[0]) & (abs(losses[epoch - 1] - loss) < SETTLED * abs(losses[0]))
    learned = beats_a_guess(loss, problem.targets)
    iterations = report.iterations + problem.steps_per_epoch
    report = report._replace(loss=loss, iterations=iterations, losses=losses, best_epoch=epoch)
    if problem.validation is None:
        return report._replace(converged=settled & learned)

    signals, targets = problem.validation
    out, accuracies = outputs(model, signals), report.accuracies
    scores = report.validation_losses.at[epoch].set(objective.mean(out, targets).astype(loss.dtype))
    if problem.scaling is None:
        accuracies = accuracies.at[epoch].set((likeliest(out) == targets).mean(dtype=loss.dtype))
    ranked = scores
    if by_accuracy := problem.scaling is None and problem.loss is None:
        ranked = jnp.where(accuracies == jnp.nanmax(accuracies), scores, jnp.nan)
    best = jnp.nanargmin(ranked).astype(epoch.dtype)  # -1 if all are NaN
    if by_accuracy:
        commonest = jnp.bincount(targets, length=len(problem.names)).max()
        learned &= (jnp.round(accuracies[best] * len(targets)) > commonest) | (
            accuracies[best] == 1
        )
    else:
        learned &= beats_a_guess(scores[best], targets)
    report = report._replace(accuracies=accuracies, validation_losses=scores, best_epoch=best)
    return report._replace(converged=(settled | _stopped(problem, report)) & learned)
