import functools
import pickle
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

import jgw
from jgw import embedding
from jgw.embedding import extend, predict, probabilities
from jgw.graph import affinities, from_adjacency, from_latlon, from_points
from tests.graphs import disjoint, path

pytestmark = pytest.mark.tiny

POINTS, NEW = np.split(np.random.default_rng(0).normal(size=(90, 4)), [60])
NEW = np.vstack([NEW, 0.02 * NEW + POINTS[7], [[90, 0, 0, 0]]])  # a crowd, and an outlier

# Two labelled components, one without a label, and a labelled vertex on its own.
N, NAMES = 104, [f"v{i}" for i in range(104)]
PARTS = [from_points(POINTS[:, :2], 5), path(40), path(3), path(1)]
GRAPH = from_adjacency(3 * disjoint(*PARTS).adjacency, labels=NAMES)
LABELS = np.concatenate(
    [POINTS[:30, 0] > POINTS[:30, 2], [-1] * 30, np.repeat([0, -1, 2, 2], 10), [-1, -1, -1, 1]]
)
COLUMNS = list("abcde")
FEATURES = np.random.default_rng(1).normal(size=(N, 5)) + 3 * LABELS[:, None] * (np.arange(5) < 2)
EDGES = sp.random_array((6, N), density=0.1, rng=np.random.default_rng(2)).toarray()
OPTIONS = {"dimension": 6, "heat": 2.0, "penalty": 0.3, "feature_penalty": 1.0}


def table(rows, columns, index=None):
    return pd.DataFrame(rows, index, columns)


@functools.cache
def fitted(kind):
    features = table(FEATURES, COLUMNS, NAMES) if kind == "features" else None
    return embedding.fit(
        GRAPH, LABELS, features, method="note" if kind == "note" else "heat", **OPTIONS
    )


def features_for(kind, rows=slice(6)):
    return FEATURES[rows] if kind == "features" else None


def expected_edges(among, to, k, weights):
    """The rule of `from_points` for new points, from all the distances."""
    nearest = np.sort(among, axis=1)[:, 1 : k + 1]

    def weigh(distance, joined):
        gaussian = np.exp(-(distance**2) / (2 * nearest.mean() ** 2))
        return joined * (1.0 if weights == "binary" else np.maximum(gaussian, 1e-12))

    near = (among <= nearest[:, -1:]) & ~np.eye(len(among), dtype=bool)
    old = weigh(among, near | near.T)
    new = weigh(to, (to.argsort(1).argsort(1) < k) | (to < nearest[:, -1]))
    if weights != "diffusion":
        return old, new
    return old / np.outer(old.sum(1), old.sum(1)), new / np.outer(new.sum(1), old.sum(1))


@pytest.mark.parametrize("weights", ["gaussian", "diffusion", "binary"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "correlation"])
def test_old_and_new_edges_follow_one_formula(metric, weights, tmp_path):
    distances = [cdist(a, POINTS, metric.replace("manhattan", "cityblock")) for a in (POINTS, NEW)]
    if metric in ("cosine", "correlation"):
        distances = [np.sqrt(2 * abs(d)) for d in distances]
    old, new = expected_edges(*distances, 4, weights)
    graph = from_points(POINTS, 4, metric=metric, weights=weights)
    assert_allclose(graph.adjacency.toarray(), old)
    jgw.save(tmp_path / "g", graph)
    for each in (graph, jgw.load(tmp_path / "g"), pickle.loads(pickle.dumps(graph))):
        assert_allclose(affinities(each, NEW).toarray(), new)
    assert_allclose(affinities(graph, NEW[3]).toarray(), new[3:4])
    assert affinities(graph, NEW[:0]).shape == (0, 60)


def test_new_places_on_the_globe():
    old, new = np.split(np.random.default_rng(0).uniform([-80, -180], [80, 180], (50, 2)), [40])
    distances = [haversine_distances(np.radians(a), np.radians(old)) for a in (old, new)]
    graph, expected = from_latlon(lat=old[:, 0], lon=old[:, 1]), expected_edges(*distances, 5, "")
    assert_allclose(affinities(graph, lat=new[:, 0], lon=new[:, 1]).toarray(), expected[1])
    assert_allclose(affinities(graph, lat=new[0, 0], lon=new[0, 1]).toarray(), expected[1][:1])


def test_a_subgraph_keeps_its_kernel():
    graph, order = from_points(POINTS, weights="diffusion"), np.arange(60)[::-1]
    turned = affinities(jgw.graph.subgraph(graph, order), NEW)
    assert_allclose(turned.toarray(), affinities(graph, NEW).toarray()[:, order])
    assert affinities(jgw.graph.subgraph(graph, [4, 2]), NEW).nnz == 2 * len(NEW)


def containers(rows, columns):
    """The same rows with their columns backwards, in each kind of table."""
    pl, xr = map(pytest.importorskip, ["polars", "xarray"])
    frame = table(rows, columns).iloc[:, ::-1]
    named = frame.assign(id=[f"n{i}" for i in range(len(rows))])
    return [
        frame,
        named,
        pl.DataFrame(named.to_dict("list")),
        frame.to_dict("list"),
        frame.to_dict("records"),
        xr.DataArray(frame),
        xr.DataArray(frame).T,
    ]


def test_new_points_are_matched_by_column():
    columns, expected = list("wxyz"), affinities(from_points(POINTS), NEW).toarray()
    for old in containers(POINTS, columns)[:3] + containers(POINTS, columns)[4:6]:
        graph = from_points(old)
        for new in containers(NEW[:, ::-1], columns[::-1]):
            assert_allclose(affinities(graph, new).toarray(), expected)
        assert_allclose(affinities(graph, pd.Series(NEW[0], columns)).toarray(), expected[:1])
        with pytest.raises(ValueError, match=r"lacks 1 of the earlier columns, such as \['z'\]"):
            affinities(graph, table(NEW, list("wxyq")))


@pytest.mark.parametrize("kind", ["heat", "note", "features"])
def test_an_old_vertex_comes_back_from_its_own_edges(kind):
    model = fitted(kind)
    new = extend(model, GRAPH.adjacency[:-1], features_for(kind, slice(-1)))
    assert_array_equal(new.reached, model.reached[:-1])
    assert_allclose(new.embedding[:100], model.embedding[:100], atol=1e-4)
    # The diffusion of features stops after 16 steps, a little short of its fixed point.
    assert_allclose(new.logits, model.logits[:-1], atol=0.05 if kind == "features" else 1e-3)
    assert kind != "features" or 0.1 < model.report.feature_share < 0.9


def test_new_rows_match_the_dense_formula():
    w, edges = PARTS[0].adjacency.toarray(), EDGES[:, :60]
    mu, vectors = (a[..., ::-1] for a in np.linalg.eigh(w / np.sqrt(np.outer(*[w.sum(0)] * 2))))
    new = (edges / np.sqrt(np.outer(edges.sum(1), w.sum(0)))) @ vectors[:, :6] / mu[:6]
    heat = np.sqrt(np.exp(-2 * (1 - mu[:6]) / (1 - mu[6])) - np.exp(-2))
    expected = normalize(new * heat) @ normalize(vectors[:, :6] * heat).T
    rows = np.asarray(extend(fitted("heat"), np.pad(edges, [(0, 0), (0, 44)])).embedding)
    assert_allclose(rows @ np.asarray(fitted("heat").embedding)[:60].T, expected, atol=1e-4)


def test_components_count_by_the_weight_of_their_edges():
    model, one = fitted("heat"), np.eye(N)
    alone = np.asarray(extend(model, one[[3, 95, 103]]).logits)
    assert_allclose(alone[2], model.logits[103], atol=1e-5)
    both = extend(model, one[3] + 3 * one[95] + 4 * one[103] + 50 * one[101])
    assert_allclose(both.logits[0], [1 / 8, 3 / 8, 4 / 8] @ alone, atol=1e-5)


@pytest.mark.parametrize("kind", ["heat", "note"])
def test_a_vertex_that_no_label_reaches_is_flagged(kind):
    edges, shares = np.eye(N)[[0, 101, 0]] * [[0], [1], [1e-30]], np.bincount(LABELS + 1)[1:] / 61
    assert_array_equal(extend(fitted(kind), edges).reached, [False, False, True])
    assert_allclose(probabilities(fitted(kind), edges)[:2], [shares] * 2, rtol=1e-5)
    assert predict(fitted(kind), sp.csr_array((0, N))).shape == (0,)


def test_an_eigenvalue_of_zero_amplifies_nothing():
    model = embedding.fit(path(7), [0, 0, 0, -1, 1, 1, 1])  # whose middle μ is zero
    new = extend(model, np.eye(7))
    assert_array_equal(np.delete(predict(new), 3), [0, 0, 0, 1, 1, 1])
    assert (np.sum(np.asarray(new.embedding) * np.asarray(model.embedding), axis=1) > 0.9).all()


def test_new_features_are_scaled_as_the_old_were(tmp_path):
    rng = np.random.default_rng(0)
    old = np.column_stack([FEATURES[:, :3], rng.random(N) < 0.2, np.ones(N)])
    old[33, 0], old[35, 1] = 9999.9, np.nan
    moved = old * [1, 1e-60, 1e60, 1, 1] + [1.7e9, 0, 0, 273.15, 0]
    lone, unknown = from_adjacency(sp.csr_array((N, N))), LABELS < 0
    expected, model = (embedding.fit(lone, LABELS, x, **OPTIONS) for x in (old, moved))
    jgw.save(tmp_path / "m", model)
    none = lone.adjacency[unknown]
    for each in (jgw.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        found = extend(each, none, moved[unknown])
        assert_allclose(found.logits, np.asarray(expected.logits)[unknown], atol=1e-3)
        assert not np.any(found.reached)
    codes, gaps = (extend(expected, none[:1], [0, 1, x, 0, x]).logits for x in (-9999, np.nan))
    assert_allclose(codes, gaps)


def test_the_length_of_a_row_of_many_features_is_nearly_kept():
    words = sp.csr_array(np.random.default_rng(0).random((N, 2000)) < 0.02)
    problem = embedding.prepare(GRAPH, LABELS, words, dimension=6)
    diffusion, kept = problem.extension.diffusion, np.asarray(problem.features)
    found = normalize(np.asarray(diffusion.outflow))[:, :61]
    assert diffusion.outflow.shape == (N, 61 + 128)
    assert_allclose(*(np.linalg.norm(a, axis=1) for a in (found, kept)), rtol=0.2)


def test_affinities_and_features_in_any_container():
    model, x = fitted("features"), FEATURES[:6]
    expected = np.asarray(extend(model, EDGES, x).logits)
    pairs = zip(containers(EDGES, NAMES), containers(x, COLUMNS), strict=True)
    index = list("uvwxyz")
    for edges, rows in [
        *pairs,
        (sp.coo_matrix(EDGES), sp.csc_array(x)),
        (jax.numpy.asarray(EDGES), x.tolist()),
        (table(EDGES, NAMES, index), table(x, COLUMNS, index)[::-1]),
        (table(EDGES, NAMES, index), table(x, COLUMNS, index).iloc[::-1, ::-1].to_dict("index")),
        (containers(EDGES, NAMES)[2], containers(x, COLUMNS)[2].reverse()),
    ]:
        assert_allclose(extend(model, edges, rows).logits, expected, atol=1e-5)
    neighbors = {NAMES[i]: EDGES[0, i] for i in np.flatnonzero(EDGES[0])[::-1]}
    for edges in (EDGES[0], sp.csr_array(EDGES)[0], neighbors, pd.Series(neighbors)):
        assert predict(model, edges, pd.Series(x[0], COLUMNS)[::-1]) == expected[0].argmax()
        assert_allclose(extend(model, edges, x[0]).logits, expected[:1], atol=1e-5)


def test_a_model_saves_whatever_its_vertices_are_called(tmp_path):
    days = pd.date_range("2024", periods=N)
    model = embedding.fit(from_adjacency(GRAPH.adjacency, labels=days), LABELS, **OPTIONS)
    jgw.save(tmp_path / "m", model)
    found = extend(jgw.load(tmp_path / "m"), table(EDGES, days).iloc[:, ::-1])
    assert_allclose(found.logits, extend(fitted("heat"), EDGES).logits, atol=1e-5)


@pytest.mark.parametrize("kind", ["heat", "note", "features"])
def test_traced_arguments_give_what_the_host_does(kind):
    model, x = fitted(kind), features_for(kind)
    edges = EDGES * (np.arange(6) > 0)[:, None]
    expected = np.array(extend(model, edges, x).logits)
    with_sparse = jax.jit(lambda model: extend(model, sp.csr_array(edges), x).logits)
    assert_allclose(with_sparse(model), expected, atol=1e-4)
    edges[1, 101], expected[1] = -1, np.nan
    assert_allclose(jax.jit(extend)(model, edges, x).logits, expected, atol=1e-4)


def test_memory_follows_the_edges():
    rng = np.random.default_rng(0)
    old, new = rng.random((2, 10_000, 2))
    graph = from_points(old)
    model = embedding.fit(graph, old[:, 0] > 0.5, **OPTIONS)
    tracemalloc.start()
    found = extend(model, affinities(graph, new))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # a dense matrix would take 800 MB
    assert np.mean(predict(found) == (new[:, 0] > 0.5)) > 0.95


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: predict(fitted("heat"), EDGES.T), "length 104"),
        (lambda: predict(fitted("heat"), sp.csr_array(EDGES.T)), "length 104"),
        (lambda: predict(fitted("heat"), {"v2": -1}), "-1.0 from new vertex 0 to vertex 'v2'"),
        (lambda: predict(fitted("heat"), {"v2": np.nan}), "use 0 for no edge"),
        (lambda: predict(fitted("heat"), {"w": 1}), "that the graph or model lacks"),
        (lambda: predict(fitted("heat"), table(EDGES, NAMES).iloc[:, 1:]), "fill=0"),
        (lambda: predict(fitted("heat"), sp.csr_array(1j * EDGES)), "complex"),
        (lambda: predict(fitted("heat"), EDGES, FEATURES[:6]), "without features"),
        (lambda: predict(fitted("features"), EDGES), "pass those of the new vertices"),
        (lambda: predict(fitted("features"), features=FEATURES), "affinities too"),
        (lambda: predict(fitted("features"), EDGES, FEATURES), r"must be \(6, 5\)"),
        (lambda: predict(fitted("features"), EDGES[0], [np.inf] * 5), "infinity"),
        (lambda: predict(extend(fitted("heat"), EDGES), np.eye(6)), "comes from extend"),
        (lambda: predict(jgw.load(Path(__file__).parent / "saved/embedding_v1.npz"), [1]), "again"),
        (lambda: affinities(GRAPH, NEW), "no kernel"),
        (lambda: affinities(PARTS[0], NEW), r"must be \(n_new, 2\)"),
        (lambda: affinities(PARTS[0], [[0, 0], [0, np.nan]]), "point 1 has a NaN"),
        (lambda: affinities(PARTS[0], lat=[0], lon=[0]), "pass points"),
        (lambda: affinities(from_latlon(lat=[0, 1], lon=[0, 1], k=1), [0, 1]), "lat= and lon="),
        (lambda: affinities(from_points(POINTS, metric="cosine"), [0] * 4), "point 0 is 0"),
        (lambda: from_points([[1, 2], [0, 0]], 1, metric="cosine"), "point 1 is 0 throughout"),
        (lambda: from_points([[1, 2], [3, 3]], 1, metric="correlation"), "has no correlation"),
        (lambda: from_points(POINTS, metric="cos"), "metric is 'cos'"),
        (lambda: from_points(sp.csr_array(POINTS)), "toarray"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.filterwarnings("ignore:Setting the shape")  # load_digits, in scikit-learn 1.6
def test_new_digits_are_classified_as_well_as_by_label_spreading():
    pixels, truth = load_digits(return_X_y=True)
    (old, new), labels = np.split(pixels / 16, [1400]), np.append(truth[:50], [-1] * 1350)
    graph = from_points(old)
    ours = predict(embedding.fit(graph, labels), affinities(graph, new))
    rival = LabelSpreading().fit(old, labels).predict(new)
    assert np.mean(ours == truth[1400:]) >= np.mean(rival == truth[1400:]) > 0.89
