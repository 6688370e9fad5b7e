"""The transform's identities, for random weights on random graphs and trees."""

import jax
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from tests.graphs import path, random_graph
from tests.reference import lifting_matrices

pytestmark = pytest.mark.tiny


def random_tree(rng, n):
    """Families of any size, whose regions need not be connected."""
    rows = [rng.integers(0, n // 3, n)]
    while rows[-1].max() > 1:
        rows.append(rng.integers(0, 1 + rows[-1].max() // 3, n)[rows[-1]])
    return np.array(rows[::-1])


def random_wavelets(seed):
    """Seeds cycle through the paper's tree with tied weights, the default one and a user's."""
    rng, graph = np.random.default_rng(seed), random_graph(seed)
    volume = rng.uniform(0.5, 2, graph.n_vertices)
    graph = jgw.graph.from_adjacency(graph.adjacency, vertex_weights=volume)
    options = [{"method": "paper"}, {}, {"tree": random_tree(rng, graph.n_vertices)}][seed % 3]
    w = wv.prepare(graph, **options).wavelets
    predict, update = 0.1 * rng.normal(size=(2, len(w.links.detail)))
    new = wv.Weights(predict, update if seed % 3 else predict)
    links = np.asarray(w.links.detail), np.asarray(w.links.region)
    return wv.with_weights(w, new), volume, lifting_matrices(wv.partition(w), volume, *links, *new)


def test_the_random_graphs_include_both_kinds():
    assert {jgw.graph.components(random_graph(seed)).any() for seed in range(6)} == {True, False}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_identities(seed, dtype, tol):
    with jax.enable_x64(dtype == np.float64):
        w, volume, (matrix, _) = random_wavelets(seed)
        x = np.random.default_rng(seed).normal(size=(5, w.n_vertices)).astype(dtype)
        x[0] = 3
        coeffs = np.asarray(wv.analysis(w, x))
        assert coeffs.dtype == dtype and coeffs.shape == x.shape
        assert_allclose(coeffs, x @ matrix.T, atol=tol * abs(coeffs).max())
        assert np.linalg.norm(wv.synthesis(w, coeffs) - x) <= tol * np.linalg.norm(x)
        assert_allclose(coeffs[0], 3 * np.eye(w.n_vertices)[0], atol=3 * tol)
        for level in range(1, w.n_levels + 1):
            integral = np.asarray(wv.approximation(w, x, level)) @ volume
            assert_allclose(integral, x @ volume, atol=tol * volume.sum())


@pytest.mark.parametrize("seed", [0, 2])
def test_basis_functions_and_approximations(seed, x64):
    w, _, (matrix, approximations) = random_wavelets(seed)
    assert_allclose(wv.wavelet(w, np.arange(w.n_vertices)), np.linalg.inv(matrix).T, atol=1e-11)
    x = np.random.default_rng(0).normal(size=w.n_vertices)
    for level in (1, 3, w.n_levels):
        a = approximations[level - 1]
        phi = np.asarray(wv.scaling_function(w, level, np.arange(len(a))))
        assert_allclose(phi @ a.T, np.eye(len(a)), atol=1e-11)
        assert_allclose(wv.approximation(w, x, level), (a @ x) @ phi, atol=1e-11)


def test_reverse_mode_gives_the_transposes(x64):
    w, _, (matrix, _) = random_wavelets(1)
    x = np.ones(w.n_vertices)
    assert_allclose(jax.jacrev(wv.analysis, 1)(w, x), matrix, atol=1e-11)
    assert_allclose(jax.jacrev(wv.synthesis, 1)(w, x), np.linalg.inv(matrix), atol=1e-11)


def test_each_coefficient_knows_its_level_and_region():
    tree = [[0, 0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2, 2]]
    w = wv.haar(path(7), tree=tree)
    assert_array_equal(wv.levels(w), [0, 1, 2, 3, 3, 3, 3])
    for index in range(1, 7):
        inside = wv.partition(w, int(wv.levels(w)[index])) == int(wv.regions(w)[index])
        support = abs(np.asarray(wv.wavelet(w, index))) > 1e-6
        assert support.sum() >= 2 and not support[~inside].any()


def test_the_plan_follows_the_weights():
    w, _, (matrix, _) = random_wavelets(1)
    haar = w.reweighted(wv.Weights(*np.zeros((2, w.n_links))))
    assert abs(wv.analysis(haar, np.eye(w.n_vertices)) - matrix.T).max() > 0.05
    assert_allclose(
        wv.analysis(haar.reweighted(w.weights), np.eye(w.n_vertices)), matrix.T, atol=1e-5
    )
    assert_allclose(np.bincount(w.links.detail, w.weights.predict), 0, atol=1e-6)
    with pytest.raises(ValueError, match="with_weights"):
        haar.replace(weights=w.weights)


@pytest.mark.parametrize(("side", "typical", "worst"), [(16, 1e-5, 1e-5), (40, 0.01, 0.2)])
def test_probing_finds_the_norms_exactly_on_small_graphs_and_closely_beyond(side, typical, worst):
    w, identity = wv.fit(jgw.graph.grid(side, side), max_iter=10), np.eye(side**2)
    atom_norm = np.linalg.norm(wv.synthesis(w, identity), axis=1)
    noise_gain = np.linalg.norm(wv.analysis(w, identity), axis=0)
    for probed, exact in (w.statistics.atom_norm, atom_norm), (w.statistics.noise_gain, noise_gain):
        errors = abs(probed / exact - 1)
        assert errors.mean() < typical and errors.max() < worst


def test_probing_never_cancels_a_small_wavelet():
    w = wv.haar(jgw.graph.grid(40, 40))
    atoms = np.asarray(wv.synthesis(w, np.eye(1600)))
    small = (abs(atoms) > 1e-6).sum(axis=1) <= 256
    assert_allclose(w.statistics.atom_norm[small], np.linalg.norm(atoms[small], axis=1), rtol=1e-5)


def test_gradients_in_the_weights(x64):
    w, _, _ = random_wavelets(1)
    x = np.random.default_rng(0).normal(size=(2, w.n_vertices))
    check_grads(jax.jit(lambda new: wv.analysis(wv.with_weights(w, new), x)), (wv.weights(w),), 1)


@pytest.mark.parametrize("shape", [(7,), (0, 7), (1, 7), (7, 7), (2, 3, 7), (150, 7)])
def test_the_last_axis_is_the_vertex_axis(shape):
    w, x = wv.haar(path(7)), np.random.default_rng(0).normal(size=shape)
    assert_allclose(wv.analysis(w, x), x @ np.asarray(wv.analysis(w, np.eye(7))), atol=1e-5)
    for function in (wv.compress, wv.denoise, wv.inpaint):
        assert function(w, x).shape == shape
    assert jax.eval_shape(wv.surprise, w, x).shape == shape
    assert jax.eval_shape(lambda x: wv.sample(w, x, jax.random.key(0), 2), x).shape == (2, *shape)
    assert wv.log_prob(w, x).shape == shape[:-1]


def test_signals_of_any_real_type():
    w, values = wv.haar(path(4)), [255, 0, 200, 100]
    for given in (values, np.uint8(values), np.float64(values), np.float16(values)):
        assert_array_equal(wv.analysis(w, given), wv.analysis(w, np.float32(values)))
    assert wv.analysis(w, np.full(4, 2**40))[0] == 2.0**40


def test_bad_signals_and_trees_are_refused():
    graph = path(4)
    w = wv.haar(graph)
    with pytest.raises(ValueError, match="transpose"):
        wv.analysis(w, np.ones((4, 3)))
    with pytest.raises(TypeError, match=r"jgw\.graph\.align"):
        wv.analysis(w, pd.DataFrame(np.ones((3, 4))))
    with pytest.raises(TypeError, match="complex"):
        wv.analysis(w, 1j * np.ones(4))
    with pytest.raises(ValueError, match="not nested"):
        wv.haar(graph, tree=[[0, 0, 1, 1], [0, 1, 1, 2]])
    with pytest.raises(ValueError, match="index is 4"):
        wv.wavelet(w, 4)
    assert np.isnan(jax.jit(wv.wavelet)(w, 4)).all()
    assert np.isnan(jax.jit(wv.approximation)(w, np.ones(4), 9)).all()
