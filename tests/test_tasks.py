"""Compression, denoising and inpainting."""

import functools

import jax
import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from jgw._core.selection import largest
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_selection_equals_a_stable_sort(dtype, x64):
    rng = np.random.default_rng(0)
    scores = np.array([rng.random(50) ** 9, rng.integers(0, 4, 50), np.zeros(50)], dtype)
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    for k in (1, 7, 49, 50):
        assert_array_equal(jax.jit(largest)(scores, k), rank < k)


@pytest.mark.parametrize("name", ["trained", "paper"])
def test_compress_keeps_the_most_important_coefficients(name):
    w = MODELS[name]()
    atoms = np.asarray(wv.wavelet(w, np.arange(140)))
    by_level = 2 ** (-np.asarray(wv.levels(w)) / 2)
    coeffs = np.asarray(wv.analysis(w, X))
    scores = abs(coeffs) * (by_level if name == "paper" else np.linalg.norm(atoms, axis=1))
    scores[:, 0] = np.inf
    rank = np.argsort(np.argsort(-scores))
    keeps, counts = np.array([0, 0.05, 0.35, 0.999, 1]), [1, 7, 49, 139, 140]
    expected = np.array([(coeffs * (rank < k)) @ atoms for k in counts])
    assert_allclose(jax.vmap(lambda keep: wv.compress(w, X, keep))(keeps), expected, atol=1e-3)
    errors = np.linalg.norm(expected - X, axis=2) / np.linalg.norm(X.T - X.mean(1), axis=0)
    assert_allclose(wv.error_curve(w, X, keeps), errors.mean(1), atol=1e-5)


def test_keep_counts_as_the_decimal_it_stands_for():
    w = wv.haar(path(100))
    for k in (7, 29, 53, 57, 58, 59):
        assert jax.eval_shape(
            lambda x, k=k: wv.encode(w, x, k / 100), np.ones(100)
        ).values.shape == (k,)


def test_keep_out_of_range():
    with pytest.raises(ValueError, match="for 10%"):
        wv.compress(plain(), X, keep=10)
    assert np.isnan(jax.jit(wv.compress)(plain(), X, 10.0)).all()


def test_compact_coefficients_survive_a_file(tmp_path):
    compact = wv.encode(plain(), X, 0.1)
    assert compact.indices.shape == compact.values.shape == (len(X), 14)
    jgw.save(tmp_path / "c.npz", compact)
    assert_array_equal(wv.decode(plain(), jgw.load(tmp_path / "c.npz")), wv.compress(plain(), X))
    with pytest.raises(ValueError, match="index"):
        wv.decode(wv.haar(path(100)), compact._replace(indices=compact.indices + 100))
    assert np.isnan(
        jax.jit(wv.decode)(plain(), compact._replace(indices=compact.indices + 140))
    ).all()


def test_refining_helps_and_keeps_the_count():
    once, refined = (wv.compress(plain(), X, refine=n) for n in (0, 10))
    ratio = np.asarray(wv.relative_error(X, refined) / wv.relative_error(X, once))
    assert ratio.max() <= 1 + 1e-5 and ratio.mean() < 0.98
    assert ((abs(wv.analysis(plain(), refined)) > 1e-4).sum(1) <= 14).all()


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
