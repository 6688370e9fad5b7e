"""The innovations of the chains, and the precision that they make."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core import sparse
from jgw.series.gaussian.basis import Basis, analyze, synthesize
from jgw.series.model import Chain
from jgw.wavelets import Wavelets
from jgw.wavelets.gaussian.operators import dot
from jgw.wavelets.gaussian.probes import probes
from jgw.wavelets.multiscale import analysis_transposed

__all__ = [
    "LAGS",
    "Gaussian",
    "anchor",
    "gaussian",
    "precision",
    "unwhiten",
    "whiten",
]

LAGS = 2  # the order of the autoregressions, and so the steps that are put before a table
ANCHOR = 1e-3  # far less than the 1 or more of any innovation's precision
N_ROUGH = 32  # probes for what the preconditioner alone reads
N_PROBES = 256  # that measure the wavelets' part of the band on a larger graph


class Gaussian(NamedTuple):
    """The chains, laid out for the operators. Every weight is over its innovation's deviation."""

    basis: Basis
    own: jax.Array  # (3, n_chains, n_vertices, 1) of a series itself, by lag
    parents: sparse.Matrix  # its rows are by lag, then by chain of vertices, then by vertex
    children: sparse.Matrix  # the transpose
    constants: jax.Array  # (n_chains, n_vertices, 1) the mean of B z
    band: jax.Array  # (3, 3, n_vertices) over one step's rows of B, a vertex's products at two lags
    atoms: jax.Array  # the same for each wavelet, roughly
    cuts: jax.Array  # (n_vertices,) a wavelet's energy under Q's diagonal, roughly


@jax.jit
def gaussian(basis: Basis, chains: tuple[Chain, ...]) -> Gaussian:
    """The operators of a chain of wavelet coefficients and of some chains of vertices."""
    sharpness = jnp.stack([chain.sharpness for chain in chains])[..., None] / len(chains) ** 0.5
    first, second, constants = jnp.split(jnp.stack([c.weights[:, -3:] for c in chains]), 3, axis=2)
    own = sharpness[None] * jnp.stack([jnp.ones_like(first), -first, -second])
    index = jnp.stack([chain.parents for chain in chains[1:]])
    weights = -sharpness[1:] * jnp.stack([chain.weights[:, :-3] for chain in chains[1:]])
    now, before = jnp.split(weights, 2, axis=2)

    if isinstance(basis, Wavelets):
        signs = probes(basis.transform, N_PROBES, jnp.arange(N_PROBES)).T
        band = _pairs(analysis_transposed(basis, own[:, 0].mT * signs[None])).sum(axis=2)
    else:
        band = dot(_pairs(own[:, 0, :, 0]), basis[0] ** 2)
    band += _pairs(own[:, 1:, :, 0]).sum(axis=2)
    band = band.at[:2, :2, index].add(_pairs(jnp.stack([now, before])))

    columns, entries = jnp.vstack([*index, *index]), jnp.vstack([*now, *before])
    parents = sparse.by_rows(columns, entries, index.shape[1])
    g = Gaussian(
        basis,
        own,
        parents,
        sparse.transpose(parents),
        sharpness * constants,
        band,
        band,
        band[0, 0],
    )

    # Random signs in every third step's innovations come back as one probe at each lag.
    n_chains, n, _ = sharpness.shape
    signs = jax.random.rademacher(jax.random.key(0), (n_chains, n, N_ROUGH, 1), band.dtype)
    spaced = jnp.pad(signs, ((0, 0), (0, 0), (0, 0), (0, LAGS))).reshape(n_chains, n, -1)
    diagonal = jnp.sqrt(band.trace())[:, None] * signs[0, :, :, 0]
    images = synthesize(basis, jnp.hstack([unwhiten(g, spaced[..., :-LAGS]), diagonal]), True)
    by_lag = images[:, :-N_ROUGH].reshape(n, N_ROUGH, LAGS + 1).T[::-1]
    cuts = (images[:, -N_ROUGH:] ** 2).mean(axis=1)
    return g._replace(atoms=_pairs(by_lag).mean(axis=2), cuts=cuts)


def whiten(g: Gaussian, z: jax.Array) -> jax.Array:
    """``B z``, which is ``(n_chains, n_vertices, n_times - 2)``."""
    now, before = sparse.product(g.parents, z).reshape(2, -1, *z.shape)

    def filtered(own: jax.Array, x: jax.Array) -> jax.Array:
        return own[0] * x[..., 2:] + own[1] * x[..., 1:-1] + own[2] * x[..., :-2]

    of_vertices = filtered(g.own[:, 1:], z[None]) + now[..., 2:] + before[..., 1:-1]
    return jnp.vstack([filtered(g.own[:, :1], analyze(g.basis, z)[None]), of_vertices])


def unwhiten(g: Gaussian, e: jax.Array) -> jax.Array:
    """``Bᵀ e``."""
    lagged = [jnp.pad(e, ((0, 0), (0, 0), (LAGS - lag, lag))) for lag in range(LAGS + 1)]
    own = g.own[0] * lagged[0] + g.own[1] * lagged[1] + g.own[2] * lagged[2]
    as_parent = jax.lax.collapse(jnp.vstack([lagged[0][1:], lagged[1][1:]]), 0, 2)
    spectral = analyze(g.basis, own[0], transposed=True)
    return sum(own[1:], spectral) + sparse.product(g.children, as_parent)


def anchor(z: jax.Array) -> jax.Array:
    """``(1, n_times)`` the diagonal part of Q."""
    return jnp.where(jnp.arange(z.shape[1]) < LAGS, 1, ANCHOR).astype(z.dtype)[None]


def precision(g: Gaussian, z: jax.Array) -> jax.Array:
    """``Q z``."""
    return unwhiten(g, whiten(g, z)) + anchor(z) * z


def _pairs(taps: jax.Array) -> jax.Array:
    return taps[:, None] * taps[None]
