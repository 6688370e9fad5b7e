"""Training all levels together with optax, on the error that compression leaves.

Each step keeps a random fraction of each signal's coefficients, and lowers the log of the error
with that choice held fixed. The update is no longer tied to the prediction.

A step costs time and memory in proportion to the links, so a large graph takes fewer and smaller
batches.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from jgw._core import sharding
from jgw._core.checks import is_traced
from jgw._core.selection import threshold
from jgw._core.types import Scalar
from jgw.wavelets.learning.greedy import Advance
from jgw.wavelets.learning.norms import atom_norms
from jgw.wavelets.learning.training_signals import TrainingSignals, standardize
from jgw.wavelets.model import Wavelets
from jgw.wavelets.transform import plan
from jgw.wavelets.transform.links import Weights

__all__ = ["STEPS_PER_ROUND", "default_rate", "default_steps", "train_jointly"]

STEPS_PER_ROUND = 100  # between measurements of the atoms' norms
KEEP = (0.03, 0.22)  # the range of the kept fractions
MIN_SIGNALS = 32  # with half as many, held-out signals gain little or nothing

# A *draw* is one new signal in one step. The gain follows their number, and so does the time.
WORK = 5e9  # draws times links: about half a minute on one core
MIN_DRAWS = 800  # whatever the work, since fewer only add noise to the weights
BATCH = (8, 64)  # its range; the least fills a vector register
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
    """More steps for more signals and fewer for more links, in whole rounds; 0 for few signals."""
    if n_signals < MIN_SIGNALS or w.n_levels <= 2:
        return 0
    steps = _draws(w, n_signals) / _batch(w, n_signals)
    return STEPS_PER_ROUND * round(steps / STEPS_PER_ROUND)


def default_rate(w: Wavelets, n_signals: int, steps: int) -> float:
    """Adam's peak rate for a run of ``steps``."""
    rate = min(RATE_PER_SIGNAL * n_signals, RATE_PER_DRAW * steps * _batch(w, n_signals))
    return float(np.clip(rate, *RATE))


def _draws(w: Wavelets, n_signals: int) -> float:
    """As many as the signals bear without overfitting, within the limit on work."""
    full_steps = min(n_signals**2 / 10, np.clip(4 * n_signals, 1000, 6000))
    return max(MIN_DRAWS, min(BATCH[1] * full_steps, WORK / max(w.n_links, 1)))


def _batch(w: Wavelets, n_signals: int) -> int:
    size = np.clip(_draws(w, n_signals) / MIN_STEPS, *BATCH)
    return BATCH[0] * int(size / BATCH[0])


def train_jointly(
    key: jax.Array,
    w: Wavelets,
    data: TrainingSignals,
    learning_rate: Scalar,
    n_rounds: int,
    mesh: Mesh | None,
    advance: Advance,
) -> Wavelets:
    """The model after ``n_rounds`` of training, or with its old weights if the error rose."""
    state = _start(w)
    stride = n_rounds if is_traced(state, key, learning_rate) else 1  # return only for the bar
    for first in range(0, n_rounds, stride):
        state = _train_rounds(
            key, w, state, data, learning_rate, (first, first + stride, n_rounds), mesh
        )
        advance(state, stride)
    unused_key = jax.random.fold_in(key, n_rounds * STEPS_PER_ROUND)
    best, losses = _keep_better(unused_key, w, state[0], data)
    return w.reweighted(best).replace(report=w.report._replace(joint_loss=losses))


@jax.jit
def _start(w: Wavelets) -> tuple:
    return sharding.alike((w.weights, _ADAM.init(w.weights)))


@partial(jax.jit, static_argnames="mesh")
def _train_rounds(
    key: jax.Array,
    w: Wavelets,
    state: tuple,
    data: TrainingSignals,
    learning_rate: Scalar,
    span: tuple,
    mesh: Mesh | None,
) -> tuple:
    first, stop, n_rounds = span
    signals, prior = _sources(w, data)
    size = _batch(w, len(signals))
    size += -size % (1 if mesh is None else mesh.size)

    def step(i: jax.Array, state: tuple, norms: jax.Array) -> tuple:
        params, moments = state
        batch = _draw(jax.random.fold_in(key, i), signals, prior, size)

        def loss(params: Weights) -> jax.Array:
            return sharding.total(_log_errors, mesh)(w.reweighted(params), norms, batch) / size

        updates, moments = _ADAM.update(jax.grad(loss)(params), moments, params)
        done = i / (n_rounds * STEPS_PER_ROUND)
        rate = (learning_rate * jnp.minimum(20 * done, 1) * (1 - done)).astype(norms.dtype)
        return optax.apply_updates(params, optax.tree.scale(rate, updates)), moments

    def one_round(i: jax.Array, state: tuple) -> tuple:
        steps = partial(step, norms=atom_norms(w.reweighted(state[0])))
        return jax.lax.fori_loop(i * STEPS_PER_ROUND, (i + 1) * STEPS_PER_ROUND, steps, state)

    return jax.lax.fori_loop(first, stop, one_round, state)


def _sources(w: Wavelets, data: TrainingSignals) -> tuple[jax.Array, jax.Array]:
    """The standardised signals and the prior, ordered as ``tree.vertex``."""
    return standardize(data.centred)[:, w.tree.vertex], data.prior[:, w.tree.vertex]


def _draw(key: jax.Array, signals: jax.Array, prior: jax.Array, size: int) -> tuple:
    """New signals like the training ones, and the fraction to keep of each.

    To a signal are added the difference of two others, which keeps the covariance; another under
    a smooth random window, which weakens its chance long-range part; and a little of the prior.
    The more signals there are, the less is added.
    """
    pick, pick_prior, scale, fraction = jax.random.split(key, 4)
    a, b, c, d, e = signals[jax.random.randint(pick, (5, size), 0, len(signals))]
    window, smooth = prior[jax.random.randint(pick_prior, (2, size), 0, len(prior))]
    g, h = jax.random.normal(scale, (2, size, 1), signals.dtype)
    keep = KEEP[0] * (KEEP[1] / KEEP[0]) ** jax.random.uniform(fraction, (size,))
    novelty = NOVELTY[0] * g * (b - c) + NOVELTY[1] * window * (d - e) + NOVELTY[2] * h * smooth
    return a + min(MAX_NOVELTY, (FEW_SIGNALS / len(signals)) ** 0.5) * novelty, keep


def _log_errors(w: Wavelets, norms: jax.Array, batch: tuple) -> jax.Array:
    """The summed log errors of signals, ordered as ``tree.vertex``, each keeping a fraction."""
    signals, keep = batch
    c = plan.analyze(w.transform, signals.T, reversible=True)
    scores = jax.lax.stop_gradient(abs(c) * norms[:, None]).at[0].set(jnp.inf)
    cut, _ = threshold(scores, jnp.maximum(keep * len(c), 2).astype(int)[None], axis=0, n_digits=4)
    lost = plan.synthesize(w.transform, jnp.where(scores >= cut, 0, c), reversible=True)
    return 0.5 * jnp.log((lost**2).mean(axis=0) + 1e-12).sum()


@jax.jit
def _keep_better(
    key: jax.Array, w: Wavelets, trained: Weights, data: TrainingSignals
) -> tuple[Weights, jax.Array]:
    """The better of the old and the trained weights, and the losses of both.

    New draws are the judges. The signals themselves, if few, favour the weights that overfit them.
    """
    size = max(BATCH[0], min(MAX_JUDGES, JUDGED_ENTRIES // w.n_vertices))
    judges = _draw(key, *_sources(w, data), size)

    def loss(params: Weights) -> jax.Array:
        model = w.reweighted(params)
        return _log_errors(model, atom_norms(model), judges) / size

    both = jax.tree.map(lambda *pair: jnp.stack(pair), w.weights, trained)
    losses = jax.lax.map(loss, both)
    best = jax.tree.map(lambda pair: jnp.where(losses[1] < losses[0], pair[1], pair[0]), both)
    return best, losses
