"""Stretches of readings that look like faults, from their surprise. Runs on the host."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from jgw.tables import Timeline

__all__ = ["DRIFT_SPAN", "Suspect", "find_suspects"]

DRIFT_SPAN = 15  # steps, over which a shift is sought
# Rain is always surprising. So scores are scaled down if the usual sensor's have a heavier tail, at
# this quantile, than normal ones.
TAIL, NORMAL_TAIL = 0.99, 2.58
SENSOR_WORTH = 2  # readings of one value, for which a sensor's habit of repeating any counts


class Suspect(NamedTuple):
    """One sensor's readings from ``start`` to ``stop``, both included."""

    sensor: Hashable
    kind: str
    """``"spike"``, ``"drift"`` or ``"stuck"``."""
    start: Hashable
    stop: Hashable
    score: float
    """How unlikely they are, as the size of a z-score."""


def find_suspects(
    timeline: Timeline, single: np.ndarray, spanned: np.ndarray, threshold: float
) -> list[Suspect]:
    """The faults past ``threshold``, worst first, from the surprise of readings and of spans."""
    sensors = list(timeline.labels or range(single.shape[1]))
    rows = [np.flatnonzero(column == column) for column in single.T]
    scores = {
        "spike": [abs(single[at, i]) for i, at in enumerate(rows)],
        "drift": [abs(spanned[at, i]) for i, at in enumerate(rows)],
        "stuck": [_stuck(timeline.values[at, i]) for i, at in enumerate(rows)],
    }
    times, found = timeline.time_labels(), []
    for kind, by_sensor in scores.items():
        tails = [np.quantile(np.nan_to_num(each), TAIL) for each in by_sensor if len(each)]
        usual = max(np.median(tails or 0) / NORMAL_TAIL, 1)
        for sensor, at, score in zip(sensors, rows, by_sensor, strict=True):
            for a, b in _runs(score > usual * threshold):
                when = times[at[a]], times[at[b - 1]]
                found.append(Suspect(sensor, kind, *when, float(score[a:b].max() / usual)))
    return sorted(found, key=lambda suspect: -suspect.score)


def _runs(mask: np.ndarray) -> list:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _stuck(x: np.ndarray) -> np.ndarray:
    """How unlikely each reading's run of equal ones is, by how that value repeats elsewhere."""
    starts = np.flatnonzero(np.diff(x, prepend=np.nan) != 0)
    length = np.diff(starts, append=len(x))
    value = np.unique(x[starts], return_inverse=True)[1]
    repeats, count = (np.bincount(value, a)[value] - a for a in (length - 1, length))
    habit = (len(x) - len(starts) - (length - 1) + 1) / (len(x) - length + 2)
    chance = (repeats + SENSOR_WORTH * habit) / (count + SENSOR_WORTH)
    return np.repeat(np.sqrt(-2 * (length - 1) * np.log(chance)), length)
