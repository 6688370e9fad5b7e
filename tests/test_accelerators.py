"""The routes that GPUs and TPUs take, forced on whatever device this is, against the CPU's."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jgw
from jgw import basins, nn, spectral
from jgw import wavelets as wv
from jgw._core import blocks, platforms
from jgw._core.selection import largest
from jgw.wavelets.transform import dense
from tests.graphs import AWKWARD, random_graph
from tests.test_lifting import random_wavelets

pytestmark = pytest.mark.tiny

RNG = np.random.default_rng(0)


def on_both(function, *args):
    results = []
    for platform in ("cpu", "accelerator"):
        with platforms.assume(platform):
            results.append(jax.jit(function)(*args))
    return results


def value_and_gradients(function):
    def wrapped(*args):
        value, pull_back = jax.vjp(function, *args)
        return value, pull_back(jnp.cos(jnp.arange(value.size)).reshape(value.shape))

    return wrapped


@pytest.fixture
def mixed(monkeypatch):
    """Leaves a small graph some levels that are not dense."""
    monkeypatch.setattr(dense, "MAX_REGIONS", 11)
    jax.clear_caches()
    yield
    jax.clear_caches()


def test_accelerators_get_sorted_segment_sums_and_no_loop(mixed):
    w = random_wavelets(1)[0]
    n_sparse = sum(size > dense.MAX_REGIONS for size in w.sizes)
    assert 1 < n_sparse < w.n_levels - 3
    for function in (wv.analysis, wv.synthesis):
        traced = jax.jit(function).trace(w, np.ones((3, w.n_vertices)))
        texts = [traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu")]
        with platforms.assume("accelerator"):
            texts.append(jax.jit(function).lower(w, np.ones((3, w.n_vertices))).as_text())
        for text in texts:
            scatters = [line for line in text.splitlines() if '"stablehlo.scatter"' in line]
            assert "stablehlo.while" not in text and len(scatters) == 3 * (n_sparse + 1)
            assert all("indices_are_sorted = true" in line for line in scatters)
        assert "stablehlo.while" in traced.lower(lowering_platforms=("cpu",)).as_text()


def test_training_takes_the_route_of_the_platform_that_it_is_lowered_for():
    problem = wv.prepare(jgw.graph.cycle(8), np.eye(8))
    traced = jax.jit(partial(wv.train, steps=100)).trace(problem)
    for name, expected in ("cpu", False), ("cuda", True):
        text = traced.lower(lowering_platforms=(name,)).as_text()
        assert ("_analyze_by_levels" in text) == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_reference_route_is_the_dense_transform(seed, mixed, x64):
    w, _, (matrix, approximations) = random_wavelets(seed)
    identity, a = np.eye(w.n_vertices), approximations[2]
    with platforms.assume("accelerator"):
        assert_allclose(wv.analysis(w, identity), matrix.T, atol=1e-12)
        assert_allclose(wv.synthesis(w, matrix.T), identity, atol=1e-12)
        assert_allclose(
            wv.scaling_function(w, 3, np.arange(len(a))) @ a.T, np.eye(len(a)), atol=1e-11
        )


@pytest.mark.parametrize("name", ["one vertex", "two vertices", "no edges", "star"])
def test_the_reference_route_on_awkward_graphs(name):
    graph = AWKWARD[name]()
    x = RNG.normal(size=(3, graph.n_vertices))
    with platforms.assume("accelerator"):
        w = wv.fit(graph, x, max_iter=3)
        coeffs = wv.analysis(w, x)
        assert_allclose(wv.synthesis(w, coeffs), x, atol=1e-5)
    assert_allclose(wv.analysis(w, x), coeffs, atol=1e-5)


@pytest.mark.parametrize("function", [wv.analysis, wv.synthesis])
def test_gradients_in_the_signal_and_in_the_weights(function, mixed, x64):
    w = random_wavelets(1)[0]
    x = RNG.normal(size=(2, w.n_vertices))
    chex.assert_trees_all_close(*on_both(value_and_gradients(partial(function, w)), x), atol=1e-11)
    of_weights = value_and_gradients(lambda new, x: function(w.reweighted(new), x))
    chex.assert_trees_all_close(*on_both(of_weights, w.weights, x), atol=1e-11)

    def of_the_field(w):
        return jax.grad(lambda w: jnp.sin(function(w, x)).sum(), allow_int=True)(w).weights

    cpu, accelerator = on_both(of_the_field, w)
    chex.assert_trees_all_close(cpu, accelerator, atol=1e-11)
    assert abs(cpu.predict).max() > 0.1 and abs(cpu.update).max() > 0.1


@pytest.mark.parametrize(("method", "steps"), [("paper", 0), ("adaptive", 100)])
def test_training(method, steps, x64):
    problem = wv.prepare(random_graph(1, 20), RNG.normal(size=(300, 20)).cumsum(1), method=method)
    cpu, accelerator = on_both(partial(wv.train, max_iter=6, steps=steps), problem)
    assert abs(cpu.weights.predict).max() > 0.05 and cpu.report.iterations.max() == 6
    assert not steps or cpu.report.joint_loss[1] < cpu.report.joint_loss[0]
    chex.assert_trees_all_close(cpu, accelerator, atol=1e-7)


@pytest.mark.parametrize("k", [1, 7, 40])
def test_the_largest_scores_with_ties(k):
    scores = RNG.integers(0, 9, (5, 40)).astype(np.float32) / 7
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    for found in on_both(largest, scores, k):
        np.testing.assert_array_equal(found, rank < k)


def test_rounding_does_not_decide_a_tie_between_approximations(x64):
    function, build = blocked_cases()["compress"]
    x = np.random.default_rng(5).normal(size=(80_000, 12))  # of which three meet such a tie
    chex.assert_trees_all_close(*on_both(function, build(), x), atol=1e-9)


def blocked_cases():
    """Each function that works in blocks, with a model of 12 vertices or features."""
    graph, x = random_graph(0, 12), np.random.default_rng(0).normal(size=(20, 12))
    w, support = partial(wv.fit, graph, x, max_iter=3), partial(basins.fit, x, bandwidth=3.0)
    network = nn.GraphCNN("C2 P F", n_weights=3)
    return {
        "analysis": (wv.analysis, w),
        "compress": (wv.compress, w),
        "denoise": (wv.denoise, w),
        "inpaint": (partial(wv.inpaint, missing=np.arange(12) % 3 == 0), w),
        "filter": (
            lambda d, x: spectral.filter(d, x, spectral.heat(0.3)),
            partial(spectral.chebyshev, graph),
        ),
        "logits": (nn.logits, partial(nn.fit, graph, x, [0, 1] * 10, network=network, epochs=1)),
        "novelty": (basins.novelty, support),
        "flow": (lambda m, x: basins.denoise(m, 2 * x, max_steps=8).pattern, support),
        "tangent": (basins.denoise_tangent, support),
    }


@pytest.mark.parametrize("name", blocked_cases())
def test_blocks_give_the_cpus_result_in_bounded_memory(name, x64, monkeypatch):
    function, build = blocked_cases()[name]
    model, x = build(), RNG.normal(size=(12_001, 12))
    monkeypatch.setattr(blocks, "ACCELERATOR_ENTRIES", 2**16)  # so that x needs several blocks
    chex.assert_trees_all_close(*on_both(function, model, x), atol=1e-9)
    gradient = value_and_gradients(partial(function, model))
    chex.assert_trees_all_close(*on_both(gradient, x[:1501]), atol=1e-8)

    def temporaries(n_rows):
        with platforms.assume("accelerator"):
            lowered = jax.jit(function).lower(model, jax.ShapeDtypeStruct((n_rows, 12), x.dtype))
        return lowered.compile().memory_analysis().temp_size_in_bytes

    # Whole copies of the input may remain, but nothing wider grows with it.
    assert temporaries(2**18) < 4 * 2**18 * x[0].nbytes
