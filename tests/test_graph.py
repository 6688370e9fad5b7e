"""The builders, on awkward input above all."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import jgw
from jgw.graph import align, from_adjacency, from_edges, from_latlon, from_networkx, from_points

P3 = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])


def dense(graph):
    return graph.adjacency.toarray()


@pytest.mark.parametrize(
    "build",
    [
        lambda: from_adjacency(P3 + np.eye(3)),
        lambda: from_edges([(0, 1), (1, 2), (1, 1)]),
        lambda: from_edges([(0, 1), (1, 0), (1, 2)], [1, 1, 1]),
        lambda: from_edges(np.array([(0.0, 1.0), (1.0, 2.0)])),
        lambda: from_networkx(nx.Graph([(0, 1), (1, 2), (2, 2)])),
        lambda: from_networkx(nx.DiGraph([(0, 1), (1, 2)]), symmetrize="max"),
        lambda: jgw.graph.from_mesh(np.eye(3), [(0, 1, 1), (1, 2, 2)]),
        lambda: from_adjacency(np.triu(P3), symmetrize="sum"),
        lambda: from_adjacency(2 * np.triu(P3), symmetrize="mean"),
        lambda: from_adjacency(P3.astype(bool)),
        lambda: from_adjacency(P3.astype(np.float16)),
        lambda: from_adjacency(P3.tolist()),
        lambda: from_adjacency(sp.csr_matrix(P3).todense()),
        lambda: from_adjacency(pd.DataFrame(P3)),
        lambda: jgw.graph.grid(1, 3),
        lambda: jgw.graph.subgraph(jgw.graph.cycle(4), [True, True, True, False]),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_every_spelling_of_a_path_is_the_same_graph(build):
    graph = build()
    assert_array_equal(dense(graph), P3)
    assert graph.adjacency.dtype == np.float64 and graph.n_edges == 2


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_sparse_formats_with_explicit_zeros_and_narrow_integers(form, dtype):
    rows, columns = np.indices((3, 3)).reshape(2, -1)
    given = sp.coo_array(((100 * P3).astype(dtype).ravel(), (rows, columns))).asformat(form)
    stored = given.nnz
    graph = from_adjacency(given, symmetrize="sum")
    assert_array_equal(graph.degrees, [200, 400, 200])
    assert graph.n_edges == 2 and given.nnz == stored
    assert_array_equal(given.toarray(), 100 * P3)


def test_a_graph_is_immutable_and_shares_nothing_with_its_input():
    given, coords = sp.csr_array(P3), np.eye(3)
    graph = from_adjacency(given, coords=coords)
    given.data[:], coords[:] = 5, 5
    assert_array_equal(dense(graph), P3)
    assert_array_equal(graph.coords, np.eye(3))
    with pytest.raises(ValueError, match="read-only"):
        graph.adjacency.data[0] = 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_adjacency(np.triu(P3)), "symmetrize"),
        (lambda: from_adjacency(1e-13 * np.triu(P3)), "symmetrize"),
        (lambda: from_networkx(nx.DiGraph([("a", "b")])), "symmetrize"),
        (lambda: from_adjacency(np.ones((2, 3))), "square"),
        (lambda: from_edges([(0, 1), (1, 0)], [1, 2]), r"\(0, 1\).*repeats"),
        (lambda: from_edges([(0, 1), (1, 2)], [1, -1]), r"edge \(1, 2\)"),
        (lambda: from_edges([("a", "b")], [np.nan]), r"edge \('a', 'b'\)"),
        (lambda: from_adjacency(np.where(P3, np.inf, 0)), r"edge \(0, 1\)"),
        (lambda: from_edges([(1, 2), (2, 3)], n_vertices=3), "1-based"),
        (lambda: from_edges([(0, 1), (-1, 1)]), "1-based"),
        (lambda: jgw.graph.from_mesh(np.eye(3), [(1, 2, 3)]), "1-based"),
        (lambda: from_edges([(0, 1.5)]), "whole"),
        (lambda: from_edges([(773869, 767541)]), "labels="),
        (lambda: from_adjacency(np.ma.masked_equal(P3, 1)), "nan"),
        (lambda: from_networkx(nx.path_graph(3), weight="typo"), "typo"),
        (lambda: from_edges([[0, 1, 2], [1, 2, 3]]), "transpose"),
        (lambda: from_points(np.eye(3), k=3), "k is 3"),
        (lambda: from_points([[0, 0], [1, 1e200], [1, 0]], k=1), "point 1 has the coordinate"),
        (lambda: from_networkx(nx.Graph([(0, 1, {"weight": [1, 2]})])), "more than one number"),
        (lambda: from_points([[0.0], [np.nan], [1.0]], k=1), "point 1"),
        (lambda: from_latlon(lat=[120, 10], lon=[40, 41], k=1), "swapped"),
        (lambda: from_adjacency(P3, labels="aab"), "more than once"),
        (lambda: from_adjacency(P3, vertex_weights=[1, 0, 1]), "positive"),
        (lambda: jgw.graph.subgraph(from_adjacency(P3), [0, 0]), "distinct"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(("rule", "weight"), [("max", 3), ("min", 1), ("mean", 2), ("sum", 4)])
def test_repeats_follow_the_named_rule(rule, weight):
    assert from_edges([(0, 1), (1, 0)], [1, 3], repeats=rule).degrees[0] == weight
    multigraph = nx.MultiGraph([(0, 1, {"weight": 1}), (1, 0, {"weight": 3})])
    assert from_networkx(multigraph, repeats=rule).degrees[0] == weight


def test_asymmetry_of_rounding_size_passes():
    w = dense(from_adjacency(P3 + 1e-9 * np.triu(P3)))
    assert_array_equal(w, w.T)


def test_lattices_match_networkx():
    assert_array_equal(dense(jgw.graph.grid(3, 5)), nx.to_numpy_array(nx.grid_2d_graph(3, 5)))
    king = nx.strong_product(nx.path_graph(3), nx.path_graph(5))
    assert_array_equal(dense(jgw.graph.grid(3, 5, 8)), nx.to_numpy_array(king, sorted(king)))
    assert_array_equal(dense(jgw.graph.cycle(6)), nx.to_numpy_array(nx.cycle_graph(6)))


def test_point_weights_follow_their_formulas():
    points = np.random.default_rng(0).random((30, 2))
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    rank = distance.argsort(1).argsort(1)
    near = (rank >= 1) & (rank <= 4)
    gaussian = (near | near.T) * np.exp(-(distance**2) / (2 * distance[near].mean() ** 2))
    assert_allclose(dense(from_points(points, 4)), gaussian)
    q = gaussian.sum(1)
    assert_allclose(dense(from_points(points, 4, weights="diffusion")), gaussian / np.outer(q, q))
    assert_array_equal(dense(from_points(points, 4, weights="binary")), near | near.T)


@pytest.mark.parametrize("points", [[[0.0]] * 3 + [[1.0], [2.0]], [[1.0]] * 5])
def test_copies_of_a_point(points):
    w = dense(from_points(points, k=2, weights="diffusion"))
    assert np.isfinite(w).all() and not w.diagonal().any() and ((w > 0).sum(1) >= 2).all()


@pytest.mark.parametrize("n_dimensions", [2, 40])
def test_points_far_from_the_origin(n_dimensions):
    points = 10 * np.random.default_rng(0).random((50, n_dimensions))
    far = points + np.resize([5e5, 5e6], n_dimensions)
    assert_allclose(dense(from_points(far, 3)), dense(from_points(points, 3)), atol=1e-7)


def test_neighbours_across_the_date_line():
    lon = [179.5, -179.5, 170, 169]
    graph = from_latlon(lat=[0, 0, 0, 0], lon=lon, k=1)
    assert graph.edges.tolist() == [[0, 1], [2, 3]]
    assert_array_equal(graph.coords[:, 0], lon)


def test_labels_are_kept_and_data_follows_them():
    graph = from_networkx(nx.Graph([(2, 0), (0, 1)]))
    assert graph.labels == (2, 0, 1)
    assert_array_equal(align(graph, pd.Series([10, 11, 12])), [12, 10, 11])
    assert_array_equal(align(graph, {0: 10, 1: 11, 2: 12}), [12, 10, 11])
    frame = pd.DataFrame([[1, 2, 0], [4, None, 3]], columns=["b", "c", "a"], dtype="Float64")
    graph = from_edges([("a", "b"), ("b", "c")], vertex_weights={"c": 3, "b": 2, "a": 1})
    assert_array_equal(align(graph, frame), [[0, 1, 2], [3, 4, np.nan]])
    assert_array_equal(graph.vertex_weights, [1, 2, 3])
    for data, message in [(frame.T, "transpose"), (frame[["a", "b"]], "fill"), ({"z": 1}, "lacks")]:
        with pytest.raises(ValueError, match=message):
            align(graph, data)


def test_labelled_builder_input_is_matched_by_label():
    frame = pd.DataFrame(P3, index=list("abc"), columns=list("abc"))[list("bca")]
    assert_array_equal(dense(from_adjacency(frame)), P3)
    lat, lon = pd.Series({"a": 1.0, "b": 2.0}), pd.Series({"b": 20.0, "a": 10.0})
    graph = from_latlon(lat=lat, lon=lon, k=1)
    assert graph.labels == ("a", "b") and graph.coords.tolist() == [[10, 1], [20, 2]]


def test_labels_are_never_read_by_position():
    graph, rows = from_edges([("a", "b"), ("b", "c")]), [pd.Series({"c": 3, "b": 2, "a": 1})] * 2
    assert_array_equal(align(graph, rows), [[1, 2, 3]] * 2)
    points = pd.DataFrame({"lat": [1.0, 2, 3], "lon": [4.0, 5, 6]}, index=list("abc"))
    assert from_points(points, 1, labels="cab").coords[0].tolist() == [3, 6]
    assert from_latlon(lat=points.lat, lon=points.lon, k=1, labels="cab").coords[0].tolist() == [
        6,
        3,
    ]
    assert from_edges([(700, 500), (500, 900)], labels=[500, 700, 900]).degrees.tolist() == [
        2,
        1,
        1,
    ]
    assert jgw.graph.subgraph(graph, ["c", "b"]).labels == ("c", "b")
    assert jgw.graph.subgraph(graph, [0, 1, 1]).labels == ("b", "c")


@pytest.mark.parametrize(
    "call",
    [
        jgw.graph.laplacian,
        jgw.spectral.basis,
        jgw.spectral.chebyshev,
        jgw.wavelets.fit,
        jgw.nn.hierarchy,
        jgw.plot.signal,
        lambda wrong: jgw.embedding.fit(wrong, [0, 1, -1]),
        lambda wrong: jgw.embedding.cluster(wrong, 2),
        lambda wrong: jgw.wavelets.compress(wrong, np.ones(3)),
        lambda wrong: jgw.nn.predict(wrong, np.ones(3)),
        lambda wrong: jgw.basins.denoise(wrong, np.ones(3)),
    ],
)
def test_a_first_argument_of_the_wrong_type_names_the_right_one(call):
    with pytest.raises(TypeError, match=r"networkx Graph, but must be a \w+( or \w+)? from"):
        call(nx.path_graph(3))


def test_bundled_data():
    assert jgw.datasets.us_temperature(complete=True)[1].shape == (365, 140)
    sizes = [np.bincount(jgw.graph.components(jgw.datasets.minnesota(connected=c))) for c in (1, 0)]
    assert [size.tolist() for size in sizes] == [[2642], [2640, 2]]


@pytest.mark.parametrize("dimension", [3, 20])
def test_each_search_finds_the_nearest_in_batches(dimension, monkeypatch):
    monkeypatch.setattr(jgw.graph.neighbors, "BATCH", 16)
    points = np.random.default_rng(0).normal(size=(50, dimension))
    rank = cdist(points, points).argsort(axis=1).argsort(axis=1)
    near = (rank > 0) & (rank <= 3)
    assert_array_equal(dense(from_points(points, 3, weights="binary")), near | near.T)
    copies = dense(from_points(np.repeat(points[:2], 10, axis=0), 3, weights="binary"))
    assert copies.sum(axis=1).min() >= 3
    assert not copies.diagonal().any() and not copies[:10, 10:].any()
