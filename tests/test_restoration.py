"""Denoising and inpainting."""

import functools

import jax
import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from tests.graphs import disjoint, path
from tests.test_fit import GRAPH, TEMPS, TEST, TRAIN, plain

pytestmark = pytest.mark.tiny

X = TEST[::8]
NOISY = X + 2 * np.random.default_rng(0).normal(size=X.shape)
MISSING = np.random.default_rng(1).random(X.shape) < 0.6
RULES = ["wiener", "hard"]
MODELS = {
    "trained": plain,
    "smooth": functools.cache(lambda: wv.fit(GRAPH)),
    "paper": functools.cache(lambda: wv.fit(GRAPH, method="paper")),
}


def rmse(estimate):
    return np.sqrt(np.mean((np.asarray(estimate) - X) ** 2))


@pytest.mark.parametrize(
    "task",
    [wv.compress, wv.denoise, *(functools.partial(wv.denoise, sigma=1.0, rule=r) for r in RULES)],
    ids=["compress", "blind", *RULES],
)
def test_nan_comes_out_as_nan_and_spares_other_signals(task):
    holed = X.copy()
    holed[0, 17] = np.nan
    out = np.asarray(task(plain(), holed))
    assert np.isnan(out[0]).all()
    assert_array_equal(out[1:], task(plain(), X)[1:])


@pytest.mark.parametrize("name", MODELS)
def test_denoising(name):
    w = MODELS[name]()
    known = rmse(wv.denoise(w, NOISY, 2.0))
    assert known < (0.72 if name == "trained" else 0.9) * rmse(NOISY)
    assert rmse(wv.denoise(w, NOISY)) < rmse(NOISY)
    assert rmse(wv.denoise(w, NOISY, 2.0, rule="soft")) < 0.95 * rmse(NOISY)


def test_the_noise_level_is_found():
    assert_allclose(np.median(wv.noise_level(plain(), NOISY)), 2, rtol=0.1)


def test_thresholds_follow_their_definitions():
    w = wv.haar(path(100))
    x = np.random.default_rng(0).normal(size=100)
    c, cut = (
        np.asarray(wv.analysis(w, x)),
        0.8 * np.linalg.norm(wv.analysis(w, np.eye(100)), axis=0),
    )
    cut[0] = 0
    for rule, shrunk in {"soft": c - np.clip(c, -cut, cut), "hard": c * (abs(c) > cut)}.items():
        out = wv.denoise(w, x, 0.4, rule=rule, threshold=2.0)
        assert_allclose(out, wv.synthesis(w, shrunk), atol=1e-5)
        assert_allclose(wv.denoise(w, x, 0.4, rule=rule, threshold=0.0), x, atol=1e-6)
    assert_allclose(wv.denoise(w, x, 0.0), x, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_restoration_commutes_with_scale(scale):
    w = wv.fit(
        GRAPH, scale * jgw.datasets.us_temperature(complete=True)[1][:182].astype(float), steps=0
    )
    for task in (lambda w, s: wv.denoise(w, s * NOISY), lambda w, s: wv.inpaint(w, s * X, MISSING)):
        assert_allclose(rmse(task(w, scale) / scale), rmse(task(plain(), 1)), rtol=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_inpainting(name):
    out = wv.inpaint(MODELS[name](), np.where(MISSING, np.nan, X), full_output=True)
    assert_array_equal(out.signal[~MISSING], np.float32(X)[~MISSING])
    assert out.converged.all() and out.reached.all()
    by_mean = np.where(MISSING, np.mean(X, axis=1, where=~MISSING, keepdims=True), X)
    assert rmse(out.signal) < (0.4 if name == "trained" else 0.65) * rmse(by_mean)


@pytest.mark.parametrize(
    "task",
    [
        wv.inpaint,
        functools.partial(wv.inpaint, method="lasso"),
        lambda *args, **options: wv.interval(*args, **options)[0],
        functools.partial(wv.sample, key=jax.random.key(0), n=1),
    ],
    ids=["inpaint", "lasso", "interval", "sample"],
)
def test_a_solve_that_is_cut_off_gives_no_number(task):
    cut_off = functools.partial(task, missing=MISSING, max_iter=2)
    with pytest.raises(RuntimeError, match="did not converge on 23 of 23"):
        cut_off(plain(), X)
    assert_array_equal(np.isnan(jax.jit(cut_off)(plain(), X)).reshape(X.shape), MISSING)


def test_full_output_flags_a_solve_that_is_cut_off():
    out = wv.inpaint(plain(), X, MISSING, max_iter=2, full_output=True)
    assert not out.converged.any() and np.isfinite(out.signal).all()


@pytest.mark.parametrize("share", [0.01, 0.3, 0.95, "hole"])
def test_the_solver_takes_few_iterations(share):
    west = GRAPH.coords[:, 0] < np.median(GRAPH.coords[:, 0])
    hidden = west if share == "hole" else np.random.default_rng(0).random(X.shape) < share
    limit = {0.01: 4, 0.3: 12, 0.95: 14, "hole": 32}[share]
    assert wv.inpaint(plain(), X, hidden, max_iter=limit, full_output=True).converged.all()


@pytest.mark.parametrize("name", ["trained", "smooth"])
def test_intervals_cover(name):
    low, high = wv.interval(MODELS[name](), X, missing=MISSING)
    assert 0.85 < ((low < X) & (high > X))[MISSING].mean() < 0.95
    assert_array_equal(low[~MISSING], np.float32(X)[~MISSING])
    with pytest.raises(ValueError, match="for 90%"):
        wv.interval(plain(), X, 90)


def test_a_spike_is_the_greatest_surprise():
    x = np.where(MISSING, np.nan, X)
    x[:, 5], x[0, 5] = X[:, 5] + 25, 9999.9
    scores = wv.surprise(plain(), x)
    assert_array_equal(np.isnan(scores), np.isnan(x))
    assert (np.nanargmax(scores, axis=1) == 5).all() and scores[0, 5] > 1000


@pytest.mark.parametrize("sigma", [0, 0.17, 0.25, 0.5, 1, 4])
def test_blind_denoising_does_no_harm(sigma):
    noisy = TEST + sigma * np.random.default_rng(0).normal(size=TEST.shape)
    assert np.std(wv.denoise(plain(), noisy) - TEST) <= max(1.1 * sigma, 0.05 * TEST.std(1).mean())


@pytest.mark.parametrize("name", ["trained", "smooth"])
@pytest.mark.parametrize("code", [9999.9, -999.0, 1e20])
def test_a_wild_reading_stays_where_it_is(name, code):
    w, wild = MODELS[name](), np.isin(np.arange(140), [5, 77])
    tasks = (
        lambda x: wv.denoise(w, x),
        lambda x: wv.denoise(w, x, 2.0),
        lambda x: wv.inpaint(w, x, MISSING & ~wild),
        lambda x: wv.interval(w, x, missing=MISSING & ~wild)[1],
    )
    for task in tasks:
        clean, dirty = np.asarray(task(NOISY)), np.asarray(task(np.where(wild, code, NOISY)))
        assert (dirty[:, wild] == np.float32(code)).all()
        assert np.std((dirty - X)[:, ~wild]) < 1.1 * np.std((clean - X)[:, ~wild])


def test_plateaus_and_heavy_tails_are_not_wild():
    line = wv.haar(path(100))
    x = 0.01 * np.cos(np.arange(100)) + 50 * (abs(np.arange(100) - 40) < 4)
    assert_allclose(wv.inpaint(line, x, np.arange(100) == 40)[40], 50, rtol=0.2)
    rain = (
        np.exp(4 * np.random.default_rng(0).normal(size=(200, 10))).repeat(10, axis=1).clip(0, 99)
    )
    w, x = wv.calibrate(line, rain), 0.01 * np.cos(np.arange(100)) + 90 * (np.arange(100) // 9 == 0)
    assert wv.inpaint(w, x, np.arange(100) == 4)[4] > 60


JITTER = np.random.default_rng(2).normal(size=(24, 140))
FEW = {
    "one": TRAIN[:1],
    "noisy copies": TRAIN[0] + 0.2 * TRAIN[0].std() * JITTER,
    "three, repeated": np.tile(TRAIN[:3], (8, 1)),
    "between two": np.linspace(TRAIN[0], TRAIN[1], 24),
}


@pytest.mark.parametrize("name", FEW)
def test_few_signals_are_no_worse_than_none(name):
    w, none = wv.fit(GRAPH, FEW[name]), MODELS["smooth"]()
    for task in (lambda w: wv.inpaint(w, X, MISSING), lambda w: wv.denoise(w, NOISY, 2.0)):
        assert rmse(task(w)) < 1.1 * rmse(task(none))


def test_untrained_weights_can_be_set_and_calibrated():
    start = wv.prepare(GRAPH, TRAIN).wavelets
    w = wv.with_weights(start, plain().weights)
    assert_allclose(w.statistics.atom_norm, plain().statistics.atom_norm, rtol=1e-4)
    assert rmse(wv.denoise(w, NOISY, 2.0)) < 0.85 * rmse(NOISY)
    holed = np.where(np.random.default_rng(0).random(TRAIN.shape) < 0.02, np.nan, TRAIN)
    holed[3, 4] = 9999.9
    w = wv.calibrate(w, holed)
    assert_allclose(rmse(wv.denoise(w, NOISY, 2.0)), rmse(wv.denoise(plain(), NOISY, 2.0)), 0.02)


def test_the_lasso_agrees_with_scikit_learn():
    w, x, seen = MODELS["paper"](), X[0], ~MISSING[0]
    atoms = np.asarray(wv.wavelet(w, np.arange(1, w.sizes[4])), float)  # levels 1 to 4
    alpha = 0.05 * abs(atoms[:, seen] @ (x[seen] - x[seen].mean())).max() / seen.sum()
    oracle = sklearn.linear_model.Lasso(alpha, tol=1e-9).fit(atoms.T[seen], x[seen])
    out = wv.inpaint(w, x, ~seen, method="lasso", penalty=0.05, max_level=4)
    assert_allclose(out, np.where(seen, x, oracle.predict(atoms.T)), atol=0.01)


def test_denoising_keeps_a_spike_and_a_jump():
    clean = X + 1000 * (np.arange(140) == 5)
    assert rmse(wv.denoise(plain(), NOISY + clean - X, 2.0) - clean + X) < rmse(NOISY)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_signals_need_not_have_the_training_scale(scale):
    w = plain()
    assert_allclose(wv.inpaint(w, scale * X, MISSING) / scale, wv.inpaint(w, X, MISSING), atol=0.15)
    assert_allclose(wv.denoise(w, scale * NOISY) / scale, wv.denoise(w, NOISY), atol=0.01)


def test_an_error_against_nan_is_nan():
    assert np.isnan(wv.relative_error([[1, 1], [1, 2]], np.full((2, 2), np.nan))).all()


def test_masks_of_every_kind_agree():
    expected = wv.inpaint(plain(), np.where(MISSING, np.nan, X))
    for args in [(X, MISSING), (X, MISSING.astype(int)), (np.ma.array(X, mask=MISSING),)]:
        assert_array_equal(wv.inpaint(plain(), *args), expected)
    with pytest.raises(ValueError, match="booleans"):
        wv.inpaint(plain(), X, np.arange(140))


@pytest.mark.parametrize("name", ["trained", "smooth"])
def test_inpainting_with_a_noise_level_denoises_too(name):
    out = np.asarray(wv.inpaint(MODELS[name](), NOISY, MISSING, sigma=2.0))
    assert np.std((out - X)[~MISSING]) < 0.95 * np.std((NOISY - X)[~MISSING])


def test_an_unobserved_component_is_flagged_and_harmless():
    w = wv.fit(disjoint(path(30), path(30)))
    x = np.tile(np.linspace(0, 3, 30), 2) + np.repeat([0, 1000], 30)
    holes = np.arange(60) % 3 == 1
    out = wv.inpaint(w, x, holes | (np.arange(60) >= 30), full_output=True)
    assert_array_equal(out.reached, np.arange(60) < 30)
    assert_array_equal(np.isfinite(out.signal), out.reached)
    assert_allclose(out.signal[:30], x[:30], atol=0.1)
    assert_allclose(wv.inpaint(w, x, holes), x, atol=0.1)


def test_a_run_of_wild_readings_does_not_spread():
    wild = np.arange(140) < 12
    dirty = wv.inpaint(plain(), np.where(wild, 9999.9, X), MISSING & ~wild)
    assert_allclose(dirty[:, 12:], wv.inpaint(plain(), X, MISSING | wild)[:, 12:], atol=1e-3)


def test_rain_fills_alike_in_another_unit_and_dry_readings_leave_doubt():
    rain = (TEMPS - TEMPS.mean(0) - (TEMPS - TEMPS.mean(0)).mean(1, keepdims=True) - 3).clip(0)
    w, x = wv.calibrate(plain(), rain[:182]), rain[182::8]
    errors = [np.std(wv.inpaint(w, unit * x, MISSING) / unit - x) for unit in (1, 25.4)]
    assert_allclose(errors[1], errors[0], rtol=0.05)
    low, high = wv.interval(w, 0 * x, missing=MISSING)
    assert (high - low)[MISSING].min() > 0.02


def test_fixed_offsets_do_not_widen_the_doubt():
    offsets = 500 * np.random.default_rng(0).normal(size=140)
    w = wv.calibrate(plain(), TRAIN + offsets)
    hidden = np.random.default_rng(0).random(X.shape).argsort(1) > 1
    assert rmse(wv.inpaint(w, X + offsets, hidden) - offsets) < 1.2 * X.std(1).mean()
    assert rmse(wv.inpaint(w, 1.8 * (X + offsets), MISSING) / 1.8 - offsets) < 0.6 * X.std(1).mean()


def test_heavy_noise_leaves_little_but_the_level():
    noisy = X + 100 * np.random.default_rng(0).normal(size=X.shape)
    assert rmse(wv.denoise(plain(), noisy, 100.0)) < 1.3 * np.hypot(100 / 140**0.5, X.std(1).mean())


def test_training_ties_an_isolated_vertex_to_the_rest():
    rng = np.random.default_rng(0)
    signals = 0.1 * rng.normal(size=(64, 12)) + rng.normal(size=12)
    w = wv.calibrate(wv.haar(disjoint(path(11), path(1))), signals[1:])
    assert wv.surprise(w, signals[0] + (np.arange(12) == 11))[11] > 4


def test_a_large_offset_in_the_training_signals_costs_nothing():
    w = wv.fit(GRAPH, TRAIN + 1e8, steps=0)
    assert_allclose(rmse(wv.inpaint(w, X, MISSING)), rmse(wv.inpaint(plain(), X, MISSING)), 0.01)
