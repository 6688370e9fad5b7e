"""The open end of Rustamov and Guibas 2013: what does a non-linear lifting step gain?

Wavelets are fitted on the first four fifths of each set's training signals. `jgw.nn.Lifting` then
trains on, with and without hidden units, to lower the error that keeping 10% leaves. The last
fifth chooses each one's learning rate and epoch.
"""

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jgw
from jgw import nn, wavelets
from paper_repro import report
from paper_repro.signal_sets import SETS, SignalSet

KEEP = 0.1
HIDDEN = {"linear layer": 0, "non-linear layer": 4}
RATES = [3e-4, 1e-3, 3e-3, 1e-2]
STEPS, BATCH = 600, 32


class Compressor(linen.Module):
    """Keeps the mean and the largest details, as ``compress(refine=0, centre=False)`` does."""

    hidden: int
    keep: float = KEEP

    @linen.compact
    def __call__(self, w, maps, keys=None):
        layer, k = nn.Lifting(self.hidden), int(self.keep * w.n_vertices)
        coeffs = layer(w, maps[:, 0])
        sizes = (abs(coeffs) * w.statistics.importance[None]).at[:, 0].set(jnp.inf)
        cut = jax.lax.top_k(jax.lax.stop_gradient(sizes), k)[0][:, -1:]
        return layer(w, jnp.where(sizes >= cut, coeffs, 0), inverse=True)


def error(estimate, signals):
    return wavelets.relative_error(signals, estimate)


def measure(data, args):
    """The mean test error of each transform, and the standard error of the non-linear gain."""
    train, held_out = np.split(data.train, [4 * len(data.train) // 5])
    w = wavelets.fit(data.graph, train, seed=args.seed, progress=False)
    errors = {
        "fitted": error(wavelets.compress(w, data.test, KEEP, refine=0, centre=False), data.test)
    }
    for name, hidden in HIDDEN.items():
        problem = nn.prepare(
            w,
            train,
            train,
            network=Compressor(hidden),
            loss=error,
            epochs=1 if args.quick else STEPS * BATCH // len(train),
            batch_size=BATCH,
            validation=(held_out, held_out),
        )
        rates = RATES[:1] if args.quick else RATES
        models = [nn.train(problem, learning_rate=r, seed=args.seed, progress=False) for r in rates]
        best = min(models, key=lambda model: model.report.validation_losses.min())
        errors[name] = error(nn.predict(best, data.test), data.test)
    errors["default compress"] = error(wavelets.compress(w, data.test, KEEP), data.test)
    errors = pd.DataFrame(errors, dtype=float)
    gains = (
        100 * (errors["linear layer"] - errors["non-linear layer"]) / errors["linear layer"].mean()
    )
    return dict(errors.mean()) | {"gain, %": gains.mean(), "its standard error": gains.sem()}


def main():
    parser = report.arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    args = parser.parse_args()
    rows = {}
    for name in args.sets[:1] if args.quick else args.sets:
        data = SETS[name]()
        if args.quick:
            few = np.arange(data.graph.n_vertices) < 20
            data = SignalSet(
                jgw.graph.subgraph(data.graph, few), data.train[:20, few], data.test[:, few]
            )
        rows[name] = measure(data, args)
    table = pd.DataFrame(rows)
    report.table(args, "nonlinear_lifting", table)
    ax = table[:-2].T.plot.bar(rot=0, ylabel=f"relative error, keeping {KEEP:.0%}")
    report.figure(args, "nonlinear_lifting", ax.figure)


if __name__ == "__main__":
    main()
