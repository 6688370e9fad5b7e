import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_close
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import jgw
from jgw import nn, spectral
from tests.graphs import AWKWARD, random_graph

pytestmark = pytest.mark.tiny

KEY = jax.random.key(0)
GRAPH = random_graph(3, 16)
RNG = np.random.default_rng(0)
MAPS, KERNEL = RNG.normal(size=(4, 2, 16)), RNG.normal(size=(5, 2, 3))


def apply(layer, kernel, *args):
    return layer.apply({"params": {"kernel": kernel, "bias": np.arange(3.0)}}, *args)


@pytest.mark.parametrize("n_weights", [2, 3, 7])
def test_spline_matrix_equals_scipys_spline(n_weights, x64):
    basis = spectral.basis(GRAPH)
    for knots, where in {"eigenvalue": np.array(basis.values), "rank": np.arange(16)}.items():
        grid = np.linspace(0, where[-1], n_weights)
        expected = CubicSpline(grid, np.eye(n_weights), bc_type="natural")(where)
        assert_allclose(nn.spline_matrix(basis, n_weights, knots=knots), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "k", "pool"), [("combinatorial", 16, False), ("random_walk", 9, True)]
)
def test_custom_gradients_equal_autodiff_in_every_input(kind, k, pool, x64):
    basis = spectral.basis(GRAPH, k, kind=kind)
    pooling = nn.hierarchy(GRAPH).poolings[0] if pool else None

    def custom(kernel, basis, maps):
        return apply(nn.SpectralConv(3, 5), kernel, basis, maps, pooling)

    def plain(kernel, basis, maps):
        gains = jnp.einsum("kt,tio->iok", nn.spline_matrix(basis, 5), kernel)
        spectra = ((maps * basis.mass) @ basis.vectors)[..., None, :] * gains
        out = spectra.sum(axis=-3) @ basis.vectors.T + np.arange(3)[:, None]
        return out @ pooling.restriction.to_scipy().toarray().T if pool else out

    def gradients(function):
        return jax.value_and_grad(lambda *args: jnp.sin(function(*args)).sum(), (0, 1, 2))

    for transform in (jax.jit, lambda f: jax.jit(jax.vmap(f, (None, None, 0)))):
        ours, expected = (transform(gradients(f))(KERNEL, basis, MAPS) for f in (custom, plain))
        assert_trees_all_close(ours, expected, rtol=0, atol=1e-10)
        assert all(abs(slope).max() > 0 for slope in jax.tree.leaves(ours[1][1])[:3])
        mapped = transform(custom)
        check_grads(lambda t, x, f=mapped: f(t, basis, x), (KERNEL, MAPS), 1, ["rev"])


def test_second_derivatives_and_the_poolings_gradient(x64):
    basis, pooling = spectral.basis(GRAPH), nn.hierarchy(GRAPH).poolings[0]

    @jax.jit
    def pooled(kernel, weights):
        changed = pooling.replace(restriction=pooling.restriction.replace(weights=weights))
        return apply(nn.SpectralConv(3, 5), kernel, basis, MAPS, changed)

    check_grads(pooled, (KERNEL, pooling.restriction.weights), 2, ["rev"])


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
@pytest.mark.parametrize(
    ("route", "n_weights"), [(spectral.basis, 5), (spectral.chebyshev, 5), (spectral.chebyshev, 1)]
)
def test_chebconv_is_a_polynomial_in_the_laplacian(route, n_weights, kind, x64):
    domain, pooling = route(GRAPH, kind=kind), nn.hierarchy(GRAPH).poolings[0]
    shifted = 2 * jgw.graph.laplacian(GRAPH, kind).toarray() / float(domain.bound) - np.eye(16)
    powers = [np.linalg.matrix_power(shifted, p) for p in range(n_weights)]
    monomials = [np.polynomial.chebyshev.cheb2poly(row) for row in np.eye(n_weights)]
    terms = np.array([sum(c * m for c, m in zip(row, powers, strict=False)) for row in monomials])
    kernel, layer = KERNEL[:n_weights], nn.ChebConv(3, n_weights)
    expected = np.einsum("tio,tmn,sin->som", kernel, terms, MAPS) + np.arange(3)[:, None]
    assert_allclose(apply(layer, kernel, domain, MAPS), expected, atol=1e-10)
    pooled = jax.jit(lambda kernel, maps: apply(layer, kernel, domain, maps, pooling))
    assert_allclose(pooled(kernel, MAPS), nn.mean_pool(pooling, expected), atol=1e-10)
    check_grads(pooled, (kernel, MAPS), 1, ["rev"])


def test_default_filters_commute_with_relabelling_and_rank_knots_do_not(x64):
    grid, order = jgw.graph.grid(4, 4), np.random.default_rng(0).permutation(16)
    one, other = (
        nn.hierarchy(g, band=0.5).domains[0] for g in (grid, jgw.graph.subgraph(grid, order))
    )

    def change(layer):
        moved = apply(layer, KERNEL, other, MAPS[..., order])
        return abs(moved - apply(layer, KERNEL, one, MAPS)[..., order]).max()

    assert change(nn.SpectralConv(3, 5)) < 1e-10
    assert change(nn.ChebConv(3, 5)) < 1e-10
    assert change(nn.SpectralConv(3, 5, knots="rank")) > 1e-2


@pytest.mark.parametrize("options", [{"steps": 2}, {"method": "kron"}])
def test_pooling_equals_its_dense_form(options):
    pooling = nn.hierarchy(jgw.graph.grid(4, 4), **options).poolings[0]
    matrix = pooling.restriction.to_scipy().toarray()
    assert_allclose(nn.mean_pool(pooling, MAPS), MAPS @ matrix.T, atol=1e-6)
    members = np.where(matrix > 0, MAPS[..., None, :], -np.inf)
    assert_allclose(nn.max_pool(pooling, MAPS), members.max(axis=-1), atol=1e-6)
    assert np.isnan(nn.max_pool(pooling, np.full(16, np.nan))).all()


def test_the_hierarchy_is_seeded_and_turns_sparse_on_a_large_graph():
    kept = [nn.hierarchy(GRAPH, seed=seed).poolings[0].kept.tolist() for seed in (0, 0, 1)]
    assert kept[0] == kept[1] != kept[2]
    assert repr(nn.hierarchy(jgw.graph.grid(46, 46))).endswith("; Chebyshev, Basis)")


@pytest.mark.parametrize("name", AWKWARD)
def test_a_network_runs_on_awkward_graphs(name):
    graph, network = AWKWARD[name](), nn.GraphCNN("C2 P T2 M F", 3, n_weights=3)
    maps = np.random.default_rng(0).normal(size=(1, graph.n_vertices))
    scores, _ = jax.jit(network.init_with_output)(KEY, nn.hierarchy(graph), maps)
    assert scores.shape == (3,) and np.isfinite(scores).all() and scores.any()


@pytest.mark.parametrize("route", [spectral.basis, spectral.chebyshev])
def test_layers_mix_with_other_modules_and_keep_shape_and_dtype(route, x64):
    class Mixed(linen.Module):
        @linen.compact
        def __call__(self, domain, maps):
            return linen.Dense(2)(linen.LayerNorm()(nn.ChebConv(3, 2)(domain, maps)))

    for batch in [(), (0,), (2, 1)]:
        maps = np.ones((*batch, 2, 16), np.float32)
        out, _ = jax.eval_shape(Mixed().init_with_output, KEY, route(GRAPH), maps)
        assert out.shape == (*batch, 3, 2) and out.dtype == np.float32


def test_architectures():
    levels = nn.hierarchy(GRAPH)
    params = jax.eval_shape(nn.GraphCNN.paper(n_classes=10).init, KEY, levels, MAPS[:, :1])
    kernels = [layer["kernel"].shape for layer in params["params"].values()]
    assert kernels == [(50 * levels.sizes[2], 10), (60, 1, 20), (60, 20, 50)]
    for layers, n_levels in {"F": 0, "T2 R T2 F": 1, "T2 P R F": 1, "P M C2 F": 3}.items():
        assert nn.GraphCNN(layers).n_levels == n_levels


def test_dropout_is_unbiased_and_follows_each_signals_key():
    network, levels = nn.GraphCNN("D F", 1, dropout=0.5), nn.hierarchy(GRAPH)
    params = {"params": {"Dense_0": {"kernel": np.ones((16, 1)), "bias": np.zeros(1)}}}
    maps, keys = np.ones((400, 1, 16)), jax.random.split(KEY, 400)
    dropped = network.apply(params, levels, maps, keys)
    assert abs(dropped.mean() - 16) < 0.6 and abs(dropped.std() - 4) < 0.6
    assert_allclose(network.apply(params, levels, maps[7], keys[7]), dropped[7])
    assert_allclose(network.apply(params, levels, maps), 16)


def test_errors_name_the_remedy():
    levels, sparse = nn.hierarchy(GRAPH), spectral.chebyshev(GRAPH)
    for module, args, message in [
        (nn.SpectralConv(2), (sparse, MAPS), "ChebConv"),
        (nn.SpectralConv(2, knots="even"), (levels.domains[0], MAPS), "knots"),
        (nn.ChebConv(2), (GRAPH, MAPS), "jgw.spectral.chebyshev"),
        (nn.ChebConv(2), (sparse, MAPS[0].T), "transpose"),
        (nn.ChebConv(2), (sparse, MAPS[0, 0]), "single map"),
        (nn.ChebConv(2), (sparse, MAPS, levels.poolings[1]), "one level"),
        (nn.GraphCNN("F8 C2 F", 2), (levels, MAPS), "final F"),
        (nn.GraphCNN("P P P F", 2), (levels, MAPS), "n_levels=3"),
        (nn.GraphCNN("F"), (levels, MAPS), "n_classes"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            module.init(KEY, *args)
    for option in [{"beta": 5}, {"band": 0}, {"steps": 0}, {"method": "graclus"}]:
        with pytest.raises(ValueError, match=next(iter(option))):
            nn.hierarchy(GRAPH, **option)


def test_plots_draw_each_level_and_each_map():
    levels = nn.hierarchy(GRAPH)
    panels = jgw.plot.pooling(GRAPH, levels)
    assert tuple(len(panel.collections[0].get_offsets()) for panel in panels) == levels.sizes
    pooled = nn.mean_pool(levels.poolings[0], MAPS[0])
    panels = jgw.plot.feature_maps(GRAPH, pooled, hierarchy=levels)
    assert_allclose([panel.collections[0].get_array() for panel in panels], pooled)


@pytest.mark.parametrize("method", ["amg", "kron"])
def test_the_gradients_of_both_poolings_are_the_dense_ones(method, x64):
    pooling = nn.hierarchy(random_graph(2, 40), 1, method=method, steps=2).poolings[0]
    matrix, x = pooling.restriction.to_scipy().toarray(), np.random.default_rng(0).normal(size=40)
    assert_allclose(jax.jacrev(nn.mean_pool, 1)(pooling, x), matrix, atol=1e-12)
    winners = np.eye(40)[np.where(matrix > 0, x, -np.inf).argmax(axis=1)]
    for jacobian in jax.jacrev, jax.jacfwd:
        assert_allclose(jacobian(nn.max_pool, 1)(pooling, x), winners)
    tied = jax.jacrev(nn.max_pool, 1)(pooling, np.zeros(40))
    assert_allclose((tied * (matrix > 0)).sum(axis=1), 1)
    assert np.isnan(jax.jvp(lambda x: nn.max_pool(pooling, x), (np.nan * x,), (x,))[0]).all()
