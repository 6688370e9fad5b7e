"""The host half of a fit: checked patterns and their distances."""

from collections.abc import Hashable, Sequence

import jax
import numpy as np

from jgw import tables
from jgw._core.arrays import for_device
from jgw._core.checks import first, one_of
from jgw._core.outliers import wild
from jgw._core.pytree import PyTree, static
from jgw._core.types import Arrays, Data
from jgw.basins.calibration import calibrate
from jgw.basins.folds import Folds, deal
from jgw.basins.model import BLOCK, Prior
from jgw.basins.prior import units

__all__ = ["Problem", "measure", "prepare", "squared_distances"]

MAX_PATTERNS = 20_000  # their distances take 1.6 GB in float32


class Problem(PyTree):
    """What `train` needs, whatever the bandwidth."""

    mean: jax.Array  # (n_features,)
    patterns: jax.Array  # (n_patterns, n_features), less the mean
    squared_distances: jax.Array  # (n_patterns, n_patterns)
    kind: str = static()
    prior: Prior | None = None
    labels: tuple[Hashable, ...] | None = static(default=None)
    folds: Folds | None = None

    @classmethod
    def from_saved(cls, **fields: Arrays) -> "Problem":
        """The problem of a file. One that has no folds gets them from its patterns."""
        problem = cls(**fields)
        if problem.folds is not None:
            return problem
        folds = np.vectorize(lambda x: tuple(measure(x)[1]), signature="(n,d)->(n),(f,m),(n)")
        return problem.replace(folds=jax.device_put(Folds(*folds(np.asarray(problem.patterns)))))

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.mean.shape[:-1]

    def __repr__(self) -> str:
        return f"Problem({self.kind!r}, patterns={self.patterns.shape})"


def prepare(patterns: Data, *, kind: str = "svdd", serial: bool | None = None) -> Problem:
    """The host half of `fit`: check and centre the patterns, and measure them.

    Args:
        patterns: ``(n_patterns, n_features)``, at most 20,000 rows. A NaN, or a wild reading
            such as 9999.9, is missing, and takes the mean of the five nearest patterns that have
            that feature. A row with no reading is dropped. The model keeps a table's labels, so
            that ``jgw.graph.align(model, table)`` puts later patterns in its order.
        kind: ``"svdd"`` or ``"gp"``.
        serial: whether the rows are a series that new patterns will continue. Then the threshold
            of `novelty` comes from holding out runs of rows, and else rows at random. By default
            they are, if a pattern's nearest is often the row before or after it.

    Returns:
        The problem for `train`.
    """
    one_of(kind, "kind", ["svdd", "gp"])
    one_of(serial, "serial", [None, True, False])
    labels, given = tables.read_features(patterns, "patterns")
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
    full, known = _filled(given.astype(float), labels or range(given.shape[1]))
    mean = full.mean(axis=0).astype(given.dtype)
    centred = (full - mean).astype(given.dtype)
    # A copy of a held-out pattern would make new patterns look easier than they are.
    distinct = list({row.tobytes(): i for i, row in enumerate(centred)}.values())
    prior = calibrate(centred[distinct], mean)  # first, so that it runs while the host measures
    distances, folds = measure(centred, known, serial)
    return jax.device_put(Problem(mean, centred, distances, kind, prior, labels, folds))


def measure(
    centred: np.ndarray, known: np.ndarray | None = None, serial: bool | None = None
) -> tuple[Arrays, Folds]:
    """The squared distances between patterns, and their folds."""
    distances = squared_distances(centred)
    known = np.ones(len(centred)) if known is None else known
    return distances, deal(centred, distances, known, serial)


def squared_distances(patterns: np.ndarray) -> np.ndarray:
    """``(n, n)`` in the patterns' dtype. Each is found once, by a product in float64."""
    n, x = len(patterns), patterns.astype(float)
    squares, ones = np.einsum("ij,ij->i", x, x), np.ones(n)
    left, right = np.column_stack([-2 * x, squares, ones]), np.column_stack([x, ones, squares])
    distances = np.empty((n, n), patterns.dtype)
    for i in range(0, n, BLOCK):
        rows = slice(i, i + BLOCK)
        np.maximum(left[rows] @ right[i:].T, 0, out=distances[rows, i:])
        distances[i + BLOCK :, rows] = distances[rows, i + BLOCK :].T
    np.fill_diagonal(distances, 0)
    return distances


def _filled(patterns: np.ndarray, names: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    """The patterns that have a reading, with gaps and wild readings filled; and the share read."""
    from sklearn.impute import KNNImputer

    patterns = np.where(_wild_cells(patterns), np.nan, patterns)
    missing = np.isnan(patterns)
    if not missing.any():
        return patterns, np.ones(len(patterns))
    if (column := first(missing.all(axis=0))) is not None:
        raise ValueError(
            f"patterns has no reading in column {names[column]!r}, so nothing is known of it; "
            "drop that column here and from the noisy patterns."
        )
    patterns = patterns[~missing.all(axis=1)]
    centre = np.nanmean(patterns, axis=0)
    unit = np.asarray(units(np.nan_to_num(patterns - centre), centre))
    filled = KNNImputer().fit_transform((patterns - centre) / unit) * unit + centre
    missing = np.isnan(patterns)
    return np.where(missing, filled, patterns), 1 - missing.mean(axis=1)


def _wild_cells(patterns: np.ndarray) -> np.ndarray:
    """The wild readings. A row that is mostly wild, and not by one code, is of a small basin."""
    cells = wild(patterns)
    highest = patterns.max(axis=1, where=cells, initial=-np.inf)
    varied = highest > patterns.min(axis=1, where=cells, initial=np.inf)
    return cells & ~(varied & (cells.mean(axis=1) > 0.5))[:, None]
