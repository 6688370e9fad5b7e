"""Training level by level, from the finest (Rustamov and Guibas 2013, §3 and §4.3).

Each level solves Equation 2 by L-BFGS from zero, with the update U tied to the prediction P:

    minimise Σₙ s(d̄ⁿ − P (āⁿ + U d̄ⁿ)) + ridge · |p|²,        s(x) = √(smoothing + x²)

where p holds the free entries of P. Its approximation coefficients then train the next. The paper
has no ridge, counts all signals alike, and measures details in the signals' units. The default fit
weights each signal by its *worth*, and scales details by a *gain* so that Haar's average 1.
It also searches in `whitened` coordinates, which takes several times fewer iterations.

A `Window` is one level, padded so that several levels share a compiled program.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jgw._core import lbfgs, sharding
from jgw._core.compiling import Program
from jgw._core.types import Arrays, Scalar
from jgw.wavelets.learning.training_signals import TrainingSignals
from jgw.wavelets.learning.whitening import whitened
from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import lifting, plan
from jgw.wavelets.transform.links import Weights
from jgw.wavelets.transform.plan import Extent, Transform, Window

__all__ = ["Advance", "Objective", "train_levels"]

# Padding the levels that are left to a finer one's shape may waste this many array entries in all
# their iterations, which costs about as much as compiling another shape.
PADDING_BUDGET = 2**29
ITERATIONS = {"paper": 100, "adaptive": 20}  # that a level usually takes
BLOCK = 256  # signals at a time, which bounds the memory of a gradient
# The relative fall of the loss in an iteration at which a level is done. Whitened steps are longer.
TOL = {"paper": 1e-4, "adaptive": 3e-3}
HISTORY = {"paper": 6, "adaptive": 3}  # of L-BFGS, which has little to learn of whitened weights

Advance = Callable[[Arrays, int], None]  # hears of each partial result, and how much was done


class Objective(NamedTuple):
    """The options of Equation 2 and its solver."""

    ridge: Scalar
    smoothing: Scalar
    max_iter: int


def train_levels(
    w: Wavelets,
    data: TrainingSignals,
    objective: Objective,
    mesh: Mesh | None,
    advance: Advance,
) -> tuple[Weights, Arrays]:
    """The weights, and each level's loss, iterations and convergence, root first."""
    a, worth = _blocks(w.transform, data.training, data.worth, 1 if mesh is None else mesh.size)
    found = w.weights.predict, w.report[:3]
    for first, group in _groups(plan.extents(w.transform), len(data.worth), w.method):
        levels = np.array(group, np.int32)
        shape = Extent(*levels.max(axis=0).tolist())
        work = (np.arange(first, first - len(group), -1, dtype=np.int32), Extent(*levels.T))
        a, found = _train_group(
            w.transform, a, worth, found, work, objective, shape, w.method, mesh
        )
        advance(found, len(group))
    return Weights(found[0], found[0]), found[1]


def _train_level(
    window: Window,
    a_bar: jax.Array,
    d_bar: jax.Array,
    worth: jax.Array,
    objective: Objective,
    method: str,
    mesh: Mesh | None,
) -> lbfgs.Minimum:
    """Equation 2, as a mean over details and signals."""
    gain = (jnp.arange(d_bar.shape[1]) < window.extent.n_details).astype(d_bar.dtype)
    n_terms = gain.sum() * worth.sum()
    if method != "paper":
        gain /= jnp.maximum(
            (abs(d_bar) * gain[None, :, None] * worth[:, None]).sum() / n_terms, 1e-7
        )

    def loss(free: jax.Array) -> jax.Array:
        sparsity = sharding.total(_sparsity, mesh)
        total = sparsity(window.tied(free), gain, objective.smoothing, (a_bar, d_bar, worth))
        return (total + objective.ridge * (free**2).sum()) / n_terms + jnp.sqrt(objective.smoothing)

    if method == "paper":
        start, free = jnp.zeros_like(window.level.P.values), lambda p: p
    else:
        start, free = whitened(window, gain, *objective[:2], (a_bar, d_bar, worth), mesh)
    best = lbfgs.minimize(
        lambda z: loss(free(z)), start, objective.max_iter, TOL[method], HISTORY[method]
    )
    return best._replace(params=free(best.params))


def _sparsity(window: Window, gain: jax.Array, smoothing: Scalar, blocks: tuple) -> jax.Array:
    """``Σ s(d) - s(0)``, to which padding adds nothing. The caller adds ``s(0)`` back."""

    def of_block(block: tuple) -> jax.Array:
        a_bar, d_bar, worth = block
        d = gain[:, None] * window.lift(a_bar, d_bar)[1]
        soft = jnp.sqrt(smoothing + d**2) - jnp.sqrt(smoothing)
        return jnp.dot(soft, worth, precision="highest").sum()

    return jax.lax.map(of_block, blocks).sum()


@partial(Program, static_argnames=("shape", "method", "mesh"))
def _train_group(
    t: Transform,
    a: jax.Array,
    worth: jax.Array,
    found: tuple,
    levels: tuple,
    objective: Objective,
    shape: Extent,
    method: str,
    mesh: Mesh | None,
) -> tuple[jax.Array, tuple]:
    """Train levels that share one padded shape, and so one compilation."""

    def each_block(function: Callable, operators: Arrays, *arrays: jax.Array) -> tuple:
        def run(operators: Arrays, blocks: tuple) -> tuple:
            return jax.lax.map(lambda block: function(operators, *block), blocks)

        return sharding.shard(run, mesh)(operators, arrays)

    def train(carry: tuple, level: tuple[jax.Array, Extent]) -> tuple[tuple, None]:
        (fine, (predict, report)), (index, extent) = carry, level
        window = plan.window(t, extent, shape)
        a_bar, d_bar = each_block(lifting.haar, window.level, fine)
        best = _train_level(window, a_bar, d_bar, worth, objective, method, mesh)
        a, _ = each_block(Window.lift, window.tied(best.params), a_bar, d_bar)
        predict = window.store(best.params, predict)
        report = tuple(old.at[index].set(new) for old, new in zip(report, best[1:], strict=True))
        return (fine.at[:, : shape.n_coarse].set(a), (predict, report)), None

    return jax.lax.scan(train, (a[:, : shape.n_fine], found), levels)[0]


def _groups(levels: list[Extent], n_signals: int, method: str) -> list[tuple[int, list[Extent]]]:
    """From the finest, runs of levels of similar cost, each with the index of its first."""
    groups: list[tuple[int, list[Extent]]] = []
    waste = np.inf
    for i, level in reversed(list(enumerate(levels))):
        if groups:  # a link costs about ten entries, and up to eight coarser levels would follow
            top = groups[-1][1][0]
            padding = (top.n_fine - level.n_fine) * n_signals + 10 * (top.n_links - level.n_links)
            waste = padding * min(i + 1, 8) * ITERATIONS[method]
        if waste > PADDING_BUDGET:
            groups.append((i, []))
        groups[-1][1].append(level)
    return groups


@partial(jax.jit, static_argnames="n_devices")
def _blocks(t: Transform, signals: jax.Array, worth: jax.Array, n_devices: int) -> tuple:
    """Signals ``(n_blocks, n_vertices, size)`` and worths ``(n_blocks, size)``, zero-padded."""
    n_blocks = n_devices * -(-len(signals) // (BLOCK * n_devices))
    size = 8 * -(-len(signals) // (8 * n_blocks))  # whole vector registers
    padding = (0, n_blocks * size - len(signals))
    finest = jnp.pad(signals[:, t.tree.vertex], (padding, (0, 0)))
    return finest.reshape(n_blocks, size, -1).mT, jnp.pad(worth, padding).reshape(n_blocks, size)
