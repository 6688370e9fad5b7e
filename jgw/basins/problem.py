"""The host half of a fit: checked patterns and their distances."""

import jax
import numpy as np

from jgw._core.checks import one_of
from jgw._core.pytree import PyTree, static
from jgw._core.types import Data
from jgw.tables import as_floats

__all__ = ["Problem", "prepare"]

MAX_PATTERNS = 20_000  # their distances take 1.6 GB in float32


class Problem(PyTree):
    """What `train` needs, whatever the bandwidth."""

    mean: jax.Array  # (n_features,)
    patterns: jax.Array  # (n_patterns, n_features), less the mean
    squared_distances: jax.Array  # (n_patterns, n_patterns)
    kind: str = static()

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.mean.shape[:-1]

    def __repr__(self) -> str:
        return f"Problem({self.kind!r}, patterns={self.patterns.shape})"


def prepare(patterns: Data, *, kind: str = "svdd") -> Problem:
    """The host half of `fit`: check and centre the patterns, and measure their distances.

    Args:
        patterns: ``(n_patterns, n_features)``, at most 20,000 rows. A NaN is a missing value,
            and takes the mean of the five nearest patterns that have that feature.
        kind: ``"svdd"`` or ``"gp"``.

    Returns:
        The problem for `train`.
    """
    from sklearn.impute import KNNImputer
    from sklearn.metrics.pairwise import euclidean_distances

    one_of(kind, "kind", ["svdd", "gp"])
    given = np.asarray(as_floats(patterns, "patterns"))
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
    full = given.astype(float)
    if np.isnan(full).any():
        full = KNNImputer(keep_empty_features=True).fit_transform(full)
    mean = full.mean(axis=0).astype(given.dtype)
    centred = (full - mean).astype(given.dtype)
    distances = euclidean_distances(centred, squared=True)  # accumulates in float64
    return jax.device_put(Problem(mean, centred, distances, kind))
