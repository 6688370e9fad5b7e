"""Readings to hide, in the table's own pattern of gaps moved in time. Runs on the host."""

from typing import NamedTuple

import numpy as np

from jgw._core.types import Arrays
from jgw.series.gaussian.chains import LAGS

__all__ = ["Hidden", "hide"]

SHARE = 0.14  # of the readings that one draw hides, about; more would leave too few to go by
LEAST_SHARE = 0.02  # of gaps in a table, below which made-up ones are added to its pattern
N_PIECES = 8  # a gap longer than such a part of the table is kept or dropped piece by piece
SINGLES, OUTAGES, BLACKOUTS = 0.02, 0.02, 0.003  # the shares of made-up gaps of each kind
LONGEST = 48  # steps of a made-up outage
MAX_CELLS = 2**15  # of one draw, that are learned from
MAX_DRAWS = 20
MAX_HIDING = 2**23  # cells of the table times draws, each of which is a solve


class Hidden(NamedTuple):
    """Some draws, each field with one entry for each."""

    mask: Arrays  # (n_vertices, n_times + 2)
    cells: Arrays  # (n_cells,) flat positions in the mask, in random order and repeated if few
    count: Arrays  # how many of those are distinct


def hide(seen: np.ndarray, rng: np.random.Generator) -> tuple[Hidden, Hidden]:
    """Cells to hold out of a table with readings ``(n_vertices, n_times)``, and draws to learn on.

    The draws have some made-up gaps too, so that a later table's hold no surprise.
    """
    reporting = np.flatnonzero(seen.any(axis=1))
    own = ~seen[reporting]

    def draw(among: np.ndarray, varied: bool) -> np.ndarray:
        turn = rng.integers(len(own) + 1) * rng.integers(2)  # half keep each sensor's own gaps
        pattern = np.roll(own, (turn, int(own.shape[1] * rng.uniform(0.1, 0.9))), (0, 1))
        scant = (pattern & among[reporting]).sum() < LEAST_SHARE * among.sum()
        if varied or scant:
            pattern |= _made_up(own.shape, rng, 1 if scant else 0.25)
        mask = np.zeros_like(among)
        chance = SHARE * among.sum() / max((pattern & among[reporting]).sum(), 1)
        mask[reporting] = _thinned(pattern, chance, rng) & among[reporting]
        return mask & (among & ~mask).any(axis=1, keepdims=True)

    held = draw(seen, False)
    n_draws = int(np.clip(MAX_HIDING // seen.size, 1, MAX_DRAWS))
    masks = [held, *(draw(seen & ~held, True) for _ in range(n_draws))]
    size = int(np.clip(SHARE * seen.size, 1, MAX_CELLS * MAX_DRAWS // n_draws))
    padded = np.pad(masks, ((0, 0), (0, 0), (LAGS, 0)))
    chosen = [rng.permutation(np.flatnonzero(mask))[:size] for mask in padded]
    cells = np.array([np.resize(each, size) for each in chosen], np.int32)
    both = padded, cells, np.array([len(each) for each in chosen], np.int32)
    return Hidden._make(a[0] for a in both), Hidden._make(a[1:] for a in both)


def _thinned(pattern: np.ndarray, chance: float, rng: np.random.Generator) -> np.ndarray:
    """Each gap of a pattern with some ``chance``, whole. A blackout of most sensors is one gap."""
    time = np.arange(pattern.shape[1])
    starts = pattern & (~np.roll(pattern, 1, axis=1) | (time % -(-len(time) // N_PIECES) == 0))
    blackout = 2 * pattern.sum(axis=0) > len(pattern) + pattern.sum() / len(time)
    luck = rng.random(pattern.shape, np.float32)
    began = np.maximum.accumulate((blackout & ~np.roll(blackout, 1)) * time)
    luck[:, blackout] = shared = rng.random(len(time))[began[blackout]]
    luck = np.take_along_axis(luck, np.maximum.accumulate(starts * time, axis=1), axis=1)
    luck[:, blackout] = shared
    return pattern & (luck < chance)


def _made_up(shape: tuple[int, ...], rng: np.random.Generator, amount: float) -> np.ndarray:
    """Single cells, outages of one sensor, and blackouts of all."""
    longest = np.clip(shape[1] // 8, 1, LONGEST)

    def spells(n: int, share: float) -> np.ndarray:
        starts = rng.random((n, shape[1]), np.float32) < amount * share * 2 / (longest + 1)
        time = np.arange(shape[1])
        ends = np.where(starts, time + rng.integers(1, longest + 1, starts.shape), 0)
        return time < np.maximum.accumulate(ends, axis=1)

    singles = rng.random(shape, np.float32) < amount * SINGLES
    return singles | spells(shape[0], OUTAGES) | spells(1, BLACKOUTS)
