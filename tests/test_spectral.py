from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pygsp
import pytest
import scipy.linalg
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jgw
from jgw import spectral
from tests.graphs import AWKWARD, disjoint, path, random_graph

KINDS = ["combinatorial", "normalized", "random_walk"]
ROUTES = [spectral.basis, spectral.chebyshev]
GRAPH = random_graph(3, 24)
X = np.random.default_rng(0).normal(size=(3, 24))


def dense(graph, kind="combinatorial"):
    return jgw.graph.laplacian(graph, kind).toarray()


@pytest.mark.parametrize("kind", KINDS)
def test_fourier_transform_diagonalises_and_keeps_energy(kind, x64):
    basis = spectral.basis(GRAPH, kind=kind)
    spectra = spectral.gft(basis, X)
    assert_allclose(spectral.igft(basis, spectra), X, atol=1e-12)
    assert_allclose((spectra**2).sum(1), (X**2 * basis.mass).sum(1))
    assert_allclose(
        spectral.gft(basis, X @ dense(GRAPH, kind).T), spectra * basis.values, atol=1e-11
    )


def test_a_truncated_basis_projects(x64):
    lowest = scipy.linalg.eigh(dense(path(24)))[1][:, :5]
    basis = spectral.basis(path(24), k=5)
    assert_allclose(spectral.filter(basis, X, jnp.ones_like), X @ lowest @ lowest.T, atol=1e-12)


def test_convolution_theorem(x64):
    basis = spectral.basis(GRAPH)
    vectors = np.asarray(basis.vectors)
    expected = ((X @ vectors) * (X[0] @ vectors)) @ vectors.T
    assert_allclose(spectral.convolve(basis, X, X[0]), expected, atol=1e-12)
    assert_allclose(spectral.convolve(basis, X, vectors.sum(axis=1)), X, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ROUTES)
def test_filters_equal_matrix_functions(route, kind, x64):
    domain, matrix = route(GRAPH, kind=kind), dense(GRAPH, kind)
    diffused = X @ scipy.linalg.expm(-0.7 * matrix).T
    assert_allclose(spectral.filter(domain, X, spectral.heat(0.7)), diffused, atol=1e-10)
    smoothed = np.linalg.solve(np.eye(24) + 0.3 * matrix, X.T).T
    assert_allclose(spectral.filter(domain, X, spectral.tikhonov(0.3)), smoothed, atol=1e-9)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # raised inside PyGSP
@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize(
    ("route", "method"), list(zip(ROUTES, ["exact", "chebyshev"], strict=True))
)
def test_filters_agree_with_pygsp(route, method, kind, x64):
    graph = jgw.graph.from_points(np.random.default_rng(0).random((24, 2)), k=5)
    theirs = pygsp.graphs.Graph(graph.adjacency.copy(), lap_type=kind)
    theirs.compute_fourier_basis()
    expected = pygsp.filters.Heat(theirs, [2, 9]).filter(X.T, method=method)
    heats = [spectral.heat(scale / theirs.lmax) for scale in (2, 9)]
    ours = spectral.analysis(route(graph, kind=kind), X, lambda v: jnp.stack([g(v) for g in heats]))
    assert_allclose(ours, expected.transpose(1, 2, 0), atol=1e-9)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_a_polynomial_of_the_order_is_exact(order, x64):
    filtered = spectral.filter(spectral.chebyshev(GRAPH, order), X, lambda v: v**order)
    assert_allclose(filtered, X @ np.linalg.matrix_power(dense(GRAPH), order), atol=1e-8)


@pytest.mark.parametrize("route", ROUTES)
def test_filters_commute_with_relabelling(route, x64):
    grid, order = jgw.graph.grid(5, 5), np.random.default_rng(0).permutation(25)
    x = np.random.default_rng(1).normal(size=25)
    one, other = route(grid), route(jgw.graph.subgraph(grid, order))
    expected = spectral.analysis(one, x, spectral.tight_frame(one))[:, order]
    assert_allclose(
        spectral.analysis(other, x[order], spectral.tight_frame(other)), expected, atol=1e-11
    )


@pytest.mark.parametrize("route", ROUTES)
def test_gradients_in_a_filters_parameters(route, x64):
    domain = route(GRAPH)

    def filtered(time, x):
        return spectral.filter(domain, x, spectral.heat(time))

    expected = -X @ dense(GRAPH) @ scipy.linalg.expm(-0.4 * dense(GRAPH))
    assert_allclose(jax.jacfwd(filtered)(0.4, X), expected, atol=1e-9)
    check_grads(jax.jit(filtered), (0.4, X), 1)


@pytest.mark.parametrize("route", ROUTES)
def test_a_sweep_equals_a_call_and_a_bad_element_is_nan(route):
    domain, times = route(GRAPH), [0.1, 2.0, -1.0]
    swept = jax.jit(jax.vmap(lambda t: spectral.filter(domain, X, spectral.heat(t))))(
        np.array(times)
    )
    assert_allclose(swept[1], spectral.filter(domain, X, spectral.heat(2.0)), atol=1e-5)
    assert np.isnan(swept[2]).all()


@pytest.mark.parametrize("n_bands", [1, 2, 6, 12])
def test_the_frame_is_tight(n_bands, x64):
    basis = spectral.basis(GRAPH)
    frame = spectral.tight_frame(basis, n_bands)
    assert_allclose((frame(jnp.linspace(0, basis.bound, 999)) ** 2).sum(0), 1)
    coeffs = spectral.analysis(basis, X, frame)
    assert_allclose((coeffs**2).sum((1, 2)), (X**2).sum(1))
    assert_allclose(spectral.analysis(basis, np.ones(24), frame)[1:], 0, atol=1e-12)


@pytest.mark.parametrize("route", ROUTES)
def test_synthesis_is_the_least_squares_inverse_of_any_bank(route, x64):
    domain = route(GRAPH, kind="normalized")

    def bank(values):
        return jnp.stack([jnp.exp(-values), values])

    matrix = np.reshape(spectral.analysis(domain, np.eye(24), bank), (24, 48))
    expected = np.linalg.lstsq(matrix.T, X[:2].ravel())[0]
    assert_allclose(spectral.synthesis(domain, X[:2], bank), expected, atol=1e-10)


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("route", ROUTES)
def test_round_trip_on_awkward_graphs(route, name):
    graph = AWKWARD[name]()
    domain, x = route(graph), np.random.default_rng(0).normal(size=graph.n_vertices)
    frame = spectral.tight_frame(domain, 4)
    back = spectral.synthesis(domain, spectral.analysis(domain, x, frame), frame)
    assert_allclose(back, x, atol=2e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_holds(kind, x64):
    for graph in [*(build() for build in AWKWARD.values()), *map(random_graph, range(20))]:
        top = np.linalg.eigvalsh(dense(graph, kind.replace("random_walk", "normalized")))[-1]
        assert top <= spectral.chebyshev(graph, kind=kind).bound * (1 + 1e-12)


def test_the_bound_is_close_on_a_graph_with_a_hub():
    star = AWKWARD["star"]()
    assert spectral.chebyshev(star).bound < 1.01 * 51  # twice the largest degree would be 100


def test_heat_damps_the_alternating_signal_of_a_ring():
    x = (-1.0) ** np.arange(20)
    out = spectral.filter(spectral.chebyshev(jgw.graph.cycle(20), 200), x, spectral.heat(1))
    assert_allclose(out, np.exp(-4) * x, atol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("weight", "size"), [(1e13, 1e-6), (1e-13, 1e6)])
def test_scale_does_not_matter(route, weight, size):
    heavy = route(jgw.graph.from_adjacency(GRAPH.adjacency * weight))
    out = spectral.filter(heavy, X * size, spectral.heat(0.5 / weight))
    assert_allclose(out / size, X @ scipy.linalg.expm(-0.5 * dense(GRAPH)), atol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
def test_shapes_and_dtypes(route):
    domain, heat = route(path(3)), spectral.heat(0)
    for shape in [(0, 3), (1, 3), (3, 3), (2, 1, 3)]:
        x = np.full(shape, 200, np.uint8)
        assert_allclose(spectral.filter(domain, x, heat), x, rtol=1e-5)
    assert np.isnan(spectral.filter(domain, [1, np.nan, 1], heat)[1])
    with jax.enable_x64():
        assert spectral.filter(route(path(3)), np.ones(3, np.float32), heat).dtype == np.float32


def test_errors_name_the_remedy():
    basis, heat = spectral.basis(GRAPH), spectral.heat(1)
    frame, rough = spectral.tight_frame(basis), spectral.chebyshev(GRAPH, 3)
    for call, message in [
        (lambda: spectral.filter(basis, X.T, heat), "transpose"),
        (lambda: spectral.igft(basis, X.T), "transpose"),
        (lambda: spectral.filter(basis, pd.DataFrame(X), heat), "align"),
        (lambda: spectral.filter(GRAPH, X, heat), "jgw.spectral.basis"),
        (lambda: spectral.gft(rough, X), "jgw.spectral.basis"),
        (lambda: spectral.filter(basis, X, np.ones(24)), "function of the eigenvalues"),
        (lambda: spectral.filter(basis, X, lambda v: v[:3]), "one gain"),
        (lambda: spectral.filter(basis, X, lambda v: 1 / v), "not finite"),
        (lambda: spectral.filter(basis, X, frame), "analysis"),
        (lambda: spectral.synthesis(basis, X, frame), "one row per band"),
        (lambda: spectral.heat(-1), "time"),
        (lambda: spectral.tikhonov([1, 2]), "vmap"),
        (lambda: spectral.chebyshev(GRAPH, 0), "order"),
        (lambda: spectral.basis(jgw.graph.cycle(200_000)), "jgw.spectral.chebyshev"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    with pytest.warns(UserWarning, match="raise its order"):
        spectral.filter(rough, X, spectral.heat(50))


def test_saved_domains_keep_their_basis(tmp_path):
    ring = disjoint(jgw.graph.cycle(8), path(1))
    domains = [route(ring, kind="random_walk") for route in ROUTES]
    jgw.save(tmp_path / "domains.npz", domains)
    chex.assert_trees_all_equal(jgw.load(tmp_path / "domains.npz"), domains)
    assert repr(domains[0]) == "Basis(vertices=9, k=9, kind='random_walk')"
    assert repr(domains[1]) == "Chebyshev(vertices=9, order=30, kind='random_walk')"


def test_version_1_files_open():
    for domain in jgw.load(Path(__file__).with_name("saved") / "spectral_v1.npz"):
        assert_allclose(spectral.filter(domain, [0, 1, 0], lambda v: v), [-1, 2, -1], atol=1e-5)


def test_plots_show_the_response_and_the_footprint():
    graph = jgw.graph.from_edges([("a", "b"), ("b", "c")])
    basis, rough = spectral.basis(graph), spectral.chebyshev(graph, 2)
    line = jgw.plot.response(basis, spectral.heat(1)).lines[0]
    assert_allclose(line.get_ydata(), np.exp([0, -1, -3]), rtol=1e-5)
    ideal, polynomial = jgw.plot.response(rough, spectral.heat(3)).lines
    assert 0.05 < abs(ideal.get_ydata() - polynomial.get_ydata()).max() < 0.5
    dots = jgw.plot.footprint(graph, basis, lambda v: v, "b").collections[0]
    assert_allclose(dots.get_array(), [-1, 2, -1], atol=1e-5)
