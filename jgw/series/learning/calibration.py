"""What the held-out cells decide: the blend of the fills, the error bars, and the report."""

import jax
import jax.numpy as jnp
import numpy as np

from jgw.series.correction import RARITIES, corrected, shift, spreads, stretch
from jgw.series.features import N_SPREADS, Cells, moments
from jgw.series.learning.hiding import Hidden
from jgw.series.model import Correction, Report, Widths
from jgw.wavelets.gaussian.operators import dot

__all__ = ["calibrate"]

SHARES = np.linspace(0, 1, 11)  # that the correction and linear interpolation may each have
EVIDENCE = 1  # standard errors by which a blend must beat the Gaussian fill, and interpolation
GROUP_STEPS, N_GROUPS = 32, 4093  # nearby cells of a sensor err together, and count as one
SPREAD_WORTH = 200  # cells, for which each feature's weight of 0 counts; a gap's cells are alike
LEVEL_WORTH = 2  # cells, for which the posterior's own deviation counts
TAIL_WORTH = 10  # errors past a quantile, for which Laplace's counts
NEWTON_STEPS = 30


@jax.jit
def calibrate(
    correction: Correction | None,
    cells: Cells,
    truth: jax.Array,
    variance: jax.Array,
    held: Hidden,
    scale: jax.Array,
) -> tuple[jax.Array, Widths, Report]:
    """The blend, the widths and the report, from the held-out cells.

    Args:
        correction: the trained network, if any.
        cells: as a model that never saw them describes them.
        truth, variance: their values, and that model's posterior variances.
        held: where they lie.
        scale: ``(n_vertices,)`` the sensors' units.
    """
    counted = (jnp.arange(len(truth)) < held.count).astype(truth.dtype)
    moved, total = shift(correction, cells), counted.sum()

    def error_of(blend: jax.Array) -> jax.Array:
        return counted * abs(corrected(cells, moved, blend) - truth)

    def merit(blend: jax.Array, rival: jax.Array) -> jax.Array:
        group = held.cells // GROUP_STEPS % N_GROUPS
        gain = jax.ops.segment_sum(error_of(rival) - error_of(blend), group, N_GROUPS)
        return gain.sum() - EVIDENCE * jnp.sqrt(((gain - gain.mean()) ** 2).sum())

    blends = jnp.asarray(np.dstack(np.meshgrid(SHARES, SHARES)).reshape(-1, 2), truth.dtype)
    errors = [(counted * abs(each - truth)).sum() + 1e-30 for each in (cells.fill, cells.linear)]
    skipping = jnp.minimum(errors[0] / errors[1], 1) ** 2
    blends = jnp.column_stack([blends, skipping + 0 * blends[:, 0]])
    gaussian, linear = blends[0], blends[-len(SHARES)]
    blend = blends[jnp.nanargmax(jax.lax.map(lambda b: merit(b, gaussian), blends).at[0].set(0))]
    blend = jnp.where(merit(blend, linear) > 0, blend, linear)
    error = error_of(blend)

    unit, n = scale[cells.vertex] * counted, len(scale)
    sums = jax.ops.segment_sum(jnp.column_stack([unit * error, counted]), cells.vertex, n)
    report = Report(
        error=sums[:, 0].sum() / total,
        linear_error=(unit * abs(cells.linear - truth)).sum() / total,
        gaussian_error=(unit * abs(cells.fill - truth)).sum() / total,
        by_vertex=sums[:, 0] / sums[:, 1],
        n_cells=held.count,
        loss=jnp.nan * total,
    )
    size = jnp.where(counted > 0, error * jax.lax.rsqrt(variance), 0)
    return blend, _widths(cells, size, counted), report


def _widths(cells: Cells, size: jax.Array, counted: jax.Array) -> Widths:
    """Laplace's scale for errors of that ``size``, by Fisher scoring, and the quantiles left."""
    known, dtype = moments(cells.features[:, :N_SPREADS]), size.dtype
    x = spreads(cells, known)
    worth = jnp.array([SPREAD_WORTH] * N_SPREADS + [LEVEL_WORTH], dtype)
    inverse = jnp.linalg.inv(dot(x.T * counted[None], x) + jnp.diag(worth))

    def step(weights: jax.Array, _: None) -> tuple:
        slope = dot(counted * (size / stretch(weights, x) - 1), x) - worth * weights
        return weights + jnp.clip(dot(inverse, slope), -0.5, 0.5), None

    weights = jax.lax.scan(step, 0 * inverse[0], length=NEWTON_STEPS)[0]
    rarity = jnp.array(RARITIES, dtype)
    beyond = counted.sum() * jnp.exp(-rarity)
    found = jnp.sort(size / stretch(weights, x), descending=True)[beyond.astype(int)]
    quantiles = (beyond * found + TAIL_WORTH * rarity) / (beyond + TAIL_WORTH)
    return Widths(weights, known, jax.lax.cummax(quantiles))
