"""Which training patterns are held out together, so that they stand for new ones. On the host."""

from typing import NamedTuple

import jax
import numpy as np

__all__ = ["Folds", "deal"]

FOLDS = 10  # a model of nine tenths of the patterns is nearly that of all
HELD = 1024  # patterns that are enough to try, so that a large set needs few refits
RUN = 256  # consecutive rows at most, so that a fold of a long series samples all of it
SAMPLE = 256  # patterns that tell whether the rows are a series
# The share of patterns whose nearest is the row before or after, beyond which rows are a series.
# Chosen on temperatures, air quality and autoregressions; below it, runs mattered only for the
# slowest series of two features.
SERIAL = 0.4


class Folds(NamedTuple):
    """The patterns that set the threshold of `novelty`. Shapes depend on their count alone."""

    fold: jax.Array | np.ndarray
    """``(n_patterns,)`` the fold of each. Copies share one."""
    held: jax.Array | np.ndarray
    """``(n_tried, size)`` the distinct patterns of the first folds, padded with -1."""
    known: jax.Array | np.ndarray
    """``(n_patterns,)`` the share of each one's features that were read, and not filled."""


def deal(
    patterns: np.ndarray, distances: np.ndarray, known: np.ndarray, serial: bool | None
) -> Folds:
    """Deal the distinct patterns into folds: in runs if they are ``serial``, or else at random."""
    seen: dict[bytes, int] = {}
    rank = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in patterns])
    rows, count = np.unique(rank, return_index=True)[1], len(seen)
    if _is_serial(distances, rows) if serial is None else serial:
        n_runs = FOLDS * -(-count // (FOLDS * RUN))
        order = np.argsort(np.arange(count) * n_runs // count % FOLDS, kind="stable")
    else:
        order = np.random.default_rng(0).permutation(count)
    size = -(-len(patterns) // FOLDS)
    fold, held = np.zeros(count, np.int32), np.full((FOLDS, size), -1, np.int32)
    for index, members in enumerate(np.array_split(order, FOLDS) if count > 1 else ()):
        fold[members], held[index, : len(members)] = index, rows[members]
    n_tried = min(len(patterns), max(round(HELD / size), 1))
    return Folds(fold[rank], held[:n_tried], known.astype(patterns.dtype))


def _is_serial(distances: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the nearest of the distinct ``rows`` is often the one before or after."""
    sample = np.arange(0, len(rows), -(-len(rows) // SAMPLE))
    apart = distances[np.ix_(rows[sample], rows)]
    apart[np.arange(len(sample)), sample] = np.inf
    return bool((abs(apart.argmin(axis=1) - sample) == 1).mean() > SERIAL)
