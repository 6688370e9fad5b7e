"""Training level by level, from the finest, with L-BFGS (Rustamov and Guibas 2013, §3 and §4.3).

Each level minimises ``Σ sqrt(smoothing + d²) + ridge · |P|²`` over its details d, with the update
tied to P. Levels of similar cost share one padded shape, and so one compilation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jgw import lbfgs, parallel, sparse
from jgw.wavelets.model import Links, Report, Wavelets, Weights, place_weights

__all__ = ["Advance", "Objective", "train_levels"]

# Padding the levels that are left to a finer one's shape may waste this many array entries an
# iteration, which costs about as much as compiling another shape.
_PADDING_BUDGET = 2**23
_TOL = 1e-4

Advance = Callable[[Any, int], None]  # hears of each partial result, and how much was done


class Objective(NamedTuple):
    ridge: Any
    smoothing: Any
    max_iter: Any


class _Level(NamedTuple):
    """Where one level lies in the model's arrays."""

    index: Any
    n_coarse: Any
    n_fine: Any
    first_link: Any
    n_links: Any
    first_chunk: Any
    n_haar_chunks: Any
    n_chunks: Any


def train_levels(
    w: Wavelets,
    signals: jax.Array,
    worth: jax.Array,
    objective: Objective,
    mesh: Mesh | None,
    advance: Advance,
) -> Wavelets:
    """Train on ``signals``, each weighted by its ``worth``. ``w.transposed`` is left as it is."""
    blocks = _blocks(w, signals, worth, 1 if mesh is None else mesh.size)
    for group in _groups(w, len(signals)):
        levels = _Level(*np.array(group, np.int32).T)
        shape = tuple(int(a.max()) for a in (levels.n_fine, levels.n_links, levels.n_chunks))
        table, report, blocks = _train_group(w, blocks, levels, objective, shape, mesh)
        w = w.replace(shears=w.shears.replace(weights=table), report=report)
        advance(w, len(group))
    return w


def _groups(w: Wavelets, n_signals: int) -> list[list[_Level]]:
    groups: list[list[_Level]] = []
    waste = np.inf
    for i in reversed(range(w.n_levels - 1)):
        first, _, lift, _, last = w.chunk_starts[4 * (w.n_levels - 2 - i) :][:5]
        start, stop = w.link_starts[i : i + 2]
        slots, links = w.sizes[i : i + 2], (start, stop - start)
        level = _Level._make([i, *slots, *links, first, lift - first, last - first])
        if groups:
            top = groups[-1][0]
            padding = (top.n_fine - level.n_fine) * n_signals + 10 * (top.n_links - level.n_links)
            waste = padding * min(i + 1, 8)
        if waste > _PADDING_BUDGET:
            groups.append([])
        groups[-1].append(level)
    return groups


@partial(jax.jit, static_argnames="n_devices")
def _blocks(w: Wavelets, signals: jax.Array, worth: jax.Array, n_devices: int) -> tuple:
    """Integrals ``(n_blocks, n_vertices, size)`` and worths ``(n_blocks, size)``, zero-padded."""
    n_blocks = n_devices * -(-len(signals) // (256 * n_devices))
    size = 8 * -(-len(signals) // (8 * n_blocks))
    padding = (0, n_blocks * size - len(signals))
    integrals = jnp.pad(signals[:, w.vertex] * w.volume[None], (padding, (0, 0)))
    return integrals.reshape(n_blocks, size, -1).mT, jnp.pad(worth, padding).reshape(n_blocks, size)


@partial(jax.jit, static_argnames=("shape", "mesh"))
def _train_group(
    w: Wavelets,
    blocks: tuple,
    levels: _Level,
    objective: Objective,
    shape: tuple,
    mesh: Mesh | None,
) -> tuple[jax.Array, Report, tuple]:
    n_slots, n_links, n_chunks = shape
    worth = blocks[1]

    def train(carry: tuple, level: _Level) -> tuple[tuple, tuple]:
        table, x = carry
        shears, links = _window(w, level, n_links, n_chunks)
        slot = jnp.arange(n_slots)
        is_detail = (slot >= level.n_coarse) & (slot < level.n_fine)
        x = parallel.shard(_advance, mesh)(shears, 0, level.n_haar_chunks, x)

        # Details are measured in the signal's units by the paper, else against Haar's mean.
        gain = is_detail / w.region_volume[:n_slots]
        n_terms = is_detail.sum() * worth.sum()
        haar = abs(x) * gain[None, :, None]
        if w.method != "paper":
            gain /= jnp.maximum((haar * worth[:, None]).sum() / n_terms, 1e-7)

        def lifted(p: jax.Array) -> sparse.Shears:
            return place_weights(shears, links, Weights(p, p))

        def loss(p: jax.Array) -> jax.Array:
            terms = (level.n_haar_chunks, level.n_chunks, gain, objective.smoothing)
            total = parallel.total(_soft_l1, mesh)(lifted(p), *terms, (x, worth))
            total += objective.ridge * (p**2).sum()
            return total / n_terms + jnp.sqrt(objective.smoothing)

        best = lbfgs.minimize(loss, jnp.zeros(n_links, x.dtype), objective.max_iter, _TOL)
        shears = lifted(best.params)
        x = parallel.shard(_advance, mesh)(shears, level.n_haar_chunks, level.n_chunks, x)
        table = table.at[level.first_chunk + jnp.arange(n_chunks)].set(shears.weights, mode="drop")
        return (table, x), (best.loss, best.iterations, best.converged)

    (table, x), results = jax.lax.scan(train, (w.shears.weights, blocks[0][:, :n_slots]), levels)
    by_level = [old.at[levels.index].set(new) for old, new in zip(w.report, results, strict=False)]
    return table, Report._make([*by_level, w.report.joint_loss]), (x, worth)


def _window(w: Wavelets, level: _Level, n_links: int, n_chunks: int) -> tuple[sparse.Shears, Links]:
    """The level's own chunks and links, padded. The padding links point out of range."""
    chunks, index = level.first_chunk + jnp.arange(n_chunks), jnp.arange(n_links)
    shears = jax.tree.map(lambda a: a.at[chunks].get(mode="clip"), w.shears)
    links = jax.tree.map(lambda a: a.at[level.first_link + index].get(mode="clip"), w.links)
    own, offset = index < level.n_links, level.first_chunk * shears.weights[0].size
    return shears, links._replace(
        anchor=jnp.where(own, links.anchor - level.first_link, index),
        predict_at=jnp.where(own, links.predict_at - offset, shears.weights.size),
        update_at=jnp.where(own, links.update_at - offset, shears.weights.size),
    )


def _advance(shears: sparse.Shears, start: Any, stop: Any, x: jax.Array) -> jax.Array:
    return jax.lax.map(lambda block: sparse.shear_span(shears, block, start, stop), x)


def _soft_l1(
    shears: sparse.Shears, start: Any, stop: Any, gain: Any, smoothing: Any, blocks: tuple
) -> Any:
    def of_block(block: tuple) -> jax.Array:
        x, worth = block
        details = gain[:, None] * sparse.shear_span(shears, x, start, stop)
        soft = jnp.sqrt(smoothing + details**2) - jnp.sqrt(smoothing)
        return jnp.dot(soft, worth, precision="highest").sum()

    return jax.lax.map(of_block, blocks).sum()
