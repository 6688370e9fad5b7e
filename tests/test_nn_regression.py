"""`nn.fit` beyond classes: values, losses of one's own, validation, and networks with state."""

from pathlib import Path

import chex
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import nn
from jgw.nn import checkpoint, training
from jgw.nn.objective import objective_of
from tests.data import needs_data

pytestmark = pytest.mark.tiny

NAMES = list("abcdefghijkl")
GRAPH = jgw.graph.cycle(12, labels=NAMES)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 12))
FIELD = 20 + np.arange(12) + X + np.roll(X, 1, axis=1) + np.roll(X, -1, axis=1)
PAIR = np.column_stack([300 + X[:, :3].sum(axis=1), 1e-4 * X[:, 5]]) + RNG.normal(size=(60, 2)) * [
    0.3,
    3e-5,
]
HOLES = RNG.random((60, 2)) < 0.3
LINEAR = {"network": nn.GraphCNN("F"), "epochs": 200, "optimizer": optax.adam, "learning_rate": 0.1}


def linear(targets=PAIR, **options):
    return nn.fit(GRAPH, X, targets, **(LINEAR | options))


def least_squares(y):
    design, known = np.column_stack([X, np.ones(60)]), ~np.isnan(y)
    return design @ np.linalg.lstsq(design[known], y[known])[0]


def test_a_linear_network_is_least_squares_on_the_known_targets_in_any_units():
    targets = np.where(HOLES, np.nan, PAIR)
    targets[:, 0] = np.where(HOLES.all(axis=1), PAIR[:, 0], targets[:, 0])  # to keep one shape
    model = linear(targets)
    for predicted, y in zip(nn.predict(model, X).T, targets.T, strict=True):
        assert_allclose(predicted, least_squares(y), atol=2e-3 * np.nanstd(y), rtol=0)
    residuals = (nn.predict(model, X) - targets) / np.nanstd(targets, axis=0)
    assert_allclose(model.report.loss, np.nanmean(residuals**2), rtol=1e-3)
    assert model.report.converged and repr(model).startswith("Regressor(F,")


def test_a_code_among_the_targets_is_missing_but_rare_events_are_not():
    coded, events = PAIR.copy(), PAIR.copy()
    coded[[3, 7], 0], events[:5, 0] = 9999.9, 1000 + np.arange(5)
    assert_array_equal(np.argwhere(np.isnan(nn.prepare(GRAPH, X, coded).targets)), [[3, 0], [7, 0]])
    assert_allclose(nn.prepare(GRAPH, X, events).targets, events, rtol=1e-6)


def test_validation_has_the_codes_and_the_events_that_training_has():
    coded, events = PAIR.copy(), PAIR.copy()
    coded[3, 0], events[:5, 0] = 9999.9, 1000 + np.arange(5)
    assert np.isnan(
        nn.prepare(GRAPH, X, coded, validation=(X[3:9], coded[3:9])).validation[1][0, 0]
    )
    held = nn.prepare(GRAPH, X, events, validation=(X[3:], events[3:])).validation[1]
    assert_allclose(held, events[3:], rtol=1e-6)


@pytest.mark.parametrize(("far", "is_code"), [(9999.9, True), (-999, True), (500, False)])
def test_among_a_few_levels_only_nines_make_a_code(far, is_code):
    ratings = np.r_[far, np.arange(59) % 11]
    assert np.isnan(nn.prepare(GRAPH, X, ratings, task="regression").targets[0]) == is_code


@pytest.mark.parametrize("axis", [None, 1])
def test_a_loss_that_averages_counts_no_gaps(axis):
    def loss(predicted, targets):
        return (1 + abs(predicted - targets)).mean(axis)

    problem = nn.prepare(GRAPH, X, np.where(HOLES, np.nan, PAIR), loss=loss)
    objective, y = objective_of(problem, 0.0), np.asarray(problem.targets)
    expected = 1 + np.nanmean(abs(y - np.nanmean(y, axis=0)))
    assert_allclose(objective.mean(objective.guesses(y), y), expected, rtol=1e-4)


def test_the_default_learns_a_field_at_full_resolution_from_targets_with_gaps(tmp_path):
    targets = np.where(RNG.random(FIELD.shape) < 0.3, np.nan, FIELD)
    model = nn.fit(GRAPH, X[:50], targets[:50])
    assert model.network.layers == nn.GraphCNN.on_vertices().layers
    assert np.std(nn.predict(model, X[50:]) - FIELD[50:]) < 0.3 * 3**0.5
    jgw.save(tmp_path / "m.npz", model)
    assert_array_equal(nn.predict(jgw.load(tmp_path / "m.npz"), X[50:]), nn.predict(model, X[50:]))
    assert np.isnan(nn.predict(model, np.nan * X[50:])).all()
    for use in (lambda: nn.logits(model, X), lambda: nn.accuracy(model, X, FIELD)):
        with pytest.raises(TypeError, match="Regressor, but must be a Classifier"):
            use()


@pytest.mark.parametrize("shape", [(), (1,), (3,), (12,), (1, 12), (2, 12)])
def test_predictions_have_the_shape_of_the_targets(shape):
    problem = nn.prepare(GRAPH, X, RNG.normal(size=(60, *shape)))
    model = jax.eval_shape(nn.train, problem)
    assert problem.network.ends_on_vertices == (12 in shape)
    for batch in [(), (0,), (5, 4)]:
        assert jax.eval_shape(nn.predict, model, jnp.ones((*batch, 12))).shape == (*batch, *shape)


def pinball(predicted, targets):
    return jnp.maximum(0.8 * (targets - predicted), 0.2 * (predicted - targets))


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_loss_of_ones_own_is_in_the_targets_units_and_its_size_does_not_matter(unit):
    y = unit * np.random.default_rng(1).exponential(size=60)
    model = nn.fit(GRAPH, np.ones_like(X), y, loss=pinball, **LINEAR)
    predicted = nn.predict(model, np.ones(12))
    assert np.quantile(y, 0.77) <= predicted <= np.quantile(y, 0.83)
    assert_allclose(model.report.loss, pinball(predicted, y).mean(), rtol=1e-3)


def test_a_loss_of_ones_own_weighs_classes():
    def weighted(scores, labels):
        return (1 + 3 * labels) * optax.softmax_cross_entropy_with_integer_labels(scores, labels)

    model = nn.fit(GRAPH, np.ones_like(X), ["no", "yes"] * 30, loss=weighted, **LINEAR)
    assert_allclose(jax.nn.softmax(nn.logits(model, np.ones(12))), [0.2, 0.8], atol=1e-3)


OVERFIT = {
    "network": nn.GraphCNN("B F16 B R F"),
    "validation": (X[40:], PAIR[40:, 0]),
    "epochs": 40,
    "batch_size": 10,
    "learning_rate": 0.05,
    "patience": 4,
}


def overfit(**options):
    return nn.fit(GRAPH, X[:40], PAIR[:40, 0], **(OVERFIT | options))


def test_validation_stops_early_with_the_best_epochs_weights_and_state():
    report = (model := overfit()).report
    ran = int(report.iterations) // 4
    assert ran == report.best_epoch + 1 + 4 < 40 and np.isnan(report.losses[ran:]).all()
    assert report.best_epoch == np.argmin(report.validation_losses[:ran])
    error = np.mean((nn.predict(model, X[40:]) - PAIR[40:, 0]) ** 2) / PAIR[:40, 0].var()
    assert_allclose(error, report.validation_losses[report.best_epoch], rtol=1e-3)
    assert report.converged
    chex.assert_trees_all_close(  # the first layer's averages are those of its standardised input
        model.params["batch_stats"]["BatchNorm_0"]["var"], np.ones(1), atol=0.1
    )
    assert abs(model.params["batch_stats"]["BatchNorm_1"]["mean"]).max() > 0.05

    options = {key: value for key, value in OVERFIT.items() if key != "learning_rate"}
    problem = nn.prepare(GRAPH, X[:40], PAIR[:40, 0], **options)
    sweep = jax.vmap(lambda rate: nn.train(problem, learning_rate=rate))(jnp.array([0.05, 1e-3]))
    assert sweep.report.iterations[0] == report.iterations != sweep.report.iterations[1]
    assert_allclose(sweep.report.validation_losses[0], report.validation_losses, rtol=0.02)


def test_a_run_with_state_and_validation_resumes_exactly(tmp_path, monkeypatch):
    whole, epoch, calls = overfit(), training._epoch, []

    def interrupted_once(*args):
        calls.append(None)
        if len(calls) == whole.report.best_epoch + 3:
            raise KeyboardInterrupt
        return epoch(*args)

    monkeypatch.setattr(training, "_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        overfit(checkpoint=tmp_path / "run.npz")
    for _ in range(2):  # the second finds it finished
        chex.assert_trees_all_equal(overfit(checkpoint=tmp_path / "run.npz"), whole)
        assert len(calls) == whole.report.iterations // 4 + 1
    for change in [{"patience": 5}, {"loss": pinball}]:
        with pytest.raises(ValueError, match="not a checkpoint of this run"):
            overfit(checkpoint=tmp_path / "run.npz", **change)


def test_a_checkpoint_tells_losses_apart_that_differ_far_below_the_mean():
    def run(penalty):
        def loss(predicted, targets):
            return (predicted - targets) ** 2 + penalty * jax.nn.relu(290 - predicted)

        return checkpoint.fingerprint(nn.prepare(GRAPH, X, PAIR[:, 0], loss=loss), (), ())

    assert run(0) == run(0) != run(100)


def test_a_checkpoint_of_version_1_with_validation_resumes(tmp_path):
    saved = Path(__file__).with_name("saved") / "checkpoint_validated_v1.npz"  # of a finished run
    (path := tmp_path / "run.npz").write_bytes(saved.read_bytes())
    data = np.eye(8), [0, 1] * 4
    options = {"network": nn.GraphCNN("F"), "epochs": 2, "learning_rate": 0.5, "validation": data}
    model = nn.fit(jgw.graph.cycle(8), *data, checkpoint=path, **options)
    assert nn.accuracy(model, *data) == model.report.accuracies[-1] == 1


class Stateful(linen.Module):
    @linen.compact
    def __call__(self, hierarchy, maps, keys=None):
        x = linen.BatchNorm(keys is None, momentum=0.5)(maps[:, 0])
        return linen.Dense(2)(linen.Dropout(0.1, deterministic=keys is None)(x))


def test_ones_own_network_with_state_saves_and_asks_for_its_code(tmp_path):
    model = linear(network=Stateful())
    averages = model.params["batch_stats"]["BatchNorm_0"]
    assert_allclose(averages["mean"], (X.mean(axis=0) - X.mean()) / X.std(), atol=1e-4)
    jgw.save(tmp_path / "m.npz", model)
    loaded = jgw.load(tmp_path / "m.npz")
    with pytest.raises(TypeError, match=r"put the Stateful back by model\.replace"):
        nn.predict(loaded, X)
    assert_array_equal(nn.predict(loaded.replace(network=Stateful()), X), nn.predict(model, X))


DAYS = pd.date_range("2026-01-01", periods=60)
SIGNALS, TARGETS = (pd.DataFrame(values, DAYS, NAMES) for values in (X, FIELD))
MIXED = TARGETS.iloc[::-1, ::-1]


def in_polars(frame):
    return pl.DataFrame({"day": frame.index.to_numpy()} | {k: frame[k].to_numpy() for k in frame})


@pytest.mark.parametrize(
    ("signals", "targets"),
    [
        (SIGNALS, MIXED),
        (X, TARGETS.iloc[:, ::-1]),
        (in_polars(SIGNALS), in_polars(MIXED)),
        (SIGNALS.reset_index(), MIXED.reset_index()),
        (X, {name: TARGETS[name].to_numpy() for name in NAMES[::-1]}),
        (X, xr.DataArray(FIELD.T[::-1], {"station": NAMES[::-1]}, ("station", "day"))),
        (X, FIELD.tolist()),
    ],
    ids=["pandas", "beside an array", "polars", "a column of dates", "dict", "xarray", "lists"],
)
def test_targets_on_vertices_are_matched_by_label(signals, targets):
    assert_allclose(nn.prepare(GRAPH, signals, targets).targets, FIELD, rtol=1e-6)


def test_columns_of_dates_that_differ_are_not_paired_by_position():
    assert_allclose(
        nn.prepare(GRAPH, in_polars(SIGNALS[1:]), in_polars(MIXED)).targets, FIELD[1:], rtol=1e-6
    )
    for targets in MIXED, MIXED[["a", "b"]]:
        with pytest.raises(ValueError, match="nothing for the row"):
            nn.prepare(GRAPH, in_polars(SIGNALS), in_polars(targets.shift(1, "D")))


def test_of_two_columns_of_dates_the_one_that_matches_pairs_the_rows():
    signals = in_polars(SIGNALS).insert_column(0, pl.Series("due", DAYS.shift(1).to_numpy()))
    assert_allclose(nn.prepare(GRAPH, signals, in_polars(MIXED)).targets, FIELD, rtol=1e-6)


def test_validation_follows_the_labels_of_the_maps():
    axes = {"kind": ["p", "t"], "station": NAMES}
    both = xr.DataArray(np.stack([X, FIELD], 1), axes, ("day", "kind", "station"))
    for held in nn.prepare(GRAPH, both, both, validation=[both[:, ::-1]] * 2).validation:
        assert_allclose(held, both, rtol=1e-6)


def test_a_hierarchy_refuses_a_table_unless_its_vertices_went_by_position():
    table, levels = pd.DataFrame(X), nn.hierarchy(jgw.graph.cycle(12, labels=range(12)[::-1]))
    for data in (table, PAIR), (X, table):
        with pytest.raises(TypeError, match="keep no labels"):
            nn.prepare(levels, *data)
    problem = nn.prepare(nn.hierarchy(jgw.graph.cycle(12)), table.iloc[:, ::-1], PAIR)
    assert_allclose(problem.signals, X, rtol=1e-6)


class Identity(linen.Module):
    def __call__(self, hierarchy, maps, keys=None):
        return maps


def test_a_network_that_returns_its_input_predicts_the_signal():
    model = nn.fit(GRAPH, FIELD, FIELD, network=Identity(), epochs=1)
    assert_allclose(nn.predict(model, FIELD), FIELD, rtol=1e-5)


def test_named_targets_keep_their_names_and_validation_follows_them():
    table = pd.DataFrame(PAIR, DAYS, ["level", "leak"])
    problem = nn.prepare(GRAPH, SIGNALS, table[::-1], validation=(X, table.iloc[:, ::-1]))
    for targets in problem.targets, problem.validation[1]:
        assert_allclose(targets, PAIR, rtol=1e-6)
    assert jax.eval_shape(nn.train, problem).columns == ("level", "leak")


COUNTS = np.arange(60)


@pytest.mark.parametrize(
    ("targets", "options", "regress"),
    [
        (COUNTS % 3.0, {}, False),
        (COUNTS % 2 * 5.0 + 3, {}, False),
        (COUNTS % 3.0, {"task": "regression"}, True),
        (COUNTS % 3, {"task": "regression"}, True),
        (COUNTS % 2.0, {"loss": optax.sigmoid_binary_cross_entropy}, True),
        (COUNTS % 3 + 0.5, {}, True),
        (COUNTS % 30 * 2.0, {}, True),
        (np.round(10 * FIELD).astype(int), {}, True),
        (np.round(10 * FIELD).astype(int).tolist(), {}, True),
    ],
)
def test_whole_numbers_are_classes_or_values(targets, options, regress):
    assert (nn.prepare(GRAPH, X, targets, **options).scaling is not None) == regress


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (COUNTS % 3 * 10.0, {}, "task='regression'"),
        (COUNTS % 30.0, {}, "task='regression'"),
        (np.eye(3, dtype=int)[COUNTS % 3], {}, "task='regression'"),
        (FIELD, {"task": "classification"}, "one per signal"),
        (["a", "b"] * 30, {"task": "regression"}, "real numbers"),
        (FIELD.T, {}, "one per signal"),
        (np.ones((60, 12, 2)), {}, r"n_targets, 12"),
        (PAIR * [1, np.inf], {}, "infinity"),
        (PAIR * [1, np.nan], {}, "target 1 of each signal is NaN"),
        (PAIR * np.nan, {}, "no value"),
        (PAIR + 1e9, {}, "x64"),
        (TARGETS.shift(1, "D"), {}, "nothing for the row"),
        (TARGETS.rename(columns={"a": "z"}), {}, "'z'"),
        (PAIR, {"network": nn.GraphCNN("V")}, "its targets have"),
        (PAIR, {"validation": (X, FIELD)}, "validation has targets"),
        (COUNTS * 7919 + 10**5, {}, "task='regression'"),
        (pd.Series(pd.to_timedelta(COUNTS % 3, "D"), DAYS), {}, "durations"),
        (COUNTS % 3, {"loss": optax.huber_loss}, "task='regression'"),
        (PAIR, {"network": nn.Lifting()}, "keys=None"),
        (TARGETS[["a"]], {"validation": (X, TARGETS[["b"]])}, r"\['b'\], not \['a'\]"),
    ],
)
def test_errors_name_the_cause(targets, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nn.prepare(GRAPH, SIGNALS, targets, **options)


@needs_data
def test_half_an_hour_ahead_the_default_beats_persistence_and_ridge():
    from paper_repro import signal_sets
    from paper_repro import traffic_regression as traffic

    graph, train, test = signal_sets.los_angeles()
    (x, y), (new, truth) = (traffic.examples(speeds, 12) for speeds in (train, test))
    ridge = traffic.tuned(traffic.own_ridge, traffic.PENALTIES, x, y, new)
    guesses = nn.predict(nn.fit(graph, x, y), new), ridge, new[:, -1]
    ours, *rivals = (np.mean((guess - truth) ** 2) for guess in guesses)
    assert ours < 0.85 * min(rivals)
