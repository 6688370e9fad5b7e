"""The demo: learn wavelets on half a year of US temperatures, and compress the other half."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import jgw
from jgw import wavelets


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jgw", description=__doc__)
    parser.add_argument("--figure", default="jgw_demo.png", help="where to write the figure")
    path = parser.parse_args().figure

    graph, temps = jgw.datasets.us_temperature(complete=True)
    train, test = temps[:182], temps[182:]
    print(f"Learning wavelets on {graph.n_vertices} stations from {len(train)} days ...")
    w = wavelets.fit(graph, train)

    keeps = np.array([0.02, 0.05, 0.1, 0.2, 0.3])
    fourier = jgw.graph.eigenpairs(graph)[1]
    coeffs = test @ fourier
    rank = np.argsort(np.argsort(-abs(coeffs)))
    kept = [coeffs * (rank < int(keep * graph.n_vertices)) for keep in keeps]
    errors: dict = {
        "Haar": wavelets.error_curve(wavelets.haar(graph), test, keeps),
        "graph Fourier": [wavelets.relative_error(test, c @ fourier.T).mean() for c in kept],
        "learned wavelets": wavelets.error_curve(w, test, keeps),
    }
    print(f"\nRelative error on the other {len(test)} days\n")
    print(f"{'coefficients kept':18}" + "".join(f"{keep:7.0%}" for keep in keeps))
    for name, curve in errors.items():
        print(f"{name:18}" + "".join(f"{error:7.3f}" for error in np.asarray(curve)))

    figure, ((a, b), (c, d)) = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
    day = test[120]
    scale = {"vmin": day.min(), "vmax": day.max(), "cmap": "coolwarm"}
    jgw.plot.signal(graph, day, ax=a, title="an unseen day, °C", **scale)
    jgw.plot.signal(
        graph, wavelets.compress(w, day), ax=b, title="from 10% of its coefficients", **scale
    )
    jgw.plot.basis_function(graph, w, level=6, vertex=0, ax=c)
    jgw.plot.error_curves(keeps, errors, ax=d)
    figure.savefig(path, dpi=100)
    print(f"\nWrote {path}")


if __name__ == "__main__":
    main()
