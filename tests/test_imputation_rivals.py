"""The rivals' solvers equal dense ones, and their tuning sees only the gappy table."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

import jgw
from paper_repro import imputation_rivals as rivals

N_TIMES, N = 30, 4


@pytest.fixture
def gappy(monkeypatch):
    """Random walks in different units, with single gaps, an outage and empty rows."""
    monkeypatch.setattr(rivals, "TOLERANCE", 1e-11)
    rng = np.random.default_rng(0)
    table = 50 + rng.normal(size=(N_TIMES, N)).cumsum(0) @ rng.normal(size=(N, N)) * [1, 2, 5, 9]
    table[rng.random(table.shape) < 0.15] = np.nan
    table[0, 1] = table[8:16, 2] = table[[20, -1]] = np.nan
    return table


def test_sobolev_solves_its_normal_equations(gappy):
    graph = jgw.graph.grid(1, N)
    laplacian = jgw.graph.laplacian(graph).toarray()
    penalty = fractional_matrix_power(laplacian / laplacian.diagonal().mean() + np.eye(N) / 10, 1.5)
    difference, seen = np.diff(np.eye(N_TIMES), axis=0), ~np.isnan(gappy)
    system = np.kron(difference.T @ difference, penalty / penalty.diagonal().mean())
    solution = np.linalg.solve(np.diag(seen.ravel()) + 0.3 * system, np.nan_to_num(gappy).ravel())
    filled = rivals.sobolev(gappy, graph, epsilon=0.1, beta=1.5, noise=0.3, by_sensor=False)
    np.testing.assert_allclose(filled, np.where(seen, gappy, solution.reshape(-1, N)), atol=1e-6)


def test_smoothing_a_var_is_conditioning_its_joint_normal(gappy):
    rng = np.random.default_rng(1)
    lag1, lag2, root = rng.normal(size=(3, N, N)) / 4 + [[[0]], [[0]], [[1]]] * np.eye(N)
    gappy[:2] = 0  # so the process starts at rest, and the rest is linear in the shocks
    shocks = np.eye((N_TIMES - 2) * N).reshape(-1, N_TIMES - 2, N)
    paths = np.zeros((len(shocks), N_TIMES, N))
    for t in range(2, N_TIMES):
        paths[:, t] = paths[:, t - 1] @ lag1 + paths[:, t - 2] @ lag2 + shocks[:, t - 2] @ root
    covariance = np.tensordot(paths[:, 2:], paths[:, 2:], (0, 0)).reshape(len(shocks), -1)
    x = gappy[2:].ravel()
    seen = ~np.isnan(x)
    mean = covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], x[seen])
    taps = np.array([-lag2, -lag1, np.eye(N)]) @ np.linalg.inv(root)
    np.testing.assert_allclose(
        rivals.smooth(gappy, taps, rivals.EXACT)[2:].ravel(), mean, atol=1e-4
    )


def test_the_fit_of_a_var_recovers_it():
    rng = np.random.default_rng(2)
    lag1, lag2, root = rng.normal(size=(3, N, N)) / 6 + [[[0]], [[0]], [[1]]] * np.eye(N)
    z = rng.normal(size=(20_000, N)) @ root
    for t in range(2, len(z)):
        z[t] += z[t - 1] @ lag1 + z[t - 2] @ lag2
    taps = rivals.var_taps(z, ridge=1e-6, shrinkage=0)
    np.testing.assert_allclose(-taps[:2] @ np.linalg.inv(taps[2]), [lag2, lag1], atol=0.04)
    np.testing.assert_allclose(np.linalg.inv(taps[2] @ taps[2].T), root.T @ root, atol=0.04)


def test_the_search_follows_a_valley_to_its_floor():
    grid = {"a": tuple(range(9)), "b": tuple(range(9)), "c": (True, False)}
    found = rivals.search(lambda a, b, c: (a - 7) ** 2 + (a + b - 8) ** 2 / 4 + c + 1, grid)
    assert found == {"a": 7, "b": 1, "c": False}


def test_tuning_scores_cells_that_the_rival_did_not_see(gappy, monkeypatch):
    def rival(table, graph, *, offset):
        assert np.isnan(table)[np.isnan(gappy)].all()
        return np.where(np.isnan(table), gappy + offset - 1, 1e6 * offset)

    monkeypatch.setitem(rivals.GRIDS, rival, {"offset": (-3, -2, -1, 0, 1)})
    assert rivals.tune(rival, gappy, None) == {"offset": 1}
    assert rivals.at_edge(rival, {"offset": 1}) == ["offset"]
