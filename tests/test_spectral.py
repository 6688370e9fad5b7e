import pickle
from functools import partial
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
from jgw.spectral.series import order_for
from paper_repro.labelled_graphs import polblogs
from tests.compiling import compilations
from tests.data import needs_data
from tests.graphs import AWKWARD, disjoint, path, random_graph

pytestmark = pytest.mark.tiny

KINDS = ["combinatorial", "normalized", "random_walk"]
ROUTES = [spectral.basis, spectral.chebyshev]
GRAPH = random_graph(3, 24)
X = np.random.default_rng(0).normal(size=(3, 24))


def dense(graph, kind="combinatorial"):
    return jgw.graph.laplacian(graph, kind).toarray()


def exact(graph, kind, x, response):
    """``(n_signals, n_bands, n_vertices)`` by the eigenvectors, in float64."""
    with jax.enable_x64():
        basis = spectral.basis(graph, kind=kind)
        return np.asarray(spectral.analysis(basis, x, lambda v: jnp.atleast_2d(response(v))))


def assert_within_promise(found, expected, x):
    """At every vertex, within 1e-3 of the deviation of its own signal."""
    errors = abs(np.reshape(found, expected.shape) - expected).reshape(len(x), -1)
    assert (errors.max(axis=1) < 1e-3 * x.std(axis=1)).all()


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
    assert repr(domains[1]) == "Chebyshev(vertices=9, order=None, kind='random_walk')"


def test_version_1_files_open():
    for domain in jgw.load(Path(__file__).with_name("saved") / "spectral_v1.npz"):
        assert_allclose(spectral.filter(domain, [0, 1, 0], lambda v: v), [-1, 2, -1], atol=1e-5)
        assert isinstance(domain, spectral.Basis) or domain.order == 4


def test_plots_show_the_response_and_the_footprint():
    graph = jgw.graph.from_edges([("a", "b"), ("b", "c")])
    basis, rough = spectral.basis(graph), spectral.chebyshev(graph, 2)
    line = jgw.plot.response(basis, spectral.heat(1)).lines[0]
    assert_allclose(line.get_ydata(), np.exp([0, -1, -3]), rtol=1e-5)
    ideal, polynomial = jgw.plot.response(rough, spectral.heat(3)).lines
    assert 0.05 < abs(ideal.get_ydata() - polynomial.get_ydata()).max() < 0.5
    dots = jgw.plot.footprint(graph, basis, lambda v: v, "b").collections[0]
    assert_allclose(dots.get_array(), [-1, 2, -1], atol=1e-5)


def check_default_order(graph, kind, x):
    domain = spectral.chebyshev(graph, kind=kind)
    for response in spectral.heat(10), spectral.heat(40), spectral.tikhonov(20):
        expected = exact(graph, kind, x, response)
        for run in spectral.filter, jax.jit(spectral.filter):
            assert_within_promise(run(domain, x, response), expected, x)
        assert_allclose(spectral.gains(domain, response), response(domain.values), atol=1e-3)
    for n_bands in 4, 6:
        frame = spectral.tight_frame(domain, n_bands)
        bands = exact(graph, kind, x, frame)
        assert_within_promise(spectral.analysis(domain, x, frame), bands, x)
        assert_within_promise(spectral.synthesis(domain, bands, frame), x, x)


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_order_on_temperatures_in_kelvin(kind):
    graph, celsius = jgw.datasets.us_temperature(complete=True)
    check_default_order(graph, kind, np.asarray(celsius[::90], float) + 273.15)


@needs_data
def test_the_default_order_on_a_graph_with_hubs():
    graph, leaning = polblogs()
    check_default_order(graph, "combinatorial", leaning[None].astype(float))


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_constants_are_exact(kind):
    x = np.full(24, 293.25, np.float32)
    assert (spectral.filter(spectral.chebyshev(GRAPH, kind=kind), x, spectral.heat(40)) == x).all()
    with pytest.warns(UserWarning, match="too sharp"):
        rough = spectral.filter(spectral.chebyshev(GRAPH, 4, kind=kind), x, spectral.heat(40))
    assert_allclose(rough, x, rtol=1e-5)


def test_easy_responses_are_cheap_and_a_given_order_is_obeyed():
    domain, impulse = spectral.chebyshev(path(60)), np.eye(60)[0]
    easy = [jnp.ones_like, lambda v: v**2, spectral.heat(2.5)]
    assert [order_for(response(domain.values))[0] for response in easy] == [0, 2, 12]
    reached = spectral.filter(spectral.chebyshev(path(60), 7), impulse, spectral.heat(2.5))
    assert np.flatnonzero(reached).max() == 7


def test_each_band_of_a_bank_is_resolved_however_small():
    def bank(values):
        return jnp.stack([1e6 * values, spectral.heat(40)(values)])

    found = spectral.analysis(spectral.chebyshev(GRAPH), X, bank)[:, 1]
    assert_within_promise(found, exact(GRAPH, "combinatorial", X, spectral.heat(40)), X)


@pytest.mark.parametrize("response", [lambda v: v < 1, lambda v: v == 0, spectral.heat(1e9)])
def test_a_response_that_no_order_resolves_is_an_error_or_nan(response):
    domain = spectral.chebyshev(GRAPH)
    for call in [
        lambda: spectral.filter(domain, X, response),
        lambda: spectral.gains(domain, response),
        lambda: spectral.synthesis(domain, X[:1], lambda v: response(v)[None]),
    ]:
        with pytest.raises(ValueError, match=r"order up to 1000.*jgw\.spectral\.basis"):
            call()
        assert np.isnan(jax.jit(call)()).all()


def test_each_member_of_a_sweep_has_its_own_order():
    def filtered(domain, time):
        return spectral.filter(domain, X, spectral.heat(time))

    times = jnp.array([0, 0.1, 3, 1e9])
    for function in filtered, jax.grad(lambda *args: filtered(*args)[0, 0], 1):
        found, expected = (
            jax.vmap(partial(function, route(GRAPH)))(times) for route in ROUTES[::-1]
        )
        assert_allclose(found[:3], expected[:3], atol=1e-4)
        assert np.isnan(found[3]).all()


def starts_constant(weight, values):
    return 1 + weight * jnp.exp(-200 * values)


@jax.custom_vjp
def reverse_only(weight):
    return weight


reverse_only.defvjp(lambda weight: (weight, None), lambda _, cotangent: (cotangent,))


@pytest.mark.parametrize(
    ("response", "modes"),
    [
        (lambda time, v: spectral.heat(time)(v), [jax.jacfwd, jax.jacrev]),
        (starts_constant, [jax.jacfwd, jax.jacrev]),
        (lambda weight, v: starts_constant(reverse_only(weight), v), [jax.jacrev]),
    ],
)
def test_a_derivative_that_is_sharper_than_the_response(response, modes):
    def filtered(domain, weight):
        return spectral.filter(domain, X, partial(response, weight))

    expected = jax.jacrev(filtered, 1)(spectral.basis(GRAPH), 0.0)
    for mode in modes:
        found = jax.jit(mode(jax.jit(filtered), 1))(spectral.chebyshev(GRAPH), 0.0)
        assert_within_promise(found, np.asarray(expected), X)


def test_a_response_may_branch_on_its_parameter():
    def total(route, time):
        return spectral.filter(route(GRAPH), X, lambda v: jnp.exp(-v * max(time, 0.0)))[0, 0]

    assert_allclose(*(jax.grad(partial(total, route))(2.0) for route in ROUTES), atol=1e-5)


def test_second_derivatives_through_analysis_and_synthesis(x64):
    def loss(domain, time, x):
        def bank(time, values):
            return jnp.stack([jnp.exp(-time * values), 1 + values])

        bands = spectral.analysis(domain, x, partial(bank, time))
        return jnp.sin(spectral.synthesis(domain, bands, partial(bank, 2 * time))).sum()

    def penalty(domain, time, x):
        in_time, in_signal = jax.grad(loss, (1, 2))(domain, time, x)
        return in_time + (in_signal**2).sum()

    second = jax.jit(jax.value_and_grad(penalty, (1, 2)))
    results = [second(route(GRAPH, kind="random_walk"), 0.4, X) for route in ROUTES]
    chex.assert_trees_all_close(*results, atol=1e-7)


def test_a_filter_can_be_transposed():
    linear = [partial(spectral.filter, route(GRAPH), response=spectral.heat(3)) for route in ROUTES]
    x = jnp.asarray(X)
    assert_allclose(*(jax.linear_transpose(f, x)(x)[0] for f in linear), atol=1e-5)


def test_gradients_inside_a_shard_map():
    def loss(time, x):
        return (spectral.filter(domain, x, spectral.heat(time)) ** 2).sum(axis=1)

    domain, mesh = spectral.chebyshev(GRAPH), jax.sharding.Mesh(jax.devices()[:1], ("rows",))
    rows = jax.P("rows")
    sharded = jax.shard_map(loss, mesh=mesh, in_specs=(jax.P(), rows), out_specs=rows)
    found, expected = (
        jax.jit(jax.grad(lambda *args, f=f: f(*args).sum(), (0, 1)))(2.0, X)
        for f in (sharded, loss)
    )
    chex.assert_trees_all_close(found, expected, atol=1e-5)


def test_a_new_response_compiles_nothing():
    domain, x = spectral.chebyshev(GRAPH), jnp.asarray(X)
    slope = jax.grad(lambda time: spectral.filter(domain, x, spectral.heat(time))[0, 0])
    spectral.filter(domain, x, spectral.heat(0.1)), slope(0.1)
    with compilations() as compiled:
        spectral.filter(domain, x, lambda v: spectral.heat(300.0)(v)), slope(300.0)
    assert not compiled


def test_responses_pickle_and_are_pytrees():
    domain = spectral.chebyshev(GRAPH)
    for response in spectral.heat(1.0), spectral.tikhonov(2), spectral.tight_frame(domain):
        copy = pickle.loads(pickle.dumps(response))
        found = jax.jit(lambda g, values: g(values))(copy, domain.values)
        assert_allclose(found, response(domain.values), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_vertex_order_units_and_offsets_do_not_matter(seed, kind):
    graph, rng = random_graph(seed, 24), np.random.default_rng(seed)
    order, (weight, unit) = rng.permutation(24), 10 ** rng.uniform(-6, 6, 2)
    offset = 0 if kind == "normalized" else rng.uniform(-500, 500)
    other = jgw.graph.from_adjacency(jgw.graph.subgraph(graph, order).adjacency * weight)
    domain, scale = spectral.chebyshev(other, kind=kind), weight if kind == "combinatorial" else 1
    for response in spectral.heat, spectral.tikhonov:
        time = rng.uniform(1, 40)
        found = spectral.filter(domain, unit * (X[:, order] + offset), response(time / scale))
        expected = exact(graph, kind, X, response(time))[..., order]
        assert_within_promise(found / unit - offset, expected, X)


def test_the_order_of_a_level_does_not_identify_a_run(tmp_path):
    levels = jgw.nn.hierarchy(GRAPH, 1, dense=False)
    fixed = levels.replace(domains=(levels.domains[0].replace(order=30),))
    network = jgw.nn.GraphCNN("T2 P F", n_weights=3)
    options = {"network": network, "epochs": 1, "checkpoint": tmp_path / "run.npz"}
    first, resumed = (jgw.nn.fit(h, X, [0, 1, 0], **options) for h in (fixed, levels))
    chex.assert_trees_all_equal(first.params, resumed.params)


@pytest.mark.parametrize("order", [None, 30])
def test_a_sweep_of_banks_shares_one_recurrence(order, x64):
    graph, times = jgw.graph.cycle(12), np.array([0.1, 1.0, 3.0])
    x, laplacian = np.random.default_rng(0).normal(size=(2, 12)), jgw.graph.laplacian(graph)

    def bands(domain, time):
        return spectral.analysis(domain, x, lambda v: jnp.exp(-time * jnp.outer(np.r_[1, 2], v)))

    sweep, domain = jax.jit(jax.vmap(bands, (None, 0))), spectral.chebyshev(graph, order)
    heat = [[x @ scipy.linalg.expm(-t * k * laplacian.toarray()) for k in (1, 2)] for t in times]
    assert_allclose(sweep(domain, times), np.swapaxes(heat, 1, 2), atol=1e-5)
    assert sweep.lower(domain, times).as_text().count("stablehlo.while") == 1
