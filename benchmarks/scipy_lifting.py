"""The wavelets' peer: the same operators as SciPy CSR products, and trained by SciPy's L-BFGS-B."""

import numpy as np
import scipy.optimize
import scipy.sparse as sp

from jgw import wavelets


class Level:
    def __init__(self, w: wavelets.Wavelets, i: int, volume: np.ndarray, dtype: type) -> None:
        n, n_fine = w.sizes[i : i + 2]
        self.n, self.parent = n, np.asarray(w.tree.parent[n:n_fine])
        family = np.concatenate([np.arange(n), self.parent])
        self.volume = np.bincount(family, volume)
        self.mean = sp.csr_array(
            (volume / self.volume[family], (family, np.arange(n_fine))), dtype=dtype
        )
        balance = volume[n:] / volume[self.parent], (self.parent, np.arange(n_fine - n))
        self.balance = sp.csr_array(balance, (n, n_fine - n), dtype=dtype)
        links = slice(*np.searchsorted(w.links.detail, (n, n_fine)))
        self.row, self.column = (
            np.asarray(w.links.detail[links]) - n,
            np.asarray(w.links.region[links]),
        )
        self.ratio = (volume[n + self.row] / self.volume[self.column]).astype(dtype)
        self.indptr = np.searchsorted(self.row, np.arange(n_fine - n + 1))
        self.set_weights(*(np.asarray(part[links], dtype) for part in wavelets.weights(w)))
        self.update = self.update.tocsr()

    def set_weights(self, predict: np.ndarray, update: np.ndarray) -> None:
        shape = len(self.parent), self.n
        self.predict = sp.csr_array((predict, self.column, self.indptr), shape)
        self.update = sp.csr_array((update * self.ratio, self.column, self.indptr), shape).T

    def haar(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a = self.mean @ x
        return a, x[self.n :] - a[self.parent]


class Lifting:
    def __init__(self, w: wavelets.Wavelets, dtype: type = np.float32) -> None:
        self.vertex, self.levels = np.asarray(w.tree.vertex), []
        self.slot = np.argsort(self.vertex)
        volume = np.asarray(w.tree.volume, float)
        for i in reversed(range(w.n_levels - 1)):
            self.levels.append(Level(w, i, volume, dtype))
            volume = self.levels[-1].volume

    def analysis(self, signals: np.ndarray) -> np.ndarray:
        a = np.ascontiguousarray(signals.T)[self.vertex]
        out = np.empty_like(a)
        for level in self.levels:
            a, d = level.haar(a)
            a += level.update @ d
            np.subtract(d, level.predict @ a, out=out[level.n : level.n + len(d)])
        out[:1] = a
        return np.ascontiguousarray(out.T)

    def synthesis(self, coeffs: np.ndarray) -> np.ndarray:
        x = coeffs.T.copy()
        for level in reversed(self.levels):
            a, d = x[: level.n], x[level.n : level.n + len(level.parent)]
            d += level.predict @ a
            a -= level.update @ d
            shift = level.balance @ d
            d += a[level.parent]
            a -= shift
        return np.ascontiguousarray(x[self.slot].T)

    def compress(self, signals: np.ndarray, importance: np.ndarray, k: int) -> np.ndarray:
        coeffs = self.analysis(signals)
        scores = abs(coeffs) * importance
        scores[:, 0] = np.inf
        return self.synthesis(coeffs * (scores >= np.partition(scores, -k)[:, -k, None]))

    def train(self, signals: np.ndarray, targets: np.ndarray) -> None:
        """The paper's recipe with a hand-written gradient, each level down to its target loss."""
        a = np.ascontiguousarray(signals.T)[self.vertex]
        for level, target in zip(self.levels, targets[::-1], strict=True):
            a = _train_level(level, *level.haar(a), target)


def _train_level(level: Level, mean: np.ndarray, haar: np.ndarray, target: float) -> np.ndarray:
    first = level.indptr[:-1]
    at_rows = haar[level.row]

    def lift(p: np.ndarray) -> np.ndarray:
        p = p.astype(haar.dtype)
        p[first] -= np.add.reduceat(p, first)
        level.set_weights(p, p)
        return mean + level.update @ haar

    def loss(p: np.ndarray) -> tuple[float, np.ndarray]:
        a = lift(p)
        d = haar - level.predict @ a
        soft = np.sqrt(1e-4 + d**2)
        g = d / soft / d.size
        slope = np.einsum("ij,ij->i", g[level.row], a[level.column])
        slope += level.ratio * np.einsum("ij,ij->i", at_rows, (level.predict.T @ g)[level.column])
        return soft.mean(dtype=float), (slope[first][level.row] - slope).astype(float)

    def stop(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        if intermediate_result.fun <= target:
            raise StopIteration

    options = {"maxiter": 200, "gtol": 0, "ftol": 1e-5}
    start = np.zeros(len(level.row))
    return lift(
        scipy.optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", callback=stop, options=options
        ).x
    )
