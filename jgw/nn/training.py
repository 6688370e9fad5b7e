"""The training loop: a pure `train` for sweeps, and `fit`, which runs its epochs one by one."""

import os
import zlib
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from jgw import io, parallel
from jgw.checks import in_range
from jgw.graph import Graph
from jgw.nn.classifier import Classifier, Report, accuracy, as_input
from jgw.nn.pooling import Hierarchy
from jgw.nn.problem import Problem, prepare
from jgw.progress import progress_bar

__all__ = ["fit", "train"]

LEARNING_RATE = 6e-3
SMOOTHING = 0.1


class _Settings(NamedTuple):
    learning_rate: jax.Array
    smoothing: jax.Array
    key: jax.Array


class _State(NamedTuple):
    params: Any
    optimizer: optax.OptState
    report: Report


def train(
    problem: Problem,
    *,
    learning_rate: Any = LEARNING_RATE,
    smoothing: Any = SMOOTHING,
    seed: Any = 0,
    mesh: Mesh | None = None,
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
    """
    state = _train(problem, _settings(learning_rate, smoothing, seed), mesh)
    return _classifier(problem, state)


def fit(
    graph: Graph | Hierarchy,
    signals: Any,
    labels: Any,
    *,
    learning_rate: float = LEARNING_RATE,
    smoothing: float = SMOOTHING,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike | None = None,
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> Classifier:
    """Train a classifier of signals on a graph: `prepare`, then what `train` does.

    Args:
        graph, signals, labels: as in `prepare`.
        learning_rate, smoothing, mesh: as in `train`.
        checkpoint: a file that is written after every epoch. If it exists, the run resumes from
            it, and ends as it would have without the break.
        seed: of the hierarchy and of the training.
        progress: whether to show a progress bar.
        **options: ``network``, ``epochs``, ``batch_size``, ``optimizer`` and ``validation``, as in
            `prepare`.

    >>> import jgw
    >>> signals, labels = np.eye(6), [0, 0, 0, 1, 1, 1]
    >>> model = fit(jgw.graph.cycle(6), signals, labels, network=jgw.nn.GraphCNN("T4 R F"))
    >>> jgw.nn.predict(model, signals).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    settings = _settings(learning_rate, smoothing, seed)
    problem = prepare(graph, signals, labels, seed=seed, **options)
    state = _start(problem, settings)
    if checkpoint is not None:
        run = _fingerprint(problem, state, (learning_rate, smoothing, seed))
        problem, state = _resume(checkpoint, run, problem, state)
    done = int(state.report.iterations) // problem.steps_per_epoch
    with progress_bar(problem.epochs - done, "training", progress) as bar:
        for _ in range(done, problem.epochs):
            state = _epoch(problem, settings, state, mesh)
            if checkpoint is not None:
                leaves = jax.tree.leaves(state)
                io.save(checkpoint, {"run": run, "hierarchy": problem.hierarchy, "state": leaves})
            bar.set_postfix(loss=float(state.report.loss), refresh=False)
            bar.update()
    return _classifier(problem, state)


def _settings(learning_rate: Any, smoothing: Any, seed: Any) -> _Settings:
    if np.ndim(learning_rate) or np.ndim(smoothing) or np.ndim(seed):
        raise ValueError("learning_rate, smoothing and seed must be scalars; sweep with jax.vmap.")
    learning_rate = in_range(learning_rate, "learning_rate", 0, strict=True)
    return _Settings(learning_rate, in_range(smoothing, "smoothing", 0, 1), jax.random.key(seed))


def _classifier(problem: Problem, state: _State) -> Classifier:
    return Classifier(
        problem.hierarchy, state.params, problem.mean, problem.scale, state.report, problem.network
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

        return jax.lax.fori_loop(0, problem.epochs, epoch, _start(problem, settings))

    return run(problem, settings)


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
        total = parallel.total(partial(_loss, problem.network), mesh)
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
    if problem.validation is not None:
        score = accuracy(model.replace(params=params), *problem.validation)
        accuracies = accuracies.at[epoch].set(score)
    converged = (loss < losses[0]) & (abs(losses[epoch - 1] - loss) < 0.02 * losses[0])
    report = Report(loss, report.iterations + shape[0], converged, losses, accuracies)
    return _State(params, moments, report)


def _loss(network: Any, params: Any, hierarchy: Hierarchy, smoothing: Any, batch: tuple) -> Any:
    maps, labels, keys = batch
    scores = network.apply(params, hierarchy, maps, keys)
    targets = optax.smooth_labels(jax.nn.one_hot(labels, scores.shape[-1]), smoothing)
    return optax.softmax_cross_entropy(scores, targets.astype(scores.dtype)).sum()


def _fingerprint(problem: Problem, start: _State, numbers: tuple) -> int:
    """A checksum of what decides a run, but for the optimiser's constants and the eigenvectors.

    Those may come out differently on another machine, so a checkpoint carries its own.
    """
    checksum = zlib.crc32(f"{problem} {problem.network} {problem.hierarchy.domains}".encode())
    data = problem.signals, problem.labels, problem.validation, problem.hierarchy.poolings
    for leaf in jax.tree.leaves((data, start.optimizer, numbers)):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum


def _resume(path: Any, run: int, problem: Problem, start: _State) -> tuple[Problem, _State]:
    if not Path(path).exists():
        return problem, start
    saved = io.load(path)
    if not isinstance(saved, dict) or saved.get("run") != run:
        raise ValueError(
            f"{path} is not a checkpoint of this run: the graph, data or settings differ. "
            "Delete it or name another file."
        )
    state = jax.tree.unflatten(jax.tree.structure(start), saved["state"])
    return problem.replace(hierarchy=saved["hierarchy"]), state
