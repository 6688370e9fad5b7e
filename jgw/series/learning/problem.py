"""The host half of a fit: the standard values, the wavelets' problem and the cells to hide."""

import jax
import numpy as np

from jgw import wavelets
from jgw._core.checks import whole
from jgw._core.pytree import PyTree, static
from jgw._core.types import Data
from jgw.graph import Graph
from jgw.series.gaussian.chains import LAGS
from jgw.series.learning import relatives, standards
from jgw.series.learning.hiding import Hidden, hide
from jgw.series.model import Units
from jgw.series.readings import align
from jgw.wavelets.learning.problem import lay_out

__all__ = ["Problem", "prepare"]

MAX_CELLS = 2**20  # that a fit learns from, unless that is fewer rows than the next
MIN_ROWS = 1024  # which pin a sensor's 27 weights in a chain
N_STRETCHES = 8  # that those rows come in, from all over a longer table
LEAST_READINGS = 64  # that they hold of each sensor, if it has so many
# Fills look smoother than readings. That matters as fewer of a sensor's readings follow another
# directly: between these shares, its fills get from all to none of their error drawn.
JITTER = 0.35, 0.8
REFITS = 3, 12  # without and with such sensors
WAVELET_ROWS = 512  # the fullest, on which the wavelets are trained


class Problem(PyTree):
    """What `train` needs. Tables are ``(n_vertices, n_times + 2)``, with two gaps in front."""

    wavelets: wavelets.Problem
    units: Units
    values: jax.Array
    """Standard values, with NaN for gaps, and a stand-in for a sensor with too few readings."""
    measured: jax.Array
    """``(n_vertices,)`` whether a sensor's values are its own."""
    parents: jax.Array
    """``(3, n_vertices, n_parents)`` in two opposite orders, and in none."""
    quantiles: jax.Array
    """``(n_vertices, 3)`` of each sensor's values."""
    period: jax.Array
    jitter: jax.Array
    """``(n_vertices, 1)`` how much of the error of a sensor's fills is drawn, to regress on."""
    held: Hidden
    """The cells that judge the fit."""
    draws: Hidden
    """Those that the correction learns from."""
    n_readings: int = static()
    n_refits: int = static()
    """The rounds of regression and filling."""

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.wavelets.sweep_shape

    def __repr__(self) -> str:
        n, n_times = self.values.shape[-2:]
        return f"Problem(vertices={n}, times={n_times - LAGS}, readings={self.n_readings})"


def prepare(
    graph: Graph, x: Data, *, bounds: tuple[Data | None, Data | None] | None = None, seed: int = 0
) -> Problem:
    """The host half of `fit`: measure the sensors, and choose their parents and the cells to hide.

    Args:
        graph: the graph of the sensors.
        x: ``(n_times, n_vertices)`` in which NaN is missing, or a table as `jgw.impute` takes it.
        bounds: the least and the most that a result may be, each None, a number, or one for each
            sensor. With no lower one, results are not negative if no reading is.
        seed: draws the cells to hide and the order of the chains.

    Returns:
        The problem for `train`.
    """
    table = align(graph, x)
    limits = None if bounds is None else standards.read_bounds(graph.names, bounds)
    rng = np.random.default_rng(whole(seed, "seed", 0))
    units, z = standards.standardized(graph, table, _rows(table), limits)
    held, draws = hide(~np.isnan(z.T), rng)
    measured = ~np.isnan(z).all(axis=0)

    z = standards.stand_ins(graph, z, rng)
    shown = np.where(held.mask[:, LAGS:].T, np.nan, z)
    fullest = np.argsort(np.isnan(shown).sum(axis=1) + rng.random(len(z)))[:WAVELET_ROWS]
    follows = ((z == z)[1:] & (z == z)[:-1]).sum(axis=0) / np.maximum((z == z).sum(axis=0) - 1, 1)
    jitter = np.interp(follows, JITTER, (1, 0))
    order = rng.permutation(graph.n_vertices)
    parents = [relatives.chain_parents(graph, shown, way, measured) for way in (order, order[::-1])]
    n_refits = round(np.interp(np.quantile(jitter, 0.9), (0, 1), REFITS))
    arrays = (
        units,
        np.pad(z.T, ((0, 0), (LAGS, 0)), constant_values=np.nan),
        measured,
        np.stack([*parents, relatives.closest(graph, shown, measured)]),
        relatives.quantiles_of(z),
        np.int32(relatives.period_of(z)),
        jitter[:, None],
        held,
        draws,
    )
    problem = lay_out(graph, shown[fullest], seed=seed)
    fields: tuple = problem, *jax.device_put(arrays), int((z == z).sum()), n_refits
    return Problem(*fields)


def _rows(table: np.ndarray) -> np.ndarray:
    """All the rows of a table. Of a long one, stretches that are spread as its readings are.

    More are added, up to as many rows again, for sensors that have few readings in those.
    """
    seen = table == table
    readings = np.cumsum(seen.sum(axis=1))
    if not readings[-1]:
        raise ValueError("the table has no reading at all.")
    length = max(MAX_CELLS // table.shape[1], MIN_ROWS) // N_STRETCHES
    chosen = np.full(len(table), len(table) <= length * N_STRETCHES)
    shares = (np.arange(N_STRETCHES) + 0.5) / N_STRETCHES
    for middle in np.searchsorted(readings, shares * readings[-1]):
        chosen[max(middle - length // 2, 0) :][:length] = True
    wanted = np.minimum(seen.sum(axis=0), LEAST_READINGS)
    for sensor in np.flatnonzero(seen[chosen].sum(axis=0) < wanted):
        if seen[chosen, sensor].sum() < wanted[sensor] and chosen.sum() < 2 * length * N_STRETCHES:
            chosen[np.flatnonzero(seen[:, sensor])[:LEAST_READINGS]] = True
    return np.flatnonzero(chosen)
