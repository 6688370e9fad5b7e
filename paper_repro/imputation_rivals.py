"""What `jgw.impute` is compared with, and how each rival's settings are chosen.

A rival maps a ``(n_times, n_vertices)`` table with NaN, a graph and its settings to a filled table.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

import jgw
from jgw.graph import Graph

TOLERANCE = 3e-4  # of conjugate gradients; a tighter one hardly moves the errors
EXACT = 1e-9  # the noise variance of a standardised reading that a fill must pass through
SHIFT = 2 / 7  # of the table's length: past any outage, and no whole number of a year's months
GAIN = 2e-3  # the share of the validation error that a step of the search must save

# A search over BRITS's settings would take hours, so only its epochs are tuned on each table. The
# rest did best of a few tries on validation cells: of AQI-36, and of US 2025 for a year of days.
BRITS_LONG = {"window": 24, "stride": 5, "width": 128, "rate": 0.005, "batch": 64}
BRITS_SHORT = {"window": 8, "stride": 1, "width": 64, "rate": 0.003, "batch": 32}
SHORT = 366  # rows
PATIENCE, MOST_EPOCHS = 8, 300  # epochs without a better validation error, and in all


def linear(gappy: np.ndarray, graph: Graph | None = None) -> np.ndarray:
    """Linear interpolation in time, level before a sensor's first reading and after its last."""
    times, seen = np.arange(len(gappy)), ~np.isnan(gappy)
    return np.column_stack(
        [np.interp(times, times[s], x[s]) for x, s in zip(gappy.T, seen.T, strict=True)]
    )


def standardised(gappy: np.ndarray, by_sensor: bool = True) -> tuple[np.ndarray, Callable]:
    """The table about each sensor's mean, in each one's deviation or in one unit; the way back."""
    mean = np.nanmean(gappy, axis=0)
    scale = np.nanstd(gappy - mean, axis=0 if by_sensor else None)
    return (gappy - mean) / scale, lambda z: np.where(np.isnan(gappy), mean + scale * z, gappy)


def iterative(gappy: np.ndarray, graph: Graph, *, ridge: float, rounds: int) -> np.ndarray:
    """scikit-learn's `IterativeImputer`: ridge regressions of each sensor on all the others.

    Like `KNNImputer`, it knows nothing of the rows' order. ``n_nearest_features`` draws its sensors
    at random, and on US 2025 costs much accuracy and saves little time.
    """
    z, restore = standardised(gappy)
    imputer = IterativeImputer(Ridge(ridge * len(z)), max_iter=rounds, tol=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # rounds are tuned
        return restore(imputer.fit_transform(z))


def nearest_rows(gappy: np.ndarray, graph: Graph, *, rows: int, by_sensor: bool) -> np.ndarray:
    """scikit-learn's `KNNImputer`, with rows weighted by the inverse of their distance."""
    z, restore = standardised(gappy, by_sensor)
    return restore(KNNImputer(n_neighbors=rows, weights="distance").fit_transform(z))


def row_by_row(gappy: np.ndarray, graph: Graph) -> np.ndarray:
    """`jgw.wavelets.inpaint`, with the default fit to the gappy rows."""
    return np.asarray(jgw.wavelets.inpaint(jgw.wavelets.fit(graph, gappy, progress=False), gappy))


def smooth(
    gappy: np.ndarray, taps: np.ndarray, noise: float, guess: np.ndarray | None = None
) -> np.ndarray:
    """Minimise ``Σ_t |Σ_k x[t + k] @ taps[k]|² + |x - gappy|² / noise``, the last where observed.

    By conjugate gradients from ``guess`` or linear interpolation. The preconditioner solves the
    same problem for each sensor alone, which is banded.
    """
    (n_times, n), order = gappy.shape, len(taps) - 1
    spans = [slice(k, n_times - order + k) for k in range(order + 1)]
    trust = ~np.isnan(gappy) / noise

    def precision(x: np.ndarray) -> np.ndarray:
        innovations = sum(x[span] @ tap for span, tap in zip(spans, taps, strict=True))
        out = np.zeros_like(x)
        for span, tap in zip(spans, taps, strict=True):
            out[span] += innovations @ tap.T
        return out

    def on_tables(f: Callable) -> LinearOperator:
        return LinearOperator((gappy.size,) * 2, lambda x: f(x.reshape(-1, n)).ravel(), dtype=float)

    bands = np.zeros((order + 1, n, n_times))
    bands[0] = trust.T
    for k, span in enumerate(spans):
        for lag in range(order + 1 - k):
            bands[lag, :, span] += (taps[k] * taps[k + lag]).sum(1, keepdims=True)
    factor = cholesky_banded(bands.reshape(order + 1, -1), lower=True), True
    start = linear(gappy)
    step, failed = cg(
        on_tables(lambda x: precision(x) + trust * x),
        -precision(start).ravel(),
        None if guess is None else (guess - start).ravel(),
        rtol=TOLERANCE,
        M=on_tables(lambda x: cho_solve_banded(factor, x.T.ravel(), False, False).reshape(n, -1).T),
    )
    if failed:
        raise RuntimeError("Conjugate gradients did not converge.")
    return start + step.reshape(-1, n)


def sobolev(
    gappy: np.ndarray, graph: Graph, *, epsilon: float, beta: float, noise: float, by_sensor: bool
) -> np.ndarray:
    """Penalise differences in time by ``(L + εI)^β`` (Giraldo et al. 2022).

    That matrix is scaled to a mean eigenvalue of 1, as is L, so one grid serves all graphs.
    """
    z, restore = standardised(gappy, by_sensor)
    values, vectors = np.linalg.eigh(jgw.graph.laplacian(graph).toarray())
    weights = (values / values.mean() + epsilon) ** beta
    root = vectors * np.sqrt(weights / weights.mean())
    return restore(smooth(z, np.array([-root, root]), noise))


def var_taps(z: np.ndarray, ridge: float, shrinkage: float) -> np.ndarray:
    """The filter that whitens a VAR(2) fitted to a full table, as `smooth` takes it.

    The ridge pulls towards one autoregression that all sensors share, and the innovations'
    covariance is shrunk towards its diagonal.
    """
    n = z.shape[1]
    past, now = np.hstack([z[:-2], z[1:-1]]), z[2:]
    shared = np.linalg.lstsq(np.column_stack([z[:-2].ravel(), z[1:-1].ravel()]), now.ravel())[0]
    weights = np.kron(shared[:, None], np.eye(n))
    gram = past.T @ past + ridge * len(now) * np.eye(2 * n)
    weights += np.linalg.solve(gram, past.T @ (now - past @ weights))
    errors = now - past @ weights
    covariance = errors.T @ errors / len(now)
    covariance += shrinkage * (np.diag(covariance.diagonal()) - covariance)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    return np.array([-weights[:n], -weights[n:], np.eye(n)]) @ whiten


def var(
    gappy: np.ndarray, graph: Graph, *, ridge: float, shrinkage: float, rounds: int
) -> np.ndarray:
    """A dense VAR(2), fitted and smoothed in turn from linear interpolation."""
    z, restore = standardised(gappy)
    filled = linear(z)
    past = filled[[0, 0]]  # which the first rows need
    for _ in range(rounds):
        taps = var_taps(filled, ridge, shrinkage)
        filled = smooth(np.vstack([past, z]), taps, EXACT, np.vstack([past, filled]))[2:]
    return restore(filled)


def _windows(z: np.ndarray, window: int, stride: int) -> np.ndarray:
    """The rows of each window, ``(n_windows, window)``; the last ends with the table."""
    last = len(z) - window
    return np.r_[0:last:stride, last][:, None] + np.arange(window)


def _trained_brits(
    z: np.ndarray,
    truth: np.ndarray | None = None,
    *,
    window: int,
    stride: int,
    width: int,
    rate: float,
    batch: int,
    seed: int,
    epochs: int = MOST_EPOCHS,
) -> Any:
    """BRITS after ``epochs``, or at its best on the cells that ``truth`` has and ``z`` lacks."""
    import torch
    from pypots.imputation import BRITS
    from pypots.nn.modules.loss import MAE
    from pypots.optim import Adam

    torch.manual_seed(seed)
    model = BRITS(
        window,
        z.shape[1],
        width,
        batch_size=batch,
        epochs=epochs,
        patience=None if truth is None else PATIENCE,
        validation_metric=MAE,
        optimizer=Adam(rate),
        device="cpu",
    )
    apart = _windows(z, window, window)
    validation = None if truth is None else {"X": z[apart], "X_ori": truth[apart]}
    model.fit({"X": z[_windows(z, window, stride)]}, validation)
    return model


def brits(gappy: np.ndarray, graph: Graph, *, window: int, **settings: Any) -> np.ndarray:
    """BRITS (Cao et al. 2018) from PyPOTS. Overlapping windows count most at their middles."""
    z, restore = standardised(gappy)
    model, rows = _trained_brits(z, window=window, **settings), _windows(z, window, window // 4)
    taper, total, weight = np.bartlett(window + 2)[1:-1, None], np.zeros_like(z), np.zeros_like(z)
    for span, filled in zip(rows, model.impute({"X": z[rows]}), strict=True):
        total[span] += taper * filled
        weight[span] += taper
    return restore(total / weight)


GRIDS = {
    iterative: {
        "ridge": (1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
        "rounds": (1, 2, 4, 8, 16, 32, 64, 128, 256),
    },
    nearest_rows: {"rows": (1, 2, 4, 8, 16, 32, 64, 128), "by_sensor": (True, False)},
    sobolev: {
        "epsilon": (1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
        "beta": (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4),
        "noise": (1e-4, 0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
        "by_sensor": (True, False),
    },
    var: {
        "ridge": (1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5),
        "shrinkage": (1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 1),
        "rounds": (1, 2, 4, 8, 16, 32, 64, 128),
    },
}


def with_more_gaps(gappy: np.ndarray) -> np.ndarray:
    """The table less its validation cells: those under its own gaps, shifted in time."""
    return np.where(np.roll(np.isnan(gappy), int(SHIFT * len(gappy)), axis=0), np.nan, gappy)


def search(error: Callable[..., float], grid: dict[str, tuple]) -> dict:
    """Walk from the middle of a grid, one setting at a time, until no step lowers the error.

    Rounds start from their least, at which the other settings are cheapest to try.
    """

    def settings(place: tuple) -> dict:
        return {name: values[i] for (name, values), i in zip(grid.items(), place, strict=True)}

    error_at = cache(lambda place: error(**settings(place)))
    best = tuple(0 if name == "rounds" else (len(grid[name]) - 1) // 2 for name in grid)
    before = None
    while best != before:
        before = best
        for axis, values in enumerate(grid.values()):
            for step in (-1, 1):
                while 0 <= best[axis] + step < len(values):
                    trial = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                    if not error_at(trial) < (1 - GAIN) * error_at(best):
                        break
                    best = trial
    return settings(best)


def tune(rival: Callable, gappy: np.ndarray, graph: Graph, seed: int = 0) -> dict:
    """The settings with the least mean absolute error on the validation cells; none if no grid."""
    if rival is brits:
        z, _ = standardised(gappy)
        settings = (BRITS_SHORT if len(z) <= SHORT else BRITS_LONG) | {"seed": seed}
        return settings | {"epochs": _trained_brits(with_more_gaps(z), z, **settings).best_epoch}
    training = with_more_gaps(gappy)
    held_out = np.isnan(training) & ~np.isnan(gappy)

    def error(**settings: float) -> float:
        return abs(rival(training, graph, **settings) - gappy)[held_out].mean()

    return search(error, GRIDS.get(rival, {}))


def at_edge(rival: Callable, settings: dict) -> list[str]:
    """The settings that a wider grid, or longer training, might have bettered."""
    if rival is brits:
        return ["epochs"] if settings["epochs"] > MOST_EPOCHS - PATIENCE else []
    grid = GRIDS.get(rival, {}).items()
    return [name for name, values in grid if len(values) > 2 and settings[name] not in values[1:-1]]
