"""The file from which an interrupted run resumes."""

import os
import zlib
from pathlib import Path

import jax
import numpy as np

from jgw._core import archive
from jgw._core.types import Arrays
from jgw.nn.objective import objective_of
from jgw.nn.pooling import Hierarchy, Pooling
from jgw.nn.problem import Problem
from jgw.spectral import Basis, Chebyshev

__all__ = ["fingerprint", "resume", "write"]

_TYPES = {
    "nn.Hierarchy": Hierarchy,
    "nn.Pooling": Pooling,
    "spectral.Basis": Basis,
    "spectral.Chebyshev": Chebyshev,
}

_HASHED_ORDER = (
    30  # stands for any order, which no layer reads; existing checkpoints hashed this one
)
_REACHES = 1, -1, 30, -30  # deviations from the guess, over which a loss is probed


def fingerprint(problem: Problem, optimizer_state: Arrays, numbers: tuple) -> int:
    """A checksum of what decides a run, but for the optimiser's constants and the eigenvectors.

    Those may come out differently on another machine, so a checkpoint carries its own.
    """
    levels = problem.hierarchy
    if isinstance(levels, Hierarchy):
        layout: Arrays = [[*pooling.to_saved().values()] for pooling in levels.poolings]
        domains: object = tuple(
            domain.replace(order=_HASHED_ORDER) if isinstance(domain, Chebyshev) else domain
            for domain in levels.domains
        )
    else:
        layout, domains = (levels.tree, levels.links, levels.weights), levels
    checksum = zlib.crc32(f"{problem} {problem.network} {domains}".encode())
    data = problem.signals, problem.targets, problem.validation, layout
    for leaf in jax.tree.leaves((data, optimizer_state, numbers, problem.patience, _mark(problem))):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum


def write(path: str | os.PathLike, run: int, problem: Problem, state: Arrays) -> None:
    """Save the state of the run that has the fingerprint ``run``."""
    levels = problem.hierarchy if isinstance(problem.hierarchy, Hierarchy) else None
    content = {"run": run, "hierarchy": levels, "state": jax.tree.leaves(state)}
    archive.write(path, content, _builder)


def resume(path: str | os.PathLike, run: int, problem: Problem, start: Arrays) -> tuple:
    """The problem and the state that ``path`` holds, or the given ones if there is no such file."""
    if not Path(path).expanduser().exists():
        return problem, start
    refusal = (
        f"{path} is not a checkpoint of this run: the graph, data or settings differ. "
        "Delete it or name another file."
    )
    try:
        saved = archive.read(path, _builder)
    except ValueError as error:
        raise ValueError(f"{refusal} ({error})") from error
    if not isinstance(saved, dict) or saved.get("run") != run:
        raise ValueError(refusal)
    leaves, structure = jax.tree.flatten(start)
    leaves[: len(saved["state"])] = saved["state"]  # version 1 lacks the last: the best epoch's
    levels = saved["hierarchy"] or problem.hierarchy
    return problem.replace(hierarchy=levels), jax.tree.unflatten(structure, leaves)


def _mark(problem: Problem) -> list[str] | None:
    """A loss of the user's own goes by its value at some outputs, to three digits."""
    if problem.loss is None:
        return None
    objective = objective_of(problem, 0.0)
    guesses = objective.guesses(problem.targets)
    ramp = np.linspace(0, 1, guesses.size, dtype=guesses.dtype).reshape(guesses.shape)
    return [f"{objective.mean(guesses + far * ramp, problem.targets):.3g}" for far in _REACHES]


def _builder(tag: str, _version: int) -> type | None:
    return _TYPES.get(tag)
