"""Fitting in one call."""

from jgw._core.types import Data
from jgw.basins.model import Support
from jgw.basins.problem import prepare
from jgw.basins.training import NU, RIDGE, TOL, check_options, train

__all__ = ["fit"]


def fit(
    patterns: Data,
    *,
    kind: str = "svdd",
    serial: bool | None = None,
    bandwidth: float | None = None,
    sigma: float | None = None,
    nu: float = NU,
    ridge: float = RIDGE,
    tol: float = TOL,
    seed: int = 0,
    progress: bool = True,
) -> Support:
    """Learn the support of clean patterns: `prepare`, then `train`.

    Args:
        patterns: ``(n_patterns, n_features)``, as in `prepare`.
        kind: ``"svdd"``, or ``"gp"``, whose flow costs ``n_patterns²`` a step.
        serial: as in `prepare`.
        bandwidth, sigma, nu, ridge, tol, seed, progress: as in `train`.

    Returns:
        The support function and its critical level, with a ``report``.

    >>> fit([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], bandwidth=1.0)
    Support('svdd', patterns=3, features=2, bandwidth=1., converged=True)
    """
    check_options(bandwidth, sigma, nu, ridge, tol)  # before the distances
    return train(
        prepare(patterns, kind=kind, serial=serial),
        bandwidth=bandwidth,
        sigma=sigma,
        nu=nu,
        ridge=ridge,
        tol=tol,
        seed=seed,
        progress=progress,
    )
