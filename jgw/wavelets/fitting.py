"""Fitting: `prepare` builds on the host, `train` is pure, and `fit` is one after the other."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jgw.checks import in_range, is_traced, one_of, whole
from jgw.graph import Graph, components
from jgw.graph.core import require_graph
from jgw.graph.laplacians import positive_degrees
from jgw.progress import progress_bar
from jgw.pytree import PyTree
from jgw.wavelets import examples, greedy, joint, trees
from jgw.wavelets.examples import Examples
from jgw.wavelets.greedy import Advance
from jgw.wavelets.links import find_links
from jgw.wavelets.model import Wavelets, assemble, weights, with_weights
from jgw.wavelets.slots import to_slots
from jgw.wavelets.statistics import calibrate

__all__ = ["Problem", "fit", "haar", "prepare", "train"]

_DEFAULTS: dict[str, dict[str, Any]] = {
    "adaptive": {"hops": 2, "ridge": 16.0, "smoothing": 1e-2, "max_iter": 100},
    "paper": {"hops": 1, "ridge": 0.0, "smoothing": 1e-4, "max_iter": 200},
}


class Problem(PyTree):
    """What `train` needs: untrained wavelets with their links, and the signals to learn from."""

    wavelets: Wavelets
    examples: Examples

    def __repr__(self) -> str:
        return f"Problem({self.wavelets!r}, signals={self.examples.signals.shape[-2]})"


def fit(
    graph: Graph,
    signals: Any = None,
    *,
    method: str = "adaptive",
    tree: Any = None,
    hops: int | None = None,
    width: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Wavelets:
    """Learn wavelets that represent signals like ``signals`` sparsely.

    Args:
        graph: the graph.
        signals: ``(..., n_vertices)`` or labelled data, in which NaN is missing. Without them the
            wavelets are trained on smooth signals.
        method: ``"adaptive"``, or ``"paper"`` for the recipe of Rustamov and Guibas (2013).
        tree: your own partition, ``(n_levels, n_vertices)`` nested region labels from coarse to
            fine, dyadic or not. The root and the single vertices may be left out.
        hops: how far from its parent a detail's predictors lie: 2, or 1 for the paper.
        width: the most predictors of a detail: 16, or unlimited for the paper.
        seed: seeds the smooth prior and the batches of joint training.
        **options: passed to `train`, such as ``progress=False``.
    """
    problem = prepare(graph, signals, method=method, tree=tree, hops=hops, width=width, seed=seed)
    return train(problem, seed=seed, **options)


def haar(graph: Graph, *, method: str = "adaptive", tree: Any = None, seed: int = 0) -> Wavelets:
    """Haar wavelets: the tree, volumes and ranking that `fit` has without signals, unlifted."""
    problem = prepare(graph, method=method, tree=tree, hops=0, seed=seed)
    return calibrate(problem.wavelets, problem.examples)


def prepare(
    graph: Graph,
    signals: Any = None,
    *,
    method: str = "adaptive",
    tree: Any = None,
    hops: int | None = None,
    width: int | None = None,
    seed: int = 0,
) -> Problem:
    """The host half of `fit`: check the signals, and build the tree and the links."""
    require_graph(graph)
    one_of(method, "method", _DEFAULTS)
    hops = whole(_or_default(hops, "hops", method), "hops", 0)
    width = None if width is None else whole(width, "width", 1)
    tree = None if tree is None else trees.read_tree(graph, tree)
    signals = examples.read_signals(graph, signals)

    volume = graph.vertex_weights
    if method == "paper":
        volume = positive_degrees(graph) if volume is None else volume
        embedding = examples.scaled_eigenvectors(graph, volume)
        data, features = examples.for_paper(signals, embedding), embedding.T
        tree = trees.two_means_tree(graph, features) if tree is None else tree
    else:
        volume = np.ones(graph.n_vertices) if volume is None else volume
        data = examples.for_adaptive(graph, signals, np.random.default_rng(seed))
        features = np.ascontiguousarray(data.training.T * np.sqrt(data.worth), np.float32)
        tree = trees.pairing_tree(graph, features, volume) if tree is None else tree
        width = width or 16

    slots = to_slots(tree, volume)
    links = find_links(graph, slots, volume, features, hops, width)
    w = assemble(slots, volume[slots.vertex] / volume.mean(), components(graph), links, method)
    return Problem(w, jax.device_put(data))


def train(
    problem: Problem,
    *,
    ridge: Any = None,
    smoothing: Any = None,
    max_iter: int | None = None,
    steps: int | None = None,
    learning_rate: Any = None,
    seed: Any = 0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Wavelets:
    """The pure half of `fit`. `jax.vmap` sweeps ``ridge``, ``smoothing``, the rate and the seed.

    Args:
        problem: from `prepare`.
        ridge: the penalty on the squared weights in the L-BFGS stage: 16, or 0 for the paper.
        smoothing: ε in its soft absolute value ``sqrt(ε + d²)``: 0.01, or 1e-4 for the paper.
        max_iter: the limit on L-BFGS iterations at each level: 100, or 200 for the paper.
        steps: of joint training, rounded up to hundreds. By default up to 6000, by the amount of
            data, and none for the paper, under 100 signals or over about 17,000 vertices.
        learning_rate: of Adam in joint training: 0.003 to 0.02, by the amount of data.
        seed: an integer, which draws its batches.
        mesh: split the signals over these devices, as from `jgw.parallel.mesh`.
        progress: show a bar during a long fit. It is silent under a JAX transformation.
    """
    w, n_signals = problem.wavelets, len(problem.examples.signals)
    if steps is None:
        steps = 0 if w.method == "paper" else joint.default_steps(w, n_signals)
    n_rounds = -(-whole(steps, "steps", 0) // joint.STEPS_PER_ROUND)
    if n_rounds and not n_signals:
        raise ValueError("steps asks for joint training, which needs training signals.")
    objective = greedy.Objective(
        in_range(_or_default(ridge, "ridge", w.method), "ridge", 0),
        in_range(_or_default(smoothing, "smoothing", w.method), "smoothing", 0, strict=True),
        whole(_or_default(max_iter, "max_iter", w.method), "max_iter", 0),
    )
    if learning_rate is None:
        learning_rate = np.clip(2.5e-5 * n_signals, 0.003, 0.02)
    rate = in_range(learning_rate, "learning_rate", 0)
    args = problem, objective, rate, jax.random.key(seed)
    if any(np.ndim(value) for value in (*objective, rate)):
        raise ValueError("train takes one number for each option; to try several, use jax.vmap.")

    if is_traced(args):
        # Fits end after different numbers of iterations, so a sweep runs them one after another.
        return jax.custom_batching.sequential_vmap(
            partial(_train, n_rounds, mesh, lambda *_: None)
        )(*args)
    with progress_bar(w.n_levels - 1 + n_rounds, "wavelets", progress) as bar:

        def advance(result: Any, count: int) -> None:
            jax.block_until_ready(result)
            bar.update(count)

        return _train(n_rounds, mesh, advance, *args)


def _train(
    n_rounds: int,
    mesh: Mesh | None,
    advance: Advance,
    problem: Problem,
    objective: greedy.Objective,
    rate: Any,
    key: jax.Array,
) -> Wavelets:
    w, data = problem.wavelets, problem.examples
    w = greedy.train_levels(w, data.training, data.worth, objective, mesh, advance)
    if n_rounds and w.n_levels > 1:
        w = joint.train_jointly(key, w, data, rate, n_rounds, mesh, advance)
    invalid = 0 * (objective.ridge + objective.smoothing + rate)  # NaN from a traced bad option
    return calibrate(with_weights(w, jax.tree.map(lambda a: a + invalid, weights(w))), data)


def _or_default(value: Any, name: str, method: str) -> Any:
    return _DEFAULTS[method][name] if value is None else value
