"""Inputs that could go wrong in silence, and their right values."""

import pickle

import chex
import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import basins, embedding, nn, spectral
from jgw import wavelets as wv
from jgw._core.outliers import wild
from jgw.graph import from_adjacency, from_edges, from_points, subgraph
from tests.graphs import disjoint, path, random_graph
from tests.test_fit import GRAPH, TEST, TRAIN, error, plain
from tests.test_methods import METHODS, fitted, prepared

pytestmark = pytest.mark.tiny

PATH = path(4)
ONES = np.ones(4)


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], ["1", "2", "3", "4"], np.arange(1.0, 5)])
def test_an_integer_is_a_label_wherever_labels_are_numbers(labels):
    graph = from_edges([(1, 2), (2, 3)], labels=labels)
    assert graph.degrees.tolist() == [1, 2, 1, 0]
    assert subgraph(graph, [1, 2]).labels == tuple(labels[:2])
    basis = spectral.basis(graph)
    spike = jgw.plot.footprint(graph, basis, np.ones_like, 1).collections[0].get_array()
    assert_allclose(spike, [1, 0, 0, 0], atol=1e-6)
    for call in (lambda: from_edges([(0, 1)], labels=labels), lambda: subgraph(graph, [0, 1])):
        with pytest.raises(ValueError, match=r"vertex 0.*not a position"):
            call()


def test_an_integer_is_a_position_among_names_and_in_a_lattice_or_mesh():
    assert from_edges([(1, 2)], labels="abcd").degrees.tolist() == [0, 1, 1, 0]
    assert jgw.graph.grid(1, 3, labels=[2, 0, 1]).degrees.tolist() == [1, 2, 1]
    mesh = jgw.graph.from_mesh(np.eye(4), [(0, 1, 2)], labels=[3, 2, 1, 0])
    assert mesh.degrees.tolist() == [2, 2, 2, 0]


def test_names_keep_their_kind_and_ids_their_value():
    assert from_edges([(1, "a")]).labels == (1, "a")
    assert from_edges([((0, 0), (0, 1))]).labels == ((0, 0), (0, 1))
    ids = np.column_stack([np.arange(255), np.arange(1, 256)])
    assert (from_edges(ids.astype(np.uint8)).adjacency != path(256).adjacency).nnz == 0
    huge = [2**60, 2**60 + 1, 2**60 + 2]
    assert from_edges([huge[1:]], labels=huge).degrees.tolist() == [0, 1, 1]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " ", np.ma.masked])
def test_an_edge_with_an_empty_name_names_its_row(gap):
    for edges in ([("a", "b"), ("b", gap)], [(0, 1), (1, gap)]):
        with pytest.raises(ValueError, match="row 1"):
            from_edges(edges)


def with_argument(bad):
    """Each call with ``bad`` as one of its arrays of four reals."""
    w = wv.haar(PATH)
    return [
        lambda: from_points(bad[:, None], 1),
        lambda: jgw.graph.from_latlon(lat=bad, lon=ONES, k=1),
        lambda: from_adjacency(bad[:, None] * ONES, symmetrize="max"),
        lambda: from_edges([(0, 1), (1, 2), (2, 3), (3, 0)], bad),
        lambda: from_edges([(0, 1), (2, 3)], vertex_weights=bad),
        lambda: jgw.graph.from_mesh(np.eye(4), [bad]),
        lambda: wv.denoise(w, np.eye(4), sigma=bad),
        lambda: wv.error_curve(w, ONES, bad),
        lambda: wv.wavelet(w, bad),
    ]


def test_complex_is_an_error_for_every_real_argument():
    bad = ONES + 0.5j
    for call in [
        *with_argument(bad),
        lambda: from_edges([(0, 1), (2, 3)], coords=bad),
        lambda: wv.prepare(PATH, bad),
        lambda: nn.prepare(PATH, [bad], [0]),
        lambda: embedding.prepare(PATH, [0, 0, 1, 1], bad[:, None]),
        lambda: basins.prepare([bad]),
        lambda: spectral.heat(bad[0]),
        lambda: jgw.plot.signal(PATH, bad),
    ]:
        with pytest.raises(TypeError, match="complex"):
            call()


def test_a_masked_value_is_never_used():
    for call in with_argument(np.ma.array(ONES, mask=[0, 1, 0, 0])):
        with pytest.raises(ValueError, match=r"nan|NaN|finite|--"):
            call()
    model = embedding.fit(PATH, np.ma.array([0, 9, 9, 1], mask=[0, 1, 1, 0]))
    assert model.classes == (0, 1)


@pytest.mark.parametrize(
    "classes", [("cat", "dog"), (False, True), ((0, 1), (1, 0)), (-5, 10**15), (0.5, 1.5), (1, "a")]
)
def test_any_hashable_classes_come_back_as_they_came(classes, tmp_path):
    truth = [classes[0]] * 3 + [classes[1]] * 3
    known = [None if i in (2, 3) else label for i, label in enumerate(truth)]
    options = {
        "network": nn.GraphCNN("T4 R F"),
        "task": "classification" if 0.5 in classes else None,
    }
    models = [embedding.fit(path(6), known), nn.fit(path(6), np.eye(6), truth, **options)]
    jgw.save(tmp_path / "m.npz", models)
    by_vertex, by_signal = jgw.load(tmp_path / "m.npz")
    for predicted in embedding.predict(by_vertex), nn.predict(by_signal, np.eye(6)):
        assert [(type(c), c) for c in predicted.tolist()] == [(type(c), c) for c in truth]
    assert nn.accuracy(by_signal, np.eye(6), truth) == 1
    assert nn.accuracy(by_signal, np.eye(6), truth[::-1]) == 0


def test_one_known_class_is_an_error_and_the_cnn_takes_plus_and_minus_one():
    with pytest.raises(ValueError, match=r"classes \[1\].*-1 means unknown"):
        embedding.fit(PATH, [1, 1, -1, -1])
    model = nn.fit(PATH, np.eye(4), [1, 1, -1, -1], network=nn.GraphCNN("F"))
    assert jax.jit(nn.predict)(model, np.eye(4)).tolist() == [1, 1, -1, -1]


def test_float32_never_loses_a_signals_variation_in_silence():
    w, x = plain(), TEST[:4]
    for call in (
        lambda x: wv.analysis(w, x),
        lambda x: wv.denoise(w, x.tolist()),
        lambda x: wv.inpaint(w, np.where(np.arange(140) % 2, x, np.nan)),
        lambda x: spectral.gft(spectral.basis(GRAPH), x.astype(np.int64) + 10**8),
        lambda x: nn.prepare(GRAPH, x, [0, 1, 0, 1]),
        basins.prepare,
    ):
        with pytest.raises(ValueError, match="x64"):
            call(x + 1e7)
    with pytest.raises(ValueError, match="x64"):
        wv.analysis(w, 1e300 * x)
    back = np.asarray(wv.synthesis(w, wv.analysis(w, x + 3e5)), float)
    # The cast, the mean coefficient and the result each round once, by up to half a step.
    assert abs(back - 3e5 - x).max() < 1.51 * np.spacing(np.float32(3e5))
    assert_allclose(wv.analysis(w, np.full(140, 0.1) + 1e-17 * x[0])[0], 0.1)
    with jax.enable_x64():
        w = wv.haar(GRAPH)
        assert_allclose(wv.synthesis(w, wv.analysis(w, x + 1e7)) - 1e7, x, atol=1e-7)


@pytest.mark.parametrize("code", [9999.9, -999.0, -99.0, 1e6])
def test_wild_training_cells_count_as_missing(code):
    cells = np.random.default_rng(0).random(TRAIN.shape) < 0.01
    assert_array_equal(wild(np.where(cells, code, TRAIN)), cells)
    w = wv.fit(GRAPH, np.where(cells, code, TRAIN), steps=0)
    noisy = TEST + 2 * np.random.default_rng(1).normal(size=TEST.shape)
    dirty, clean = (np.std(wv.denoise(model, noisy) - TEST) for model in (w, plain()))
    assert dirty < 1.02 * clean and error(w) < 1.05 * error(plain())


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_and_other_units_are_not_wild(seed):
    rng, shape = np.random.default_rng(seed), (365, 50)
    rain = (rng.random(shape) < 0.08) * rng.gamma(0.5, 12, shape).round(1)
    cases = rng.poisson(rng.lognormal(2, 1.5, 50) * rng.lognormal(0, 1, shape)).astype(float)
    pascals = TRAIN * np.where(np.arange(140) == 3, 100, 1) + 1e5 * (np.arange(140) == 3)
    for values in (rain, cases, rng.standard_t(3, shape), np.eye(50), pascals):
        assert not wild(values).any()
    pascals[5, 3] = 9999.9
    assert np.argwhere(wild(pascals)).tolist() == [[5, 3]]


def test_an_infinity_is_an_error_and_an_unobserved_component_is_nan():
    x = np.where(np.arange(140) == 7, np.inf, TEST[0])
    for task in (wv.inpaint, wv.denoise, wv.compress, wv.encode, wv.noise_level):
        with pytest.raises(ValueError, match=r"infinite at \[7\]"):
            task(plain(), x)
    w = wv.fit(disjoint(path(8), path(8)))
    filled = wv.inpaint(w, np.where((np.arange(16) < 8) & (np.arange(16) != 3), 5.0, np.nan))
    assert_allclose(filled, np.repeat([5, np.nan], 8), atol=1e-4)


def test_only_the_model_that_encoded_decodes(tmp_path):
    w = plain()
    compact = wv.encode(w, TEST)
    for other in (wv.haar(GRAPH), wv.with_weights(w, jax.tree.map(lambda a: 0.9 * a, w.weights))):
        with pytest.raises(ValueError, match="other wavelets"):
            wv.decode(other, compact)
        assert np.isnan(jax.jit(wv.decode)(other, compact)).all()
    with jax.enable_x64():
        wide = wv.fit(GRAPH, TRAIN[:9], max_iter=3)
        jgw.save(tmp_path / "both.npz", (wide, wv.encode(wide, TEST)))
        expected = np.asarray(wv.compress(wide, TEST))
    assert_allclose(wv.decode(*jgw.load(tmp_path / "both.npz")), expected, atol=1e-3)


def test_the_papers_links_have_a_limit():
    star = jgw.graph.from_networkx(nx.star_graph(30_000))
    with pytest.raises(ValueError, match=r"limit of 10,000.*width=16"):
        wv.fit(star, method="paper")
    lopsided = np.arange(30_001) * (np.arange(30_001) <= 100)  # the hub's region touches 100 others
    with pytest.raises(ValueError, match=r"limit of 1,000,000.*width=16"):
        wv.prepare(star, method="paper", tree=[lopsided])


@pytest.mark.parametrize("name", METHODS)
def test_problems_models_and_results_pickle(name):
    method, model = METHODS[name], fitted(name)
    things = [model, [use(model) for use in method.uses], method.train and prepared(name)]
    chex.assert_trees_all_equal(pickle.loads(pickle.dumps(things)), things)


def test_every_public_name_pickles():
    for package in (jgw.graph, wv, spectral, nn, embedding, basins, jgw.parallel, jgw.plot):
        for name in package.__all__:
            assert pickle.loads(pickle.dumps(getattr(package, name))).__name__ == name
    graph = pickle.loads(pickle.dumps(GRAPH))
    assert graph.labels == GRAPH.labels and not graph.adjacency.data.flags.writeable


@pytest.mark.parametrize("seed", range(3))
def test_results_follow_the_order_the_unit_and_the_offset(seed, x64):
    rng, graph = np.random.default_rng(seed), random_graph(seed, 20)
    order, unit, offset = rng.permutation(20), 10 ** rng.uniform(-4, 4), rng.normal() * 300
    x, tree = rng.normal(size=(30, 20)).cumsum(1), np.arange(20) // [[10], [5]]
    holed = np.where(rng.random(x.shape) < 0.3, np.nan, x)

    w, moved = (wv.fit(graph, signals, max_iter=10) for signals in (x, unit * (x + offset)))
    for task, given in (wv.compress, x), (wv.denoise, x), (wv.inpaint, holed):
        assert_allclose(
            task(moved, unit * (given + offset)) / unit - offset, task(w, given), atol=1e-4
        )

    graph = from_adjacency(graph.adjacency, vertex_weights=rng.uniform(1, 2, 20))
    w, moved = wv.haar(graph, tree=tree), wv.haar(subgraph(graph, order), tree=tree[:, order])
    assert_allclose(wv.approximation(moved, x[:, order], 3), wv.approximation(w, x, 3)[:, order])

    points = rng.normal(size=(20, 3))
    moved = from_points(unit * (points[order][:, ::-1] + offset), 3).adjacency.toarray()
    assert_allclose(moved, subgraph(from_points(points, 3), order).adjacency.toarray(), atol=1e-9)
