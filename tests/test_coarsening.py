import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw.graph import coarsening
from tests.graphs import AWKWARD, disjoint, path, random_graph

STEPS = {"amg": lambda g: coarsening.amg(g, np.random.default_rng(0)), "kron": coarsening.kron}


@pytest.mark.parametrize("beta", [0, 0.05, 0.4])
@pytest.mark.parametrize("seed", range(4))
def test_amg_equals_the_one_by_one_visit(seed, beta):
    graph = disjoint(jgw.graph.from_points(np.random.default_rng(seed).random((40, 2)), 4), path(1))
    w, seeds = graph.adjacency.toarray(), np.zeros(41, bool)
    for i in np.argsort(np.random.default_rng(seed).permutation(41)):
        seeds[i] = w[i, seeds].sum() <= beta * w[i].sum()
    projection = np.where(seeds[:, None], np.eye(41), w)[:, seeds]
    projection /= projection.sum(axis=1, keepdims=True)
    coarse = projection.T @ w @ projection

    step = coarsening.amg(graph, np.random.default_rng(seed), beta=beta)
    assert_array_equal(step.kept, np.flatnonzero(seeds))
    assert_allclose(step.restriction.toarray(), (projection / projection.sum(axis=0)).T)
    assert_allclose(step.graph.adjacency.toarray(), coarse - np.diag(np.diag(coarse)))


@pytest.mark.parametrize("seed", range(5))
def test_kron_keeps_effective_resistances(seed):
    def resistances(graph):
        green = np.linalg.pinv(jgw.graph.laplacian(graph).toarray(), 1e-10, hermitian=True)
        part = jgw.graph.components(graph)
        return (np.diag(green)[:, None] + np.diag(green) - 2 * green) * (part[:, None] == part)

    graph = disjoint(random_graph(seed), jgw.graph.grid(3, 4))
    step = coarsening.kron(graph)
    assert_allclose(resistances(step.graph), resistances(graph)[step.kept][:, step.kept], atol=1e-8)
    assert_array_equal(step.restriction @ np.arange(graph.n_vertices), step.kept)


def test_kron_keeps_a_checkerboard_and_refuses_a_large_graph():
    rows, columns = np.divmod(coarsening.kron(jgw.graph.grid(5, 5)).kept, 5)
    assert len(rows) == 13 and not ((rows + columns) % 2).any()
    with pytest.raises(ValueError, match="amg"):
        coarsening.kron(jgw.graph.cycle(100_000))


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("method", STEPS)
def test_awkward_graphs_shrink_to_their_components(method, name):
    graph = AWKWARD[name]()
    n_components = jgw.graph.components(graph).max() + 1
    for _ in range(2 * graph.n_vertices.bit_length()):
        step = STEPS[method](graph)
        assert_allclose(step.restriction.sum(axis=1), 1)
        if (graph := step.graph).n_edges == 0:
            break
    assert graph.n_vertices == n_components


@pytest.mark.parametrize("network", [nx.star_graph(3000), nx.barabasi_albert_graph(3000, 3, 0)])
def test_amg_stays_sparse_round_hubs(network):
    step = STEPS["amg"](jgw.graph.from_networkx(network))
    assert step.graph.n_vertices < 1500
    assert step.graph.n_edges <= 32 * step.graph.n_vertices
    assert step.restriction.nnz <= 8 * 3001


@pytest.mark.parametrize("method", STEPS)
def test_the_scale_of_the_weights_does_not_matter(method):
    graph = random_graph(1)
    plain, heavy = (STEPS[method](jgw.graph.from_adjacency(graph.adjacency * s)) for s in (1, 1e13))
    assert_allclose(heavy.graph.degrees, 1e13 * plain.graph.degrees)
