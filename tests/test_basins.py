from functools import cache, partial
from pathlib import Path

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads
from scipy.integrate import solve_ivp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_moons
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

import jgw
from benchmarks.basins import NumpyFlow, wiener
from jgw import basins
from jgw.basins import integrate, prior, separation
from jgw.basins.problem import squared_distances

pytestmark = pytest.mark.tiny


def rng():
    return np.random.default_rng(0)


CLEAN = make_moons(60, noise=0.06, random_state=0)[0]
NOISY = CLEAN[:40] + 0.5 * rng().normal(size=(40, 2))
DIGITS = rng().permutation(load_digits().data / 16)
KINDS = pytest.mark.parametrize("kind", ["svdd", "gp"])

flow = partial(basins.denoise, method="flow")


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


@pytest.mark.parametrize("nu", [0.1, 1.0])
def test_the_level_of_many_patterns_is_set_by_those_below_the_bound(nu):
    model = basins.fit(DIGITS[:500], bandwidth=1.0, nu=nu)
    f = np.asarray(basins.support(model, DIGITS[:500]))
    bound = np.isin(np.arange(500), model.centers[model.weights > (1 - 1e-3) / (nu * 500)])
    assert model.report.converged and abs(model.weights.sum() - 1) < 1e-5
    np.testing.assert_allclose(model.level, f.max(where=~bound, initial=f.min()), atol=1e-6)


def test_distances_keep_their_digits_far_from_the_mean():
    patterns = np.float32(rng().normal(size=(600, 3)) + 1000 * rng().choice([-1, 1], (600, 1)))
    expected = cdist(patterns, patterns, "sqeuclidean")
    np.testing.assert_allclose(squared_distances(patterns), expected, rtol=1e-6, atol=1e-8)


def test_gp_is_the_predictive_variance(x64):
    oracle = GaussianProcessRegressor(RBF(0.3), alpha=0.01, optimizer=None).fit(CLEAN, np.zeros(60))
    new, known = (oracle.predict(x, return_std=True)[1] ** 2 for x in (NOISY, CLEAN))
    model = moons("gp")
    np.testing.assert_allclose(basins.support(model, NOISY), new, atol=1e-9)
    np.testing.assert_allclose([model.level, model.report.loss], [known.max(), known.mean()])


@KINDS
def test_flow_descends_lands_and_stays(kind):
    model = moons(kind)
    end, reached, steps = flow(model, NOISY)
    inside = basins.novelty(model, NOISY, coverage=None) < 0
    assert reached.all() and 0 < inside.sum() < 20
    np.testing.assert_array_equal(steps == 0, inside)
    np.testing.assert_array_equal(end[inside], np.float32(NOISY)[inside])
    np.testing.assert_allclose(basins.support(model, end)[~inside], model.level, atol=2e-4)
    np.testing.assert_array_equal(flow(model, end).pattern, end)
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
        np.abs(flow(model, starts, step=step, max_steps=999).pattern - np.array(exact))
        for step in (0.1, 0.05, 0.025)
    ]
    coarse, middle, fine = np.mean(errors, axis=(1, 2))
    assert fine < 0.6 * middle < 0.36 * coarse < 2e-3


def test_a_large_batch_matches_numpy_in_any_shape():
    model, noisy = moons(), np.float32(rng().normal(size=(700, 2)))
    result = flow(model, noisy.reshape(7, 100, 2))
    assert result.reached.shape == (7, 100) and result.reached.all()
    difference = abs(result.pattern.reshape(-1, 2) - NumpyFlow(model)(noisy))
    assert np.quantile(difference, 0.98) < 0.01
    for denoise in (flow, basins.denoise):
        assert denoise(model, np.zeros((0, 2))).pattern.shape == (0, 2)


def test_the_flows_derivatives_are_those_of_its_trajectory(x64):
    model, options = moons(), {"max_steps": 60, "step": 0.05}
    args = rng().normal(size=(integrate.BLOCK + 9, 2)), 0.31, float(model.level)

    def end(x, bandwidth, level):
        return flow(model.replace(bandwidth=bandwidth), x, level=level, **options).pattern

    def last(x, bandwidth, level):
        path = basins.trajectory(model.replace(bandwidth=bandwidth), x, level=level, **options)
        return path[:, -1]

    def derivatives(f):
        return jax.jvp(f, args, args)[1], jax.vjp(f, *args)[1](np.cos(args[0]))

    steps = flow(model, args[0], **options).steps
    assert steps.min() == 0 and steps.max() == 60 > 3 * integrate.WINDOW
    chex.assert_trees_all_close(derivatives(end), derivatives(last), rtol=1e-6, atol=1e-7)


def test_second_derivatives_of_the_flow_reach_past_a_window(x64):
    model, start = moons(), np.array([2.5, 1.5])
    options = {"step": 0.03, "max_steps": integrate.WINDOW + 4}
    found = jax.jacrev(jax.grad(lambda x: flow(model, x, **options).pattern[0]))(start)
    expected = jax.hessian(lambda x: basins.trajectory(model, x, **options)[-1, 0])(start)
    assert abs(expected).max() > 1e-3
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_memory_of_the_flows_gradient_does_not_follow_max_steps():
    def temporaries(max_steps):
        gradient = jax.grad(lambda x, m: flow(m, x, max_steps=max_steps).pattern.sum())
        compiled = jax.jit(gradient).lower(DIGITS[:100], trained("digits")[0]).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert temporaries(4000) < 1.01 * temporaries(40)


def test_levels_floors_and_step_limits():
    model = moons()
    outer = float(model.level + model.ceiling) / 2
    end, reached, steps = flow(model, NOISY, level=outer)
    assert reached.all() and steps.any()
    np.testing.assert_allclose(basins.support(model, end)[steps > 0], outer, atol=1e-5)
    assert not flow(model, NOISY, level=5.0).steps.any()
    assert not flow(model, NOISY, level=0.0).reached.any()
    assert not flow(model, NOISY + 100, step=1e-3).reached.any()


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
    end = flow(moons(kind), NOISY).pattern
    far = 300 * NOISY / np.linalg.norm(NOISY, axis=1, keepdims=True)
    assert flow(moons(kind), far).reached.all()
    assert (basins.novelty(moons(kind), 2 * far) > basins.novelty(moons(kind), far)).all()
    for scale, shift in [(1, 100), (1e-6, 0), (1e6, 0)]:
        model = moons(kind, scale * CLEAN + shift, scale * 0.3)
        moved, reached, _ = flow(model, scale * NOISY + shift)
        assert reached.all() and not flow(model, moved).steps.any()
        assert np.median(abs((moved - shift) / scale - end)) < 2e-3


@KINDS
def test_a_sweep_equals_a_loop_and_reports_each_element(kind):
    problem = basins.prepare(CLEAN, kind=kind)
    swept = jax.vmap(lambda b: basins.train(problem, bandwidth=b))(np.array([0.2, 0.5, -1.0]))
    np.testing.assert_array_equal(swept.report.converged, [True, True, False])
    assert "converged=[ True  True False]" in repr(swept)
    ends = jax.vmap(flow, (0, None))(swept, NOISY)
    for i, bandwidth in enumerate([0.2, 0.5]):
        looped = flow(basins.train(problem, bandwidth=bandwidth), NOISY)
        np.testing.assert_allclose(ends.pattern[i], looped.pattern, atol=5e-3)
    assert np.isnan(ends.pattern[2]).all() and not ends.reached[2].any()
    with pytest.raises(ValueError, match="whole sweep"):
        flow(swept, NOISY)


def rmse(a, b):
    return float(np.square(a - b).mean()) ** 0.5


@cache
def trained(name):
    """A model, and 100 new patterns. All sets have one shape, to share compilations."""
    draw, shape = rng(), (600, 64)
    smooth = 280 + draw.normal(size=shape).cumsum(axis=1) + 5 * draw.normal(size=(600, 1))
    patterns = {
        "digits": DIGITS,
        "smooth": smooth,
        "unrelated": draw.random(shape),
        "rain": np.maximum(smooth - 283, 0) ** 2 * draw.random(shape),
    }[name]
    return basins.fit(patterns[:500], bandwidth=1.0), patterns[500:600]


def with_noise(clean, sigma):
    return clean + sigma * np.random.default_rng(1).normal(size=clean.shape)


def test_defaults_denoise_digits_and_the_tangent_does_better():
    model, clean = basins.fit(DIGITS[:500]), DIGITS[500:600]
    noisy = with_noise(clean, 0.4)
    blind, reached, steps = basins.denoise(model, noisy)
    assert reached.all() and (steps == 1).all()
    np.testing.assert_array_equal(blind, basins.denoise_tangent(model, noisy))
    assert rmse(blind, clean) < rmse(flow(model, noisy).pattern, clean) < 0.7 * 0.4
    assert rmse(blind, clean) < rmse(wiener(DIGITS[:500], noisy, 0.4), clean)
    assert rmse(blind, clean) < 1.05 * rmse(basins.denoise(model, noisy, sigma=0.4).pattern, clean)
    same, _, steps = basins.denoise(model, noisy, sigma=0)
    assert (same == np.float32(noisy)).all() and not steps.any()


@pytest.mark.parametrize("option", [{"step": 0.25}, {"max_steps": 200}, {"level": 0.0}])
def test_an_option_of_the_flow_selects_it(option):
    model = moons()
    chex.assert_trees_all_equal(*(f(model, NOISY, **option) for f in (basins.denoise, flow)))


@pytest.mark.parametrize("name", ["digits", "smooth", "unrelated", "rain"])
def test_the_default_is_harmless_at_every_noise_level(name):
    model, clean = trained(name)
    for sigma in clean.std() * np.array([0, 0.02, 0.045, 0.1, 0.3, 1, 10, 1000]):
        error = rmse(basins.denoise(model, with_noise(clean, sigma)).pattern, clean)
        assert error <= max(1.1 * sigma, 0.05 * clean.std()), sigma


def test_salt_and_pepper_is_removed():
    model, clean = trained("digits")
    noisy = np.where(rng().random(clean.shape) < 0.15, 1 + clean, clean)
    assert rmse(basins.denoise(model, noisy).pattern, clean) < 0.6 * rmse(noisy, clean)


def test_the_default_brings_points_nearer_the_moons():
    result = basins.denoise(moons(), NOISY)
    assert result.steps.any() and rmse(result.pattern, CLEAN[:40]) < 0.9 * rmse(NOISY, CLEAN[:40])


def test_each_feature_is_predicted_from_the_others_as_a_dense_gaussian_does(x64):
    spokes, axes, (own, residual) = np.split(rng().normal(size=(7, 9)), [3, 5])
    own = 0.5 + abs(own)
    sizes = separation._Sizes(np.array([2.0, 0.5]), 1.0, None, None, None)
    local = prior.Local(None, spokes, axes, None)
    left, doubt, _ = separation._predict(local, sizes, residual, 1 / own**2)
    precision = np.linalg.inv(2 * spokes.T @ spokes + axes.T @ axes / 2 + np.diag(own**2))
    np.testing.assert_allclose(left, precision @ residual / precision.diagonal())
    np.testing.assert_allclose(doubt + own**2, 1 / precision.diagonal())


def test_the_posteriors_derivatives_are_those_of_a_dense_inverse(x64):
    def dense(factors, precision, ridge, residual):
        inverse = jax.numpy.linalg.inv((factors * precision) @ factors.T + ridge * np.eye(5))
        doubt = (factors.T @ inverse @ factors).diagonal()
        return inverse @ factors @ (precision * residual), inverse.diagonal(), doubt

    args, change = (tuple(map(rng().random, [(5, 9), 9, 5, 9])) for _ in range(2))
    change = tuple(np.cos(9 * a) for a in change)

    def twice(f):
        return jax.jvp(lambda *at: jax.jvp(f, at, change), args, change)

    chex.assert_trees_all_close(twice(separation._posterior), twice(dense), rtol=1e-9)


def test_the_tangent_is_differentiable_in_its_options_and_its_patterns(x64):
    model = moons()

    @jax.jit
    def denoised(x, patterns, sigma, locality):
        changed = model.replace(patterns=patterns)
        return basins.denoise_tangent(changed, x, sigma=sigma, locality=locality)

    check_grads(denoised, (NOISY[:3], model.patterns, 0.3, 2.0), 1, eps=1e-7, rtol=1e-4)


def test_vmap_adds_rows_to_the_tangent():
    (model, clean), sigmas = trained("digits"), np.float32([0.1, 0.3, -1])
    swept = jax.vmap(lambda sigma: basins.denoise_tangent(model, clean, sigma=sigma))(sigmas)
    np.testing.assert_allclose(swept[1], basins.denoise(model, clean, sigma=0.3)[0], atol=1e-4)
    assert np.isnan(swept[2]).all()
    rows = np.float32(DIGITS)
    compiled = jax.jit(jax.vmap(basins.denoise_tangent, (None, 0))).lower(model, rows).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * rows.nbytes


@pytest.mark.parametrize("sigma", [0, 2])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 9999.9, -1e30])
def test_a_gap_or_a_wild_reading_is_filled_and_spares_the_others(bad, sigma):
    model, clean = trained("smooth")
    noisy, hit = with_noise(clean, sigma), np.arange(64) == np.arange(100)[:, None] % 64
    without = np.asarray(basins.denoise(model, noisy).pattern)
    result, reached, _ = basins.denoise(model, np.where(hit, bad, noisy))
    assert reached.all() and rmse(result[hit], clean[hit]) < 1.5  # a neighbour is 1 away
    assert rmse(result[~hit], clean[~hit]) < 1.1 * rmse(without[~hit], clean[~hit]) + 0.02


def test_wild_training_cells_and_empty_rows_do_no_harm():
    model, clean = trained("smooth")
    patterns, noisy = np.asarray(model.patterns + model.mean), with_noise(clean, 2)
    dirty = np.where(rng().random(patterns.shape) < 0.01, 9999.9, patterns)
    dirty = np.vstack([np.full((3, 64), np.nan), dirty, np.full(64, 9999.9)])
    fits = basins.fit(dirty), basins.fit(patterns)
    assert len(fits[0].patterns) == 500
    for method in ("tangent", "flow"):
        errors = [rmse(basins.denoise(m, noisy, method=method).pattern, clean) for m in fits]
        assert errors[0] < 1.1 * errors[1]


def test_a_small_far_basin_is_not_wild():
    clean = CLEAN + 100 * (np.arange(60) < 3)[:, None]
    problem = basins.prepare(clean)
    np.testing.assert_allclose(problem.patterns + problem.mean, clean, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_results_follow_the_unit_the_offsets_and_the_order_of_features(seed):
    model, clean = trained("smooth")
    draw, noisy = np.random.default_rng(seed), with_noise(clean, 2)
    unit, offset, order = 1e6 ** (seed - 1), draw.uniform(-500, 500, 64), draw.permutation(64)
    noisy[0, 3] = np.nan

    def changed(x):
        return unit * (np.asarray(x, float) + offset)[:, order]

    other = basins.fit(changed(model.patterns + model.mean), bandwidth=unit)
    expected = changed(basins.denoise(model, noisy).pattern)
    np.testing.assert_allclose(
        basins.denoise(other, changed(noisy)).pattern, expected, atol=0.01 * unit
    )


@pytest.mark.parametrize("noise_too", [False, True])
def test_a_column_in_another_unit_spares_the_others(noise_too):
    model, clean = trained("smooth")
    noisy, unit = with_noise(clean, 2), np.where(np.arange(64) == 9, 1000, 1)
    other = basins.fit(unit * (model.patterns + model.mean), bandwidth=1.0)
    given = unit * noisy if noise_too else with_noise(unit * clean, 2)
    result = basins.denoise(other, given).pattern
    assert rmse(result / unit, clean) < 1.1 * rmse(basins.denoise(model, noisy).pattern, clean)
    assert rmse(result[:, 9], 1000 * clean[:, 9]) < 1.1 * rmse(given[:, 9], 1000 * clean[:, 9])


def test_a_model_without_a_prior_derives_it():
    old = moons().replace(prior=None)
    for denoise in (basins.denoise, jax.jit(basins.denoise)):
        chex.assert_trees_all_close(denoise(old, NOISY), denoise(moons(), NOISY), atol=1e-4)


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
        return np.square(flow(model, noisy).pattern - clean).mean()

    errors = [error(bandwidth=bandwidth) for bandwidth in np.geomspace(0.2, 3, 6)]
    assert error(sigma=0.2) < 1.15 * min(errors) < 0.7 * errors[-1]  # candidates lie √2 apart


def test_the_default_bandwidth_follows_the_scale():
    chosen = [basins.fit(scale * CLEAN).bandwidth / scale for scale in (1, 1e-6, 1e6)]
    np.testing.assert_allclose(chosen, chosen[0], rtol=1e-4)


@pytest.mark.parametrize("clean", [[[3.0, 4.0]], np.tile([3.0, 4.0], (60, 1))])
def test_one_point_attracts_everything(clean):
    model = basins.fit(clean)
    for end in (flow(model, NOISY).pattern, basins.denoise_tangent(model, NOISY)):
        np.testing.assert_allclose(end, np.tile([3, 4], (40, 1)), atol=0.05)


def test_missing_values_and_integers():
    clean, noisy = CLEAN.copy(), NOISY.copy()
    clean[::7, 0] = noisy[0, 1] = np.nan
    model = moons(clean=clean)
    chex.assert_tree_all_finite(model)
    end, reached, _ = flow(model, noisy)
    assert not reached[0] and reached[1:].all()
    for result in (end, basins.support(model, noisy)):
        assert np.isnan(result[0]).all() and np.isfinite(result[1:]).all()
    noisy[1] = np.nan
    end, reached, steps = basins.denoise(model, noisy)
    assert reached[0] and not reached[1] and not steps[1] and np.isnan(end[1]).all()
    pixels = rng().integers(256, size=(60, 2))
    chex.assert_trees_all_equal(*(moons("svdd", t(pixels), 40.0) for t in (np.uint8, np.float32)))


def test_outputs_follow_the_dtype_of_the_patterns(x64):
    model, noisy = moons(), np.float32(NOISY)
    results = (
        flow(model, noisy).pattern,
        basins.denoise(model, noisy).pattern,
        basins.support(model, noisy),
    )
    assert model.weights.dtype == np.float64 and {r.dtype.name for r in results} == {"float32"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: basins.fit(np.ones(5)), "n_patterns, n_features"),
        (lambda: basins.fit([[np.inf, 0]]), "infinite"),
        (lambda: basins.fit([[np.nan]]), "only NaN"),
        (lambda: basins.fit([[0, np.nan], [1, np.nan]]), "no reading in column 1"),
        (lambda: basins.denoise(moons(), NOISY, method="pca"), "method is 'pca'"),
        (lambda: basins.denoise(moons(), NOISY, sigma=1, level=0.5), "sigma is given"),
        (lambda: basins.denoise(moons(), NOISY, method="tangent", step=1), "step is given"),
        (lambda: basins.fit(np.zeros((20_001, 1))), "random subset"),
        (lambda: basins.denoise(moons(), pd.DataFrame(NOISY)), "align"),
        (lambda: basins.fit(CLEAN, kind="svm"), "kind"),
        (lambda: basins.fit(CLEAN, nu=20), "nu is 20"),
        (lambda: basins.fit(CLEAN, bandwidth=0), "bandwidth is 0"),
        (lambda: basins.fit(CLEAN, bandwidth=[1, 2]), "vmap"),
        (lambda: basins.fit(CLEAN, kind="gp", bandwidth=99.0, ridge=1e-12), "raise ridge"),
        (lambda: flow(moons(), NOISY.T), "transpose"),
        (lambda: flow(moons(), NOISY, step=2), "step is 2"),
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
        np.testing.assert_allclose(flow(model, [[9], [0]]).pattern, [[4], [2]], atol=1e-2)
        shrunk = basins.denoise(model, [[9], [0]], sigma=5).pattern
        np.testing.assert_allclose(shrunk, [[4], [2]], atol=0.1)


def test_plots():
    ax = jgw.plot.basins(moons(), NOISY, resolution=8)
    ends = np.column_stack(ax.lines[-1].get_data())
    np.testing.assert_allclose(basins.novelty(moons(), ends, coverage=None).max(), 0, atol=1e-3)
    ax = jgw.plot.images({"a": DIGITS[:3], "b": DIGITS[3:6]}, (8, 8))
    np.testing.assert_array_equal(ax.images[0].get_array()[9:17, 9:17].ravel(), DIGITS[4])
    with pytest.raises(ValueError, match="n_images, 4"):
        jgw.plot.images({"a": DIGITS[:3]}, (2, 2))
