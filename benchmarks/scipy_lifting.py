"""The wavelets' peer: the same operators as SciPy CSR products, and trained by SciPy's L-BFGS-B."""

import numpy as np
import scipy.optimize
import scipy.sparse as sp

from jgw import wavelets
from jgw.wavelets import compression, pursuit


class Level:
    def __init__(self, w: wavelets.Wavelets, i: int, volume: np.ndarray, dtype: type) -> None:
        n, n_fine = w.sizes[i : i + 2]
        self.n, self.parent = n, np.asarray(w.tree.parent[n:n_fine])
        family = np.concatenate([np.arange(n), self.parent])
        self.volume = np.bincount(family, volume)
        self.share = (volume / self.volume[family]).astype(dtype)[:, None]
        self.mean = sp.csr_array((self.share[:, 0], (family, np.arange(n_fine))))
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
        self.transposed = [a.T.tocsr() for a in (self.balance, self.update, self.predict)]
        self.children = sp.csr_array(self.balance != 0, dtype=dtype)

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
        self.importance, self.norm, centre = (
            np.asarray(getattr(w.statistics, name), dtype)
            for name in ("importance", "atom_norm", "centre")
        )
        self.pattern = self.analysis(centre[None])[0]
        self.pattern[0] = 0
        self.refine = compression.REFINE[w.method]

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

    def synthesis_transposed(self, signals: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(signals.T)[self.vertex]
        for level in self.levels:
            a, d = x[: level.n], x[level.n : level.n + len(level.parent)]
            balance, update, predict = level.transposed
            shift = balance @ a
            a += level.children @ d
            d -= shift
            d -= update @ a
            a += predict @ d
        return np.ascontiguousarray(x.T)

    def analysis_transposed(self, coeffs: np.ndarray) -> np.ndarray:
        x = coeffs.T.copy()
        for level in reversed(self.levels):
            a, d = x[: level.n], x[level.n : level.n + len(level.parent)]
            _, update, predict = level.transposed
            a -= predict @ d
            d += update @ a
            a -= level.children @ d
            d += level.share[level.n :] * a[level.parent]
            a *= level.share[: level.n]
        return np.ascontiguousarray(x[self.slot].T)

    def gradient(self, operation: str, signals: np.ndarray) -> np.ndarray:
        """Of the sum of squares of the analysis or the synthesis, by its transpose."""
        return 2 * getattr(self, f"{operation}_transposed")(getattr(self, operation)(signals))

    def compress(self, signals: np.ndarray, k: int) -> np.ndarray:
        """The default `wavelets.compress`. Without a centre, it skips the work on one."""
        coeffs, pattern, norm = self.analysis(signals), self.pattern, self.norm
        has_centre = pattern.any()

        def fit(target: np.ndarray, weight: np.ndarray) -> np.ndarray:
            size = weight @ pattern**2
            return ((weight * target) @ pattern / np.where(size > 0, size, np.inf))[:, None]

        def nearest(target: np.ndarray, guess: np.ndarray | None, rank: np.ndarray) -> list:
            scores = abs(target if guess is None else target - guess * pattern) * rank
            scores[:, 0] = np.inf
            kept = scores >= np.partition(scores, -k)[:, -k, None]
            if guess is None:
                amount, chosen = np.zeros_like(target[:, :1]), target * kept
            else:
                amount = fit(target, ~kept * norm**2)
                chosen = np.where(kept, target, amount * pattern)
            residual = self.synthesis(coeffs - chosen)
            return [chosen, amount, residual, np.einsum("ij,ij->i", residual, residual)]

        def accept(trial: list) -> np.ndarray:
            won = trial[-1] < best[-1]
            for old, new in zip(best, trial, strict=True):
                old[won] = new[won]
            return won[:, None]

        best = nearest(coeffs, None, self.importance)
        if has_centre:
            departure = norm * abs(coeffs - fit(coeffs, norm[None] ** 2) * pattern)
            departure[:, 0] = 0
            weight = norm**2 / (departure + pursuit.FLOOR * departure.mean(1, keepdims=True))
            accept(nearest(coeffs, fit(coeffs, weight), norm))
        step = np.full_like(coeffs[:, :1], pursuit.FIRST_STEP)
        for _ in range(self.refine):
            target = best[0] + step * self.synthesis_transposed(best[2]) / norm**2
            won = accept(nearest(target, best[1] if has_centre else None, norm))
            step *= np.where(won, pursuit.LONGER, pursuit.SHORTER)
        return self.synthesis(best[0])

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
