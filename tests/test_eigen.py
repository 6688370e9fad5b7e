"""Laplacians and eigenpairs against networkx and dense LAPACK."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw.graph import eigenpairs, factors, krylov, lanczos, laplacian
from tests.graphs import AWKWARD, disjoint, path, random_graph

KINDS = ["combinatorial", "normalized", "random_walk"]


def check(graph, k, kind):
    values, vectors = eigenpairs(graph, k, kind=kind)
    symmetric = laplacian(graph, "normalized" if kind == "random_walk" else kind).toarray()
    assert_allclose(values, np.linalg.eigvalsh(symmetric)[:k], atol=1e-8)
    assert_allclose(laplacian(graph, kind) @ vectors, vectors * values, atol=1e-7)
    mass = np.where((graph.degrees > 0) & (kind == "random_walk"), graph.degrees, 1)
    assert_allclose(vectors.T * mass @ vectors, np.eye(len(values)), atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_laplacians(seed):
    graph = random_graph(seed)
    network = nx.from_scipy_sparse_array(graph.adjacency)
    assert_allclose(laplacian(graph).toarray(), nx.laplacian_matrix(network).toarray())
    normalized = nx.normalized_laplacian_matrix(network).toarray()
    assert_allclose(laplacian(graph, "normalized").toarray(), normalized)
    walk = graph.degrees[:, None] * laplacian(graph, "random_walk").toarray()
    assert_allclose(walk, laplacian(graph).toarray())
    for kind in KINDS:
        check(graph, 6, kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", AWKWARD)
def test_all_eigenpairs_of_awkward_graphs(name, kind):
    check(AWKWARD[name](), None, kind)


@pytest.mark.parametrize(
    "network",
    [nx.cycle_graph(700), nx.star_graph(700), nx.hypercube_graph(10), nx.star_graph(2100)],
    ids=["ring", "star", "hypercube", "not factorised"],
)
def test_lanczos_finds_every_copy_of_a_repeated_eigenvalue(network):
    graph = jgw.graph.from_networkx(network)
    check(graph, 14, "combinatorial")
    assert_array_equal(eigenpairs(graph, 14)[1], eigenpairs(graph, 14)[1])


def test_eight_paths_have_eight_zeros():
    graph = disjoint(*[path(30)] * 8)
    assert not eigenpairs(graph, 8)[0].any()
    check(graph, 20, "combinatorial")


def test_huge_weights_only_scale_the_values():
    graph = jgw.graph.grid(20, 31)
    heavy = jgw.graph.from_adjacency(1e13 * graph.adjacency)
    assert_allclose(eigenpairs(heavy, 5)[0], 1e13 * eigenpairs(graph, 5)[0])


def test_a_huge_dense_basis_is_refused():
    with pytest.raises(ValueError, match="Chebyshev"):
        eigenpairs(path(200_000))


def exact_values(graph, kind):
    """Squared singular values of the incidence matrix, which keep the digits of tiny ones."""
    edges = sp.triu(graph.adjacency).tocoo()
    identity = np.eye(graph.n_vertices)
    incidence = np.sqrt(edges.data)[:, None] * (identity[edges.row] - identity[edges.col])
    mass = 1 if kind == "combinatorial" else graph.degrees
    return scipy.linalg.svdvals(incidence / np.sqrt(mass))[::-1] ** 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "sigma", "seed"), [(300, 2, 0), (700, 1, 1), (700, 2, 2), (900, 3, 3)]
)
def test_weights_over_many_orders_of_magnitude(n, sigma, seed, kind):
    graph = jgw.graph.from_points(np.random.default_rng(seed).lognormal(0, sigma, (n, 1)))
    expected = exact_values(graph, kind)
    for k in (3, 8, 20):
        assert_allclose(eigenpairs(graph, k, kind=kind)[0], expected[:k], rtol=1e-3, atol=1e-25)
    check(graph, 8, "combinatorial")


@pytest.mark.parametrize("kind", KINDS)
def test_values_have_no_vertex_order(kind):
    rng = np.random.default_rng(0)
    points = rng.lognormal(0, 2, (800, 2))
    pair = [jgw.graph.from_points(p) for p in (points, rng.permutation(points))]
    assert_allclose(*(eigenpairs(graph, 8, kind=kind)[0] for graph in pair), rtol=1e-3)


def test_a_solver_that_fails_says_so(monkeypatch):
    monkeypatch.setattr(
        lanczos, "_operators", lambda a: [(lambda x: np.arange(700)[:, None] * x, 0)]
    )
    with pytest.raises(RuntimeError, match="did not converge"):
        eigenpairs(path(700), 3)


@pytest.mark.parametrize("k", [5, 14, 30])
@pytest.mark.parametrize("legs", [3, 5, 6, 12])
def test_as_many_copies_as_a_block_holds_and_more(legs, k):
    """Most eigenvalues of a spider come ``legs - 1`` times."""
    ids = np.arange(1, 601).reshape(legs, -1)
    edges = np.column_stack([ids.ravel(), np.pad(ids, [(0, 0), (1, 0)])[:, :-1].ravel()])
    check(jgw.graph.from_edges(edges), k, "combinatorial")


@pytest.mark.parametrize("link", [1e-7, 1e-12, 1e-20])
def test_eigenvalues_that_others_dwarf(link):
    w = disjoint(*[jgw.graph.grid(7, 9)] * 9).adjacency.tolil()
    ends = 63 * np.arange(8)
    w[ends, ends + 63] = link
    check(jgw.graph.from_adjacency(w, symmetrize="max"), 26, "normalized")


def test_lanczos_restarts_where_the_gaps_are_small():
    spectrum = np.linspace(2, 1, 600)[:, None]
    start = np.random.default_rng(0).normal(size=(600, 2))
    found = krylov.top_vectors(lambda x: spectrum * x, np.eye(600, 1), 3, start, lambda _: 1e-10)
    assert_allclose(abs(found), np.eye(600)[:, 1:4], atol=1e-6)


def test_the_order_for_large_graphs_solves_and_adds_no_fill(monkeypatch):
    graph = disjoint(jgw.graph.grid(9, 11), path(1), random_graph(0))
    a = sp.csc_array(laplacian(graph) + sp.eye_array(graph.n_vertices))
    rng = np.random.default_rng(0)
    block, given = rng.normal(size=(graph.n_vertices, 3)), rng.permutation(graph.n_vertices)
    monkeypatch.setattr(factors, "MIN_REORDERED", 0)
    assert_allclose(factors.inverse(a)(block), np.linalg.solve(a.toarray(), block))

    def fill(order):
        return np.count_nonzero(np.linalg.cholesky(a.toarray()[order][:, order]))

    assert fill(factors._postorder(sp.triu(a), np.argsort(given).astype("i4"))) == fill(given)
