"""Denoising and inpainting."""

import functools

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from tests.graphs import disjoint, path
from tests.test_fit import GRAPH, TEST, plain

X = TEST[::8]
NOISY = X + 2 * np.random.default_rng(0).normal(size=X.shape)
MISSING = np.random.default_rng(1).random(X.shape) < 0.6
MODELS = {
    "trained": plain,
    "smooth": functools.cache(lambda: wv.fit(GRAPH)),
    "paper": functools.cache(lambda: wv.fit(GRAPH, method="paper")),
}


def rmse(estimate):
    return np.sqrt(np.mean((np.asarray(estimate) - X) ** 2))


@pytest.mark.parametrize(
    "task",
    [wv.compress, wv.denoise, functools.partial(wv.denoise, sigma=1.0, rule="hard")],
    ids=["compress", "denoise", "hard"],
)
def test_nan_comes_out_as_nan_and_spares_other_signals(task):
    holed = X.copy()
    holed[0, 17] = np.nan
    out = np.asarray(task(plain(), holed))
    assert np.isnan(out[0, 17])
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


def test_inpainting_that_is_cut_off_says_so():
    assert not wv.inpaint(plain(), X, MISSING, max_iter=2, full_output=True).converged.any()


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
