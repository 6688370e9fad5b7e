"""The host half of a fit: checked patterns and their distances."""

from collections.abc import Hashable, Sequence

import jax
import numpy as np

from jgw import tables
from jgw._core.arrays import for_device, real
from jgw._core.checks import first, one_of
from jgw._core.outliers import wild
from jgw._core.pytree import PyTree, static
from jgw._core.types import Data
from jgw.basins.calibration import calibrate
from jgw.basins.model import Prior
from jgw.basins.prior import units

__all__ = ["Problem", "prepare"]

MAX_PATTERNS = 20_000  # their distances take 1.6 GB in float32


class Problem(PyTree):
    """What `train` needs, whatever the bandwidth."""

    mean: jax.Array  # (n_features,)
    patterns: jax.Array  # (n_patterns, n_features), less the mean
    squared_distances: jax.Array  # (n_patterns, n_patterns)
    kind: str = static()
    prior: Prior | None = None
    labels: tuple[Hashable, ...] | None = static(default=None)

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.mean.shape[:-1]

    def __repr__(self) -> str:
        return f"Problem({self.kind!r}, patterns={self.patterns.shape})"


def prepare(patterns: Data, *, kind: str = "svdd") -> Problem:
    """The host half of `fit`: check and centre the patterns, and measure them.

    Args:
        patterns: ``(n_patterns, n_features)``, at most 20,000 rows. A NaN, or a wild reading
            such as 9999.9, is missing, and takes the mean of the five nearest patterns that have
            that feature. A row with no reading is dropped. The model keeps a table's labels, so
            that ``jgw.graph.align(model, table)`` puts later patterns in its order.
        kind: ``"svdd"`` or ``"gp"``.

    Returns:
        The problem for `train`.
    """
    from sklearn.metrics.pairwise import euclidean_distances

    one_of(kind, "kind", ["svdd", "gp"])
    labels = tables.column_labels(patterns)
    given = real(
        patterns if labels is None else tables.by_columns(labels, patterns, "patterns"), "patterns"
    )
    if given.ndim != 2 or given.size == 0:
        raise ValueError(
            f"patterns has shape {given.shape}, but must be (n_patterns, n_features) and not "
            "empty; flatten each image to a row."
        )
    if len(given) > MAX_PATTERNS:
        raise ValueError(
            f"patterns has {len(given)} rows, but the kernel matrix allows {MAX_PATTERNS}; "
            "take a random subset, or fit one model a class."
        )
    if np.isinf(given).any():
        raise ValueError("patterns holds an infinite value; use NaN for a missing one.")
    if np.isnan(given).all():
        raise ValueError("patterns holds only NaN; at least one value must be known.")
    given = for_device(given, "patterns", axis=0)
    full = _filled(given.astype(float), labels or range(given.shape[1]))
    mean = full.mean(axis=0).astype(given.dtype)
    centred = (full - mean).astype(given.dtype)
    distances = euclidean_distances(centred, squared=True)  # accumulates in float64
    # A copy of a held-out pattern would make new patterns look easier than they are.
    distinct = list({row.tobytes(): i for i, row in enumerate(centred)}.values())
    prior = calibrate(centred[distinct], mean)
    return jax.device_put(Problem(mean, centred, distances, kind, prior, labels))


def _filled(patterns: np.ndarray, names: Sequence[Hashable]) -> np.ndarray:
    """The patterns that have a reading, with their gaps and wild readings filled."""
    from sklearn.impute import KNNImputer

    patterns = np.where(_wild_cells(patterns), np.nan, patterns)
    missing = np.isnan(patterns)
    if not missing.any():
        return patterns
    if (column := first(missing.all(axis=0))) is not None:
        raise ValueError(
            f"patterns has no reading in column {names[column]!r}, so nothing is known of it; "
            "drop that column here and from the noisy patterns."
        )
    patterns = patterns[~missing.all(axis=1)]
    centre = np.nanmean(patterns, axis=0)
    unit = np.asarray(units(np.nan_to_num(patterns - centre), centre))
    filled = KNNImputer().fit_transform((patterns - centre) / unit) * unit + centre
    return np.where(np.isnan(patterns), filled, patterns)


def _wild_cells(patterns: np.ndarray) -> np.ndarray:
    """The wild readings. A row that is mostly wild, and not by one code, is of a small basin."""
    cells = wild(patterns)
    highest = patterns.max(axis=1, where=cells, initial=-np.inf)
    varied = highest > patterns.min(axis=1, where=cells, initial=np.inf)
    return cells & ~(varied & (cells.mean(axis=1) > 0.5))[:, None]
