"""The pure half of a fit: the paper's greedy training, then joint training, then the statistics."""

from contextlib import nullcontext
from functools import partial

import jax
from jax.sharding import Mesh

from jgw._core import platforms, sharding
from jgw._core.checks import is_traced, pass_nan, random_key, require_single, scalar, whole
from jgw._core.progress import advance_bar, progress_bar
from jgw._core.types import Scalar
from jgw.wavelets.learning import greedy, joint, statistics
from jgw.wavelets.learning.greedy import Advance, Objective
from jgw.wavelets.learning.problem import Problem
from jgw.wavelets.model import Report, Wavelets

__all__ = ["lifted", "train"]

DEFAULTS = {
    "adaptive": Objective(ridge=16.0, smoothing=1e-2, max_iter=100),
    "paper": Objective(ridge=0.0, smoothing=1e-4, max_iter=200),  # ε of §4.3
}


def train(
    problem: Problem,
    *,
    ridge: Scalar | None = None,
    smoothing: Scalar | None = None,
    max_iter: int | None = None,
    steps: int | None = None,
    learning_rate: Scalar | None = None,
    seed: int | jax.Array = 0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Wavelets:
    """The pure half of `fit`. `jax.vmap` sweeps ``ridge``, ``smoothing``, the rate and the seed.

    Args:
        problem: from `prepare`.
        ridge: the penalty on the squared weights in the L-BFGS stage: 16, or 0 for the paper.
        smoothing: ε in its soft absolute value ``sqrt(ε + d²)``: 0.01, or 1e-4 for the paper.
        max_iter: the limit on L-BFGS iterations at each level: 100, or 200 for the paper.
        steps: of joint training. By default from 50 to 6000, more for
            more signals and fewer on a large graph; none for the paper or under 32 signals.
        learning_rate: of Adam in joint training: 0.004 to 0.02, by the signals and the steps.
        seed: an integer, which draws its batches.
        mesh: split the signals over these devices, as from `jgw.parallel.mesh`.
        progress: show a bar during a long fit. It is silent under a JAX transformation.

    Returns:
        The trained wavelets, with a ``report``.
    """
    require_single(problem, Problem, "problem", "jgw.wavelets.prepare")
    w, n_signals = problem.wavelets, len(problem.data.centred)
    if steps is None:
        steps = 0 if w.method == "paper" else joint.default_steps(w, n_signals)
    if (steps := whole(steps, "steps", 0)) and not n_signals:
        raise ValueError("steps asks for joint training, which needs training signals.")
    usual = DEFAULTS[w.method]
    objective = Objective(
        scalar(usual.ridge if ridge is None else ridge, "ridge"),
        scalar(usual.smoothing if smoothing is None else smoothing, "smoothing", strict=True),
        whole(usual.max_iter if max_iter is None else max_iter, "max_iter", 0),
    )
    if learning_rate is None:
        learning_rate = joint.default_rate(w, n_signals, steps)
    args = problem, objective, scalar(learning_rate, "learning_rate"), random_key(seed)

    if is_traced(args):
        # Fits end after different numbers of iterations, so a sweep runs them one after another.
        silent = partial(platforms.late, partial(_train, steps, mesh, lambda *_: None))
        return jax.custom_batching.sequential_vmap(silent)(*sharding.alike(args))
    with (
        platforms.assume(platforms.holding(w.tree.volume)),
        progress_bar(w.n_levels - 1 + joint.n_rounds(steps), "wavelets", progress) as bar,
    ):
        return _train(steps, mesh, partial(advance_bar, bar), *args)


def lifted(problem: Problem) -> Wavelets:
    """The wavelets after the default greedy stage, with the statistics that they had."""
    w, data = problem.wavelets, problem.data
    weights, by_level = greedy.train_levels(w, data, DEFAULTS[w.method], None, lambda *_: None)
    return w.reweighted(weights).replace(report=Report._make([*by_level, w.report.joint_loss]))


def _train(
    steps: int,
    mesh: Mesh | None,
    advance: Advance,
    problem: Problem,
    objective: Objective,
    rate: Scalar,
    key: jax.Array,
) -> Wavelets:
    w, data = problem.wavelets, problem.data
    jointly, losses = steps and w.n_levels > 1, w.report.joint_loss
    with statistics.compiling(w, data):
        with joint.compiling(key, w, data, rate, mesh) if jointly else nullcontext():
            weights, by_level = greedy.train_levels(w, data, objective, mesh, advance)
        if jointly:
            weights, losses = joint.train_jointly(
                key, w.transform, weights, data, rate, steps, mesh, advance
            )
    if is_traced(options := (objective.ridge, objective.smoothing, rate)):
        weights = jax.tree.map(lambda a: pass_nan(a, *options), weights)
    w = w.reweighted(weights).replace(report=Report._make([*by_level, losses]))
    return statistics.with_statistics(w, data)
