"""Traffic speeds in Los Angeles half an hour ahead, by `jgw.nn.fit` untuned and by its rivals.

Each method sees the last hour, or the last reading alone, at all sensors. It trains on five days
and is scored on the next two. A rival's settings are chosen on the fifth day.
"""

from functools import partial

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import jgw
from paper_repro import report, signal_sets

AHEAD, DAY = 6, 288  # steps of five minutes
LAGS = {"last hour": 12, "last reading": 1}
PENALTIES = 10.0 ** np.arange(0, 6.5, 0.5)


def examples(speeds, lags):
    """Signals ``(n, lags, n_sensors)``, and the speeds ``AHEAD`` steps after each."""
    windows = sliding_window_view(speeds, lags + AHEAD, axis=0).mT
    return windows[:, :lags], windows[:, -1]


def own_ridge(x, y, new, penalty):
    """For each sensor, a ridge regression on its own past."""
    centre, level = x.mean(axis=0), y.mean(axis=0)
    gram = np.einsum("sin,sjn->nij", x - centre, x - centre) + penalty * np.eye(x.shape[1])
    weights = np.linalg.solve(gram, np.einsum("sin,sn->ni", x - centre, y - level)[..., None])
    return level + np.einsum("sin,ni->sn", new - centre, weights[..., 0])


def full_ridge(x, y, new, setting):
    """For each sensor, a ridge regression on the latest readings of all."""
    lags, penalty = setting
    x, new = (part[:, -lags:].reshape(len(part), -1) for part in (x, new))
    return Ridge(penalty).fit(x, y).predict(new)


def boosting(graph, x, y, new, setting):
    """Trees that all sensors share, on a sensor's past, its neighbours', and its usual speed."""
    average = graph.adjacency.toarray() / np.maximum(graph.degrees, 1e-9)

    def features(signals):
        now = signals[:, -1:]
        steady = [x.mean(axis=(0, 1)), x.std(axis=(0, 1)), now.mean(axis=2, keepdims=True)]
        maps = [signals, signals @ average, *(np.broadcast_to(a, now.shape) for a in steady)]
        return np.concatenate(maps, axis=1).mT.reshape(now.size, -1)

    trees, leaves = setting
    model = HistGradientBoostingRegressor(
        max_iter=trees, max_leaf_nodes=leaves, early_stopping=False, random_state=0
    )
    return model.fit(features(x), y.ravel()).predict(features(new)).reshape(len(new), -1)


def tuned(method, settings, x, y, new):
    """The prediction with the setting that does best on the last day of the training data."""
    cut = len(x) - min(DAY, len(x) // 2)
    best = min(
        settings, key=lambda s: np.square(method(x[:cut], y[:cut], x[cut:], s) - y[cut:]).mean()
    )
    return method(x, y, new, best)


def predictions(graph, x, y, new, args):
    """Each method's predictions for the signals ``new``."""
    lagged = [(lags, p) for lags in {1, min(3, x.shape[1]), x.shape[1]} for p in PENALTIES[4:]]
    sizes = [(5, 7)] if args.quick else [(n, k) for n in (30, 60, 120) for k in (15, 63)]
    yield "persistence", new[:, -1]
    yield "ridge, a sensor's own past", tuned(own_ridge, PENALTIES, x, y, new)
    yield "ridge, all sensors", tuned(full_ridge, lagged, x, y, new)
    yield "gradient boosting", tuned(partial(boosting, graph), sizes, x, y, new)
    losses = {"nn.fit": None} | ({} if args.quick else {"nn.fit, absolute loss": absolute})
    for name, loss in losses.items():
        epochs = 1 if args.quick else None
        model = jgw.nn.fit(graph, x, y, loss=loss, epochs=epochs, seed=args.seed, progress=False)
        yield name, np.asarray(jgw.nn.predict(model, new))


def absolute(predicted, targets):
    return abs(predicted - targets)


def main():
    args = report.arguments(__doc__).parse_args()
    graph, train, test = signal_sets.los_angeles()
    columns = {}
    for inputs, lags in [("last reading", 1)] if args.quick else LAGS.items():
        x, y = examples(train[:100] if args.quick else train, lags)
        new, truth = examples(test[max(LAGS.values()) - lags :], lags)  # the same times for both
        gaps = {name: guess - truth for name, guess in predictions(graph, x, y, new, args)}
        columns[f"RMSE, {inputs}"] = {k: np.sqrt(np.mean(gap**2)) for k, gap in gaps.items()}
        columns[f"MAE, {inputs}"] = {k: np.mean(abs(gap)) for k, gap in gaps.items()}
    table = pd.DataFrame(columns)
    report.table(args, "traffic_regression", table)
    ax = table.plot.barh(xlabel="mph")
    ax.figure.tight_layout()
    report.figure(args, "traffic_regression", ax.figure)


if __name__ == "__main__":
    main()
