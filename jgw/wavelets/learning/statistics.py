"""Measuring the model of `jgw.wavelets.gaussian` on training signals, and on the smooth prior.

Each signal is standardised first, so that all count alike.
"""

from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
import numpy as np

from jgw._core.compiling import Program
from jgw._core.types import Scalar
from jgw.wavelets.gaussian import operators
from jgw.wavelets.gaussian.operators import dot
from jgw.wavelets.gaussian.preconditioner import region_sums
from jgw.wavelets.gaussian.prior import root
from jgw.wavelets.learning import centring
from jgw.wavelets.learning.norms import atom_norms, noise_gains, squared_norms
from jgw.wavelets.learning.training_signals import TrainingSignals, standardize
from jgw.wavelets.model import Statistics, Wavelets
from jgw.wavelets.multiscale import analysis, level_sums, levels
from jgw.wavelets.transform import plan

__all__ = ["assemble", "compiling", "from_moments", "measure", "with_norms", "with_statistics"]

# The values were chosen on validation parts of temperatures, traffic and faces.
LEVEL_WORTH = 16  # signals, for which the variances of a coefficient's whole level count
FLOOR = 0.3  # of the finest details' energy, added to all as white noise: some are small by chance
# Weights that were fitted to few signals predict those too well, so the smooth prior takes over.
HALF_TRUST = 10  # signals, at which the two count alike
TRUST_POWER = 4  # steep, as the overfit ends once the signals outnumber a detail's links
OVERFIT = 8  # the most by which a dozen or more understate a variance: they may be very smooth
LIKENESS_POWER = 16  # of a correlation: two signals count as one only if they are nearly the same
AMPLITUDE_SPREAD = 0.5  # how much the strength of the mean's pattern varies, at most
CAUTION = 2  # times the spreads of that strength and of the level, as other seasons will come

SIGNALS_A_FACTOR = 6
MAX_FACTORS = 64  # twice as many gained under 0.1 dB in denoising faces
MAX_FACTOR_ENTRIES = 2**22  # which keeps their cost near a transform's on a large graph
FACTOR_SIGNALS = 1024  # that the factors are found from, by a matrix of this size squared
FACTOR_WORTH = 50  # signals, at which a factor is believed by half
COARSE_BIAS = 0.25  # factors are sought in coefficients weighted by this power of their energy
OWN_SHARE = 0.02  # of a coefficient's variance, that the factors never take
MAX_STRENGTH = 1e5  # of a factor's squared norm, past which float32 could not invert C
GRAIN_SAMPLE = 1024  # details, whose median stands for all
USUAL_REACH = 4  # deviations that a signal goes from its mean, if that was not measured
TINY = 1e-12  # a variance that stands for none, in signals of deviation 1


def with_statistics(w: Wavelets, data: TrainingSignals) -> Wavelets:
    """``w`` with everything measured anew, on the signals and on the smooth prior."""
    statistics = _from_scratch(*_unmeasured(w, data))
    return w.replace(statistics=statistics, n_signals=len(data.centred))


def compiling(w: Wavelets, data: TrainingSignals) -> AbstractContextManager:
    """A context during which `with_statistics` compiles."""
    return _from_scratch.ahead(*_unmeasured(w, data))


def with_norms(w: Wavelets) -> Wavelets:
    """``w`` with the statistics that depend on its weights alone."""
    atom_norm = atom_norms(w.transform)
    # The paper ranks by 2^(-level/2) (§4.1), which is the norm of a wavelet of a dyadic tree.
    by_level = jnp.sqrt(w.n_vertices * 2.0 ** (1 - levels(w))).astype(atom_norm.dtype)
    importance = by_level if w.method == "paper" else atom_norm
    return _with(w, importance=importance, atom_norm=atom_norm, noise_gain=noise_gains(w.transform))


def measure(w: Wavelets, smooth: jax.Array, signals: jax.Array, shift: Scalar = 0) -> Statistics:
    """The statistics of ``(n_signals, n_vertices)`` signals, for ``w`` with its norms.

    ``smooth`` holds the smooth prior's variances, and ``shift`` what was taken off each signal.
    A signal with a NaN does not count, nor does a constant one.
    """
    norm = w.statistics.atom_norm**2
    complete = ~jnp.isnan(signals).any(axis=1, keepdims=True)
    signals = jnp.where(complete, signals, 0).astype(norm.dtype)
    centred = signals - signals.mean(axis=1, keepdims=True)
    level = signals.mean(axis=1, keepdims=True) + shift
    counts = jnp.ptp(signals, axis=1, keepdims=True) > 0
    standard, n = counts * standardize(signals), counts.sum(dtype=norm.dtype)
    deviation = (centred * standard).mean(axis=1, keepdims=True)
    unit, offset = _median(deviation, counts, 1), _median(level, counts, 0)

    coeffs = analysis(w, standard)
    mean = coeffs.sum(axis=0) / jnp.maximum(n, 1)
    residuals = (counts * (coeffs - mean[None])).at[:, 0].set(0)
    own, loadings, n_distinct = _covariance(w, residuals, smooth, n)

    def spread_of(gaps: jax.Array) -> jax.Array:
        return root((counts * (gaps / unit) ** 2).sum() / jnp.maximum(n, 1))

    reach = abs(centred).max(axis=0, initial=0)
    w = _with(
        w,
        mean=(unit * mean).at[0].add(offset),
        unit=unit,
        level_spread=spread_of(level - offset),
        amplitude_spread=spread_of(deviation - unit),
        reach=jnp.maximum(reach, reach.mean()),
    )
    # A heavy-tailed detail is mostly smaller than its variance suggests, and its mean size tells.
    usually = jnp.pi / 2 * abs(residuals).sum(axis=0) ** 2 / (n * (residuals**2).sum(axis=0) + TINY)
    w = _steadied(_with(w, grain=_grain(w, usually * own)), own, loadings, smooth, n_distinct)
    return w.statistics._replace(centre=centring.choose(w, w.statistics.atom_norm, signals))


@jax.jit
def from_moments(w: Wavelets) -> Statistics:
    """All the statistics, for ``w`` with only its norms, and each coefficient's mean and spread."""
    found, norm = w.statistics, w.statistics.atom_norm**2
    top = jnp.maximum(abs(found.mean), found.spread).at[0].set(0).max()
    unit = top * jnp.sqrt(_energy((found.mean / top) ** 2 + (found.spread / top) ** 2, norm))
    own, zeros = (found.spread / unit) ** 2 + TINY, jnp.zeros_like(norm)
    # Without the smooth prior's signals, equal variances are those of a free field in the plane.
    smooth = jnp.ones_like(own) if w.n_signals else own
    unit = jnp.where((w.n_signals > 0) & (unit > 0), unit, 1)
    reach = zeros + USUAL_REACH * unit * (w.n_signals > 0)
    w = _with(w, unit=unit, reach=reach, centre=zeros)
    wide = jnp.ones_like(unit)
    w = _with(w, level_spread=wide, amplitude_spread=wide, grain=_grain(w, own))
    count = jnp.array(w.n_signals, norm.dtype)
    return _steadied(w, own, zeros[None][:0], smooth / _energy(smooth, norm), count).statistics


def _steadied(
    w: Wavelets, own: jax.Array, loadings: jax.Array, smooth: jax.Array, n_signals: jax.Array
) -> Wavelets:
    """``w``, which has its mean and unit, with the covariance of so many signals and the prior's.

    The signals' covariance is ``diag(own) + loadingsᵀ loadings``.
    """
    norm = w.statistics.atom_norm**2
    trust = 1 - 1 / (1 + (n_signals / HALF_TRUST) ** TRUST_POWER)
    least = (1 - trust) ** TRUST_POWER * smooth
    variance = trust * own + (1 - trust) * jnp.clip(OVERFIT * own, least, smooth)
    departure = _energy(variance + (loadings**2).sum(axis=0), norm)
    seen = jnp.minimum(CAUTION * w.statistics.amplitude_spread, AMPLITUDE_SPREAD)
    amplitude = AMPLITUDE_SPREAD + (1 - (1 - trust) ** 2) * (seen - AMPLITUDE_SPREAD)
    grain = trust * w.statistics.grain
    w = _with(w, departure=departure, amplitude_spread=amplitude, trust=trust, grain=grain)

    # A signal's own readings set its level, so its variance is only that of their error.
    variance = variance.at[0].set(jnp.minimum(CAUTION**2 * (departure + amplitude**2), 1))
    pattern = w.statistics.mean.at[0].set(0) / w.statistics.unit
    loadings = jnp.vstack([loadings, amplitude * pattern, AMPLITUDE_SPREAD * pattern])
    return assemble(w, jnp.stack([variance, smooth.at[0].set(1)]), loadings)


def assemble(w: Wavelets, variances: jax.Array, loadings: jax.Array) -> Wavelets:
    """``w`` with the spreads, factors and stiffness of two covariances.

    Each is ``diag(variance) + Lᵀ L``, where L is all but the last of ``loadings``, or the last.
    """
    spread = jnp.sqrt(variances)
    factors = loadings[:-1] / spread[:1]
    factors = jnp.vstack(
        [dot(_eigen(dot(factors, factors.T))[1].T, factors), loadings[-1:] / spread[1:]]
    )
    factors *= jax.lax.rsqrt(1 + (factors**2).sum(axis=1, keepdims=True) / MAX_STRENGTH)
    w = _with(w, spread=spread, factors=factors)

    def stiffness(familiar: jax.Array) -> list[jax.Array]:
        def kernel(white: jax.Array) -> list[jax.Array]:  # the rows are those of a root of Q
            c = operators.correlate(w.statistics, familiar, white, -0.5)
            c /= operators.chosen(spread, familiar)
            return region_sums(w.tree, plan.analyze_transposed(w.transform, c))

        return squared_norms(w.transform, kernel)

    return _with(w, stiffness=tuple(jax.lax.map(stiffness, jnp.array([[True], [False]]))))


def _unmeasured(w: Wavelets, data: TrainingSignals) -> tuple:
    blank = Statistics._make([None] * len(Statistics._fields))
    w = w.replace(statistics=blank, report=None, n_signals=0)
    return w, data.prior, data.centred, data.level


@Program
def _from_scratch(w: Wavelets, prior: jax.Array, signals: jax.Array, shift: Scalar) -> Statistics:
    w = with_norms(w)
    norm = w.statistics.atom_norm**2
    energy = (analysis(w, prior) ** 2).mean(axis=0) * norm
    energy += level_sums(w, energy) / level_sums(w, jnp.ones_like(energy))
    # Real signals are rougher: the root turns a spectrum of 1/λ² into one of 1/λ.
    smooth = jnp.sqrt(energy + 1e-10 * energy.max() + TINY) / norm
    return measure(w, smooth / _energy(smooth, norm), signals, shift)


def _covariance(
    w: Wavelets, residuals: jax.Array, smooth: jax.Array, n: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Variances and loadings for ``n`` residuals and rows of zeros, and how many are distinct.

    The loadings are the leading principal components, less what chance would give (Tipping and
    Bishop 1999).
    """
    norm, gain = w.statistics.atom_norm**2, w.statistics.noise_gain**2
    total, size = residuals.shape
    plain = (residuals**2).sum(axis=0) / jnp.maximum(n, 1)
    by_level = smooth * level_sums(w, plain * norm) / level_sums(w, smooth * norm)
    floor = FLOOR * gain * (plain * norm)[(0, *w.sizes)[-2] :].mean() + TINY

    def variance(count: jax.Array) -> jax.Array:
        return (count * plain + LEVEL_WORTH * by_level) / (count + LEVEL_WORTH) + floor

    sample = residuals[np.linspace(0, total - 1, min(total, FACTOR_SIGNALS)).astype(int)]
    bias = (variance(n) * norm / _energy(variance(n), norm)) ** COARSE_BIAS
    weighted = sample * jnp.sqrt(bias / variance(n))[None]
    gram, stride = dot(weighted, weighted.T), total / max(len(sample), 1)
    lengths = jnp.sqrt(gram.diagonal() + TINY)
    copies = ((gram / jnp.outer(lengths, lengths)) ** LIKENESS_POWER).sum(axis=1)
    distinct = jnp.minimum(n, 1 + (1 / jnp.maximum(copies, 1)).sum())

    rank = min(total // SIGNALS_A_FACTOR, size // 4, MAX_FACTORS, MAX_FACTOR_ENTRIES // size)
    if not rank:
        return variance(distinct), residuals[:0], distinct
    values, vectors = _eigen(gram)
    believed = (1 - values[-rank - 1] / values[-rank:]) * distinct / (distinct + FACTOR_WORTH)
    share = believed * distinct / (distinct + LEVEL_WORTH) * stride / jnp.maximum(n, 1)
    loadings = root(jnp.maximum(share, 0))[:, None] * dot(vectors[:, -rank:].T, sample)
    own = variance(distinct) - (loadings**2).sum(axis=0)
    return jnp.maximum(own, OWN_SHARE * variance(distinct)), loadings, distinct


def _eigen(gram: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Eigenpairs, with the eigenvalues set a little apart so that they have a derivative."""
    apart = jnp.linspace(1, 2, len(gram), dtype=gram.dtype) * jnp.finfo(gram.dtype).eps
    return jnp.linalg.eigh(gram + jnp.diag(apart))


def _energy(variance: jax.Array, norm: jax.Array) -> jax.Array:
    """The variance at a vertex that the details add up to, were their atoms orthogonal."""
    return (variance * norm)[1:].sum() / len(norm) + TINY


def _grain(w: Wavelets, variance: jax.Array) -> jax.Array:
    return jnp.median((variance / w.statistics.noise_gain**2)[:: 1 + w.n_vertices // GRAIN_SAMPLE])


def _median(values: jax.Array, counts: jax.Array, otherwise: float) -> jax.Array:
    ordered = jnp.sort(jnp.append(jnp.where(counts, values, jnp.inf), jnp.inf))
    middle = (ordered[(counts.sum() - 1) // 2] + ordered[counts.sum() // 2]) / 2
    return jnp.where(counts.any(), middle, otherwise)


def _with(w: Wavelets, **fields: jax.Array | tuple) -> Wavelets:
    return w.replace(statistics=w.statistics._replace(**fields))  # type: ignore[arg-type]
