"""The filters' peer: a Chebyshev recurrence of SciPy CSR products, in float32 as jgw's is."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from jgw.graph import Graph, laplacian
from jgw.spectral.bounds import upper_bound

ORDER = 30  # PyGSP's default


class Polynomial:
    def __init__(self, graph: Graph, response: Callable, order: int = ORDER) -> None:
        bound = float(upper_bound(graph, "combinatorial"))
        series = np.polynomial.Chebyshev.interpolate(response, order, (0, bound))
        self.series = series.coef.astype(np.float32)
        twice = 4 / bound * laplacian(graph) - 2 * sp.eye_array(graph.n_vertices)
        self.twice = sp.csr_array(twice, dtype=np.float32)

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        previous = np.ascontiguousarray(signals.T)
        term = self.twice @ previous / 2
        out = self.series[0] * previous + self.series[1] * term
        for coefficient in self.series[2:]:
            following = self.twice @ term
            following -= previous
            out += coefficient * following
            previous, term = term, following
        return np.ascontiguousarray(out.T)

    def gradient(self, signals: np.ndarray) -> np.ndarray:
        """Of the sum of squares. The filter is its own transpose."""
        return 2 * self(self(signals))
