"""Fitting: on real temperatures, on awkward graphs and on awkward signals."""

import functools
import itertools
import types

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from benchmarks import inputs
from jgw import wavelets as wv
from jgw.wavelets.learning import greedy, joint
from jgw.wavelets.learning.training_signals import read_signals
from tests.compiling import compilations
from tests.graphs import AWKWARD, path, random_graph
from tests.reference import lifting_matrices

GRAPH, TEMPS = jgw.datasets.us_temperature(complete=True)
TRAIN, TEST = TEMPS[:182].astype(float), TEMPS[182:].astype(float)


def error(w, signals=TEST):
    return float(wv.relative_error(signals, wv.compress(w, signals, 0.1)).mean())


@functools.cache
def plain():
    return wv.fit(GRAPH, TRAIN, steps=0)


@pytest.fixture(autouse=True, scope="module")
def refit_plain():
    """Fits here must equal it exactly, and one left by a ``tiny`` file was rounded otherwise."""
    plain.cache_clear()


def test_learning_beats_the_paper_which_beats_haar():
    w = wv.fit(GRAPH, TRAIN)
    paper = error(wv.fit(GRAPH, TRAIN, method="paper"))
    assert error(w) < 0.85 * paper and paper < 0.7 * error(wv.haar(GRAPH, method="paper"))
    assert w.report.joint_loss[1] < w.report.joint_loss[0]
    assert_allclose(wv.analysis(w, np.ones(140))[1:], 0, atol=1e-5)
    assert_allclose(wv.wavelet(w, np.arange(1, 140)).sum(1), 0, atol=1e-3)
    assert "vertices=140" in repr(w)


def test_joint_training_that_does_harm_is_discarded():
    w = wv.fit(GRAPH, TRAIN, steps=100, learning_rate=30.0)
    assert_allclose(wv.weights(w), wv.weights(plain()), atol=1e-5)


def test_joint_training_pays_on_a_small_budget(monkeypatch):
    """Few signals, and the work that a graph of some hundred thousand vertices gets."""
    graph = inputs.knn(1500)
    x = inputs.signals(graph, 64)
    problem = wv.prepare(graph, x[:32])
    monkeypatch.setattr(joint, "WORK", 3200 * problem.wavelets.n_links)
    assert error(wv.train(problem), x[32:]) < 0.97 * error(wv.train(problem, steps=0), x[32:])


def test_joint_training_runs_on_any_graph_within_its_work():
    for n_links, n_signals in itertools.product(10 ** np.arange(2, 10), (32, 100, 10**5)):
        w = types.SimpleNamespace(n_links=n_links, n_levels=10)
        steps = joint.default_steps(w, n_signals)
        assert steps <= 6000 and joint.default_steps(w, 31) == 0
        assert (
            800 <= steps * joint._batch(n_links, n_signals) <= max(800, 1.5 * joint.WORK / n_links)
        )


def test_a_problem_holds_the_signals_in_their_own_units():
    data = wv.prepare(GRAPH, TRAIN).data
    assert_allclose(data.centred + data.level, TRAIN, atol=1e-5)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_the_smooth_prior_beats_haar(method):
    assert error(wv.fit(GRAPH, method=method)) < error(wv.haar(GRAPH, method=method))


@pytest.mark.tiny
def test_the_papers_finest_level_minimises_its_objective(x64):
    graph, x = random_graph(3, 12), np.random.default_rng(0).normal(size=(30, 12))
    w = wv.fit(graph, x, method="paper", tree=[np.arange(12) // 2])
    tree, links = wv.partition(w), (np.asarray(w.links.detail), np.asarray(w.links.region))
    volume = np.where(graph.degrees > 0, graph.degrees, 1)

    def objective(p):
        details = x @ lifting_matrices(tree, volume, *links, p, p)[0][6:].T
        return np.sqrt(1e-4 + details**2).mean()

    learned = np.asarray(wv.weights(w).predict)
    best = scipy.optimize.minimize(objective, 0 * learned, method="L-BFGS-B").fun
    assert_allclose(objective(learned), w.report.loss[-1], rtol=1e-9)
    assert_allclose(objective(learned), best, rtol=5e-3)
    assert best < 0.98 * objective(0 * learned)
    assert_allclose(wv.weights(w).update, learned, atol=1e-12)


@pytest.mark.tiny
def test_the_default_objective_has_its_ridge_worths_and_unit(x64):
    graph, x = random_graph(3, 12), np.random.default_rng(0).normal(size=(30, 12))
    problem = wv.prepare(graph, x, tree=[np.arange(12) // 2])
    w, signals, worth = (
        wv.train(problem),
        *map(np.asarray, (problem.data.training, problem.data.worth)),
    )
    links, p = tuple(map(np.asarray, w.links)), np.asarray(w.weights.predict)
    haar, details = (
        signals @ lifting_matrices(wv.partition(w), np.ones(12), *links, q, q)[0][6:].T
        for q in (np.zeros_like(p), p)
    )
    soft = np.sqrt(0.01 + (details / np.average(abs(haar).mean(1), weights=worth)) ** 2)
    free = p[(links[0] >= 6) & (links[1] != np.asarray(w.tree.parent)[links[0]])]
    assert_allclose(worth.sum(), 30 + 4)
    assert_allclose(w.report.loss[-1], (worth @ soft.sum(1) + 16 * free @ free) / (6 * 34))


def test_the_papers_prior_is_the_scaled_eigenvectors_and_its_tree_is_two_means(x64):
    graph = jgw.graph.from_points(np.random.default_rng(0).random((200, 2)))
    problem, degrees = wv.prepare(graph, method="paper"), graph.degrees
    values, vectors = scipy.linalg.eigh(jgw.graph.laplacian(graph).toarray(), np.diag(degrees))
    points = np.sqrt(degrees.mean()) * vectors[:, 1:33] / values[1:33]
    assert_allclose(abs(problem.data.training), abs(points.T), atol=1e-6)
    for coarse, fine in itertools.pairwise(wv.partition(problem.wavelets)[:5]):
        centres = np.array([points[fine == k].mean(0) for k in range(fine.max() + 1)])
        distances = np.linalg.norm(points[:, None] - centres, axis=2)
        siblings = coarse[:, None] == coarse[np.unique(fine, return_index=True)[1]]
        assert_array_equal(np.where(siblings, distances, np.inf).argmin(1), fine)


@pytest.mark.parametrize("hops", [0, 1, 2, 3])
def test_a_detail_links_to_the_regions_within_its_hops(hops):
    graph = jgw.graph.grid(6, 7)
    w = wv.prepare(graph, method="paper", hops=hops).wavelets
    region = wv.partition(w, w.n_levels - 1)
    coarse = nx.Graph(region[graph.edges].tolist())
    for detail in range(w.sizes[-2], 42):
        near = nx.single_source_shortest_path_length(coarse, int(w.tree.parent[detail]), hops)
        assert sorted(np.asarray(w.links.region)[np.asarray(w.links.detail) == detail]) == sorted(
            near
        )


@pytest.mark.tiny
@pytest.mark.parametrize("method", ["adaptive", "paper"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs(name, method):
    graph = AWKWARD[name]()
    x = np.random.default_rng(0).normal(size=(4, graph.n_vertices))
    w = wv.fit(graph, x if method == "adaptive" else None, method=method, max_iter=20)
    assert_allclose(wv.compress(w, x, 1.0), x, atol=2e-5)
    if method == "adaptive":
        holed = np.where(np.arange(graph.n_vertices) % 2, x, np.nan)
        assert np.isfinite(wv.denoise(w, x)).all()
        # A single vertex gives nothing to train on, and is hidden here.
        assert_array_equal(np.isfinite(wv.inpaint(w, holed)), graph.n_vertices > 1)


@pytest.mark.parametrize(
    "network",
    [
        nx.star_graph(2000),
        nx.barabasi_albert_graph(2000, 1, 0),
        nx.empty_graph(2000),
        nx.complete_graph(200),
        nx.path_graph(2000),
    ],
    ids=["star", "tree with hubs", "no edges", "complete", "path"],
)
def test_depth_is_logarithmic_and_weights_are_linear(network):
    n = len(network)
    w = wv.prepare(jgw.graph.from_networkx(network), np.arange(n) ** 2.0).wavelets
    assert w.n_levels <= 2.5 * np.log2(n) and len(w.links.detail) <= 16 * n


def test_default_regions_are_connected_on_a_lattice():
    graph = jgw.graph.grid(12, 12)
    for region in wv.partition(wv.prepare(graph).wavelets):
        for k in range(region.max() + 1):
            assert not jgw.graph.components(jgw.graph.subgraph(graph, region == k)).any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e5)])
def test_the_scale_of_signals_does_not_matter(scale, offset):
    w = wv.fit(GRAPH, scale * TRAIN + offset, steps=0)
    assert_allclose(error(w, scale * TEST), error(plain()), rtol=0.01)


def test_one_huge_signal_does_not_dominate():
    train = TRAIN * np.where(np.arange(182) == 5, 1000, 1)[:, None]
    assert_allclose(error(wv.fit(GRAPH, train, steps=0)), error(plain()), rtol=0.01)


def test_the_scale_of_weights_does_not_matter():
    heavy = jgw.graph.from_adjacency(1e13 * GRAPH.adjacency)
    assert_allclose(error(wv.fit(heavy, TRAIN, steps=0)), error(plain()), rtol=1e-6)


@pytest.mark.tiny
@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_weights_over_24_orders_of_magnitude(method):
    edges = jgw.graph.grid(6, 6).edges
    graph = jgw.graph.from_edges(edges, 10 ** np.random.default_rng(0).uniform(-12, 12, len(edges)))
    x = np.random.default_rng(1).normal(size=36)
    w = wv.fit(graph, method=method)
    assert_allclose(wv.synthesis(w, wv.analysis(w, x)), x, atol=1e-4)


def test_nan_is_missing():
    holed = np.where(np.random.default_rng(0).random(TRAIN.shape) < 0.1, np.nan, TRAIN)
    holed[3], holed[:, 7] = np.nan, np.nan
    assert error(wv.fit(GRAPH, holed, steps=0)) < 1.08 * error(plain())
    assert np.isnan(holed[3]).all()
    assert_allclose(
        read_signals(path(5), [0, np.nan, np.nan, 3, np.nan]), [[0, 1, 2, 3, 3]], atol=1e-3
    )


def test_one_day_beats_haar_and_a_constant_is_harmless():
    haar = min(error(wv.haar(GRAPH)), error(wv.haar(GRAPH, method="paper")))
    assert error(wv.fit(GRAPH, TRAIN[0])) < haar
    w = wv.fit(GRAPH, np.full(140, 0.1))
    assert error(w) < 1.1 * haar
    holed = np.where(np.arange(140) % 2, TEST, np.nan)
    assert wv.relative_error(TEST, wv.inpaint(w, holed)).mean() < 0.4


def test_a_dataframe_is_aligned_by_label():
    frame = pd.DataFrame(TRAIN, columns=GRAPH.labels).iloc[:, ::-1]
    assert_array_equal(wv.weights(wv.fit(GRAPH, frame, steps=0)), wv.weights(plain()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signals": TRAIN.T}, "transpose"),
        ({"signals": np.where(TRAIN > 30, np.inf, TRAIN)}, "infinite at vertex"),
        ({"signals": np.nan * TRAIN}, "all NaN"),
        ({"method": "best"}, "method"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": [1, 2]}, "vmap"),
        ({"steps": 100}, "training signals"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        wv.fit(GRAPH, **options)


@pytest.mark.tiny
def test_a_sweep_equals_a_loop_and_saves(tmp_path):
    problem = wv.prepare(random_graph(1, 20), np.random.default_rng(0).normal(size=(40, 20)))

    def train(ridge, smoothing):
        return wv.train(problem, ridge=ridge, smoothing=smoothing, steps=100, learning_rate=1e-3)

    swept = jax.vmap(train)(np.array([1.0, 50.0, -1.0]), np.array([0.01, 0.1, 0.1]))
    jgw.save(tmp_path / "swept.npz", swept)
    x = np.arange(20.0)
    with pytest.raises(ValueError, match="sweep"):
        wv.compress(swept, x)
    coeffs = jax.vmap(wv.analysis, (0, None))(jgw.load(tmp_path / "swept.npz"), x)
    for i, setting in enumerate([(1.0, 0.01), (50.0, 0.1)]):
        single = train(*setting)
        assert_allclose(coeffs[i], wv.analysis(single, x), atol=1e-3)
        assert_array_equal(swept.report.converged[i], single.report.converged)
    assert np.isnan(coeffs[2, 0]) and not swept.report.converged[2].any()


def test_a_fit_compiles_each_of_its_programs_once():
    graph = jgw.graph.cycle(11)
    with compilations() as compiled:
        wv.fit(graph, np.random.default_rng(0).normal(size=(5, 11)), steps=3)
    for name in "_train_group", "_round", "_from_scratch":
        assert compiled.count(f"jit({name})") == 1


def test_whitening_reaches_the_same_minimum_in_fewer_iterations(x64, monkeypatch):
    graph, temps = jgw.datasets.us_temperature(complete=True)
    problem = wv.prepare(graph, temps[:40])

    def finest():
        greedy._train_group.small.clear_cache()
        report = wv.train(problem, steps=0, max_iter=500).report
        return report.loss[-1], report.iterations[-1]

    def as_they_are(window, *_):
        return 0 * window.level.P.values, lambda p: p

    monkeypatch.setitem(greedy.TOL, "adaptive", 1e-6)
    loss, iterations = finest()
    monkeypatch.setattr(greedy, "whitened", as_they_are)
    plain_loss, plain_iterations = finest()
    jax.clear_caches()
    assert_allclose(loss, plain_loss, rtol=2e-3)
    assert 2 * iterations < plain_iterations
