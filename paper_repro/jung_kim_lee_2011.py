"""Multi-basin denoising of a toy set, USPS digits and COIL20 objects, beside PCA and kernel PCA.

The paper's noise settings and tables are not available, so these experiments follow it in kind.
Traffic and temperatures, beside a Wiener filter, are our own.
"""

import argparse
import itertools
from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import make_moons
from sklearn.svm import OneClassSVM

import jgw
from jgw import basins
from paper_repro import pca_denoisers, report, signal_sets
from paper_repro.image_classes import Split, coil20, corrupt, snr, usps

NOISES = [("gaussian", 0.2), ("gaussian", 0.5), ("salt and pepper", 0.1), ("salt and pepper", 0.3)]
COMPONENTS = [8, 12, 20, 32, 45, 58]
WIDTHS = 2.0 ** np.arange(0, 9)
BANDWIDTHS = 2 ** np.arange(-2.5, 2.6, 0.25)  # of a class's RMS distance to its mean
SIGMAS = [0, 0.5, 0.6, 1, 2, 4, 8, 16]  # in miles an hour, and in °C


def flow(problems: list, train: np.ndarray, noisy: np.ndarray, *, bandwidth: float) -> np.ndarray:
    """The paper's flow, with one model a class."""
    pairs = zip(problems, np.linalg.norm(train.std(axis=1), axis=1), strict=True)
    models = [basins.train(problem, bandwidth=bandwidth * radius) for problem, radius in pairs]
    return untuned(models, train, noisy, method="flow")


def untuned(models: list, _: np.ndarray, noisy: np.ndarray, method: str | None) -> np.ndarray:
    """`basins.denoise`, with no knowledge of the noise."""
    pairs = zip(models, noisy, strict=True)
    return np.array([basins.denoise(*pair, method=method).pattern for pair in pairs])


def methods(train: np.ndarray, seed: int) -> dict[str, tuple[Callable, dict]]:
    """Each denoiser, and the values to try for its options."""
    svdd, gp = ([basins.prepare(x, kind=kind) for x in train] for kind in ("svdd", "gp"))
    models = [basins.train(problem, seed=seed, progress=False) for problem in svdd]
    kernel = {"width": WIDTHS, "components": COMPONENTS}
    return {
        "PCA": (pca_denoisers.pca, {"components": range(1, 59)}),
        "Wiener PCA": (pca_denoisers.wiener_pca, {"variance": np.geomspace(0.01, 2, 16)}),
        "Mika": (pca_denoisers.mika, kernel),
        "Kwok-Tsang": (pca_denoisers.kwok_tsang, kernel | {"neighbors": [2, 3, 4, 6, 10, 20, 40]}),
        "flow": (partial(flow, svdd), {"bandwidth": BANDWIDTHS}),
        "flow, GP": (partial(flow, gp), {"bandwidth": BANDWIDTHS}),
        "flow, untuned": (partial(untuned, models, method="flow"), {}),
        "default": (partial(untuned, models, method=None), {}),
    }


def tune(method: Callable, grid: dict, split: Split, noisy: np.ndarray, quick: bool) -> dict:
    """The options with the best SNR on the validation images."""
    values = [v[len(v) // 2 :][:2] if quick else v for v in grid.values()]
    settings = [dict(zip(grid, chosen, strict=True)) for chosen in itertools.product(*values)]
    scores = [snr(split.validation, method(split.train, noisy, **options)) for options in settings]
    return settings[np.nanargmax(scores)]


def compare(args: argparse.Namespace, name: str, split: Split, rng: np.random.Generator) -> tuple:
    """Test SNRs and chosen options for one data set, and its figure."""
    denoisers = methods(split.train, args.seed)
    drawing, panels = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
    snrs, choices = {}, {}
    for (kind, amount), ax in zip(NOISES, panels.flat, strict=True):
        setting = f"{name}, {kind} {amount}"
        validation, noisy = (corrupt(x, kind, amount, rng) for x in (split.validation, split.test))
        results, choices[setting] = {"noisy": noisy}, {}
        for label, (method, grid) in denoisers.items():
            options = tune(method, grid, split, validation, args.quick)
            results[label] = method(split.train, noisy, **options)
            if options:
                choices[setting][label] = " ".join(f"{value:.3g}" for value in options.values())
        snrs[setting] = {label: snr(split.test, result) for label, result in results.items()}
        shown = ("noisy", "PCA", "Mika", "Kwok-Tsang", "flow", "default")
        rows = {"clean": split.test[:, 0]} | {label: results[label][:, 0] for label in shown}
        jgw.plot.images(rows, (int(noisy.shape[-1] ** 0.5),) * 2, ax=ax, title=setting)
    report.figure(args, f"basins_{name.lower()}", drawing)
    return snrs, choices


def toy(args: argparse.Namespace, rng: np.random.Generator) -> None:
    """Two moons: both support functions in pictures, and the properties of their flows."""
    clean = make_moons(200, noise=0.05, random_state=args.seed)[0]
    noisy = clean + 0.4 * rng.standard_normal(clean.shape)
    drawing, panels = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    facts = {}
    for kind, ax in zip(["svdd"] if args.quick else ["svdd", "gp"], panels, strict=False):
        model = basins.fit(clean, kind=kind, bandwidth=0.2, nu=0.05)
        resolution = 20 if args.quick else 150
        jgw.plot.basins(model, noisy[:60], ax=ax, title=kind.upper(), resolution=resolution)
        end, reached, steps = basins.denoise(model, noisy, method="flow")
        miss = abs(basins.support(model, end) - model.level)[reached & (steps > 0)]
        again = basins.denoise(model, end, method="flow").pattern
        along = basins.support(model, basins.trajectory(model, noisy))
        facts[kind] = {
            "share that arrives": reached.mean(),
            "largest |f - r| on arrival": miss.max(),
            "largest rise of f in a step": np.diff(along).max(),
            "largest move in a second call": abs(again - end).max(),
        }
        steps = 0.5 ** np.arange(2, 6)
        ends = [basins.denoise(model, noisy, step=h, max_steps=2000).pattern for h in steps]
        for h, move in zip(steps, np.linalg.norm(np.diff(ends, axis=0), axis=-1), strict=False):
            facts[kind][f"mean move on halving step={h}"] = move.mean()
    oracle = OneClassSVM(gamma=0.5 / 0.2**2, nu=0.05, tol=1e-7).fit(clean)
    model = basins.fit(clean, bandwidth=0.2, nu=0.05)
    theirs = -2 * oracle.decision_function(noisy) / (0.05 * len(clean))
    difference = basins.support(model, noisy) - model.level - theirs
    facts["svdd"]["largest difference in f - r from OneClassSVM"] = abs(difference).max()
    report.figure(args, "basins_toy", drawing)
    report.table(args, "basins_toy", pd.DataFrame(facts, dtype=float).map("{:.2g}".format))


def signals(args: argparse.Namespace, name: str, train: np.ndarray, test: np.ndarray) -> None:
    """The RMSE at each level of Gaussian noise. The Wiener filter knows the level."""
    model = basins.fit(train, seed=args.seed, progress=False)
    noise = np.random.default_rng(args.seed).standard_normal(test.shape)
    mean, (variances, axes) = train.mean(axis=0), np.linalg.eigh(np.cov(train.T))
    errors = {}
    print(f"\n{name}: the test signals deviate by {test.std():.2f}")
    for sigma in SIGMAS:
        noisy = test + sigma * noise
        results = {
            "Wiener": mean + (noisy - mean) @ axes * (variances / (variances + sigma**2)) @ axes.T,
            "flow, untuned": basins.denoise(model, noisy, method="flow").pattern,
            "default": basins.denoise(model, noisy).pattern,
            "given sigma": basins.denoise(model, noisy, sigma=sigma).pattern,
        }
        errors[sigma] = {
            key: float(np.square(x - test).mean()) ** 0.5 for key, x in results.items()
        }
    report.table(args, f"basins_{name}", pd.DataFrame(errors).T.rename_axis("sigma"))


def main() -> None:
    args = report.arguments(__doc__).parse_args()
    toy(args, np.random.default_rng(args.seed))
    if not args.quick:
        temps = jgw.datasets.us_temperature(complete=True)[1]
        signals(args, "temperature", temps[::2], temps[1::2])
        signals(args, "traffic", *signal_sets.los_angeles()[1:])
    snrs, choices = {}, {}
    for name, load in [("USPS", usps), ("COIL20", coil20)][args.quick :]:
        rng = np.random.default_rng(args.seed)
        split = Split(*(part[: 2 if args.quick else None] for part in load(rng)))
        for total, part in zip((snrs, choices), compare(args, name, split, rng), strict=True):
            total.update(part)
    table = pd.DataFrame(snrs).T
    for kind in ("gaussian", "salt and pepper"):
        table.loc[f"mean over {kind}"] = table.filter(like=f", {kind}", axis=0).mean()
    report.table(args, "basins_snr", table)
    report.table(args, "basins_options", pd.DataFrame(choices).T)


if __name__ == "__main__":
    main()
