import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jgw
from jgw import nn, wavelets
from tests.graphs import random_graph

pytestmark = pytest.mark.tiny

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(40, 12)).cumsum(axis=1)


@functools.cache
def fitted():
    return wavelets.fit(random_graph(0, 12), X, steps=0)


def scrambled(layer, w, size=0.5):
    rng, shapes = np.random.default_rng(1), jax.eval_shape(layer.init, KEY, w, X)
    return jax.tree.map(lambda a: size * rng.normal(size=a.shape).astype(a.dtype), shapes)


@pytest.mark.parametrize("hidden", [0, 3])
def test_it_starts_as_the_fitted_transform_and_any_parameters_invert(hidden):
    layer, w = nn.Lifting(hidden), fitted()
    start, _ = layer.init_with_output(KEY, w, X)
    assert_allclose(start, wavelets.analysis(w, X), atol=1e-5)

    params = scrambled(layer, w)
    coeffs = layer.apply(params, w, X)
    assert abs(coeffs - start).max() > 1
    assert_allclose(layer.apply(params, w, coeffs, inverse=True), X, atol=1e-3)
    moved = layer.apply(params, w, 3 * X + 100)  # a constant has no details
    assert_allclose(moved, 3 * coeffs + 100 * np.eye(12)[:1], atol=1e-3)
    assert np.allclose(layer.apply(params, w, -X), -coeffs, atol=1e-3) == (hidden == 0)


def test_the_non_linear_step_is_its_formula(x64):
    """On two levels, the finer details are the linear ones less Σ v relu(G a)."""
    region = np.arange(12) // 3
    w, layer = wavelets.haar(jgw.graph.cycle(12), tree=[region]), nn.Lifting(2)
    params = scrambled(layer, w)
    p = params["params"]
    p["predict"], p["update"] = np.zeros((2, w.n_links))
    a = np.column_stack([X[:, wavelets.partition(w, 2) == r].mean(axis=1) for r in range(4)])
    expected, parent = np.array(wavelets.analysis(w, X)), np.asarray(wavelets.regions(w))
    for k in range(4, 12):
        links = np.flatnonzero(w.links.detail == k)
        gaps = a[:, w.links.region[links]] - a[:, [parent[k]]]
        expected[:, k] -= np.maximum(gaps @ p["gates"][:, links].T, 0) @ p["gains"][:, k]
    assert_allclose(layer.apply(params, w, X), expected, atol=1e-12)


def test_a_linear_layer_gives_wavelets():
    layer, w = nn.Lifting(), fitted()
    params = scrambled(layer, w)
    trained = layer.apply(params, w, method="wavelets")
    assert_allclose(wavelets.analysis(trained, X), layer.apply(params, w, X), atol=1e-5)
    with pytest.raises(ValueError, match="only a linear layer"):
        nn.Lifting(2).apply(params, w, method="wavelets")
    with pytest.raises(ValueError, match="the hidden= that it was trained with"):
        layer.apply(scrambled(nn.Lifting(3), w), w, X)
    with pytest.raises(TypeError, match=r"jgw\.wavelets\.fit"):
        layer.init(KEY, jgw.graph.cycle(12), X)


def test_fit_trains_every_parameter_and_saves_the_wavelets_too(tmp_path):
    from paper_repro.nonlinear_lifting import Compressor

    options = {"network": Compressor(2, 0.3), "epochs": 30, "checkpoint": tmp_path / "run.npz"}
    model = nn.fit(fitted(), X, X, **options)
    assert model.report.loss < 0.9 * model.report.losses[0]
    assert all(abs(part).max() > 0.01 for part in jax.tree.leaves(model.params))
    jgw.save(tmp_path / "m.npz", model)
    loaded = jgw.load(tmp_path / "m.npz").replace(network=options["network"])
    assert_allclose(nn.predict(loaded, X), nn.predict(nn.fit(fitted(), X, X, **options), X))
