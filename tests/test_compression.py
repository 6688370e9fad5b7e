"""Compression."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from jgw._core.selection import largest
from tests.graphs import path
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
