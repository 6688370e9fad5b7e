import os
import subprocess
import sys
from pathlib import Path

import chex
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import jgw
from jgw import nn
from jgw.nn import training

pytestmark = pytest.mark.tiny

GRAPH = jgw.graph.cycle(12, labels=list("abcdefghijkl"))
Y = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 12)) + Y[:, None] * np.linspace(-2, 2, 12)
SMALL = {"network": nn.GraphCNN("T3 P R D F", n_weights=3), "epochs": 12, "batch_size": 8}


def fit(signals=X, targets=Y, **options):
    return nn.fit(GRAPH, signals, targets, **(SMALL | {"learning_rate": 0.05} | options))


@pytest.fixture(scope="module")
def model():
    return fit()


IMAGES, DIGITS = load_digits(return_X_y=True)


def digits(spoil=lambda images: images, **options):
    images = spoil(IMAGES.copy())
    held_out = images[1200:], DIGITS[1200:]
    model = nn.fit(
        jgw.graph.grid(8, 8), images[:1200], DIGITS[:1200], validation=held_out, **options
    )
    assert model.report.accuracies.max() == nn.accuracy(model, *held_out)
    return model.report


def test_the_defaults_learn_digits():
    report = digits()
    assert report.converged and report.accuracies[-1] > 0.9


def with_value(where, value):
    def spoil(images):
        images[where] = value(images[where])
        return images

    return spoil


QUICK = {"network": nn.GraphCNN("T8 R F", n_weights=4), "epochs": 20}
SOME = np.random.default_rng(0).random(IMAGES.shape) < 0.01
SOME[1200:] = False


@pytest.mark.parametrize(
    "spoil",
    [
        with_value(np.s_[5, 20], lambda _: 1e6),
        with_value(SOME, lambda _: 9999.9),
        with_value(np.s_[:, 27], lambda pixel: 101_325 + 100 * pixel),
        with_value(np.s_[:, 27], lambda _: np.nan),
    ],
    ids=["one wild cell", "codes for gaps", "a vertex in pascals", "a dead vertex"],
)
def test_spoilt_digits_cost_under_three_points(spoil):
    assert digits(spoil, **QUICK).accuracies[-1] > digits(**QUICK).accuracies[-1] - 0.03


def test_a_run_at_chance_is_not_converged():
    assert not fit(np.ones_like(X)).report.converged
    assert not digits(with_value(np.s_[1200:], np.zeros_like), **QUICK).converged


def test_a_sweep_equals_fit(model):
    problem = nn.prepare(GRAPH, X, Y, **SMALL)

    def run(rate, seed):
        return nn.train(problem, learning_rate=rate, seed=seed)

    sweep = jax.vmap(run)(jnp.array([0.05, 0.05, 0.002, -1]), jnp.array([0, 1, 0, 0]))
    first, _, slow, _ = (jax.tree.map(lambda a, i=i: a[i], sweep) for i in range(4))
    chex.assert_trees_all_close(first.params, model.params, atol=1e-5)
    assert_allclose(slow.report.losses, fit(learning_rate=0.002).report.losses, atol=1e-5)
    assert sweep.report.loss[0] != sweep.report.loss[1]
    assert np.isnan(sweep.report.loss[3]) and not sweep.report.converged[3]
    assert sweep.report.iterations.tolist() == [60] * 4
    assert repr(sweep).endswith("sweep=(4,))") and "loss=" in repr(first)
    assert jax.vmap(nn.accuracy, (0, None, None))(sweep, X, Y)[0] > 0.9
    with pytest.raises(ValueError, match="vmap"):
        nn.predict(sweep, X)


def test_the_loss_is_the_cross_entropy_with_smoothed_labels():
    model = fit(network=nn.GraphCNN("F"), learning_rate=1e-9, smoothing=0.4, epochs=2)
    logs = jax.nn.log_softmax(nn.logits(model, X))
    assert_allclose(
        model.report.loss, -((0.6 * np.eye(2)[Y] + 0.2) * logs).sum(1).mean(), rtol=1e-5
    )


def test_training_lowers_for_accelerators():
    traced = jax.jit(nn.train).trace(nn.prepare(GRAPH, X, Y, **SMALL))
    for platform in ("cuda", "tpu"):
        assert "callback" not in traced.lower(lowering_platforms=(platform,)).as_text()


def test_sharded_training_equals_one_devices():
    script = """if True:
        import chex, jax, jgw
        from tests.test_nn_training import fit
        mesh = jgw.parallel.mesh()
        assert mesh.size == 4
        one, four = fit(), fit(mesh=mesh)
        chex.assert_trees_all_close(four.params, one.params, atol=1e-4)
        chex.assert_trees_all_close(four.report.losses, one.report.losses, atol=1e-5)
    """
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", script], env=env, cwd=Path(__file__).parents[1], check=True
    )


def test_a_checkpoint_resumes_exactly(model, tmp_path, monkeypatch):
    path, epoch, calls = tmp_path / "run.npz", training._epoch, []

    def interrupted_once(*args):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return epoch(*args)

    monkeypatch.setattr(training, "_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=path)
    (basis,) = model.hierarchy.domains  # another machine may find other eigenvectors
    flipped = model.hierarchy.replace(domains=(basis.replace(vectors=-basis.vectors),))
    resumed = nn.fit(flipped, X, Y, learning_rate=0.05, checkpoint=path, **SMALL)
    chex.assert_trees_all_equal(resumed.params, model.params)
    assert_array_equal(resumed.hierarchy.domains[0].vectors, basis.vectors)
    assert len(calls) == 12 + 1
    for change in [{"learning_rate": 0.01}, {"signals": X[::-1]}]:
        with pytest.raises(ValueError, match="not a checkpoint of this run"):
            fit(checkpoint=path, **change)


def test_a_model_saves_with_its_hierarchy(model, tmp_path):
    jgw.save(tmp_path / "model.npz", model)
    loaded = jgw.load(tmp_path / "model.npz")
    assert loaded.network == model.network
    assert_array_equal(nn.logits(loaded, X), nn.logits(model, X))


def test_version_1_files_open():
    saved = jgw.load(Path(__file__).with_name("saved") / "nn_v1.npz")
    assert saved["model"].network.layers == "C2 P R T2 M F3 R F"
    assert_allclose(nn.logits(saved["model"], saved["signals"]), saved["logits"], atol=1e-4)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_the_units_of_the_signals_do_not_matter(size, model):
    assert_allclose(nn.logits(fit(size * (X + 5)), size * (X + 5)), nn.logits(model, X), atol=1e-2)


def test_missing_values_reach_no_weight_and_prediction_fills_them_as_training_does():
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    holes[:, 3] = np.nan
    model = fit(holes)
    assert nn.accuracy(model, X, Y) > 0.9
    filled = np.where(
        np.isnan(holes), np.ma.masked_invalid(holes).mean(0).filled(np.nanmean(holes)), holes
    )
    assert_allclose(nn.logits(model, holes), nn.logits(model, filled), atol=1e-4)
    assert nn.predict(model, [np.nan * X[1], X[1]]).tolist() == [-1, 1]


def test_constant_and_single_signals_give_a_finite_fit():
    chex.assert_tree_all_finite(fit(np.ones_like(X)).params)
    assert nn.predict(fit(X[1:2], [1]), X[1]) == 1


def test_labelled_data_is_aligned(model):
    frame = pd.DataFrame(X, columns=GRAPH.labels).iloc[:, ::-1]
    chex.assert_trees_all_close(fit(frame, pd.Series(Y)[::-1]).params, model.params, atol=1e-5)
    with pytest.raises(TypeError, match="align"):
        nn.predict(model, frame)


def test_batch_shapes(model):
    for batch in [(), (0,), (12,), (2, 3)]:
        assert nn.logits(model, np.ones((*batch, 12), np.uint8)).shape == (*batch, 2)
    assert_allclose(nn.logits(model, np.tile(X, (6, 1)))[-40:], nn.logits(model, X), atol=1e-5)


def test_several_maps_with_a_network_and_an_optimiser_of_ones_own(x64):
    class Own(linen.Module):
        @linen.compact
        def __call__(self, hierarchy, maps, keys=None):
            return linen.Dense(2)(nn.ChebConv(1, 2)(hierarchy.domains[0], maps)[..., 0, :])

    maps = np.stack([1e4 * X[::-1] ** 2, X], axis=1).astype(np.float32)
    levels = nn.hierarchy(GRAPH, dense=False)
    model = nn.fit(levels, maps, Y, network=Own(), optimizer=optax.sgd, learning_rate=0.1)
    assert nn.accuracy(model, maps, Y) > 0.9
    assert nn.logits(model, maps).dtype == np.float32
    with pytest.raises(ValueError, match="one row per map"):
        nn.logits(model, X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signals": X.T}, "transpose"),
        ({"signals": X[0]}, "n_signals"),
        ({"signals": X * np.inf}, "infinity"),
        ({"signals": X * np.nan}, "NaN throughout"),
        ({"targets": Y[1:]}, "one per signal"),
        ({"targets": Y - 1}, "unlabelled"),
        ({"targets": np.where(Y, np.nan, 0)}, "gap at signal 1"),
        ({"targets": X[:, 0], "task": "classification"}, "measurements"),
        ({"network": nn.GraphCNN("F", n_classes=1)}, "1 classes"),
        ({"network": nn.GraphCNN}, "Linen module"),
        ({"patience": 2}, "needs validation"),
        ({"validation": X}, "a pair"),
        ({"loss": "huber"}, "a function"),
        ({"loss": lambda scores, _: scores}, "one number for each"),
        ({"task": "classes"}, "regression"),
        ({"optimizer": optax.adam(0.1)}, "function of the learning rate"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"learning_rate": [0.1, 0.2]}, "vmap"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_errors_name_the_remedy(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**change)
