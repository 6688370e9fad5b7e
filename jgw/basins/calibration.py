"""How strong noise must seem before it is believed.

No model fits new patterns exactly, so clean ones seem a little noisy too. Held-out training
patterns show how much.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jgw.basins.model import Prior
from jgw.basins.prior import LOCALITY, TINY, summarise, units
from jgw.basins.separation import Parts, map_patterns, separate

__all__ = ["belief", "calibrate"]

FOLDS = 4
RUNS = 8  # of consecutive rows in a fold, as the next row of a time series is no new pattern
HELD = 256  # patterns of a fold that are tried: the harm comes from one in a hundred
# A loss of 2% of the features' deviation is a tenth more error under noise of 5%. Two kinds of
# noise share it, and new patterns are stranger than held-out ones.
HARM = 0.012
FEW = 20  # patterns, that show so little of the strange ones that the thresholds double
RAMP = 0.7  # of a threshold, beyond it, over which belief rises from none to full
CANDIDATES = 2 ** (-np.arange(96) / 8)  # thresholds, as fractions of the greatest strength seen


@jax.jit
def calibrate(patterns: jax.Array, mean: jax.Array) -> Prior:
    """The prior of centred patterns, with the least thresholds that spare held-out ones."""
    unit = units(patterns, mean)
    clean = patterns / unit[None]
    prior = summarise(clean, unit)
    if len(clean) == 1:
        return prior

    def hold_out(rows: tuple[jax.Array, jax.Array]) -> Parts:
        kept, held = clean[rows[0]], clean[rows[1]]
        one = partial(separate, kept, summarise(kept, unit), None, jnp.array(LOCALITY, unit.dtype))
        return map_patterns(one, len(kept), held)

    parts = jax.lax.map(hold_out, _folds(len(clean)))
    strength, loss = parts.strength.reshape(-1, 1, 2), jnp.square(parts.removed).mean(axis=-1)
    candidates = strength.max(axis=0) * CANDIDATES[:, None].astype(unit.dtype)
    harm = (jnp.square(belief(strength, candidates[None])) * loss.reshape(-1, 1, 2)).mean(axis=0)
    least = jnp.where(harm <= HARM**2, candidates, candidates[:1]).min(axis=0)
    return prior._replace(thresholds=least * (1 + (FEW / len(clean)) ** 2))


def belief(strength: jax.Array, thresholds: jax.Array) -> jax.Array:
    """The share to remove of each kind of noise, from 0 to 1."""
    return jnp.clip((strength / (thresholds + TINY) - 1) / RAMP, 0, 1)


def _folds(n: int) -> tuple[np.ndarray, np.ndarray]:
    """For each fold, the rows to keep and the rows to try."""
    n_folds = min(FOLDS, n)
    order = np.argsort(np.arange(n) * min(n, n_folds * RUNS) // n % n_folds, kind="stable")
    folds = order[: n - n % n_folds].reshape(n_folds, -1)
    kept = np.stack([np.setdiff1d(order, fold) for fold in folds])
    return kept, folds[:, np.linspace(0, folds.shape[1] - 1, min(HELD, folds.shape[1]), dtype=int)]
