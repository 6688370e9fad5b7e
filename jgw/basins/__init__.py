"""Multi-basin denoising (Jung, Kim and Lee 2011) of any vectors, ``(..., n_features)``.

`fit` learns a support function ``f`` of clean patterns and a critical level ``r``. `denoise`
shrinks a noisy pattern toward the clean ones near it, or with ``method="flow"`` moves it downhill
on ``f`` until ``f = r``. `novelty` tells the patterns that are unlike the clean ones.
"""

from jgw.basins.denoising import denoise
from jgw.basins.detection import novelty
from jgw.basins.fitting import fit
from jgw.basins.flow import Denoised, Equilibrium, equilibrium, label, trajectory
from jgw.basins.folds import Folds
from jgw.basins.model import Prior, Report, Support, support
from jgw.basins.problem import Problem, prepare
from jgw.basins.tangent import denoise_tangent
from jgw.basins.training import train

__all__ = [
    "Denoised",
    "Equilibrium",
    "Folds",
    "Prior",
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
