"""Multi-basin denoising (Jung, Kim and Lee 2011) of any vectors, ``(..., n_features)``.

`fit` learns a support function ``f`` of clean patterns and a critical level ``r``. `denoise`
moves a noisy pattern downhill on ``f`` until ``f = r``.
"""

from jgw.basins.fitting import fit
from jgw.basins.flow import Denoised, Equilibrium, denoise, equilibrium, label, trajectory
from jgw.basins.model import Report, Support, novelty, support
from jgw.basins.problem import Problem, prepare
from jgw.basins.tangent import denoise_tangent
from jgw.basins.training import train

__all__ = [
    "Denoised",
    "Equilibrium",
    "Problem",
    "Report",
    "Support",
    "denoise",
    "denoise_tangent",
    "equilibrium",
    "fit",
    "label",
    "novelty",
    "prepare",
    "support",
    "train",
    "trajectory",
]
