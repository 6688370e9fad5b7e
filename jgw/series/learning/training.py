"""The pure half of a fit: the wavelets, the chains, the correction, and then the error bars."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core import platforms, sharding
from jgw._core.checks import is_traced, pass_nan, random_key, require_single, scalar, whole
from jgw._core.loops import each, repeat
from jgw._core.progress import advance_bar, progress_bar
from jgw._core.types import Arrays, Scalar
from jgw.series.features import Cells, describe, from_neighbors
from jgw.series.gaps import interpolate
from jgw.series.gaussian.basis import Basis, basis_of
from jgw.series.gaussian.chains import Gaussian, gaussian
from jgw.series.gaussian.posterior import ROUGH, condition, doubts, error_draw
from jgw.series.learning import network
from jgw.series.learning.calibration import calibrate
from jgw.series.learning.hiding import Hidden
from jgw.series.learning.problem import Problem
from jgw.series.learning.regression import refit, regress, unfitted
from jgw.series.model import Context, Series
from jgw.series.screening import screened
from jgw.wavelets.learning.greedy import Advance
from jgw.wavelets.learning.training import DEFAULTS, lifted

__all__ = ["train"]

ROUNDS = 3, 15  # of regression and filling, for a full table and for one that is nearly empty
JITTER = 0.15, 0.65  # the shares of gaps at which none and all of the fills' error is drawn
LIMITS = (6.0, 12.0, 24.0, np.inf)  # of surprise, among which the held-out cells choose
LIMIT_COST = 1.005  # the most by which a tighter limit may raise their error


def train(
    problem: Problem,
    *,
    correction: bool = True,
    steps: int | None = None,
    learning_rate: Scalar = network.RATE,
    seed: int | jax.Array = 0,
    progress: bool = True,
) -> Series:
    """The pure half of `fit`. `jax.vmap` sweeps the rate and the seed.

    Args:
        problem: from `prepare`.
        correction: whether to train the network. It is used as far as it wins on held-out cells.
        steps: of its training, rounded up to a multiple of 250. By default from 250 to 8000, more
            for more readings.
        learning_rate: the peak of Adam's.
        seed: an integer, which draws its start and its batches.
        progress: show a bar during a long fit. It is silent under a JAX transformation.

    Returns:
        The model, with a ``report``.
    """
    require_single(problem, Problem, "problem", "jgw.series.prepare")
    steps = network.default_steps(problem.n_readings) if steps is None else whole(steps, "steps", 1)
    n_rounds = -(-steps // network.STEPS_PER_ROUND) if correction else 0
    args = problem, scalar(learning_rate, "learning_rate"), random_key(seed)
    if is_traced(args):
        silent = partial(platforms.late, partial(_train, n_rounds, lambda *_: None))
        return jax.custom_batching.sequential_vmap(silent)(*sharding.alike(args))
    n_solves = _n_refits(problem) + len(LIMITS) + correction * len(problem.draws.count)
    with progress_bar(n_solves + n_rounds + 1, "series", progress) as bar:
        return _train(n_rounds, partial(advance_bar, bar), *args)


def _train(
    n_rounds: int, advance: Advance, problem: Problem, rate: Scalar, key: jax.Array
) -> Series:
    """The model is judged without the held-out cells, and its chains are then refitted to all."""
    with platforms.assume(platforms.holding(problem.values)):
        w = lifted(problem.wavelets, DEFAULTS["adaptive"], None, lambda *_: None)
    advance(w, 1)
    basis, values, held = basis_of(w), problem.values, problem.held
    unknown = jnp.isnan(values)
    chains, z = _alternate(basis, problem, unknown | held.mask, key, advance)
    g, context = gaussian(basis, chains), _context(problem, z, unknown | held.mask)
    neighbors, gaps = context.neighbors.parents, unknown | held.mask | ~problem.measured[:, None]

    z = condition(g, z, gaps)

    def trial(g: Gaussian, limit: jax.Array) -> tuple[jax.Array, jax.Array]:
        fill, dropped = screened(g, neighbors, values, gaps, limit, z)
        advance(fill, 1)
        return _error(fill, values, held.cells), dropped

    limits = jnp.array(LIMITS, values.dtype)
    limit, dropped = _tightest(limits, *each(trial, (g,), limits))

    def examples(g: Gaussian, hidden: Hidden) -> tuple[Cells, jax.Array]:
        more = dropped | hidden.mask
        fill = condition(g, interpolate(values, more), more, ROUGH)
        advance(fill, 1)
        return describe(context, fill, more, hidden.cells), _picked(values, hidden.cells)

    correction, loss = None, jnp.nan * limit
    if n_rounds:
        cells, truth = each(examples, (g,), problem.draws)
        correction, loss = network.train_network(
            key, cells, truth, len(values), rate, n_rounds, advance
        )
    variance = _picked(doubts(g, dropped).variance, held.cells)
    blend, widths, report = calibrate(
        correction, *examples(g, held), variance, held, problem.units.scale
    )

    z, dropped = screened(g, neighbors, values, unknown, limit)
    chains = _as_sharp(
        refit(basis, chains, _jittered(g, z, dropped, key, problem), dropped), chains
    )
    blend, report = pass_nan(blend, rate), report._replace(loss=loss)
    return Series(w, problem.units, chains, context, correction, blend, limit, widths, report)


def _alternate(
    basis: Basis, problem: Problem, gaps: jax.Array, key: jax.Array, advance: Advance
) -> tuple:
    """The chains and the fill, each found from the other in turn, from linear interpolation."""

    def step(state: tuple, index: jax.Array) -> tuple:
        chains = refit(basis, state[0], state[2], gaps)
        g = gaussian(basis, chains)
        z = condition(g, state[1], gaps, ROUGH)
        advance(z, 1)
        return chains, z, _jittered(g, z, gaps, jax.random.fold_in(key, index), problem)

    z = interpolate(problem.values, gaps)
    return repeat(step, (_unfitted(problem.parents, z), z, z), _n_refits(problem))[:2]


def _missing_share(problem: Problem) -> float:
    return 1 - problem.n_readings / problem.values.size


def _n_refits(problem: Problem) -> int:
    return round(ROUNDS[0] + (ROUNDS[1] - ROUNDS[0]) * _missing_share(problem) ** 2)


def _jittered(
    g: Gaussian, z: jax.Array, gaps: jax.Array, key: jax.Array, problem: Problem
) -> jax.Array:
    """The fill with some of its error drawn. A table of many fills looks smoother than it is."""
    share = float(np.interp(_missing_share(problem), JITTER, (0, 1)))
    return z + share * error_draw(g, gaps, key)[0] if share else z


def _context(problem: Problem, z: jax.Array, gaps: jax.Array) -> Context:
    neighbors, seen = unfitted(problem.parents[2], z.dtype), (~gaps).astype(z.dtype)
    neighbors = repeat(
        lambda chain, _: regress(chain, z, seen, False), sharding.alike((neighbors, z))[0], 2
    )
    return Context(neighbors, _habits(problem.quantiles, neighbors, z, seen), problem.period)


@jax.jit
def _unfitted(parents: jax.Array, z: jax.Array) -> tuple:
    chains = tuple(unfitted(each, z.dtype) for each in (parents[0, :, :0], *parents[:2]))
    return sharding.alike((chains, z))[0]


@jax.jit
def _as_sharp(chains: tuple, judged: tuple) -> tuple:
    """``chains`` at the overall scale of those on which the limit and the error bars were set."""
    return tuple(
        new._replace(
            sharpness=new.sharpness * jnp.exp(jnp.log(old.sharpness / new.sharpness).mean())
        )
        for new, old in zip(chains, judged, strict=True)
    )


@jax.jit
def _habits(quantiles: jax.Array, neighbors: Arrays, z: jax.Array, seen: jax.Array) -> jax.Array:
    spreads = z - quantiles[:, 1:2], z - from_neighbors(neighbors, z), z - jnp.roll(z, 1, axis=1)
    sizes = [((seen * abs(each)).sum(axis=1) + 0.01) / (seen.sum(axis=1) + 1) for each in spreads]
    return jnp.column_stack([quantiles, *sizes, seen.mean(axis=1) + 0.01])


@jax.jit
def _picked(table: jax.Array, cells: jax.Array) -> jax.Array:
    """A table's values at some cells. Those of a draw that hid nothing are 0."""
    return jnp.nan_to_num(table.ravel()[cells])


@jax.jit
def _error(z: jax.Array, values: jax.Array, cells: jax.Array) -> jax.Array:
    return abs(_picked(z - values, cells)).mean()


@jax.jit
def _tightest(limits: jax.Array, errors: jax.Array, dropped: jax.Array) -> tuple:
    best = jnp.argmax(errors <= LIMIT_COST * errors.min())
    return limits[best], dropped[best]
