from pathlib import Path

import chex
import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import jgw
from jgw import embedding
from jgw.embedding import ridge, training
from jgw.embedding.scaling import measure, standardized
from paper_repro.labelled_graphs import block_model, citations, polblogs, reveal
from tests.data import needs_data
from tests.graphs import AWKWARD, disjoint, path, random_graph

pytestmark = pytest.mark.tiny

GRAPH, TRUTH = block_model(120, 10, 2.5, np.random.default_rng(0))
LABELS = reveal(TRUTH, 10, np.random.default_rng(0))


def held_out_ridge(rows, labels, penalty):
    """Scores and leave-one-out loss, by refitting without each label."""
    known = np.flatnonzero(labels >= 0)
    targets = np.eye(labels.max() + 1)[labels[known]]
    targets -= targets.mean(axis=0)

    def scores(kept):
        x = rows[known[kept]]
        return rows @ x.T @ np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), targets[kept])

    held = np.array([scores(known != vertex)[vertex] for vertex in known])
    gain = max(1, np.vdot(held, targets) / np.vdot(held, held))
    return gain * scores(known >= 0), np.square(targets - gain * held).sum(axis=1).mean()


def test_default_method_matches_a_dense_version(x64):
    graph = disjoint(jgw.graph.cycle(3), GRAPH, path(2), path(7), path(1))
    labels = np.concatenate([[0, 0, 1], LABELS, [1, 1], [0, 0, -1, -1, 1, 1, 1], [0]])
    model = embedding.fit(graph, labels, dimension=6, heat=3.0, penalty=0.5)
    component, blocks = jgw.graph.components(graph), []
    for c in range(component.max() + 1):
        part = jgw.graph.subgraph(graph, component == c)
        values, vectors = np.linalg.eigh(jgw.graph.laplacian(part, "normalized").toarray())
        cut = values[6] if len(values) > 6 else 2.5
        blocks.append(vectors[:, :6] * np.sqrt(np.exp(-3 * values[:6] / cut) - np.exp(-3)))
    scores, loss = held_out_ridge(
        normalize(sp.block_diag(list(map(sp.csr_array, blocks))).toarray()), labels, 0.5
    )
    np.testing.assert_allclose(model.report.loss, loss, rtol=1e-5)
    ours = np.diff(model.logits)[:, 0]
    theirs = np.diff(scores)[:, 0] + 2 * labels[labels >= 0].mean() - 1
    np.testing.assert_allclose(ours / ours[0], theirs / theirs[0], atol=1e-5)


def test_features_help_when_they_can_and_are_ignored_when_they_cannot():
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(120, 70))
    useless = embedding.fit(GRAPH, LABELS, noise)
    assert useless.report.feature_share < 0.5 and np.mean(embedding.predict(useless) == TRUTH) > 0.9
    unrelated, features = block_model(120, 2, 0, rng)[0], noise + 4 * TRUTH[:, None] - 2
    useful = embedding.fit(unrelated, LABELS, sp.csr_array(features))
    assert useful.report.feature_share > 0.5 and not useful.reached.all()
    assert np.mean((embedding.predict(useful) == TRUTH)[~useful.reached]) > 0.9


def test_features_are_diffused_without_loss():
    features = np.random.default_rng(1).random((120, 70))
    w = GRAPH.adjacency.toarray() + np.eye(120)
    departures = features - np.median(features, axis=0)
    columns = departures / np.quantile(abs(departures), 0.9, axis=0, method="lower")
    h = x = normalize(np.column_stack([columns, np.ones(120)]))
    for _ in range(16):
        h = 0.9 * (w / np.sqrt(np.outer(w.sum(0), w.sum(0)))) @ h + 0.1 * x
    h, ours = normalize(h), np.asarray(embedding.prepare(GRAPH, LABELS, features).features)
    np.testing.assert_allclose(ours @ ours[LABELS >= 0].T, h @ h[LABELS >= 0].T, atol=1e-5)
    frame = pd.DataFrame(features).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(embedding.prepare(GRAPH, LABELS, frame).features, ours)


def test_the_note_is_logistic_regression_on_adjacency_eigenvectors():
    model = embedding.fit(GRAPH, LABELS, method="note", penalty=1.0)
    vectors, known = np.linalg.eigh(GRAPH.adjacency.toarray())[1][:, -2:] * 120**0.5, LABELS >= 0
    oracle = LogisticRegression(fit_intercept=False, tol=1e-8).fit(vectors[known], LABELS[known])
    assert model.report.converged and model.embedding.shape == (120, 2)
    np.testing.assert_allclose(
        embedding.probabilities(model), oracle.predict_proba(vectors), atol=1e-3
    )


@pytest.mark.parametrize("method", ["heat", "note"])
def test_signs_and_rotations_of_eigenvectors_change_nothing(method):
    labels = np.repeat([0, 1, 2], 8) - 3 * (np.arange(24) % 2)
    problem = embedding.prepare(jgw.graph.cycle(24), np.maximum(labels, -1), method=method)
    vectors = -np.array(problem.vectors)
    for i in range(1, vectors.shape[1] - 1, 2):  # a ring's eigenvalues come in pairs
        vectors[:, i : i + 2] = vectors[:, i : i + 2] @ [[0.6, 0.8], [-0.8, 0.6]]
    for dimension in (4, 5):  # the first cuts through a pair
        pair = [
            embedding.probabilities(embedding.train(p, dimension=dimension))
            for p in (problem, problem.replace(vectors=vectors))
        ]
        np.testing.assert_allclose(*pair, atol=1e-4)


def test_cross_validation_agrees_with_a_sweep_that_equals_a_loop():
    model, problem = embedding.fit(GRAPH, LABELS), embedding.prepare(GRAPH, LABELS)
    options = {"dimension": model.report.dimension, "heat": model.report.heat}
    penalties = np.array([0.03, 0.1, 0.3, 1, 3, 10, 30, -1])
    swept = jax.vmap(lambda p: embedding.train(problem, penalty=p, **options))(penalties)
    np.testing.assert_array_equal(swept.report.converged, penalties > 0)
    chosen = np.abs(penalties - model.report.penalty).argmin()
    np.testing.assert_allclose(swept.report.loss[chosen], model.report.loss, rtol=1e-4)
    assert chosen >= np.nanargmin(swept.report.loss)
    assert model.report.loss < 1.5 * np.nanmin(swept.report.loss)
    for i in (0, 5):
        looped = embedding.train(problem, penalty=penalties[i], **options)
        np.testing.assert_allclose(swept.logits[i], looped.logits, atol=1e-3)
    guesses = jax.vmap(embedding.predict)(swept)
    assert (guesses[-1] == -1).all() and np.mean(guesses[2] == TRUTH) > 0.9
    assert "vertices=120, classes=2" in repr(swept)


def test_the_largest_penalty_within_half_a_standard_error_is_picked():
    penalties, means = np.array([1.0, 3, 3, 10]), jax.numpy.array([1.0, 1.04, 1.03, 1.06])
    assert training._pick(jax.numpy.array(penalties), means, jax.numpy.full(4, 0.1)) == 2


def test_the_softmax_has_the_likeliest_temperature(x64):
    rng = np.random.default_rng(0)
    targets = np.eye(3)[rng.integers(3, size=(1, 50))]
    scores, soft = 0.3 * targets + 0.2 * rng.normal(size=targets.shape), (50 * targets + 1 / 3) / 51
    best = minimize_scalar(lambda beta: -(soft * log_softmax(beta * scores, axis=-1)).sum()).x
    assert best > 2
    np.testing.assert_allclose(ridge.sharpness(targets, scores), best, rtol=1e-4)


def test_class_ids_names_and_weight_scale():
    expected = embedding.predict(embedding.fit(GRAPH, LABELS))
    ids, names = np.array([-7, 10**12]), [f"v{i}" for i in range(120)]
    graph = jgw.graph.from_adjacency(1e13 * GRAPH.adjacency, labels=names)
    given = {names[i]: ids[LABELS[i]] for i in np.flatnonzero(LABELS >= 0)[::-1]}
    for labels in (given, pd.Series(given).reindex(names[::-1])):
        np.testing.assert_array_equal(
            embedding.predict(embedding.fit(graph, labels)), ids[expected]
        )


@pytest.mark.parametrize("method", ["heat", "note"])
def test_a_component_without_labels_is_flagged_and_affects_nothing(method):
    labels = np.where(np.arange(120) == np.argmax(LABELS == 0), -1, LABELS)
    alone = embedding.fit(GRAPH, labels, method=method)
    model = embedding.fit(disjoint(GRAPH, path(4)), [*labels, -1, -1, -1, -1], method=method)
    np.testing.assert_array_equal(model.reached, np.arange(124) < 120)
    np.testing.assert_array_equal(embedding.predict(model), [*embedding.predict(alone), 1, 1, 1, 1])
    np.testing.assert_allclose(embedding.probabilities(model)[-1], [9 / 19, 10 / 19], rtol=1e-5)


def test_one_label_a_class_is_enough_for_two_moons():
    points, truth = make_moons(400, noise=0.08, random_state=0)
    model = embedding.fit(jgw.graph.from_points(points), reveal(truth, 1, np.random.default_rng(0)))
    assert np.mean(embedding.predict(model) == truth) > 0.97
    assert np.median(embedding.probabilities(model)[np.arange(400), truth]) > 0.75


def test_many_labels_of_fine_classes_get_more_eigenvectors():
    rows, columns = np.divmod(np.arange(900), 30)
    truth = (rows // 3 + columns // 3) % 2
    labels = np.where(np.random.default_rng(0).random(900) < 0.7, truth, -1)
    graph = jgw.graph.grid(30, 30)
    default, narrow = (
        embedding.predict(embedding.fit(graph, labels, dimension=k)) == truth for k in (None, 128)
    )
    assert default[labels < 0].mean() > narrow[labels < 0].mean() + 0.1


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs(name):
    graph = AWKWARD[name]()
    n = graph.n_vertices
    assert set(embedding.cluster(graph, min(n, 2))) <= {0, 1}
    if n == 1:  # which cannot hold two classes
        return
    model = embedding.fit(graph, np.resize([0, 1, -1, -1, -1], n))
    np.testing.assert_allclose(embedding.probabilities(model).sum(axis=1), np.ones(n), rtol=1e-5)
    assert model.report.converged and np.isfinite(model.embedding).all()


@pytest.mark.parametrize("kind", ["normalized", "regularized", "adjacency"])
def test_embed_finds_every_copy_of_an_eigenvalue(kind):
    graph = disjoint(*[block_model(200, 12, 3, np.random.default_rng(0))[0]] * 3)
    degrees = graph.degrees
    mass = {"normalized": degrees, "regularized": degrees + degrees.mean()}.get(kind, np.ones(600))
    matrix = graph.adjacency.toarray() / np.sqrt(np.outer(mass, mass))
    vectors = embedding.embed(graph, 6, kind=kind)
    values = np.linalg.eigvalsh(matrix)[:-7:-1]
    np.testing.assert_allclose(vectors.T @ matrix @ vectors, np.diag(values), atol=1e-6)


def test_clustering_suits_both_point_clouds_and_sparse_blocks():
    points, truth = make_moons(400, noise=0.08, random_state=0)
    assert adjusted_rand_score(truth, embedding.cluster(jgw.graph.from_points(points), 2)) > 0.9
    graph, truth = block_model(1000, 5, 1.9, np.random.default_rng(0))
    assert adjusted_rand_score(truth, embedding.cluster(graph, 2)) > 0.7


KINDS = [None, "normalized", "regularized", "adjacency"]
EDGELESS = jgw.graph.from_adjacency(sp.csr_array((120, 120)))


def blobs(spread=1.0, seed=0):
    centres = [[0, 0], [6, 0], [3, 5]]
    points, truth = make_blobs(300, centers=centres, cluster_std=spread, random_state=seed)
    return jgw.graph.from_points(points), truth


def clique(size):
    return jgw.graph.from_networkx(nx.complete_graph(size))


def with_dangling(graph, count, size, weight):
    """``count`` cliques, of which the i-th hangs from vertex i by one edge."""
    w = disjoint(graph, *[clique(size)] * count).adjacency.tolil()
    for i, end in enumerate(graph.n_vertices + size * np.arange(count)):
        w[i, end] = w[end, i] = weight
    return jgw.graph.from_adjacency(w.tocsr())


def shuffled(graph, order, unit):
    return jgw.graph.from_adjacency(unit * graph.adjacency[order][:, order])


def measurements(rng):
    return rng.normal(size=(120, 6)) + 1.5 * TRUTH[:, None]


def accuracy_from(features):
    return np.mean(embedding.predict(embedding.fit(EDGELESS, LABELS, features)) == TRUTH)


@pytest.mark.parametrize("seed", range(3))
def test_features_have_no_unit_offset_or_order(seed):
    rng = np.random.default_rng(seed)
    words, counts = rng.random((120, 5)) < 0.1, rng.poisson(1 + TRUTH[:, None], (120, 3))
    x = np.column_stack([measurements(rng), words, counts, np.arange(120) % 2])
    x[rng.random(x.shape) < 0.02] = np.nan
    units = rng.choice([-1, 1], 15) * 10 ** rng.uniform(-3, 6, 15)
    moved = np.column_stack([x * units + 273, np.full(120, 2024), np.full(120, np.nan)])
    expected = embedding.fit(EDGELESS, LABELS, x).logits
    for other in (moved[:, rng.permutation(17)], sp.coo_array(x), sp.csr_matrix(moved)):
        np.testing.assert_allclose(
            embedding.fit(EDGELESS, LABELS, other).logits, expected, atol=2e-3
        )


@pytest.mark.parametrize("bad", [9999.9, -1e6, np.nan])
def test_a_year_column_and_bad_cells_do_little_harm(bad):
    rng = np.random.default_rng(0)
    x = measurements(rng)
    assert (clean := accuracy_from(x)) > 0.9
    assert accuracy_from(np.column_stack([x, rng.integers(1990, 2025, 120)])) > clean - 0.03
    assert accuracy_from(np.where(rng.random(x.shape) < 0.01, bad, x)) > clean - 0.03


def test_words_stay_sparse_and_as_they_are():
    words = sp.csr_array(np.random.default_rng(0).random((200, 50)) < 0.05, dtype=float)
    scaled = standardized(words, measure(words))
    assert scaled.nnz == words.nnz and not (scaled != words).nnz


def test_one_feature_tells_three_classes_apart():
    truth, rng = np.arange(120) % 3, np.random.default_rng(0)
    feature = truth + 0.1 * rng.normal(size=120)
    model = embedding.fit(EDGELESS, reveal(truth, 15, rng), feature[:, None])
    assert np.mean(embedding.predict(model) == truth) > 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_strays_use_up_no_cluster(kind):
    graph, truth = blobs()
    alone = embedding.cluster(graph, 3, kind=kind)
    for extra in ([path(1)] * 3, [path(1)] * 2000, [path(2), path(3), clique(8)]):
        found = embedding.cluster(disjoint(graph, *extra), 3, kind=kind)
        np.testing.assert_array_equal(found[:300], alone)
        assert (found[300:] == np.bincount(alone).argmax()).all()
    for count, size, weight in [(20, 2, 1e-4), (3, 8, 0.05)]:
        found = embedding.cluster(with_dangling(graph, count, size, weight), 3, kind=kind)
        assert adjusted_rand_score(truth, found[:300]) > adjusted_rand_score(truth, alone) - 0.02
        np.testing.assert_array_equal(found[300:], np.repeat(found[:count], size))


@pytest.mark.parametrize("kind", KINDS)
def test_real_components_are_clusters(kind):
    graph = disjoint(path(1), path(30), clique(40), GRAPH, path(2))
    np.testing.assert_array_equal(
        embedding.cluster(graph, 3, kind=kind), np.repeat([0, 1, 2, 0], [1, 30, 40, 122])
    )


@pytest.mark.parametrize("kind", KINDS[1:])
def test_strays_use_up_no_eigenvector(kind):
    graph = blobs()[0]
    vectors = embedding.embed(disjoint(graph, path(1), clique(9), path(2)), 3, kind=kind)
    expected = np.pad(embedding.embed(graph, 3, kind=kind), [(0, 12), (0, 0)])
    np.testing.assert_allclose(vectors, expected, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS[2:])
@pytest.mark.parametrize("cliques", [0, 1])
def test_embed_converges_on_a_long_path(kind, cliques):
    graph = with_dangling(path(1200), cliques, 6, 1)
    mass = graph.degrees + graph.degrees.mean() if kind == "regularized" else np.ones(1)
    matrix = graph.adjacency.toarray() / np.sqrt(np.outer(mass, mass))
    overlap = embedding.embed(graph, 4, kind=kind).T @ np.linalg.eigh(matrix)[1][:, :-5:-1]
    np.testing.assert_allclose(abs(overlap), np.eye(4), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_clusters_and_embeddings_have_no_vertex_order_or_weight_unit(seed):
    rng, graph = np.random.default_rng(seed), disjoint(blobs(2, seed)[0], path(1), path(2))
    order = rng.permutation(303)
    other = shuffled(graph, order, 10.0 ** rng.choice([-9, 9]))
    for kind in KINDS:
        pair = [embedding.cluster(g, 5, kind=kind) for g in (graph, other)]
        assert adjusted_rand_score(pair[0][order], pair[1]) == 1
    for kind in KINDS[1:]:
        pair = [embedding.embed(g, 4, kind=kind) for g in (graph, other)]
        np.testing.assert_allclose(pair[0][order], pair[1], atol=1e-6)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", ["heat", "features", "note", "ring", "clique"])
def test_classes_have_no_vertex_order_or_weight_unit(case, seed):
    rng = np.random.default_rng(seed)
    graph = {"ring": jgw.graph.cycle(120), "clique": clique(120)}.get(case, GRAPH)  # with ties
    method = "heat" if case in ("heat", "features") else "note"
    order, x = rng.permutation(120), measurements(rng)
    pair = [
        embedding.fit(g, LABELS[i], x[i] if case == "features" else None, method=method)
        for g, i in [(graph, ...), (shuffled(graph, order, 1e-9 ** (-1) ** seed), order)]
    ]
    first, second = map(embedding.probabilities, pair)
    np.testing.assert_allclose(first[order], second, atol=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: embedding.fit(GRAPH, LABELS[:5]), "length 120"),
        (lambda: embedding.fit(GRAPH, np.full(120, -1)), "cluster"),
        (lambda: embedding.fit(GRAPH, np.linspace(0, 1, 120)), "measurements"),
        (lambda: embedding.fit(GRAPH, {0: "red"}), "at least two"),
        (lambda: embedding.fit(GRAPH, LABELS, np.ones((3, 120))), "transpose"),
        (lambda: embedding.fit(GRAPH, LABELS, np.full((120, 1), np.nan)), "nothing but NaN"),
        (lambda: embedding.fit(GRAPH, LABELS, np.full((120, 1), np.inf)), "infinity"),
        (lambda: embedding.fit(GRAPH, LABELS, np.eye(120), method="note"), "no features"),
        (lambda: embedding.fit(GRAPH, LABELS, penalty=0), "penalty is 0"),
        (lambda: embedding.fit(path(30_000), np.arange(30_000) % 2, dimension=20_000), "smaller"),
        (lambda: embedding.cluster(random_graph(0, 9), 10), "n_clusters is 10"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_saved_models(tmp_path):
    model = embedding.fit(GRAPH, LABELS)
    jgw.save(tmp_path / "m.npz", model)
    chex.assert_trees_all_equal(jgw.load(tmp_path / "m.npz"), model)
    old = jgw.load(Path(__file__).parent / "saved" / "embedding_v1.npz")
    np.testing.assert_array_equal(embedding.predict(old), [7, 7, 7, 3, 3, 3])


def test_plots():
    graph = jgw.graph.from_networkx(nx.karate_club_graph())
    model = embedding.fit(graph, {0: 5, 33: 9})
    predicted = embedding.predict(model) == 9
    drawn = jgw.plot.classes(graph, model).collections[0]
    np.testing.assert_array_equal(drawn.get_array(), predicted)
    dots, stars = jgw.plot.embedding(graph, model, {0: 5, 33: 9}).collections
    np.testing.assert_array_equal(stars.get_offsets(), dots.get_offsets()[[0, 33]])


@needs_data
@pytest.mark.parametrize(("name", "alone", "helped"), [("cora", 720, 823), ("citeseer", 495, 721)])
def test_accuracy_on_the_public_splits(name, alone, helped):
    graph, features, truth, train, _, test = citations(name)
    for given, least in [(None, alone), (features, helped)]:
        model = embedding.fit(graph, dict(zip(train, truth[train], strict=True)), given)
        assert np.sum((embedding.predict(model) == truth)[test]) >= least


@needs_data
def test_clusters_of_the_political_blogs():
    graph, truth = polblogs()
    assert np.bincount(embedding.cluster(graph, 2) == truth).min() <= 51
    for kind, most in [("normalized", 56), ("adjacency", 58)]:
        assert np.bincount(embedding.cluster(graph, 2, kind=kind) == truth).min() <= most
