"""Beyond the fills of the five sensor tables: error bars, planted faults and forecasts."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import jgw
from jgw.series.suspects import DRIFT_SPAN
from paper_repro import report, signal_sets
from paper_repro.gap_filling import QUICK_TABLE, cut_down
from paper_repro.sensor_tables import TABLES, SensorTable

LEVELS = 0.5, 0.9, 0.99
SPIKE_SHARE, SPIKE_SIZE = 0.005, 8  # of the readings; in mean errors of the table's fill
FAULTY_SHARE, FAULT_STEPS = 0.1, 30  # of the sensors, that drift or stick once, and for how long
DRIFT_SIZE = 4  # mean errors, that a drift reaches at its end
HORIZONS = {"15 min": 3, "30 min": 6, "60 min": 12}  # in steps of five minutes
HISTORY = 256  # rows before each forecast


def error_bars(imputer: jgw.Imputer, table: SensorTable) -> dict[str, float]:
    """The error beside the report's, and the share of the scored cells that each band holds."""
    scored = ~np.isnan(table.truth)
    truth = table.truth[scored]
    found = {
        "MAE": abs(imputer.transform(table.gappy)[scored] - truth).mean(),
        "reported": float(imputer.report_.error),
        "reported for linear": float(imputer.report_.linear_error),
    }
    for level in LEVELS:
        low, high = (end[scored] for end in imputer.interval(table.gappy, level))
        found[f"covered, {level:.0%}"] = ((low <= truth) & (truth <= high)).mean()
    return found


def faults(table: SensorTable, error: float, rng: np.random.Generator) -> dict[str, float]:
    """Average precisions. Each kind is planted in a table of its own, which is fitted as it is."""
    graph, x, _ = table
    seen = ~np.isnan(x)
    spikes = seen & (rng.random(x.shape) < SPIKE_SHARE)
    sensors = rng.permutation(x.shape[1])[: round(FAULTY_SHARE * x.shape[1])]
    starts = [rng.choice(np.flatnonzero(seen[:-FAULT_STEPS, sensor])) for sensor in sensors]
    spells, drifting, stuck = np.zeros(x.shape, bool), x.copy(), x.copy()
    for start, sensor in zip(starts, sensors, strict=True):
        spell = slice(start, start + FAULT_STEPS), sensor
        spells[spell] = True
        drifting[spell] += rng.choice([-1, 1]) * np.linspace(0, DRIFT_SIZE * error, FAULT_STEPS)
        stuck[spell] = np.where(seen[spell], x[start, sensor], np.nan)

    def precision(marked: np.ndarray, score: np.ndarray) -> float:
        return average_precision_score(marked[seen], abs(score)[seen])

    spiked = x + spikes * rng.choice([-1, 1], x.shape) * SPIKE_SIZE * error
    found = {"spikes": precision(spikes, fitted(graph, spiked).surprise(spiked))}
    for kind, faulty in ("drift", drifting), ("stuck", stuck):
        imputer = fitted(graph, faulty)
        found[kind] = precision(spells, imputer.surprise(faulty))
        found[f"{kind}, span"] = precision(spells, imputer.surprise(faulty, span=DRIFT_SPAN))
        listed = [suspect for suspect in imputer.suspects(faulty) if suspect.kind == kind]
        hits = [s.sensor for s in listed if spells[s.start : s.stop + 1, place(graph, s)].any()]
        found[f"{kind}s listed"] = len(set(hits)) / len(sensors)
        found[f"{kind}s right"] = len(hits) / max(len(listed), 1)
    return found


def place(graph: jgw.graph.Graph, suspect: jgw.series.Suspect) -> int:
    return graph.names.index(suspect.sensor)


def fitted(graph: jgw.graph.Graph, x: np.ndarray) -> jgw.Imputer:
    """Surprise needs no correction."""
    return jgw.Imputer(graph, correction=False, progress=False).fit(x)


def forecasts() -> pd.DataFrame:
    """RMSE from every step of Los Angeles's last two days, with a model of the five before."""
    graph, train, test = signal_sets.los_angeles()
    m, x = jgw.series.fit(graph, train, correction=False), np.vstack([train, test])
    furthest = max(HORIZONS.values())
    origins = np.arange(len(train), len(x) - furthest + 1)
    guesses: dict[str, Callable] = {
        "persistence": lambda t: x[[t - 1] * furthest],
        "jgw.series.forecast": lambda t: jgw.series.forecast(m, x[t - HISTORY : t], furthest),
    }
    rmse = {}
    for name, guess in guesses.items():
        errors = np.array([guess(t) - x[t : t + furthest] for t in origins])
        rmse[name] = {at: np.sqrt((errors[:, k - 1] ** 2).mean()) for at, k in HORIZONS.items()}
    return pd.DataFrame(rmse).T


def main() -> None:
    parser = report.arguments(__doc__)
    parser.add_argument("--tables", choices=TABLES, nargs="+", default=list(TABLES))
    args = parser.parse_args()
    bars, found = {}, {}
    for title in [QUICK_TABLE] if args.quick else args.tables:
        table = cut_down(TABLES[title]()) if args.quick else TABLES[title]()
        imputer = jgw.Imputer(table.graph, seed=args.seed).fit(table.gappy)
        bars[title] = error_bars(imputer, table)
        rng = np.random.default_rng([args.seed, 1])  # not the stream that hid the scored cells
        found[title] = faults(table, bars[title]["MAE"], rng)
    report.table(args, "gap_error_bars", pd.DataFrame(bars).T)
    report.table(args, "gap_faults", pd.DataFrame(found).T)
    if not args.quick:
        report.table(args, "gap_forecasts", forecasts())

    low, high = imputer.interval(table.gappy)
    emptiest = table.graph.names[np.isnan(table.gappy).sum(axis=0).argmax()]
    ax = jgw.plot.sensor(
        pd.DataFrame(table.gappy, columns=table.graph.names),
        emptiest,
        filled=imputer.transform(table.gappy),
        low=low,
        high=high,
        surprise=imputer.surprise(table.gappy),
    )
    report.figure(args, "gap_error_bars", ax.figure)


if __name__ == "__main__":
    main()
