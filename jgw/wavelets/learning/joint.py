"""Training all levels together with optax, on the error that compression leaves.

Each step keeps a random fraction of each signal's coefficients, and lowers the log of the error
with that choice held fixed. The update is no longer tied to the prediction.

A step costs time and memory in proportion to the links, so a large graph takes fewer and smaller
batches.
"""

from contextlib import AbstractContextManager
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.compiling import Program
from jgw._core.loops import repeat
from jgw._core.selection import threshold
from jgw._core.types import Scalar
from jgw.wavelets.learning.greedy import Advance
from jgw.wavelets.learning.norms import atom_norms
from jgw.wavelets.learning.training_signals import TrainingSignals, standardize
from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import plan
from jgw.wavelets.transform.links import Weights
from jgw.wavelets.transform.plan import Transform

__all__ = ["compiling", "default_rate", "default_steps", "n_rounds", "train_jointly"]

STEPS_PER_ROUND = 100  # between measurements of the atoms' norms
KEEP = (0.03, 0.22)  # the range of the kept fractions
MIN_SIGNALS = 32  # with half as many, held-out signals gain little or nothing

# A *draw* is one new signal in one step. The gain follows their number, and so does the time.
WORK = 5e9  # draws times links: about half a minute on one core
MIN_DRAWS = 800  # whatever the work, since fewer only add noise to the weights
BATCH = (16, 64)  # its range; on a CPU a step of 8 takes longer than one of 16
MIN_STEPS = 400  # smaller batches keep up this many steps, which gain more from the same draws

RATE = (0.004, 0.02)  # the range of Adam's rate
RATE_PER_SIGNAL, RATE_PER_DRAW = 5e-5, 2.5e-6  # more of both bear longer steps
NOVELTY = (0.3, 0.4, 0.2)  # the sizes of the three parts that `_draw` adds to a signal
FEW_SIGNALS = 150  # the number of signals at which they have those sizes
MAX_NOVELTY = 2  # the most by which fewer signals enlarge them
MAX_JUDGES, JUDGED_ENTRIES = 512, 2**24  # bound the draws that compare old and new weights

# The loss is a mean, so its slopes shrink as the graph grows, down past Adam's usual eps.
_ADAM = optax.adamw(1.0, b2=0.99, eps=1e-12, weight_decay=0.1)


def default_steps(w: Wavelets, n_signals: int) -> int:
    """More steps for more signals and fewer for more links, in half rounds; 0 for few signals."""
    if n_signals < MIN_SIGNALS or w.n_levels <= 2:
        return 0
    steps = _draws(w.n_links, n_signals) / _batch(w.n_links, n_signals)
    return STEPS_PER_ROUND * round(2 * steps / STEPS_PER_ROUND) // 2


def n_rounds(n_steps: int) -> int:
    """Those that train, and the two that judge."""
    return n_steps and 2 + -(-n_steps // STEPS_PER_ROUND)


def default_rate(w: Wavelets, n_signals: int, steps: int) -> float:
    """Adam's peak rate for a run of ``steps``."""
    rate = min(RATE_PER_SIGNAL * n_signals, RATE_PER_DRAW * steps * _batch(w.n_links, n_signals))
    return float(np.clip(rate, *RATE))


def _draws(n_links: int, n_signals: int) -> float:
    """As many as the signals bear without overfitting, within the limit on work."""
    full_steps = min(n_signals**2 / 10, np.clip(4 * n_signals, 1000, 6000))
    return max(MIN_DRAWS, min(BATCH[1] * full_steps, WORK / max(n_links, 1)))


def _batch(n_links: int, n_signals: int) -> int:
    size = np.clip(_draws(n_links, n_signals) / MIN_STEPS, *BATCH)
    return BATCH[0] * int(size / BATCH[0])


def train_jointly(
    key: jax.Array,
    t: Transform,
    start: Weights,
    data: TrainingSignals,
    learning_rate: Scalar,
    n_steps: int,
    mesh: Mesh | None,
    advance: Advance,
) -> tuple[Weights, jax.Array]:
    """The weights after ``n_steps``, or ``start`` if the error rose, and that before and after.

    New draws are the judges. The signals themselves, if few, favour the weights that overfit them.
    """

    def one_round(state: tuple, index: Scalar) -> tuple:
        state = _round(key, t, data, learning_rate, n_steps, state, index, mesh)
        advance(state, 1)
        return state

    trained, _, losses = repeat(one_round, _start(start), n_rounds(n_steps))
    return _better(start, trained, losses), losses


def compiling(
    key: jax.Array, w: Wavelets, data: TrainingSignals, learning_rate: Scalar, mesh: Mesh | None
) -> AbstractContextManager:
    """A context during which `train_jointly` compiles."""
    state = _start(w.weights)
    return _round.ahead(key, w.transform, data, learning_rate, 0, state, np.int32(0), mesh)


@jax.jit
def _start(weights: Weights) -> tuple:
    return sharding.alike((weights, _ADAM.init(weights), jnp.zeros(2, weights.predict.dtype)))


@partial(Program, static_argnames=["mesh"], donate_argnames=["state"])
def _round(
    key: jax.Array,
    t: Transform,
    data: TrainingSignals,
    learning_rate: Scalar,
    n_steps: int,
    state: tuple,
    index: Scalar,
    mesh: Mesh | None,
) -> tuple:
    """One round of steps. The first round and the last only judge, at a rate of zero."""
    (params, moments, losses), (signals, prior) = state, _sources(t, data)
    size = _batch(len(params.predict), len(signals))
    size += -size % (1 if mesh is None else mesh.size)
    norms = atom_norms(t.reweighted(params))

    def step(i: jax.Array, carry: tuple) -> tuple:
        params, moments, total = carry
        batch = _draw(jax.random.fold_in(key, i), signals, prior, size)

        def loss(params: Weights) -> jax.Array:
            return sharding.total(_log_errors, mesh)(t.reweighted(params), norms, batch) / size

        value, gradient = jax.value_and_grad(loss)(params)
        updates, moments = _ADAM.update(gradient, moments, params)
        done = i / n_steps
        rate = (learning_rate * jnp.clip(20 * done, 0, 1) * jnp.maximum(1 - done, 0)).astype(
            norms.dtype
        )
        return optax.apply_updates(params, optax.tree.scale(rate, updates)), moments, total + value

    first = (index - 1) * STEPS_PER_ROUND
    judging = (first < 0) | (first >= n_steps)
    n_judged = -(-min(MAX_JUDGES, JUDGED_ENTRIES // len(norms)) // size) or 1
    count = jnp.where(judging, n_judged, jnp.minimum(STEPS_PER_ROUND, n_steps - first))
    first = jnp.where(judging, n_steps, first)
    start = sharding.alike((params, moments, jnp.zeros_like(losses[0])))
    params, moments, total = jax.lax.fori_loop(first, first + count, step, start)
    return params, moments, losses.at[jnp.minimum(index, 1)].set(total / n_judged)


def _sources(t: Transform, data: TrainingSignals) -> tuple[jax.Array, jax.Array]:
    """The standardised signals and the prior, ordered as ``tree.vertex``."""
    return standardize(data.centred)[:, t.tree.vertex], data.prior[:, t.tree.vertex]


def _draw(key: jax.Array, signals: jax.Array, prior: jax.Array, size: int) -> tuple:
    """New signals like the training ones, and the fraction to keep of each.

    To a signal are added the difference of two others, which keeps the covariance; another under
    a smooth random window, which weakens its chance long-range part; and a little of the prior.
    The more signals there are, the less is added.
    """
    # All from one draw, as each kind of random number would take as long to compile as a transform.
    chance = jax.random.uniform(key, (10, size), jnp.float32, minval=2.0**-24)
    a, b, c, d, e = signals[(chance[:5] * len(signals)).astype(int)]
    window, smooth = prior[(chance[5:7] * len(prior)).astype(int)]
    g, h = 2**0.5 * jax.lax.erf_inv(2 * chance[7:9, :, None] - 1)
    keep = KEEP[0] * (KEEP[1] / KEEP[0]) ** chance[9]
    novelty = NOVELTY[0] * g * (b - c) + NOVELTY[1] * window * (d - e) + NOVELTY[2] * h * smooth
    return a + min(MAX_NOVELTY, (FEW_SIGNALS / len(signals)) ** 0.5) * novelty, keep


def _log_errors(t: Transform, norms: jax.Array, batch: tuple) -> jax.Array:
    """The summed log errors of signals, ordered as ``tree.vertex``, each keeping a fraction."""
    signals, keep = batch
    c = plan.analyze(t, signals.T, reversible=True)
    scores = jax.lax.stop_gradient(abs(c) * norms[:, None]).at[0].set(jnp.inf)
    cut, _ = threshold(scores, jnp.maximum(keep * len(c), 2).astype(int)[None], axis=0, n_digits=4)
    lost = plan.synthesize(t, jnp.where(scores >= cut, 0, c), reversible=True)
    return 0.5 * jnp.log((lost**2).mean(axis=0) + 1e-12).sum()


@jax.jit
def _better(old: Weights, trained: Weights, losses: jax.Array) -> Weights:
    return optax.tree.where(losses[1] < losses[0], trained, old)
