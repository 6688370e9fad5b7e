"""The five tables with gaps on which `jgw.impute` is scored, and the cells that are scored."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import jgw
from jgw.graph import Graph
from paper_repro import signal_sets
from paper_repro.files import fetch

AQI_MONTHS = (3, 6, 9, 12)  # scored, as by Yi et al. (2016)
POINTS, SINGLES = 0.25, 0.05  # the share of cells hidden one by one, without and with outages
TRAFFIC = 0.0015, 12, 48  # an outage's chance of starting at a cell, and its least and most steps
DAILY = 0.005, 7, 30


class SensorTable(NamedTuple):
    graph: Graph
    gappy: np.ndarray  # (n_times, n_vertices) all that a method may see
    truth: np.ndarray  # NaN but at the scored cells


def aqi() -> SensorTable:
    """Hourly PM2.5 at 36 stations in Beijing (Yi et al. 2016), with gaps in real patterns."""
    gappy, ground = (
        pd.read_csv(fetch(f"pm25_{name}.txt"), index_col=0, parse_dates=True)
        for name in ("missing", "ground")
    )
    places = pd.read_csv(fetch("pm25_latlng.txt"))
    graph = jgw.graph.from_latlon(lat=places.latitude, lon=places.longitude)
    scored = gappy.isna().to_numpy() & gappy.index.month.isin(AQI_MONTHS)[:, None]
    return SensorTable(graph, gappy.to_numpy(float), np.where(scored, ground, np.nan))


def points(shape: tuple[int, int], seed: int = 0) -> np.ndarray:
    """A mask of single cells."""
    return np.random.default_rng(seed).random(shape) < POINTS


def outages(
    shape: tuple[int, int], chance: float, least: int, most: int, seed: int = 0
) -> np.ndarray:
    """A mask of a few single cells, and of spells in which one sensor is silent."""
    rng = np.random.default_rng(seed)
    hidden = rng.random(shape) < SINGLES
    for time, vertex in np.argwhere(rng.random(shape) < chance):
        hidden[time : time + rng.integers(least, most + 1), vertex] = True
    return hidden


def _hide(signals: signal_sets.SignalSet, pattern: tuple | None = None) -> SensorTable:
    whole = np.vstack([signals.train, signals.test]).astype(float)
    hidden = outages(whole.shape, *pattern) if pattern else points(whole.shape)
    gappy, truth = np.where(hidden, np.nan, whole), np.where(hidden, whole, np.nan)
    return SensorTable(signals.graph, gappy, truth)


TABLES = {
    "AQI-36": aqi,
    "Los Angeles, points": lambda: _hide(signal_sets.los_angeles()),
    "Los Angeles, outages": lambda: _hide(signal_sets.los_angeles(), TRAFFIC),
    "GSOD 1972, outages": lambda: _hide(signal_sets.gsod(), DAILY),
    "US 2025, outages": lambda: _hide(signal_sets.us_2025(), DAILY),
}
