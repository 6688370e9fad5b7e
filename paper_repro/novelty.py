"""`basins.novelty` beside scikit-learn's detectors: the clean patterns passed, and the odd caught.

Each rival gets its threshold as ours does, from the same folds of the training patterns. Its
options are chosen as our bandwidth is, on held-out training patterns with Gaussian noise added.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from jgw import basins
from paper_repro import report, signal_sets
from paper_repro.image_classes import coil20, usps

COVERAGE = 0.95
NOISE = 0.3  # of the features' RMS deviation
SWAPPED = 0.1  # of the sensors
DRAWS = 3  # of a random split

Score = Callable[[np.ndarray], np.ndarray]  # positive for a novel pattern


class Trial(NamedTuple):
    train: np.ndarray
    clean: np.ndarray
    wrong: np.ndarray  # with sensors swapped, or of the other classes


def rivals(train: np.ndarray, seed: int) -> dict[str, list[BaseEstimator]]:
    """The settings to try for each rival."""
    gammas = 2.0 ** np.arange(-2, 6) / train.var(axis=0).sum()
    return {
        "OneClassSVM": [OneClassSVM(gamma=g, nu=nu) for g in gammas for nu in (0.05, 0.2)],
        "LOF": [LocalOutlierFactor(k, novelty=True) for k in (2, 5, 10, 20, 40)],
        "IsolationForest": [IsolationForest(max_samples=m, random_state=seed) for m in (0.25, 1.0)],
    }


def with_noise(clean: np.ndarray, train: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return clean + NOISE * train.var(axis=0).mean() ** 0.5 * rng.standard_normal(clean.shape)


def calibrated(
    settings: list[BaseEstimator], train: np.ndarray, folds: basins.Folds, rng: np.random.Generator
) -> Score:
    """The setting that best tells three folds from noisy copies, less its held-out quantile."""
    fold, held = np.asarray(folds.fold), [rows[rows >= 0] for rows in np.asarray(folds.held)]
    noisy = with_noise(train, train, rng)

    def scores(detector: BaseEstimator, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        fitted = clone(detector).fit(rows)
        # OneClassSVM's scores are sums over its training rows, and so grow with their number.
        return -fitted.score_samples(x) / (len(rows) if isinstance(fitted, OneClassSVM) else 1)

    def area(detector: BaseEstimator) -> float:
        tried = np.concatenate(held[:3])
        found = scores(detector, train[fold >= 3], np.vstack([train[tried], noisy[tried]]))
        return roc_auc_score(np.repeat([0, 1], len(tried)), found)

    best = max(settings, key=area)
    unseen = [scores(best, train[fold != i], train[rows]) for i, rows in enumerate(held)]
    threshold = np.quantile(np.concatenate(unseen), COVERAGE, method="weibull")
    return lambda x: scores(best, train, x) - threshold


def measure(trial: Trial, rng: np.random.Generator, seed: int, quick: bool) -> pd.DataFrame:
    """Percentages for each detector. The last two have a threshold set on the clean test rows."""
    problem = basins.prepare(trial.train)
    model = basins.train(problem, seed=seed, progress=False)
    detectors: dict[str, Score] = {
        "critical level": partial(basins.novelty, model, coverage=None),
        "SVDD": partial(basins.novelty, model),
    }
    if not quick:
        process = basins.fit(trial.train, kind="gp", seed=seed, progress=False)
        detectors["GP"] = partial(basins.novelty, process)
    for name, settings in rivals(trial.train, seed).items():
        if not quick or name == "LOF":
            detectors[name] = calibrated(settings, trial.train, problem.folds, rng)
    parts = trial.clean, with_noise(trial.clean, trial.train, rng), trial.wrong
    shares = {}
    for name, score in detectors.items():
        clean, noisy, wrong = np.split(
            np.asarray(score(np.vstack(parts))), [len(trial.clean), 2 * len(trial.clean)]
        )
        equal = np.quantile(clean, COVERAGE)
        shares[name] = {
            "passed": (clean <= 0).mean(),
            "noisy caught": (noisy > 0).mean(),
            "wrong caught": (wrong > 0).mean(),
            "noisy caught at 95": (noisy > equal).mean(),
            "wrong caught at 95": (wrong > equal).mean(),
        }
    return 100 * pd.DataFrame(shares)


def halves(x: np.ndarray, split: str, rng: np.random.Generator) -> Trial:
    """Half of the rows to train on. In each wrong one, a tenth of the sensors change places."""
    rows = rng.permutation(x) if split == "random" else x
    half = len(x) // 2
    train, clean = (x[::2], x[1::2]) if split == "alternate" else (rows[:half], rows[half:])
    wrong = clean[:half].copy()
    for row in wrong:
        sensors = rng.choice(len(row), round(SWAPPED * len(row)), replace=False)
        row[sensors] = row[np.roll(sensors, 1)]
    return Trial(train[:half], clean[:half], wrong)


def experiments(rng: np.random.Generator, quick: bool) -> Iterator[tuple[str, list[Trial]]]:
    """The name of each row of the tables, and the trials that it is the mean of."""
    for name in ["US 2025"] if quick else ["US 2025", "GSOD 1972", "Los Angeles"]:
        x = np.vstack(signal_sets.SETS[name]()[1:])
        for split in ["random"] if quick else ["random", "alternate", "in time"]:
            draws = DRAWS if split == "random" and not quick else 1
            yield f"{name}, {split}", [halves(x, split, rng) for _ in range(draws)]
    for name, load in [] if quick else [("USPS", usps), ("COIL20", coil20)]:
        train, _, test = load(rng)
        others = [np.vstack(np.delete(test, i, axis=0)) for i in range(len(test))]
        yield f"{name}, by class", list(map(Trial, train, test, others))


def main() -> None:
    args = report.arguments(__doc__).parse_args()
    rng, results = np.random.default_rng(args.seed), {}
    for name, trials in experiments(rng, args.quick):
        results[name] = sum(measure(each, rng, args.seed, args.quick) for each in trials)
        results[name] /= len(trials)
    table = pd.concat(results).swaplevel()
    for what in table.index.unique(0):
        report.table(args, f"novelty_{what.replace(' ', '_')}", table.loc[what].round(1))

    drawing, ax = plt.subplots(figsize=(6, 4.5), layout="constrained")
    caught = (table.loc["noisy caught"] + table.loc["wrong caught"]) / 2
    for name in table.columns[1:]:
        ax.plot(table.loc["passed"][name], caught[name], "o", label=name)
    ax.axvline(100 * COVERAGE, color="0.7")
    ax.set(xlabel="clean patterns passed, %", ylabel="noisy and wrong patterns caught, %")
    ax.legend()
    report.figure(args, "novelty", drawing)


if __name__ == "__main__":
    main()
