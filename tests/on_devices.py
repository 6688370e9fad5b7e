"""One process of ``test_parallel.py``: ``python -m tests.on_devices ADDRESS N_PROCESSES INDEX``."""

import re
import sys

import chex
import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import NamedSharding, PartitionSpec

import jgw
from jgw import parallel
from jgw import wavelets as wv


def check(on_mesh, on_one):
    chex.assert_trees_all_close(process_allgather(on_mesh, tiled=True), on_one, atol=1e-6)


def main(address, n_processes, index):
    jax.config.update("jax_enable_x64", True)
    if n_processes > 1:
        jax.distributed.initialize(address, n_processes, index, coordinator_bind_address=address)
    mesh = parallel.mesh()
    assert mesh.size > 1
    graph, x = jgw.graph.grid(4, 5), np.random.default_rng(0).normal(size=(600, 20)).cumsum(1)
    sharded = jax.device_put(x, NamedSharding(mesh, PartitionSpec("batch")))

    problem = wv.prepare(graph, x[:50])
    w = wv.train(problem, max_iter=5, steps=100)
    check(wv.weights(wv.train(problem, max_iter=5, steps=100, mesh=mesh)), wv.weights(w))

    for function in (wv.analysis, wv.synthesis, wv.compress):
        split = parallel.shard(function, mesh)
        check(split(w, sharded), function(w, x))
        program = split.lower(w, sharded).compile().as_text()
        assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", program)
    by_hand = jax.shard_map(
        wv.analysis,
        mesh=mesh,
        in_specs=(PartitionSpec(), sharded.sharding.spec),
        out_specs=sharded.sharding.spec,
    )
    check(jax.jit(by_hand)(w, sharded), wv.analysis(w, x))

    made = jax.make_mesh((mesh.size,), ("data",))
    placed = jax.device_put(x, NamedSharding(made, PartitionSpec("data")))
    for given in (x, placed):
        check(parallel.shard(wv.analysis, made)(w, given), wv.analysis(w, x))
    check(wv.train(problem, max_iter=5, steps=100, mesh=made).weights, w.weights)

    for layers in ("T2 P D F", "B T2 P D F"):  # the statistics are those of the whole batch
        network = jgw.nn.GraphCNN(layers, n_weights=2)
        maps = np.eye(8) * np.arange(1, 9)
        task = jgw.nn.prepare(jgw.graph.cycle(8), maps, [0, 1] * 4, network=network, epochs=3)
        for each in (mesh, made):
            check(jgw.nn.train(task, mesh=each).params, jgw.nn.train(task).params)

    gappy = np.where(x % 1 < 0.1, np.nan, x)[:100]
    m = jgw.series.fit(graph, gappy, correction=False)
    check(jgw.series.fill(m, gappy, window=32, mesh=made), jgw.series.fill(m, gappy, window=32))

    def losses(problem, ridge):
        return wv.train(problem, ridge=ridge, max_iter=5).report.loss

    ridges = np.array([1.0, 3, 10, 30])
    check(
        parallel.sweep(losses, made)(problem, ridges),
        np.array([losses(problem, r) for r in ridges]),
    )


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
