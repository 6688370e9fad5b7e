"""The graph Fourier transform, and filters of the Laplacian.

Build a *domain* on the host: a dense `basis`, which is exact, or `chebyshev`, which is sparse and
takes a graph of any size. `filter`, `analysis` and `synthesis` work in either. `with_edge_weights`
makes a sparse one differentiable in the graph.
"""

from jgw.spectral.edges import with_edge_weights
from jgw.spectral.filters import analysis, filter, gains, synthesis
from jgw.spectral.fourier import Basis, basis, convolve, gft, igft
from jgw.spectral.polynomials import Chebyshev, chebyshev
from jgw.spectral.responses import heat, tight_frame, tikhonov

__all__ = [
    "Basis",
    "Chebyshev",
    "analysis",
    "basis",
    "chebyshev",
    "convolve",
    "filter",
    "gains",
    "gft",
    "heat",
    "igft",
    "synthesis",
    "tight_frame",
    "tikhonov",
    "with_edge_weights",
]
