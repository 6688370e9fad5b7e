"""Fitting in one call."""

from jgw._core.types import Data
from jgw.graph import Graph
from jgw.series.learning.network import RATE
from jgw.series.learning.problem import prepare
from jgw.series.learning.training import train
from jgw.series.model import Series

__all__ = ["fit"]


def fit(
    graph: Graph,
    x: Data,
    *,
    bounds: tuple[Data | None, Data | None] | None = None,
    correction: bool = True,
    steps: int | None = None,
    learning_rate: float = RATE,
    seed: int = 0,
    progress: bool = True,
) -> Series:
    """Learn how the sensors of a table with gaps move, in time and together: `prepare`, `train`.

    Args:
        graph: the graph of the sensors.
        x: ``(n_times, n_vertices)`` in which NaN is missing, or a table as `jgw.impute` takes it.
        bounds: as in `prepare`.
        correction, steps, learning_rate, progress: as in `train`.
        seed: of both.

    Returns:
        The model. Its ``report`` gives the error to expect, beside linear interpolation's.
    """
    return train(
        prepare(graph, x, bounds=bounds, seed=seed),
        correction=correction,
        steps=steps,
        learning_rate=learning_rate,
        seed=seed,
        progress=progress,
    )
