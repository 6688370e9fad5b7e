"""What every traced function promises."""

import importlib
import pkgutil

import chex
import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from jax.test_util import check_grads

import jgw
from tests import contracts
from tests.compiling import compilations

pytestmark = pytest.mark.tiny

CASES = {
    f"{module.name}.{name}": case
    for module in pkgutil.iter_modules(contracts.__path__)
    for name, case in importlib.import_module(f"tests.contracts.{module.name}").CASES.items()
}


def nudged(tree):
    return jax.tree.map(lambda a: a * 1.01 if jax.numpy.result_type(a).kind == "f" else a, tree)


@pytest.mark.parametrize("name", CASES)
def test_contract(name, x64):
    function, model, array = CASES[name]()
    array = jax.numpy.asarray(array)
    close = {"rtol": 1e-6, "atol": 1e-8}
    jitted = jax.jit(function)

    others = nudged(model), nudged(array)
    with jax.numpy_rank_promotion("raise"):
        eager = function(model, array)
        with compilations() as compiled:
            function(*others)
    assert not compiled, "new values must not compile anew"
    chex.assert_tree_all_finite(eager)
    chex.assert_trees_all_close(jitted(model, array), eager, **close)

    batch = jax.numpy.stack([array, 0.9 * array, 0.7 * array])
    looped = jax.tree.map(lambda *parts: np.stack(parts), *[jitted(model, a) for a in batch])
    chex.assert_trees_all_close(
        jax.jit(jax.vmap(function, (None, 0)))(model, batch), looped, **close
    )

    check_grads(
        lambda a: jitted(model, jax.numpy.asarray(a)), (array,), 1, ["rev"], 1e-4, 1e-4, 1e-6
    )
    out, pull_back = jax.vjp(lambda a: jitted(model, a), 0 * array)
    chex.assert_tree_all_finite(pull_back(jax.tree.map(jax.numpy.ones_like, out)))


@pytest.mark.parametrize("name", CASES)
def test_lowers_for_accelerators_at_full_precision(name):
    function, model, array = CASES[name]()
    traced = jax.jit(function).trace(model, jax.numpy.asarray(array))
    for platform in ("cpu", "cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "callback" not in text
        products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
        assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("name", CASES)
def test_works_inside_a_users_shard_map(name):
    function, model, array = CASES[name]()
    mesh, rows = jgw.parallel.mesh(jax.devices()[:1]), PartitionSpec("batch")
    split = jax.shard_map(
        lambda model, batch: function(model, batch[0])[None],
        mesh=mesh,
        in_specs=(PartitionSpec(), rows),
        out_specs=rows,
    )
    lowered = jax.jit(split).lower(model, jax.numpy.asarray(array)[None])
    assert lowered.out_info.shape[1:] == jax.eval_shape(function, model, array).shape


RING, SIGNALS = jgw.graph.cycle(8), np.eye(8)
TRAINING = {
    "wavelets": lambda: (jgw.wavelets.prepare(RING, SIGNALS), {"steps": 100}),
    "series": lambda: (jgw.series.prepare(RING, SIGNALS), {}),
    "nn": lambda: (
        jgw.nn.prepare(RING, SIGNALS, [0, 1] * 4, network=jgw.nn.GraphCNN("C2 P F")),
        {},
    ),
    "embedding": lambda: (jgw.embedding.prepare(RING, [0, 1] * 4, method="note"), {}),
    "basins": lambda: (jgw.basins.prepare(SIGNALS), {"bandwidth": 1.0}),
}


@pytest.mark.parametrize("method", TRAINING)
def test_training_lowers_for_accelerators(method):
    problem, options = TRAINING[method]()
    traced = jax.jit(lambda problem: getattr(jgw, method).train(problem, **options)).trace(problem)
    for platform in ("cuda", "tpu"):
        assert "callback" not in traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("wavelets", "ridge"),
        ("series", "learning_rate"),
        ("nn", "learning_rate"),
        ("embedding", "penalty"),
        ("basins", "nu"),
    ],
)
def test_training_sweeps_inside_a_users_shard_map(method, option):
    (problem, options), rows = TRAINING[method](), PartitionSpec("batch")

    def loss(problem, values):
        return (
            getattr(jgw, method).train(problem, **options, **{option: values[0]}).report.loss[None]
        )

    mesh = jgw.parallel.mesh(jax.devices()[:1])
    split = jax.shard_map(loss, mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows)
    assert jax.jit(split).lower(problem, np.ones(1)).out_info.shape[0] == 1
