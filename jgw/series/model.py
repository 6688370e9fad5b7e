"""The model of a table of sensors over time, and what its fit reports."""

from typing import NamedTuple

import jax
import numpy as np

from jgw._core.checks import require_single
from jgw._core.pytree import PyTree
from jgw._core.types import Arrays
from jgw.wavelets import Wavelets

__all__ = ["Chain", "Context", "Correction", "Report", "Series", "Units", "Widths"]


class Units(NamedTuple):
    """How readings become the standard values that the model describes, by vertex."""

    offset: jax.Array
    """``(2, n_vertices)`` each sensor's mean as a sum, so that float32 keeps all its digits."""
    scale: jax.Array
    """Its deviation."""
    constant: jax.Array
    """Whether its readings were all equal. It is then interpolated in time, apart from the rest."""
    doubt: jax.Array
    """The deviation of its offset, in standard values, if few readings or none told it.

    It is infinite for a sensor that never reported, and has no neighbour that did.
    """
    reach: jax.Array
    """The largest standard value that it is known to take."""
    codes: jax.Array
    """``(n_codes,)`` values that stand for a gap, such as -9999, padded with NaN."""
    bounds: jax.Array
    """``(2, 2, n_vertices)`` the least and the most that a result may be, each as such a sum."""
    unsigned: jax.Array
    """``(2, n_vertices)`` whether results stay at or above 0 if all readings do, or if its own."""


class Chain(NamedTuple):
    """A regression of each series on its own last two values and on its parents' last and present.

    Parents come before their children in some order, so the map from values to innovations has
    determinant 1.
    """

    parents: jax.Array
    """``(n_vertices, n_parents)``; a place that is not used holds the series itself."""
    weights: jax.Array
    """``(n_vertices, 2 n_parents + 3)`` of the parents now, then before, of two lags, and of 1."""
    sharpness: jax.Array
    """``(n_vertices,)`` one over the deviation of the innovation."""


class Context(NamedTuple):
    """What the correction and the error bars know of each sensor."""

    neighbors: Chain
    """Its regression on the present values of the sensors most like it, in no order."""
    habits: jax.Array
    """``(n_vertices, 8)`` three quantiles, three spreads, its share of readings, and whether
    it *skips*: reports only every few steps.
    """
    period: jax.Array
    """``()`` the steps in the table's strongest cycle."""


class Correction(NamedTuple):
    """A network that predicts the Gaussian fill's error."""

    params: dict
    """Flax's parameters."""
    moments: jax.Array
    """``(2, n_features)`` the mean and the deviation of its inputs."""
    unit: jax.Array
    """``()`` that of its output."""


class Widths(NamedTuple):
    """How the posterior's deviations become error bars."""

    weights: jax.Array
    """``(n_features + 1,)`` of the log of their stretch, which is linear in the features."""
    moments: jax.Array
    """``(2, n_features)`` the mean and the deviation of those."""
    quantiles: jax.Array
    """The size of an error, over its expected size, that is passed ever more rarely."""


class Report(NamedTuple):
    """Mean absolute errors, in the readings' unit, on cells that were held out of the fit."""

    error: jax.Array
    """Of `fill`: what to expect in gaps like the table's own."""
    linear_error: jax.Array
    """Of linear interpolation in time."""
    gaussian_error: jax.Array
    """Of the Gaussian stage alone."""
    by_vertex: jax.Array
    """``(n_vertices,)`` ``error`` for each sensor; NaN if none of its cells was held out."""
    n_cells: jax.Array
    """The number of those cells."""
    loss: jax.Array
    """The correction's last training error, as a share of the Gaussian stage's; NaN without one."""

    def __repr__(self) -> str:
        shown = ("error", "linear_error", "gaussian_error", "n_cells")
        return f"Report({', '.join(f'{name}={_brief(getattr(self, name))}' for name in shown)})"


class Series(PyTree):
    """A model of readings ``(n_times, n_vertices)``, made by `fit`."""

    wavelets: Wavelets
    """The transform, fitted to standard values. The chains take the place of its statistics."""
    units: Units
    chains: tuple[Chain, ...]
    """The first is of the wavelet coefficients, and the others are of the vertices."""
    context: Context
    correction: Correction | None
    blend: jax.Array
    """``(3,)`` the shares in a fill of the correction, of linear interpolation, and of that for a
    sensor that skips.
    """
    limit: jax.Array
    """``()`` the surprise past which a reading has no say in the fills."""
    widths: Widths
    report: Report

    @property
    def n_vertices(self) -> int:
        return self.wavelets.n_vertices

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.wavelets.sweep_shape

    def __repr__(self) -> str:
        return f"Series(vertices={self.n_vertices}, report={self.report!r})"


def size_of(m: Series) -> int:
    """The number of vertices of ``m``, which must be one model."""
    require_single(m, Series, "m", "jgw.series.fit")
    return m.n_vertices


def _brief(value: Arrays) -> str:
    if isinstance(value, jax.core.Tracer) or not isinstance(value, jax.Array | np.ndarray):
        return repr(value)
    return np.array2string(np.asarray(value), formatter={"float_kind": "{:.4g}".format})
