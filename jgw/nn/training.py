"""The pure half of a fit: the training loop."""

import os
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import optax
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.checks import is_traced, random_key, require_single, scalar
from jgw._core.progress import progress_bar
from jgw._core.types import Arrays, Scalar
from jgw.nn import checkpoint as checkpoints
from jgw.nn.model import Classifier, Regressor, Report, as_input
from jgw.nn.objective import Objective, objective_of
from jgw.nn.problem import Problem
from jgw.nn.scoring import blank_report, record, stopped

__all__ = ["train"]

LEARNING_RATE = 6e-3
SMOOTHING = 0.1

_SHARED = "hierarchy", "mean", "scale", "network", "cleaning"  # fields of a problem and its model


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
        run = checkpoints.fingerprint(problem, state.optimizer, (learning_rate, smoothing, seed))
        problem, state = checkpoints.resume(checkpoint, run, problem, state)
    done = int(state.report.iterations) // problem.steps_per_epoch
    with progress_bar(problem.epochs - done, "training", progress) as bar:
        for _ in range(done, problem.epochs):
            if problem.patience and stopped(problem, state.report):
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
    shared = {name: getattr(problem, name) for name in _SHARED}
    shared |= {"params": params, "report": state.report}
    if problem.scaling is not None:
        return Regressor(**shared, scaling=problem.scaling, columns=problem.names)
    names = problem.names
    numbered = names == tuple(range(len(names))) and type(names[0]) is int
    return Classifier(**shared, classes=() if numbered else names)


def _optimizer(problem: Problem, settings: _Settings) -> optax.GradientTransformation:
    steps = problem.epochs * problem.steps_per_epoch
    shape = optax.warmup_cosine_decay_schedule(0, 1, steps // 10, steps)
    return problem.optimizer(lambda step: settings.learning_rate * shape(step))


@partial(jax.jit, static_argnames="mesh")
def _train(problem: Problem, settings: _Settings, mesh: Mesh | None) -> _State:
    # The runs of a sweep go one after another, as each is a few large matrix products already.
    @jax.custom_batching.sequential_vmap
    def run(problem: Problem, settings: _Settings) -> _State:
        def unfinished(state: _State) -> jax.Array:
            more = state.report.iterations < problem.epochs * problem.steps_per_epoch
            return more & ~stopped(problem, state.report)

        epoch = partial(_epoch, problem, settings, mesh=mesh)
        return jax.lax.while_loop(unfinished, epoch, sharding.alike(_start(problem, settings)))

    return run(*sharding.alike((problem, settings)))


@jax.jit
def _start(problem: Problem, settings: _Settings) -> _State:
    sample = problem.signals[0].reshape(1, -1, problem.signals.shape[-1])
    params = problem.network.init(jax.random.fold_in(settings.key, 0), problem.hierarchy, sample)
    params, report = {"params": {}} | dict(params), blank_report(problem)
    moments = _optimizer(problem, settings).init(_split(params)[0])
    return _State(params, moments, report, None if problem.validation is None else params)


def _split(params: Mapping) -> tuple[dict, dict]:
    """A network's weights, and the rest of its variables: its state."""
    rest = {name: part for name, part in params.items() if name != "params"}
    return {"params": params.get("params", {})}, rest


@partial(jax.jit, static_argnames="mesh")
def _epoch(problem: Problem, settings: _Settings, state: _State, mesh: Mesh | None) -> _State:
    optimizer, model = _optimizer(problem, settings), _model(problem, state)
    objective, targets = objective_of(problem, settings.smoothing), problem.targets
    per_batch = objective.count(targets) / len(targets) * problem.batch_size
    unit = objective.unit(targets)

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

        gradient, (loss, new) = jax.grad(scaled, has_aux=True)(weights)
        rest = optax.tree.cast_like(new, rest)  # Linen starts its averages in float32, even in x64
        updates, moments = optimizer.update(gradient, moments, weights)
        return (optax.apply_updates(weights, updates) | rest, moments), loss

    shape = problem.steps_per_epoch, problem.batch_size
    epoch = state.report.iterations // shape[0]
    shuffle, dropout = jax.random.split(jax.random.fold_in(settings.key, 1 + epoch))
    rows = jax.random.choice(shuffle, len(targets), shape, replace=False)
    batches = rows, jax.random.split(dropout, shape)
    (params, moments), losses = jax.lax.scan(step, (state.params, state.optimizer), batches)

    report = record(problem, objective, model.replace(params=params), losses.mean())
    best = state.best
    if best is not None:
        best = optax.tree.where(report.best_epoch == epoch, params, best)
    return _State(params, moments, report, best)
