"""Derivatives in the edge weights, against dense matrix functions and finite differences."""

from functools import partial
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import jgw
from jgw import spectral
from jgw._core import platforms
from jgw.spectral import with_edge_weights
from tests.compiling import compilations
from tests.graphs import AWKWARD, path, random_graph

pytestmark = pytest.mark.tiny

KINDS = ["combinatorial", "normalized", "random_walk"]
GRAPH = random_graph(3, 12)
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 3, 12))
W, DIRECTION = RNG.uniform(0.5, 2, GRAPH.n_edges), RNG.normal(size=GRAPH.n_edges)
AT_ZERO = (GRAPH.edges == 0).any(axis=1)  # the edges of vertex 0


def reweighted(weights):
    return jgw.graph.from_edges(GRAPH.edges, weights, 12)


def laplacian(weights, kind="combinatorial"):
    """Dense, and for weights of either sign."""
    w = np.zeros((12, 12))
    w[*GRAPH.edges.T] = w[*GRAPH.edges.T[::-1]] = weights
    d = w.sum(axis=1)
    left, right = {"combinatorial": (0, 0), "normalized": (0.5, 0.5), "random_walk": (1, 0)}[kind]
    return (np.diag(d) - w) / d[:, None] ** left / d**right


def differences(function, weights, step=1e-6):
    steps = step * np.eye(len(weights))
    return np.array([function(weights + s) - function(weights - s) for s in steps]) / (2 * step)


def diffused(weights, time, kind="combinatorial"):
    return (Y * (X @ scipy.linalg.expm(-time * laplacian(weights, kind)).T)).sum()


def score(out):
    # A copy, as JAX remembers the dtype that a NumPy array had when it was closed over under x64.
    return (Y.copy() * out).sum()


def heated(weights, domain, time):
    return score(spectral.filter(with_edge_weights(domain, weights), X, spectral.heat(time)))


heat_gradient = jax.jit(jax.value_and_grad(heated))


def assert_near(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_the_domain_of_the_reweighted_graph(kind, x64):
    domain = spectral.chebyshev(GRAPH, kind=kind)
    for weights in W, W * 1e-30, W * ~AT_ZERO, W * (W > 1.5), 0 * W:
        found = with_edge_weights(domain, weights)
        expected = spectral.chebyshev(reweighted(weights), kind=kind)
        assert abs(found.matrix.to_scipy() - expected.matrix.to_scipy()).max() < 1e-13
        assert_allclose(found.mass, expected.mass, rtol=1e-13)
        assert_allclose(found.bound, expected.bound, rtol=1e-13)
        again = with_edge_weights(found, GRAPH.edge_weights)
        chex.assert_trees_all_close(again, domain, atol=1e-13)


def test_the_bound_holds_as_the_weights_move():
    rng, domain = np.random.default_rng(0), spectral.chebyshev(GRAPH)
    for spread in np.linspace(0, 12, 200):
        weights = np.exp(spread * rng.uniform(-3, 3, len(W))) * (rng.random(len(W)) < rng.random())
        top = np.linalg.eigvalsh(laplacian(weights))[-1]
        bound = float(with_edge_weights(domain, weights).bound)
        assert top * (1 - 1e-6) <= bound <= (1.2 * top or 2)


@pytest.mark.parametrize("name", ["no edges", "one vertex", "star"])
def test_awkward_graphs(name):
    graph = AWKWARD[name]()
    domain = spectral.chebyshev(graph)
    chex.assert_trees_all_close(
        with_edge_weights(domain, np.ones(graph.n_edges)), domain, rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize(("kind", "order"), [*zip(KINDS, [None] * 3, strict=True), (KINDS[0], 25)])
def test_gradients_equal_those_of_the_matrix_exponential(kind, order, x64):
    domain = spectral.chebyshev(GRAPH, order, kind=kind)
    for weights in W, W * (np.arange(len(W)) != 3):
        value, gradient = heat_gradient(weights, domain, 0.7)
        assert_allclose(value, diffused(weights, 0.7, kind), atol=1e-10)
        assert_near(gradient, differences(partial(diffused, time=0.7, kind=kind), weights), 1e-7)


@pytest.mark.parametrize(
    ("weights", "time"),
    [
        (np.where(W > 1.7, 300, W), 1.0),
        (0 * W, 1.0),
        (W * ~AT_ZERO, 1.0),
        (np.where(AT_ZERO, 1e-12, W), 1.0),
        (W * 1e-5, 1.0),
        (W * 1e-12, 1.0),
    ],
    ids=["sharp", "all zero", "isolated", "nearly isolated", "flat", "flat to rounding"],
)
@pytest.mark.parametrize("unit", [1, 1e-15, 1e25])
def test_gradients_in_single_precision(weights, time, unit):
    unit = unit if weights.any() else 1
    gradient = heat_gradient(weights * unit, spectral.chebyshev(GRAPH), time / unit)[1]
    assert_near(
        unit * np.float64(gradient), differences(partial(diffused, time=time), weights), 1e-3
    )


@pytest.mark.parametrize("kind", KINDS[1:])
def test_the_edges_of_an_isolated_vertex_have_no_normalized_gradient(kind, x64):
    domain = spectral.chebyshev(GRAPH, kind=kind)
    gradient = heat_gradient(W * ~AT_ZERO, domain, 0.7)[1]
    expected = differences(lambda w: heat_gradient(w * ~AT_ZERO, domain, 0.7)[0], W)
    assert_near(gradient, expected, 1e-7)
    assert not heat_gradient(0 * W, domain, 0.7)[1].any()


def synthesized(domain):
    def bank(values):
        return jnp.stack([jnp.exp(-0.3 * values), 1 + values / domain.bound])

    return spectral.synthesis(domain, np.stack([X, Y], axis=1), bank)


def convolved(domain):
    kernel = np.random.default_rng(0).normal(size=(5, 3, 3))
    return jgw.nn.ChebConv(3, 5, use_bias=False).apply({"params": {"kernel": kernel}}, domain, X)


def filtered(response):
    return partial(spectral.filter, signal=X, response=response)


USES = {
    "synthesis": (None, jax.grad, synthesized),
    "synthesis of a low order": (3, jax.grad, synthesized),
    "ChebConv": (None, jax.grad, convolved),
    "gains at the nodes": (None, jax.grad, filtered(lambda v: jnp.exp(-v / v[-1]))),
    "waves, in forward mode": (25, jax.jacfwd, filtered(lambda v: jnp.cos(jnp.sqrt(v)))),
}


@pytest.mark.parametrize("name", USES)
def test_derivatives_match_finite_differences(name, x64):
    order, mode, use = USES[name]
    domain = spectral.chebyshev(GRAPH, order)

    def loss(weights):
        return (score(use(with_edge_weights(domain, weights))),) * 2

    both = jax.jit(mode(loss, has_aux=True))
    assert_near(both(W)[0], differences(lambda w: both(w)[1], W), 1e-6)


def test_a_tight_frame_follows_the_bound():
    def exact(weights):
        basis = spectral.basis(reweighted(weights))
        return float((Y * spectral.analysis(basis, X[0], spectral.tight_frame(basis, 3))).sum())

    def loss(weights):
        moved = with_edge_weights(domain, weights)
        return score(spectral.analysis(moved, X[0], spectral.tight_frame(moved, 3)))

    with jax.enable_x64():
        expected = differences(exact, W)
    domain = spectral.chebyshev(GRAPH)
    assert_near(jax.jit(jax.grad(loss))(W), expected, 2e-3)


def test_second_derivatives(x64):
    domain, point = spectral.chebyshev(GRAPH), np.append(W, 0.7)
    direction = np.append(DIRECTION, 1)
    gradient = jax.grad(lambda p: heated(p[:-1], domain, p[-1]))
    ahead, behind = (
        differences(lambda p: diffused(p[:-1], p[-1]), point + step * direction, 1e-4)
        for step in (1e-4, -1e-4)
    )
    second = jax.jit(jax.grad(lambda p: gradient(p) @ direction))
    assert_near(second(point), (ahead - behind) / 2e-4, 1e-5)


@pytest.mark.parametrize("platform", ["cpu", "accelerator"])
def test_gradients_add_up_over_blocks_of_signals(platform, x64):
    def loss(weights):
        moved = with_edge_weights(domain, weights)
        return (np.tile(Y, (43, 1)) * spectral.filter(moved, many, spectral.heat(0.7))).sum()

    domain, many = spectral.chebyshev(GRAPH, kind="normalized"), np.tile(X, (43, 1))
    with platforms.assume(platform):
        found = jax.jit(jax.grad(loss))(W)
    assert_allclose(found, 43 * heat_gradient(W, domain, 0.7)[1], atol=1e-10)


def test_a_gradient_does_not_store_the_terms():
    def loss(weights, domain, x):
        return spectral.filter(with_edge_weights(domain, weights), x, spectral.heat(1))[0, 0]

    domain = spectral.chebyshev(jgw.graph.cycle(2000), 300, kind="normalized")
    x = np.ones((16, 2000), np.float32)
    program = jax.jit(jax.grad(loss)).lower(np.ones(2000), domain, x).compile()
    assert program.memory_analysis().temp_size_in_bytes < 40 * x.nbytes


def test_a_sweep_equals_calls_and_bad_weights_give_nan(x64):
    domain, spoil = spectral.chebyshev(GRAPH), np.arange(len(W)) == 2
    sweep = np.stack([W, 9 * W, *(np.where(spoil, bad, W) for bad in (-1e-9, np.nan, np.inf))])
    values, gradients = jax.jit(jax.vmap(heat_gradient, (0, None, None)))(sweep, domain, 0.7)
    other = with_edge_weights(domain, W)
    heat_gradient(W, domain, 0.7)
    with compilations() as compiled:
        expected = heat_gradient(9 * W, other, 0.7)
    assert not compiled
    assert_allclose(gradients[1], expected[1], atol=1e-12)
    assert np.isnan(values[2:]).all() and np.isnan(gradients[2:]).all()


def test_errors_name_the_remedy():
    domain = spectral.chebyshev(path(3))
    for given, weights, message in [
        (spectral.basis(path(3)), [1, 1], r"Basis.*jgw\.spectral\.chebyshev"),
        (path(3), [1, 1], r"jgw\.spectral\.chebyshev"),
        (jax.tree.map(lambda leaf: leaf[None], domain), [1, 1], "sweep"),
        (domain, [1, 1, 1], r"must be \(2,\)"),
        (domain, [[1, 1]], "vmap"),
        (domain, [1, -1], r"weights\[1\] is -1"),
        (domain, jnp.array([np.inf, 1]), r"weights\[0\] is inf"),
        (domain, np.ma.masked_equal([1, 9], 9), r"weights\[1\] is nan"),
        (domain, [1e-50, 0], "rescale"),
        (domain, [1j, 1], "complex"),
        (domain, pd.Series([1, 2], index=["b", "a"]), "order of graph.edges"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            with_edge_weights(given, weights)
    assert_allclose(with_edge_weights(domain, [1, 1 + 1e-9]).bound, domain.bound, rtol=1e-6)


def test_a_file_keeps_the_edges_that_are_turned_off(tmp_path):
    domain = spectral.chebyshev(GRAPH)
    off = with_edge_weights(domain, W * ~AT_ZERO)
    sweep = jax.tree.map(lambda *parts: jnp.stack(parts), domain, off)
    jgw.save(tmp_path / "domains.npz", [off, sweep])
    chex.assert_trees_all_equal(jgw.load(tmp_path / "domains.npz"), [off, sweep])


def test_a_domain_of_version_1_takes_weights():
    saved = jgw.load(Path(__file__).with_name("saved") / "spectral_v1.npz")
    (domain,) = (each for each in saved if isinstance(each, spectral.Chebyshev))
    found = spectral.filter(with_edge_weights(domain, [1, 3]), [0, 1, 0], lambda v: v)
    assert_allclose(found, [-1, 4, -3], atol=1e-5)
