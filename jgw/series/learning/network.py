"""Training the correction with optax, on the absolute error that the Gaussian fill leaves."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jgw._core.loops import repeat
from jgw._core.sharding import alike
from jgw._core.types import Scalar
from jgw.series.correction import Network
from jgw.series.features import Cells, moments, squash
from jgw.series.model import Correction
from jgw.wavelets.learning.greedy import Advance

__all__ = ["RATE", "STEPS_PER_ROUND", "default_steps", "train_network"]

BATCH = 512
RATE = 5e-3
STEPS_PER_ROUND = 250  # between two moves of the progress bar
STEPS = (250, 8000)  # their range
READINGS_A_STEP = 60  # with fewer, it learns the table by heart

_ADAM = optax.adamw(1.0, weight_decay=0.3)


def default_steps(n_readings: int) -> int:
    """More steps for more readings."""
    return int(np.clip(n_readings / READINGS_A_STEP, *STEPS))


def train_network(
    key: jax.Array,
    cells: Cells,
    truth: jax.Array,
    n_vertices: int,
    rate: Scalar,
    n_rounds: int,
    advance: Advance,
) -> tuple[Correction, jax.Array]:
    """The correction for ``cells`` of some draws, and its loss in the last round."""
    correction, data, state = _start(key, cells, truth, n_vertices)

    def one_round(state: tuple, index: jax.Array) -> tuple:
        state = _train_round(key, state, data, rate, index, n_rounds, n_vertices)
        advance(state, 1)
        return state

    params, _, loss = repeat(one_round, state, n_rounds)
    return correction._replace(params=params), loss


@partial(jax.jit, static_argnames="n_vertices")
def _start(key: jax.Array, cells: Cells, truth: jax.Array, n_vertices: int) -> tuple:
    cells, truth = jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), (cells, truth))
    known, unit = moments(cells.features), abs(truth - cells.fill).mean() + 1e-12
    data = cells.vertex, squash(cells.features, known), (truth - cells.fill) / unit
    params = Network(n_vertices).init(key, data[0][:1], data[1][:1])
    params = jax.tree.map(lambda a: a.astype(unit.dtype), params)
    state = alike(((params, _ADAM.init(params), unit), data))[0]
    return Correction(params, known, unit), data, state


@partial(jax.jit, static_argnames="n_vertices")
def _train_round(
    key: jax.Array,
    state: tuple,
    data: tuple,
    rate: Scalar,
    index: jax.Array,
    n_rounds: int,
    n_vertices: int,
) -> tuple:
    def loss(params: dict, batch: jax.Array) -> jax.Array:
        vertex, features, error = (part[batch] for part in data)
        return abs(Network(n_vertices).apply(params, vertex, features) - error).mean()

    def step(state: tuple, work: tuple) -> tuple:
        (params, moments), (batch, done) = state, work
        value, slope = jax.value_and_grad(loss)(params, batch)
        updates, moments = _ADAM.update(slope, moments, params)
        size = (rate * jnp.minimum(20 * done, 1) * (1 - done)).astype(value.dtype)
        return (optax.apply_updates(params, optax.tree.scale(size, updates)), moments), value

    shape = STEPS_PER_ROUND, BATCH
    batches = jax.random.randint(jax.random.fold_in(key, index), shape, 0, len(data[0]))
    done = (index + jnp.arange(STEPS_PER_ROUND) / STEPS_PER_ROUND) / n_rounds
    found: tuple = jax.lax.scan(step, state[:2], (batches, done))
    return *found[0], found[1].mean()
