"""Neighbours by how alike the sensors move."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from jgw.graph import cycle, from_signals, likeness
from jgw.graph.signals import alike

N = 24
RING = cycle(N).edges.tolist()


def field(*shape, width=1.0):
    """Rows unrelated in time, each smooth around a ring or a torus."""
    noise = np.random.default_rng(0).normal(size=shape)
    return gaussian_filter(noise, (0, *[width] * len(shape[1:])), mode="wrap").reshape(shape[0], -1)


def test_correlations_are_those_of_the_changes_that_both_have():
    x = field(300, N)
    x[np.random.default_rng(1).random(x.shape) < 0.2] = np.nan
    changes = pd.DataFrame(x).diff()
    common = changes.notna().to_numpy(float).T @ changes.notna().to_numpy(float)
    exact = changes.corr().to_numpy() * common / (common + likeness.DOUBT) - np.eye(N)
    index, correlation = alike(x, 4)
    assert_allclose(correlation, np.take_along_axis(exact, index, 1), atol=0.02)
    assert_allclose(correlation, -np.sort(-exact)[:, :4], atol=0.02)


def test_units_offsets_and_orders_do_not_matter():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(field(200, N), pd.date_range("2025", periods=200)).add_prefix("s")
    other = (table * 10.0 ** rng.integers(-4, 5, N) + 1e4 * rng.normal(size=N)).iloc[
        rng.permutation(200), rng.permutation(N)
    ]
    a, b = from_signals(table, 3), from_signals(other, 3)
    assert b.labels == tuple(other.columns)
    back = other.columns.get_indexer(a.labels)
    assert_allclose(b.adjacency.toarray()[np.ix_(back, back)], a.adjacency.toarray(), atol=1e-5)


@pytest.mark.parametrize("fault", ["season", "gaps", "late", "codes", "spikes"])
def test_the_ring_is_found_despite(fault):
    rng, time = np.random.default_rng(1), np.arange(1500)[:, None]
    x = field(1500, N)
    if fault == "season":
        x += 20 * np.sin(time / 200) * rng.uniform(0.5, 2, N) + time / 50
    elif fault == "gaps":
        x[rng.random(x.shape) < 0.5] = np.nan
    elif fault == "late":
        x[:1300, ::3] = np.nan
    elif fault == "codes":
        x[rng.random(1500) < 0.3, ::4] = -9999
    else:
        x[::300, ::4] += 1000 * rng.uniform(1, 2, (5, 1))
    assert from_signals(x, 2).edges.tolist() == RING


def test_a_sensor_that_reports_less_often_finds_its_neighbours():
    x = field(1500, N).cumsum(axis=0)
    x[np.arange(1500) % 3 > 0, 5] = np.nan
    assert set(alike(x, 2)[0][5]) == {4, 6}


def test_sensors_with_nothing_alike_are_isolated():
    a = field(50, 1)[:, 0]
    x = np.column_stack([a, np.full(50, 0.1), np.full(50, np.nan), -a, 2 * a])
    index, correlation = alike(x, 32)
    assert_array_equal(index[:, 0], [4, 1, 2, 3, 0])
    assert (index[:, 1:] == np.arange(5)[:, None]).all() and not correlation[:, 1:].any()
    assert from_signals(x).edges.tolist() == [[0, 4]]


@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (5, 1)])
def test_too_little_to_compare_gives_no_edges(shape):
    graph = from_signals(field(*shape))
    assert (graph.n_vertices, graph.n_edges) == (shape[1], 0)


def test_the_search_finds_nearly_what_all_pairs_do(monkeypatch):
    x = field(200, 30, 30, width=2)
    exact = alike(x, 8)[0]
    for name, value in {"MAX_EXACT": 100, "LEAF": 64, "MIN_ROWS": 256}.items():
        monkeypatch.setattr(likeness, name, value)
    index = alike(x, 8)[0]
    assert (index[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.97
    assert (np.diff(np.sort(index)) > 0).all()
    assert_array_equal(alike(x, 8)[0], index)


def test_a_sample_of_the_rows_is_enough(monkeypatch):
    monkeypatch.setattr(likeness, "MAX_EXACT", N)
    x = field(20_000, N).cumsum(axis=0)
    x[:18_000, 3] = np.nan
    assert from_signals(x, 2).edges.tolist() == RING
