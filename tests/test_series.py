"""The model of a table over time, against dense algebra, and its tasks."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import series
from jgw._core import sparse
from jgw.series.gaussian import banded, basis, chains, posterior
from jgw.series.learning import regression, relatives
from tests.sensors import GAPPY, GRAPH, HIDDEN, N_SENSORS, N_TIMES, TRUTH, holes, model, weather

pytestmark = pytest.mark.tiny

N = N_SENSORS


def gaussian_stage():
    return model().replace(blend=jnp.zeros(3), limit=jnp.array(np.inf, np.float32))


def dense_chains(m):
    """For each chain, the matrix on (now, before, earlier) and the mean, over the deviation."""
    transform = np.asarray(jgw.wavelets.analysis(m.wavelets, np.eye(N)), float).T
    found = []
    for chain, change in zip(m.chains, [transform, np.eye(N), np.eye(N)], strict=True):
        weights, k = np.asarray(chain.weights, float), chain.parents.shape[1]
        lags = [np.eye(N), -np.diag(weights[:, -3]), -np.diag(weights[:, -2])]
        for i, j in np.ndindex(N, k):
            lags[0][i, chain.parents[i, j]] -= weights[i, j]
            lags[1][i, chain.parents[i, j]] -= weights[i, k + j]
        scale = np.asarray(chain.sharpness, float) / np.sqrt(3)
        found.append(
            (scale[:, None] * np.hstack([a @ change for a in lags]), scale * weights[:, -1])
        )
    return found


def kalman(m, z):
    """Means and variances by the Rauch-Tung-Striebel smoother, on states of three steps.

    The wavelets' chain moves the state. The other chains and the anchor observe it.
    """
    (matrix, constant), *others = dense_chains(m)
    noise = np.linalg.inv(matrix[:, :N])
    move = np.eye(3 * N, k=-N)
    move[:N, : 2 * N] = -noise @ matrix[:, N:]
    mean, cov, steps = np.zeros(3 * N), np.eye(3 * N), []
    for row in z:
        mean, cov = move @ mean, move @ cov @ move.T
        mean[:N] += noise @ constant
        cov[:N, :N] += noise @ noise.T
        predicted, seen, now = (mean, cov), ~np.isnan(row), np.eye(N, 3 * N)
        h = np.vstack([*(a for a, _ in others), np.sqrt(chains.ANCHOR) * now, now[seen]])
        y = np.concatenate([*(b for _, b in others), np.zeros(N), row[seen]])
        r = np.diag(np.r_[np.ones(3 * N), np.full(seen.sum(), 1e-10)])
        gain = np.linalg.solve(h @ cov @ h.T + r, h @ cov).T
        mean, cov = mean + gain @ (y - h @ mean), cov - gain @ h @ cov
        steps.append((predicted, (mean, cov)))
    smoothed = [steps[-1][1]]
    for (_, (mean, cov)), ((ahead, spread), _) in zip(steps[-2::-1], steps[:0:-1], strict=True):
        gain, (later, doubt) = np.linalg.solve(spread, move @ cov).T, smoothed[-1]
        smoothed.append((mean + gain @ (later - ahead), cov + gain @ (doubt - spread) @ gain.T))
    return np.array([(a[:N], b.diagonal()[:N]) for a, b in smoothed[::-1]]).swapaxes(0, 1)


def dense_precision(g, n_times):
    unit = jnp.eye(N * n_times).reshape(-1, N, n_times)
    return np.asarray(jax.jit(jax.vmap(chains.precision, (None, 0)))(g, unit), float).reshape(
        N * n_times, -1
    )


def operators():
    return chains.gaussian(basis.basis_of(model().wavelets), model().chains)


def test_the_gaussian_stage_is_a_dense_kalman_smoother():
    m, x = gaussian_stage(), GAPPY.copy()
    x[:2] = x[100:104] = x[-3:] = np.nan
    offset, scale = np.asarray(m.units.offset, float).sum(axis=0), np.asarray(m.units.scale)
    mean, variance = kalman(m, (x - offset) / scale)
    assert_allclose(series.fill(m, x), offset + scale * mean, atol=1e-2)
    with jax.enable_x64():
        assert_allclose(series.fill(m, x), offset + scale * mean, atol=1e-4)

    gaps = np.pad(np.isnan(x), ((2, 0), (0, 0)), constant_values=True).T
    found = np.asarray(posterior.doubts(operators(), jnp.asarray(gaps)).variance).T[2:]
    ratio = (found / variance)[np.isnan(x)]
    assert np.median(abs(ratio - 1)) < 0.03 and abs(ratio.mean() - 1) < 0.05


def test_the_chains_have_determinant_one():
    for (matrix, _), chain in zip(dense_chains(model())[1:], model().chains[1:], strict=True):
        unscaled = matrix[:, :N] * np.sqrt(3) / np.asarray(chain.sharpness)[:, None]
        assert_allclose(np.linalg.det(unscaled), 1, rtol=1e-5)
        assert np.count_nonzero(unscaled) > 3 * N


def test_the_banded_solver_inverts_each_vertex_in_each_span(monkeypatch):
    monkeypatch.setattr(banded, "SPAN", 8)
    g, n_times, rng = operators(), 14, np.random.default_rng(0)
    gaps, right = rng.random((N, n_times)) < 0.7, rng.normal(size=(N, n_times)).astype(np.float32)
    group = np.add.outer(2 * np.arange(N), np.arange(n_times) // 8).ravel()
    free = np.ix_(gaps.ravel(), gaps.ravel())
    inverse = np.linalg.inv((dense_precision(g, n_times) * (group[:, None] == group))[free])
    factors = banded.factor(g.band, jnp.asarray(gaps), chains.anchor(right))
    assert_allclose(banded.solve(factors, right)[gaps], inverse @ right[gaps], atol=1e-4)
    assert_allclose(banded.inverse_diagonal(factors, gaps.shape)[gaps], inverse.diagonal(), 1e-3)


def test_the_sharpness_of_readings_is_the_schur_complement(monkeypatch):
    monkeypatch.setattr(posterior, "N_DRAWS", 400)
    g, gaps = operators(), np.random.default_rng(0).random((N, 14)) < 0.3
    q, m = dense_precision(g, 14), gaps.ravel()
    schur = q - q[:, m] @ np.linalg.solve(q[np.ix_(m, m)], q[m])
    found = posterior.doubts(g, jnp.asarray(gaps)).sharpness
    assert_allclose(found[~gaps], schur.diagonal()[~m], rtol=0.3)


def test_the_lifting_steps_agree_with_the_small_graphs_matrix():
    m, z = model(), jnp.asarray(TRUTH.T, np.float32)
    dense, lifted = operators(), chains.gaussian(m.wavelets, m.chains)
    assert_allclose(lifted.band, dense.band, rtol=1e-3, atol=1e-3)
    assert_allclose(posterior.pull(lifted, z), posterior.pull(dense, z), atol=1e-2)


def test_a_large_graphs_route_fits_as_well(monkeypatch):
    expected = abs(series.fill(model(), GAPPY) - TRUTH).mean()
    monkeypatch.setattr(basis, "MAX_DENSE", 0)
    found = series.fill(series.fit(GRAPH, GAPPY, correction=False), GAPPY)
    assert abs(found - TRUTH).mean() < 1.05 * expected


def test_a_long_blackout_takes_few_iterations(monkeypatch):
    gaps = np.zeros((N, 61), bool)
    gaps[:, :2] = gaps[:, 10:50] = True
    g, start = operators(), jnp.where(gaps, 0, TRUTH[:61].T)
    monkeypatch.setattr(posterior, "MAX_ITER", 35)
    m = gaps.ravel()
    q, slope = dense_precision(g, 61), np.ravel(posterior.pull(g, start))
    expected = -np.linalg.solve(q[np.ix_(m, m)], slope[m])
    assert_allclose(posterior.condition(g, start, jnp.asarray(gaps))[gaps], expected, atol=3e-3)


def test_a_solver_that_fails_says_so(monkeypatch):
    monkeypatch.setattr(posterior, "MAX_ITER", 1)
    with pytest.raises(RuntimeError, match="did not converge"):
        series.fill(model(), GAPPY[:33])


def test_a_traced_transpose():
    rng = np.random.default_rng(0)
    columns, weights = rng.integers(7, size=(30, 3)) ** 2 % 7, rng.normal(size=(30, 3))
    matrix = sp.coo_array((weights.ravel(), (np.repeat(range(30), 3), columns.ravel())), (30, 7))
    found = jax.jit(lambda c, w: sparse.transpose(sparse.by_rows(c, w, 7)))(columns, weights)
    assert_allclose(found.to_scipy().toarray(), matrix.T.toarray(), atol=1e-5)


def test_regression_recovers_a_known_chain():
    rng, z = np.random.default_rng(0), np.zeros((N, 3000))
    own, parent = rng.uniform(0.2, 0.6, N), rng.uniform(0.3, 0.9, N) * (np.arange(N) > 0)
    for time, i in np.ndindex(3000, N):
        z[i, time] = own[i] * z[i, time - 1] + parent[i] * (z[i - 1, time] - z[i - 1, time - 1])
        z[i, time] += 0.5 * rng.normal()
    chain = regression.unfitted(jnp.maximum(jnp.arange(N) - 1, 0)[:, None], np.float32)
    for _ in range(3):
        chain = regression.regress(chain, jnp.asarray(z), jnp.ones(z.shape), True)
    assert_allclose(chain.weights[:, :4], np.transpose([parent, -parent, own, 0 * own]), atol=0.08)
    assert_allclose(chain.sharpness, 2, rtol=0.06)


def test_the_period_is_found_under_noise_and_a_trend():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(24, 5))[np.arange(500) % 24] + 0.3 * rng.normal(size=(500, 5)).cumsum(0)
    assert relatives.period_of(np.where(rng.random(z.shape) < 0.2, np.nan, z)) == 24


def test_the_report_foretells_the_errors():
    m, truth, hidden = model(), weather(5), holes(6)
    error = abs(series.fill(m, np.where(hidden, np.nan, truth)) - truth)[hidden].mean()
    assert 0.7 < m.report.error / error < 1.4 and m.report.linear_error > 2.5 * error
    assert m.report.error < 1.001 * m.report.gaussian_error and "linear_error=" in repr(m)


def test_a_correction_that_loses_is_not_used():
    ruined = series.fit(GRAPH, GAPPY, learning_rate=3.0)
    assert ruined.blend[0] == 0 or ruined.report.error < ruined.report.gaussian_error
    assert_allclose(series.fill(ruined, GAPPY), series.fill(model(), GAPPY), atol=0.15)


def test_the_correction_learns_what_is_not_linear():
    truth = np.tanh(3 * TRUTH) + 0.02 * np.random.default_rng(0).normal(size=TRUTH.shape)
    x = np.where(HIDDEN, np.nan, truth)
    m = series.fit(GRAPH, x)
    errors = [abs(series.fill(a, x) - truth).mean() for a in (m, m.replace(blend=jnp.zeros(3)))]
    assert m.blend[0] > 0.3 and errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_later_tables(level):
    inside = []
    for seed in range(10, 16):
        truth, hidden = weather(seed), holes(seed + 10)
        low, high = series.interval(model(), np.where(hidden, np.nan, truth), level)
        inside.extend(((low <= truth) & (truth <= high))[hidden].tolist())
        assert_array_equal(low[~hidden], high[~hidden])
    assert abs(np.mean(inside) - level) < 0.07


def test_samples_spread_as_the_intervals_say_and_move_together():
    x = GAPPY.copy()
    x[50:56] = np.nan
    drawn, gaps = np.asarray(series.sample(model(), x, jax.random.key(0), 100)), np.isnan(x)
    low, high = np.asarray(series.interval(model(), x, 0.8))
    assert abs(((low <= drawn) & (drawn <= high))[:, gaps].mean() - 0.8) < 0.04
    assert (drawn[:, ~gaps] == x[~gaps].astype(np.float32)).all()
    assert np.corrcoef(drawn[:, 52, 5], [drawn[:, 53, 5], drawn[:, 52, 6]])[0, 1:].min() > 0.4


def test_a_forecast_is_the_fill_of_rows_to_come_and_beats_persistence():
    errors = np.zeros(2)
    for seed in range(40):
        truth = weather(seed, N_TIMES - 8)
        found = series.forecast(model(), truth[:-8], 8)
        errors += [((guess - truth[-1]) ** 2).mean() for guess in (found[-1], truth[-9])]
    assert errors[0] < 0.9 * errors[1]
    longer = np.vstack([truth[:-8], np.full((16, N), np.nan)])
    assert_allclose(found, series.fill(gaussian_stage(), longer)[-16:-8], atol=1e-3)


def test_surprise_is_a_z_score_that_finds_spikes_and_drift():
    clean = np.asarray(series.surprise(model(), GAPPY))
    assert_array_equal(np.isnan(clean), HIDDEN)
    assert 0.9 < np.nanstd(clean) < 1.15
    x = TRUTH.copy()
    x[40, 3] += 2
    x[90, 7] -= 1e6
    x[150:200, 5] += np.linspace(0, 0.6, 50)
    score = np.asarray(series.surprise(model(), x))
    assert score[40, 3] > 6 and score[90, 7] < -1e5 and (abs(score) > 5).sum() == 2
    assert series.surprise(model(), x, span=15)[180:192, 5].min() > 4


def test_windows_agree_with_the_whole_table():
    key = jax.random.key(0)
    for task in (series.fill, lambda m, x, **options: series.sample(m, x, key, 1, **options)):
        difference = abs(task(model(), GAPPY, window=100) - task(model(), GAPPY))
        assert 0 < difference[..., HIDDEN].mean() < 0.02


def test_a_sweep_of_models_fills_under_vmap():
    both = jax.tree.map(
        lambda *a: jnp.stack(a), gaussian_stage(), model().replace(blend=jnp.ones(3))
    )
    found = jax.jit(jax.vmap(series.fill, (0, None)))(both, GAPPY)
    chex.assert_trees_all_close(found[0], series.fill(gaussian_stage(), GAPPY), atol=1e-3)
    assert abs(found[1] - found[0]).max() > 0.3


def test_bad_arguments_are_named():
    import pandas as pd

    m = model()
    for call, kind, message in [
        (lambda: series.fill(m, GAPPY.T), ValueError, "transpose"),
        (lambda: series.fill(m, GAPPY[0]), ValueError, r"must be \(n_times, 12\)"),
        (lambda: series.fill(m, pd.DataFrame(GAPPY)), TypeError, "jgw.series.align"),
        (lambda: series.fill(m, np.nan_to_num(GAPPY, nan=np.inf)), ValueError, "infinite"),
        (lambda: series.interval(m, GAPPY, 90), ValueError, "pass 0.9"),
        (lambda: series.interval(m, GAPPY, 1), ValueError, "level"),
        (lambda: series.forecast(m, GAPPY, 0), ValueError, "steps"),
        (lambda: series.sample(m, GAPPY, 0, 2), TypeError, "random key"),
        (lambda: series.prepare(GRAPH, GAPPY * np.nan), ValueError, "no reading"),
        (lambda: series.prepare(GRAPH, GAPPY, bounds=(1, 0)), ValueError, "lower"),
        (lambda: series.prepare(GRAPH, GAPPY, bounds=0), TypeError, "pair"),
    ]:
        with pytest.raises(kind, match=message):
            call()
