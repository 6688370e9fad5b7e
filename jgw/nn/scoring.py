"""The report after each epoch: its scores, the best epoch so far, and whether to stop."""

import jax
import jax.numpy as jnp

from jgw._core.classes import likeliest
from jgw.nn.model import Report, Trained, outputs
from jgw.nn.objective import Objective
from jgw.nn.problem import Problem

__all__ = ["blank_report", "record", "stopped"]

SETTLED = 0.02  # of the first loss: a last epoch that gains less has converged
BEYOND_CHANCE = 0.03  # of the loss of a guess that ignores the signal, which noise alone can gain


def blank_report(problem: Problem) -> Report:
    """The report before the first epoch."""
    blank = jnp.full(problem.epochs, jnp.nan, problem.signals.dtype)
    return Report(blank[0], jnp.int32(0), jnp.bool(False), blank, blank, blank, jnp.int32(-1))


def record(problem: Problem, objective: Objective, model: Trained, loss: jax.Array) -> Report:
    """The model's report after one more epoch, whose mean loss was ``loss``."""
    report = model.report
    epoch = report.iterations // problem.steps_per_epoch
    losses = report.losses.at[epoch].set(loss)
    iterations = report.iterations + problem.steps_per_epoch
    report = report._replace(loss=loss, iterations=iterations, losses=losses, best_epoch=epoch)
    settled = (loss < losses[0]) & (abs(losses[epoch - 1] - loss) < SETTLED * abs(losses[0]))
    learned = _beats_a_guess(objective, loss, problem.targets)
    if problem.validation is not None:
        signals, targets = problem.validation
        report, generalises = _validated(objective, report, outputs(model, signals), targets)
        settled, learned = settled | stopped(problem, report), learned & generalises
    return report._replace(converged=settled & learned)


def stopped(problem: Problem, report: Report) -> jax.Array:
    """Whether the run has lost its patience."""
    waited = report.iterations // problem.steps_per_epoch - 1 - report.best_epoch
    return waited >= (problem.patience or problem.epochs + 1)


def _validated(
    objective: Objective, report: Report, out: jax.Array, targets: jax.Array
) -> tuple[Report, jax.Array]:
    """The report with the scores of the latest epoch, and whether the best one beats a guess."""
    latest, accuracies = report.best_epoch, report.accuracies
    losses = report.validation_losses.at[latest].set(objective.mean(out, targets))
    if objective.scaling is None:
        accuracies = accuracies.at[latest].set(
            jnp.mean(likeliest(out) == targets, dtype=losses.dtype)
        )
    if objective.scaling is None and objective.loss is None:
        best = jnp.nanargmin(jnp.where(accuracies == jnp.nanmax(accuracies), losses, jnp.nan))
        right = jnp.round(accuracies[best] * len(targets))
        commonest = jnp.bincount(targets, length=len(objective.guess)).max()
        generalises = (right > commonest) | (right == len(targets))
    else:
        best = jnp.nanargmin(losses)  # -1 if all are NaN
        generalises = _beats_a_guess(objective, losses[best], targets)
    best = best.astype(latest.dtype)
    return report._replace(
        accuracies=accuracies, validation_losses=losses, best_epoch=best
    ), generalises


def _beats_a_guess(objective: Objective, loss: jax.Array, targets: jax.Array) -> jax.Array:
    chance = objective.mean(objective.guesses(targets), targets)
    return loss < chance - BEYOND_CHANCE * abs(chance)
