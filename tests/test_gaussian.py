"""The statistical model and its solver, against dense linear algebra."""

import functools

import chex
import jax
import numpy as np
import pytest
import scipy.stats
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from jgw._core.linear_solve import conjugate_gradients
from jgw.wavelets.gaussian.preconditioner import region_sums, rungs, smoother
from jgw.wavelets.gaussian.prior import prior_for
from jgw.wavelets.uncertainty import _student
from tests.graphs import random_graph
from tests.reference import lifting_matrices

pytestmark = pytest.mark.tiny

N = 36
GRAPH = random_graph(2, N)
_rng = np.random.default_rng(0)
SIGNALS = _rng.normal(size=(63, N)).cumsum(1) + 3 * _rng.normal(size=N) + 20
TRAIN, X = SIGNALS[:60], SIGNALS[60:]
RANK = _rng.random(X.shape).argsort(1)
Z80 = scipy.stats.norm.ppf(0.9)
COUNTS = {"precision form": 25, "covariance form": 4}


@functools.cache
def model():
    with jax.enable_x64():
        return wv.fit(GRAPH, TRAIN, max_iter=10)


def dense(w, which=0, level=0.0):
    """The analysis matrix and K, from the paper's equations and the model's statistics."""
    volume = np.asarray(w.tree.volume)[np.argsort(w.tree.vertex)]
    A = lifting_matrices(wv.partition(w), volume, *map(np.asarray, (*w.links, *w.weights)))[0]
    spread, F = np.array(w.statistics.spread[which]), np.asarray(w.statistics.factors)
    spread[0], F = np.hypot(spread[0], level), F[-1:] if which else F[:-1]
    root = np.linalg.inv(A) * spread
    return A, root @ (np.eye(len(A)) + F.T @ F) @ root.T


def freedom(w, x):
    return 3 * float(w.statistics.trust) + (x == x).sum() - 1


def posterior(w, x, sigma=0.0):
    """The mean and shape of one signal's t posterior, and its leave-one-out scores, by kriging."""
    prior = prior_for(w, jax.numpy.array([x]), jax.numpy.full((1, 1), sigma))
    mean, scale, seen = np.asarray(prior.mean[0]), float(prior.scale[0, 0]), ~np.isnan(x)
    K = scale**2 * dense(w, 0 if prior.readings.familiar[0] else 1)[1]
    y, system = (x - mean)[seen], K[np.ix_(seen, seen)] + sigma**2 * np.eye(seen.sum())
    gain = np.linalg.solve(system, K[seen]).T
    scores, worth = np.full(len(x), np.nan), freedom(w, x) - (len(y) - 1)
    for i, vertex in enumerate(np.flatnonzero(seen)):
        rest = np.arange(len(y)) != i
        others = np.linalg.inv(system[np.ix_(rest, rest)])
        variance = system[i, i] - system[i, rest] @ others @ system[i, rest]
        variance *= (worth + y[rest] @ others @ y[rest]) / (freedom(w, x) - 1)
        scores[vertex] = (y[i] - system[i, rest] @ others @ y[rest]) / np.sqrt(variance)
    size = (worth + y @ np.linalg.solve(system, y)) / freedom(w, x)
    return mean + gain @ y, size * (K - gain @ K[seen]), scores


@pytest.mark.parametrize("sigma", [None, 0.7])
@pytest.mark.parametrize("form", COUNTS)
def test_means_and_variances(form, sigma, x64):
    w, x = model(), np.where(COUNTS[form] > RANK, X, np.nan)
    filled, (low, high) = wv.inpaint(w, x, sigma=sigma), wv.interval(w, x, 0.8, sigma=sigma)
    for i, signal in enumerate(x):
        mean, covariance, _ = posterior(w, signal, sigma or 0.0)
        half = np.sqrt(covariance.diagonal().clip(0)) * _student(Z80, freedom(w, signal))
        assert_allclose(filled[i], mean, atol=1e-6)
        assert_allclose([low[i], high[i]], [mean - half, mean + half], atol=1e-5)


@pytest.mark.parametrize("form", COUNTS)
def test_single_precision_is_within_a_twentieth_of_a_deviation(form):
    x = np.where(COUNTS[form] > RANK, X, np.nan)
    with jax.enable_x64():
        single = np.asarray(wv.inpaint(model(), np.float32(x)))
        mean, covariance, _ = posterior(model(), x[0])
    assert single.dtype == np.float32
    assert (abs(single[0] - mean) / np.sqrt(covariance.diagonal().clip(1e-6))).max() < 0.05


@pytest.mark.parametrize("count", [N, *COUNTS.values()])
def test_scores_are_leave_one_out(count, x64):
    x = np.where(count > RANK, X, np.nan)
    assert_allclose(wv.surprise(model(), x), [posterior(model(), row)[2] for row in x], atol=1e-5)


def test_an_unfamiliar_signal_takes_the_smooth_covariance(x64):
    w = wv.calibrate(model(), TRAIN[0] + 0.01 * np.random.default_rng(0).normal(size=TRAIN.shape))
    x = np.where(RANK < 25, [TRAIN[0], X[1], X[2]], np.nan)
    assert prior_for(w, jax.numpy.array(x), None).readings.familiar.tolist() == [True, False, False]
    assert_allclose(wv.inpaint(w, x), [posterior(w, row)[0] for row in x], atol=1e-6)


def test_the_prior_is_the_training_mean_at_the_readings_level(x64):
    w, x = model(), np.where(RANK < 25, X, np.nan)
    standard = scipy.stats.zscore(TRAIN, axis=1).mean(0) * np.median(TRAIN.std(1))
    expected = standard + np.nanmean(x - standard, axis=1, keepdims=True)
    assert_allclose(prior_for(w, jax.numpy.array(x), None).mean, expected, atol=1e-9)


def test_the_log_density_is_students(x64):
    w = model()
    A, K = dense(w, level=w.statistics.level_spread)
    mean, unit = np.linalg.solve(A, w.statistics.mean), float(w.statistics.unit)
    oracle = scipy.stats.multivariate_t(mean, unit**2 * K, df=3)
    assert_allclose(wv.log_prob(w, X), oracle.logpdf(X), rtol=1e-9)
    assert (wv.log_prob(w, X) > wv.log_prob(w, X[:, ::-1])).all()
    assert np.isnan(wv.log_prob(w, np.where(RANK < 35, X, np.nan))).all()


@pytest.mark.parametrize("sigma", [None, 0.7])
def test_samples_have_the_posteriors_mean_and_covariance(sigma, x64):
    x = np.where(RANK < 12, X, np.nan)[0]
    mean, covariance, _ = posterior(model(), x, sigma or 0.0)
    covariance *= scipy.stats.t.var(freedom(model(), x))
    drawn = np.asarray(wv.sample(model(), x, jax.random.key(0), 4000, sigma=sigma))
    deviation = np.sqrt(covariance.diagonal().clip(1e-9))
    assert abs((drawn.mean(0) - mean) / deviation).max() < 0.06
    assert abs((np.cov(drawn.T) - covariance) / np.outer(deviation, deviation)).max() < 0.09


def test_with_no_reading_the_posterior_is_the_density(x64):
    w, nothing = model(), np.full(N, np.nan)
    A, K = dense(w, level=w.statistics.level_spread)
    mean = np.linalg.solve(A, w.statistics.mean)
    deviation = float(w.statistics.unit) * np.sqrt(K.diagonal())
    half = _student(Z80, 3) * deviation
    assert_allclose(wv.interval(w, nothing, 0.8), [mean - half, mean + half], atol=0.02)
    drawn = wv.sample(w, nothing, jax.random.key(0), 4000)
    assert_allclose(np.median(abs(drawn - mean), 0), scipy.stats.t.ppf(0.75, 3) * deviation, 0.08)


@pytest.mark.parametrize(("df", "error"), [(3, 0.025), (8, 0.002), (1e6, 1e-5)])
def test_students_quantile(df, error):
    for p in 0.6, 0.95, 0.995:
        found = _student(scipy.stats.norm.ppf(p), df)
        assert_allclose(found, scipy.stats.t.ppf(p, df), rtol=error * (1 if p == 0.95 else 3))


def test_the_stiffness_is_that_of_the_precision(x64):
    w = model()
    for which in 0, 1:
        Q = np.linalg.inv(dense(w, which)[1])
        for size, stiffness in zip(rungs(w.tree), w.statistics.stiffness, strict=True):
            regions = np.eye(size)[wv.partition(w, w.sizes.index(size) + 1)]
            assert_allclose(stiffness[which], np.diag(regions.T @ Q @ regions), rtol=1e-7)


def test_the_smoother_is_exact_on_its_tree(x64):
    tree, rng = model().tree, np.random.default_rng(0)
    regions = region_sums(tree, jax.numpy.eye(N))[1:]
    variances = [rng.random((len(each), 1)) for each in regions]
    information, evidence = rng.random((N, 1)) * (rng.random((N, 1)) < 0.5), rng.normal(size=(N, 1))
    K = sum(each.T @ (v * each) for each, v in zip(regions, variances, strict=True))
    found = smoother(tree, variances, jax.numpy.array(information))(jax.numpy.array(evidence))
    assert_allclose(found, np.linalg.solve(np.eye(N) + K * information.T, K @ evidence))


def test_conjugate_gradients_treat_each_system_alone(x64):
    rng = np.random.default_rng(0)
    H, right = np.cov(rng.normal(size=(8, 30))), rng.normal(size=(8, 3)) * [1, 0, np.nan]
    found = conjugate_gradients(
        lambda p: (H @ p, 2 * p), lambda r: r, jax.numpy.array(right), lambda g: 1e-20 * g, 50
    )
    x = np.linalg.solve(H, right[:, :2])
    assert_allclose(found.result[:, :2], 2 * x, atol=1e-8)
    assert np.isnan(found.result[:, 2]).all()
    assert_allclose(found.gained[:2], (x * right[:, :2]).sum(0))


def test_wieners_rule_allows_for_the_overlap(x64, monkeypatch):
    """With the details' variances held at the model's, denoising is kriging with a nugget."""
    for name in "local_variances", "effective_variances":
        monkeypatch.setattr(wv.denoising, name, lambda y, shape, noise: shape)
    w, x = model(), jax.numpy.array(X[:2])  # a shape of its own, so that it is traced anew
    prior = prior_for(w, x, jax.numpy.full((2, 1), 1.5), rescale=True)
    K = dense(w, level=1e4)[1]
    denoised = wv.denoise(w, x, 1.5)
    for signal, mean, scale, found in zip(x, prior.mean, prior.scale, denoised, strict=True):
        noise = np.linalg.solve(scale**2 * K / 1.5**2 + np.eye(N), signal - mean)
        assert_allclose(found, signal - noise, atol=1e-5)
    jax.clear_caches()


@pytest.mark.parametrize("form", COUNTS)
def test_derivatives_in_the_noise_and_the_model(form, x64):
    w, x = model(), np.where(COUNTS[form] > RANK, X, np.nan)

    @jax.jit
    def filled(sigma, weights):
        return wv.inpaint(wv.with_weights(w, weights), x, sigma=sigma)

    check_grads(filled, (0.7, w.weights), 1, ["rev"], 1e-3, 1e-3, 1e-5)


def test_new_weights_carry_the_model_along(x64):
    old = model()
    chex.assert_trees_all_close(
        dense(wv.with_weights(old, old.weights))[1], dense(old)[1], rtol=1e-2, atol=1e-3
    )
    new = wv.with_weights(old, jax.tree.map(lambda a: 0.5 * a, old.weights))
    (A_old, K_old), (A, K) = dense(old), dense(new)
    assert_allclose(np.diag(A @ K @ A.T), np.diag(A @ K_old @ A.T), rtol=1e-2)
    assert_allclose(new.statistics.mean, A @ np.linalg.solve(A_old, old.statistics.mean), atol=1e-9)
    assert_allclose(new.statistics.atom_norm, np.linalg.norm(np.linalg.inv(A), axis=0))
    assert_allclose(new.statistics.noise_gain, np.linalg.norm(A, axis=1))


def test_calibrating_on_the_training_signals_changes_nothing(x64):
    w = model()
    again = wv.calibrate(w, TRAIN)
    chex.assert_trees_all_close(dense(again), dense(w), atol=1e-8)
    assert_array_equal(again.weights, w.weights)
    padded = wv.calibrate(w, np.vstack([TRAIN[:57], np.full((2, N), np.nan), np.ones(N)]))
    assert_allclose(padded.statistics.mean, wv.calibrate(w, TRAIN[:57]).statistics.mean)
    with pytest.raises(ValueError, match="nothing to measure"):
        wv.calibrate(w, np.full((60, N), np.nan))


def test_probed_variances_are_close_beyond_the_exact_size():
    graph, rng = jgw.graph.grid(14, 14), np.random.default_rng(0)
    signals = rng.normal(size=(41, 14, 14)).cumsum(1).cumsum(2).reshape(41, -1)
    w, hidden = wv.calibrate(wv.haar(graph), signals[1:]), rng.random(196) < 0.7
    x = np.where(hidden, np.nan, signals[0])
    _, covariance, scores = posterior(w, x)
    low, high = wv.interval(w, x, 2 * scipy.stats.t.cdf(0.5, freedom(w, x)) - 1)
    errors = abs((high - low)[hidden] / np.sqrt(covariance.diagonal()[hidden]) - 1)
    assert errors.mean() < 0.03 and errors.max() < 0.15
    assert_allclose(wv.surprise(w, x), scores, rtol=0.15, atol=0.05)
