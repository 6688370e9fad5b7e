from pathlib import Path

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from sklearn.datasets import load_digits, make_moons
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

import jgw
from benchmarks.basins import NumpyFlow, numpy_tangent
from jgw import basins


def rng():
    return np.random.default_rng(0)


CLEAN = make_moons(60, noise=0.06, random_state=0)[0]
NOISY = CLEAN[:40] + 0.5 * rng().normal(size=(40, 2))
DIGITS = rng().permutation(load_digits().data / 16)
KINDS = pytest.mark.parametrize("kind", ["svdd", "gp"])


def moons(kind="svdd", clean=CLEAN, bandwidth=0.3):
    return basins.fit(clean, kind=kind, bandwidth=bandwidth)


@pytest.mark.parametrize(("bandwidth", "nu"), [(0.1, 0.2), (0.3, 0.05), (0.5, 0.31), (1.0, 0.61)])
def test_svdd_agrees_with_one_class_svm(x64, bandwidth, nu):
    model = basins.train(basins.prepare(CLEAN), bandwidth=bandwidth, nu=nu, tol=1e-9)
    oracle = OneClassSVM(gamma=0.5 / bandwidth**2, nu=nu, tol=1e-9).fit(CLEAN)
    weights = np.zeros(60)
    weights[oracle.support_] = oracle.dual_coef_[0] / (nu * 60)
    assert model.report.converged
    np.testing.assert_allclose(model.weights, weights, atol=1e-4)
    kernel = rbf_kernel(np.vstack([NOISY, CLEAN]), CLEAN, gamma=0.5 / bandwidth**2) @ weights
    f = basins.support(model, NOISY)
    np.testing.assert_allclose(f, 1 - 2 * kernel[:40] + weights @ kernel[40:], atol=1e-5)
    margin = -2 * oracle.decision_function(NOISY) / (nu * 60)
    np.testing.assert_allclose(f - model.level, margin, atol=1e-5)


def test_gp_is_the_predictive_variance(x64):
    oracle = GaussianProcessRegressor(RBF(0.3), alpha=0.01, optimizer=None).fit(CLEAN, np.zeros(60))
    new, known = (oracle.predict(x, return_std=True)[1] ** 2 for x in (NOISY, CLEAN))
    model = moons("gp")
    np.testing.assert_allclose(basins.support(model, NOISY), new, atol=1e-9)
    np.testing.assert_allclose([model.level, model.report.loss], [known.max(), known.mean()])


@KINDS
def test_flow_descends_lands_and_stays(kind):
    model = moons(kind)
    end, reached, steps = basins.denoise(model, NOISY)
    inside = basins.novelty(model, NOISY) < 0
    assert reached.all() and 0 < inside.sum() < 20
    np.testing.assert_array_equal(steps == 0, inside)
    np.testing.assert_array_equal(end[inside], np.float32(NOISY)[inside])
    np.testing.assert_allclose(basins.support(model, end)[~inside], model.level, atol=2e-4)
    np.testing.assert_array_equal(basins.denoise(model, end).pattern, end)
    path = basins.trajectory(model, NOISY)
    np.testing.assert_array_equal(path[:, 0], np.float32(NOISY))
    np.testing.assert_allclose(path[:, -1], end, atol=1e-3)
    assert np.diff(basins.support(model, path)).max() < 1e-6


def test_halving_the_step_converges_to_the_gradient_flow(x64):
    model = moons()
    weights, centers = np.asarray(model.weights), CLEAN[np.asarray(model.centers)]

    def kernel(x):
        return weights * np.exp(-np.square(centers - x).sum(axis=1) / (2 * 0.3**2))

    def downhill(_, x):
        gradient = kernel(x) @ (centers - x)
        return gradient / np.linalg.norm(gradient)

    def boundary(_, x):
        return float(model.ceiling - model.level) - 2 * kernel(x).sum()

    boundary.terminal = True
    starts = np.array([x for x in NOISY if boundary(0, x) > 0][:8])
    exact = [
        solve_ivp(downhill, (0, 9), x, events=boundary, max_step=0.01).y[:, -1] for x in starts
    ]
    errors = [
        np.abs(basins.denoise(model, starts, step=step, max_steps=999).pattern - np.array(exact))
        for step in (0.1, 0.05, 0.025)
    ]
    coarse, middle, fine = np.mean(errors, axis=(1, 2))
    assert fine < 0.6 * middle < 0.36 * coarse < 2e-3


def test_a_large_batch_matches_numpy_in_any_shape():
    model, noisy = moons(), np.float32(rng().normal(size=(700, 2)))
    result = basins.denoise(model, noisy.reshape(7, 100, 2))
    assert result.reached.shape == (7, 100) and result.reached.all()
    difference = abs(result.pattern.reshape(-1, 2) - NumpyFlow(model)(noisy))
    assert np.quantile(difference, 0.98) < 0.01
    assert basins.denoise(model, np.zeros((0, 2))).pattern.shape == (0, 2)


def test_levels_floors_and_step_limits():
    model = moons()
    outer = float(model.level + model.ceiling) / 2
    end, reached, steps = basins.denoise(model, NOISY, level=outer)
    assert reached.all() and steps.any()
    np.testing.assert_allclose(basins.support(model, end)[steps > 0], outer, atol=1e-5)
    assert not basins.denoise(model, NOISY, level=5.0).steps.any()
    assert not basins.denoise(model, NOISY, level=0.0).reached.any()
    assert not basins.denoise(model, NOISY + 100, step=1e-3).reached.any()


@KINDS
def test_basins_of_three_blobs(kind):
    centers = np.array([[0.0, 0.0], [5.0, 0.0], [0.0, 5.0]])
    model = moons(kind, np.repeat(centers, 20, axis=0) + 0.1 * rng().normal(size=(60, 2)), 1.0)
    starts = centers[np.arange(40) % 3] + rng().uniform(-1.5, 1.5, (40, 2))
    basin, floors = basins.label(model, starts)
    np.testing.assert_array_equal(basin, np.arange(40) % 3)
    np.testing.assert_allclose(floors, centers, atol=0.25)


@KINDS
def test_far_patterns_arrive_and_translation_and_scale_commute(kind):
    end = basins.denoise(moons(kind), NOISY).pattern
    far = 300 * NOISY / np.linalg.norm(NOISY, axis=1, keepdims=True)
    assert basins.denoise(moons(kind), far).reached.all()
    assert (basins.novelty(moons(kind), 2 * far) > basins.novelty(moons(kind), far)).all()
    for scale, shift in [(1, 100), (1e-6, 0), (1e6, 0)]:
        model = moons(kind, scale * CLEAN + shift, scale * 0.3)
        moved, reached, _ = basins.denoise(model, scale * NOISY + shift)
        assert reached.all() and not basins.denoise(model, moved).steps.any()
        assert np.median(abs((moved - shift) / scale - end)) < 2e-3


@KINDS
def test_a_sweep_equals_a_loop_and_reports_each_element(kind):
    problem = basins.prepare(CLEAN, kind=kind)
    swept = jax.vmap(lambda b: basins.train(problem, bandwidth=b))(np.array([0.2, 0.5, -1.0]))
    np.testing.assert_array_equal(swept.report.converged, [True, True, False])
    assert "converged=[ True  True False]" in repr(swept)
    ends = jax.vmap(basins.denoise, (0, None))(swept, NOISY)
    for i, bandwidth in enumerate([0.2, 0.5]):
        looped = basins.denoise(basins.train(problem, bandwidth=bandwidth), NOISY)
        np.testing.assert_allclose(ends.pattern[i], looped.pattern, atol=5e-3)
    assert np.isnan(ends.pattern[2]).all() and not ends.reached[2].any()
    with pytest.raises(ValueError, match="whole sweep"):
        basins.denoise(swept, NOISY)


def test_defaults_denoise_digits_and_the_tangent_does_better():
    model, clean = basins.fit(DIGITS[:500]), DIGITS[500:600]
    noisy = clean + 0.4 * rng().normal(size=clean.shape)
    known = basins.denoise_tangent(model, noisy, sigma=0.4)
    results = (noisy, basins.denoise(model, noisy).pattern, basins.denoise_tangent(model, noisy))
    before, flow, tangent = (np.square(x - clean).mean() for x in results)
    assert tangent < flow < 0.5 * before
    assert tangent < 1.1 * np.square(known - clean).mean()
    assert np.median(abs(known - numpy_tangent(DIGITS[:500], noisy, 0.4))) < 1e-5
    np.testing.assert_allclose(basins.denoise_tangent(model, noisy, sigma=0), noisy, atol=1e-4)


def test_a_sweep_of_sigma_chooses_as_fit_does_and_a_bad_one_is_nan():
    problem = basins.prepare(CLEAN)
    swept = jax.vmap(lambda sigma: basins.train(problem, sigma=sigma))(np.array([0.1, -1.0]))
    np.testing.assert_allclose(swept.bandwidth, [basins.fit(CLEAN, sigma=0.1).bandwidth, np.nan])
    assert swept.report.converged.tolist() == [True, False]


def test_the_default_bandwidth_is_nearly_the_best_on_new_patterns():
    clean = DIGITS[500:700]
    noisy = clean + 0.2 * rng().normal(size=clean.shape)

    def error(**options):
        model = basins.fit(DIGITS[:500], **options)
        return np.square(basins.denoise(model, noisy).pattern - clean).mean()

    errors = [error(bandwidth=bandwidth) for bandwidth in np.geomspace(0.2, 3, 6)]
    assert error(sigma=0.2) < 1.15 * min(errors) < 0.7 * errors[-1]  # candidates lie √2 apart


def test_the_default_bandwidth_follows_the_scale():
    chosen = [basins.fit(scale * CLEAN).bandwidth / scale for scale in (1, 1e-6, 1e6)]
    np.testing.assert_allclose(chosen, chosen[0], rtol=1e-4)


@pytest.mark.parametrize("clean", [[[3.0, 4.0]], np.tile([3.0, 4.0], (60, 1))])
def test_one_point_attracts_everything(clean):
    model = basins.fit(clean)
    for end in (basins.denoise(model, NOISY).pattern, basins.denoise_tangent(model, NOISY)):
        np.testing.assert_allclose(end, np.tile([3, 4], (40, 1)), atol=0.05)


def test_missing_values_and_integers():
    clean, noisy = CLEAN.copy(), NOISY.copy()
    clean[::7, 0] = noisy[0, 1] = np.nan
    model = moons(clean=clean)
    chex.assert_tree_all_finite(model)
    end, reached, _ = basins.denoise(model, noisy)
    assert not reached[0] and reached[1:].all()
    for result in (end, basins.denoise_tangent(model, noisy), basins.support(model, noisy)):
        assert np.isnan(result[0]).all() and np.isfinite(result[1:]).all()
    pixels = rng().integers(256, size=(60, 2))
    chex.assert_trees_all_equal(*(moons("svdd", t(pixels), 40.0) for t in (np.uint8, np.float32)))


def test_outputs_follow_the_dtype_of_the_patterns(x64):
    model, noisy = moons(), np.float32(NOISY)
    results = basins.denoise(model, noisy).pattern, basins.support(model, noisy)
    assert model.weights.dtype == np.float64 and {r.dtype.name for r in results} == {"float32"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: basins.fit(np.ones(5)), "n_patterns, n_features"),
        (lambda: basins.fit([[np.inf, 0]]), "infinite"),
        (lambda: basins.fit([[np.nan]]), "only NaN"),
        (lambda: basins.fit(np.zeros((20_001, 1))), "random subset"),
        (lambda: basins.fit(pd.DataFrame(CLEAN)), "align"),
        (lambda: basins.fit(CLEAN, kind="svm"), "kind"),
        (lambda: basins.fit(CLEAN, nu=20), "nu is 20"),
        (lambda: basins.fit(CLEAN, bandwidth=0), "bandwidth is 0"),
        (lambda: basins.fit(CLEAN, bandwidth=[1, 2]), "vmap"),
        (lambda: basins.fit(CLEAN, kind="gp", bandwidth=99.0, ridge=1e-12), "raise ridge"),
        (lambda: basins.denoise(moons(), NOISY.T), "transpose"),
        (lambda: basins.denoise(moons(), NOISY, step=2), "step is 2"),
        (lambda: basins.denoise_tangent(moons(), NOISY, sigma=-1), "sigma is -1"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_saved_models(tmp_path):
    models = {kind: moons(kind) for kind in ("svdd", "gp")}
    jgw.save(tmp_path / "m.npz", models)
    chex.assert_trees_all_equal(jgw.load(tmp_path / "m.npz"), models)
    old = jgw.load(Path(__file__).parent / "saved" / "basins_v1.npz")  # of the patterns 2 and 4
    for model in old.values():
        np.testing.assert_allclose(basins.denoise(model, [[9], [0]]).pattern, [[4], [2]], atol=1e-2)


def test_plots():
    ax = jgw.plot.basins(moons(), NOISY, resolution=8)
    ends = np.column_stack(ax.lines[-1].get_data())
    np.testing.assert_allclose(basins.novelty(moons(), ends).max(), 0, atol=1e-3)
    ax = jgw.plot.images({"a": DIGITS[:3], "b": DIGITS[3:6]}, (8, 8))
    np.testing.assert_array_equal(ax.images[0].get_array()[9:17, 9:17].ravel(), DIGITS[4])
    with pytest.raises(ValueError, match="n_images, 4"):
        jgw.plot.images({"a": DIGITS[:3]}, (2, 2))
