"""The threshold of `basins.novelty`, and patterns as tables. Shapes are those of `test_basins`."""

import pickle
from functools import cache
from pathlib import Path

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_digits, make_moons
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.svm import OneClassSVM

import jgw
from jgw import basins
from jgw.basins import estimators, folds
from jgw.graph import align, unalign

pytestmark = pytest.mark.tiny

MOONS = make_moons(1260, noise=0.06, random_state=0)[0]
CLEAN, NEW = MOONS[:60], MOONS[60:100]
DIGITS = np.random.default_rng(0).permutation(load_digits().data / 16)
KINDS = pytest.mark.parametrize("kind", ["svdd", "gp"])


def passed(model, patterns, **options):
    return np.mean(np.asarray(basins.novelty(model, patterns, **options)) <= 0)


def with_gaps(patterns, share):
    return np.where(np.random.default_rng(1).random(patterns.shape) < share, np.nan, patterns)


@cache
def moons(kind="svdd"):
    return basins.fit(CLEAN, kind=kind, bandwidth=0.3)


@KINDS
def test_held_out_heights_are_those_of_scikit_learn_on_the_other_folds(kind):
    fold, expected = np.asarray(basins.prepare(CLEAN).folds.fold), []
    for kept, held in ((CLEAN[fold != i], CLEAN[fold == i]) for i in range(folds.FOLDS)):
        if kind == "svdd":
            oracle = OneClassSVM(gamma=0.5 / 0.3**2, nu=0.2, tol=1e-7).fit(kept)
            expected += list(np.log(oracle.score_samples(held) / (0.2 * len(kept))))
        else:
            oracle = GaussianProcessRegressor(RBF(0.3), alpha=0.01, optimizer=None)
            deviation = oracle.fit(kept, 0 * kept[:, 0]).predict(held, return_std=True)[1]
            expected += list(np.log(1 - deviation**2) / 2)
    atol = 3 * estimators.REFIT_TOL if kind == "svdd" else 1e-4
    np.testing.assert_allclose(moons(kind).held_out, np.sort(expected), atol=atol)


def test_the_threshold_is_the_conformal_quantile_and_the_score_rises_with_the_support():
    model = moons()
    height = np.log((model.ceiling - basins.support(model, NEW)) / 2)
    for coverage in (0.01, 0.5, 0.8, 0.95):
        threshold = np.quantile(model.held_out, 1 - coverage, method="weibull")
        found = basins.novelty(model, NEW, coverage=coverage)
        np.testing.assert_allclose(found, threshold - height, atol=1e-4)
    scores = [basins.novelty(model, NEW, coverage=c)[0] for c in (0.98, 0.99, 0.999, 1)]
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


@KINDS
def test_a_model_a_class_under_vmap_passes_the_share_asked_for(kind):
    classes = MOONS[:1200].reshape(20, 60, 2) * np.geomspace(1, 50, 20)[:, None, None]
    classes[0, 30:] = classes[0, :30]  # copies must not change a shape
    problems = [basins.prepare(patterns, kind=kind) for patterns in classes]
    widths, stack = 0.3 * np.geomspace(1, 50, 20), jax.tree.map(lambda *x: np.stack(x), *problems)
    models = jax.vmap(lambda problem, h: basins.train(problem, bandwidth=h))(stack, widths)
    last = basins.train(problems[-1], bandwidth=widths[-1])
    np.testing.assert_allclose(models.held_out[-1], last.held_out, atol=0.02)
    new = make_moons(700, noise=0.06, random_state=1)[0]
    for coverage, low, high in (0.95, 0.93, 0.985), (0.7, 0.66, 0.8):
        one_by_one = (jax.tree.map(lambda leaf, i=i: leaf[i], models) for i in range(20))
        pairs = zip(one_by_one, widths / 0.3, strict=True)
        shares = [passed(model, scale * new, coverage=coverage) for model, scale in pairs]
        assert low < np.mean(shares) < high  # a tenth fewer patterns err toward passing


def test_us_days_pass_and_noisy_ones_are_caught():
    temps = jgw.datasets.us_temperature(complete=True)[1]
    draw = np.random.default_rng(0)
    days, noise = draw.permutation(temps)[:364], draw.normal(size=(182, 140))
    model = basins.fit(days[:182], bandwidth=20.0)
    assert passed(model, days[182:], coverage=None) < 0.2
    assert 0.92 < passed(model, days[182:]) < 0.985
    assert passed(model, days[182:] + 5 * noise) < 0.05
    assert passed(basins.fit(temps[:364:2], bandwidth=20.0), temps[1::2]) > 0.95


def test_a_series_is_held_out_in_runs():
    series = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(1100, 64)), axis=0)
    past, future = series[100:600], series[600:]
    assert 0.88 < passed(basins.fit(past, bandwidth=4.0), future) < 0.99
    assert passed(basins.fit(past, bandwidth=4.0, serial=False), future) < 0.7


def test_rows_sorted_by_class_are_no_series():
    digits = load_digits()
    by_class = digits.data[:500][np.argsort(digits.target[:500], kind="stable")]
    for serial, changes in (None, 400), (True, 9):
        fold = basins.prepare(by_class, serial=serial).folds.fold
        assert changes <= np.count_nonzero(np.diff(fold)) < 2 * changes


def test_a_long_series_tries_few_folds_from_all_its_length():
    line = np.arange(3000.0)[:, None]
    dealt = folds.deal(line, np.square(line - line.T), np.ones(3000), None)
    assert dealt.held.shape == (3, 300) and np.count_nonzero(np.diff(dealt.fold)) == 19
    assert (dealt.fold[dealt.held] == np.arange(3)[:, None]).all()


def test_copies_and_gaps_in_training_leave_the_share_that_passes():
    copies = np.random.default_rng(0).permutation(np.tile(DIGITS[:250], (2, 1)))
    for train in DIGITS[:500], copies, with_gaps(DIGITS[:500], 0.2):
        assert 0.92 < passed(basins.fit(train, bandwidth=0.7), DIGITS[500:1000]) < 0.985


def test_few_patterns():
    models = [basins.fit(np.tile(few, (10, 1)), bandwidth=0.3) for few in np.split(MOONS[:120], 20)]
    share = np.mean([passed(model, MOONS[-700:]) for model in models])
    assert 6 / 7 + 0.02 < share < 0.99  # the lowest of six heights alone would pass 6 in 7
    assert not any(passed(model, NEW + 20) for model in models)
    for point in [[3.0, 4.0]], np.tile([3.0, 4.0], (60, 1)):
        novel = basins.novelty(basins.fit(point, bandwidth=1.0), [[3, 4], [3, 4.1]]) > 0
        assert novel.tolist() == [False, True]


def test_a_gap_is_no_sign_of_novelty_and_hides_none():
    new = NEW.copy()
    new[::2, 0] = new[1::2, 1] = np.nan
    assert passed(moons(), new) >= 0.95 and (basins.novelty(moons(), new + 5) > 0).all()
    new[0], new[1:20] = np.nan, NEW[1:20]
    scores = basins.novelty(moons(), new)
    assert np.isnan(scores[0]) and np.isfinite(scores[1:]).all()
    np.testing.assert_allclose(scores[1:20], basins.novelty(moons(), NEW)[1:20], atol=1e-6)


@KINDS
def test_the_score_grows_without_limit_and_never_turns_nan(kind):
    far = NEW.copy()
    far[:, 0] = [*np.geomspace(10, 1e13, 36), 1e20, 3e38, np.inf, -np.inf]
    far[-1, 1] = np.nan
    scores = basins.novelty(moons(kind), far)
    np.testing.assert_allclose(scores[10:36], far[10:36, 0] ** 2 / (2 * 0.3**2), rtol=1e-3)
    assert (np.diff(scores[:37]) > 0).all() and (scores[36:] == np.inf).all()


def test_a_bad_coverage_is_an_error_or_nan():
    with pytest.raises(ValueError, match="coverage is 95"):
        basins.novelty(moons(), NEW, coverage=95)
    with pytest.raises(ValueError, match="serial is 'yes'"):
        basins.fit(CLEAN, serial="yes")
    swept = jax.vmap(lambda c: basins.novelty(moons(), NEW, coverage=c))(np.array([0.95, 95]))
    np.testing.assert_allclose(swept[0], basins.novelty(moons(), NEW), atol=1e-5)
    assert np.isnan(swept[1]).all()


def test_files_without_held_out_heights_get_them(tmp_path):
    def twice(tree):
        return jax.tree.map(lambda leaf: np.stack([leaf, leaf]), tree)

    problem, bound = basins.prepare(CLEAN), basins.fit(CLEAN, bandwidth=0.3, nu=0.6)
    process = basins.fit(CLEAN, kind="gp", bandwidth=0.3, ridge=0.2)
    olds = [model.replace(held_out=None) for model in (bound, twice(process))]
    jgw.save(tmp_path / "old.npz", [*olds, twice(problem).replace(folds=None)])
    loaded = jgw.load(tmp_path / "old.npz")
    chex.assert_trees_all_close(loaded, [bound, twice(process), twice(problem)], atol=0.01)
    for model in jgw.load(Path(__file__).parent / "saved" / "basins_v1.npz").values():  # of 2 and 4
        assert (basins.novelty(model, [[3], [9]]) > 0).tolist() == [False, True]


def frame(values, names=("x", "y")):
    days = pd.date_range("2025", periods=len(values), name="day")
    return pd.DataFrame(values, days, pd.Index(names, name="sensor"))


need = pytest.importorskip
TABLES = {
    "pandas": lambda table: table,
    "polars": lambda table: need("polars").DataFrame(table.to_dict("list")),
    "pyarrow": lambda table: need("pyarrow").table(table.reset_index()),
    "xarray": lambda table: need("xarray").DataArray(table),
    "xarray, days last": lambda table: need("xarray").DataArray(table).T,
}


@pytest.mark.parametrize("kind", TABLES)
def test_from_a_table_through_a_file_to_a_table(kind, tmp_path):
    make = TABLES[kind]
    jgw.save(tmp_path / "m.npz", basins.fit(make(frame(CLEAN)), bandwidth=0.3))
    model = pickle.loads(pickle.dumps(jgw.load(tmp_path / "m.npz")))
    turned = make(frame(NEW)[["y", "x"]])
    scores = basins.novelty(model, align(model, turned))
    np.testing.assert_allclose(scores, basins.novelty(moons(), NEW), atol=1e-5)
    result = unalign(model, 2 * align(model, turned), like=turned)
    assert model.labels == ("x", "y") and result.equals(make(2 * frame(NEW)[["y", "x"]]))
    with pytest.raises(ValueError, match=r"lacks 1 .*features, such as \['x'\]"):
        align(model, make(frame(NEW)[["y"]]))
    with pytest.raises(ValueError, match=r"model lacks, such as \['z'\]"):
        align(model, make(frame(NEW).assign(z=1.0)))
    with pytest.raises(TypeError, match="align"):
        basins.novelty(model, turned)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"Unnamed: 0": np.arange(60)}, "'Unnamed: 0' of patterns numbers or times the rows"),
        ({"timestamp": 1.7e9 + 60 * np.arange(60)}, "numbers or times the rows"),
        (
            {"z": ["n/a", *CLEAN[1:, 0]]},
            "'z' of patterns holds numbers, but also text such as 'n/a'",
        ),
        ({"z": CLEAN[:, 0].astype(str)}, "convert it to numbers"),
        ({"x": "a", "y": "b"}, "no column of numbers"),
    ],
)
def test_a_column_that_may_be_no_feature_is_an_error(column, message):
    with pytest.raises((ValueError, TypeError), match=message):
        basins.prepare(frame(CLEAN).assign(**column))


def test_text_is_passed_over_and_times_that_repeat_are_features():
    table = frame(np.c_[CLEAN[:, 0], np.arange(60) % 24], ["time", "hour"])
    assert basins.prepare(table.assign(site="A1", note="")).labels == ("time", "hour")
