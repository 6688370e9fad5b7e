"""Learned lifting wavelets on graphs (Rustamov and Guibas 2013), and what they are good for.

| In the paper | In the code |
|---|---|
| Equation 1, the expansion in φ and ψ | `multiscale` |
| §2, Figure 1: update and predict, and their inverse | `transform.lifting`: `lift`, `unlift` |
| §4, the vertex weights S | `learning.problem` |
| §4, regions and active children | `transform.tree` |
| §4.1, the Haar coefficients | `transform.lifting`: `haar`, `inverse_haar` |
| §4.1, ranking by 2^(−ℓ/2) | `learning.statistics` |
| §4.2, P 1 = 0, U = A_c⁻¹ Pᵀ A_f, and locality | `transform.links` |
| §3, Equation 2 and §4.3, greedy training by L-BFGS | `learning.greedy` |
| §4.4, the smooth prior ξ / λ | `learning.smooth_prior` |
| §4.5, partitioning by 2-means | `learning.partitions` |
| §4.6, point clouds | `jgw.graph.from_points` |
| §5, sparse reconstruction; the lasso | `compression`; `lasso` |

Not in the paper are `learning.joint`, `learning.centring`, the refining in `pursuit`, and the
statistical model `gaussian` with what rests on it: `inpainting`, `denoising`, `uncertainty` and
`calibration`.
"""

from jgw.wavelets.calibration import calibrate, with_weights
from jgw.wavelets.compression import Compact, compress, decode, encode, error_curve, relative_error
from jgw.wavelets.denoising import denoise, noise_level
from jgw.wavelets.inpainting import Inpainted, inpaint
from jgw.wavelets.learning.fitting import fit, haar
from jgw.wavelets.learning.problem import Problem, prepare
from jgw.wavelets.learning.training import train
from jgw.wavelets.model import Report, Statistics, Wavelets, weights
from jgw.wavelets.multiscale import (
    analysis,
    approximation,
    levels,
    partition,
    regions,
    scaling_function,
    synthesis,
    wavelet,
)
from jgw.wavelets.transform.links import Links, Weights
from jgw.wavelets.transform.tree import Tree
from jgw.wavelets.uncertainty import interval, log_prob, sample, surprise

__all__ = [
    "Compact",
    "Inpainted",
    "Links",
    "Problem",
    "Report",
    "Statistics",
    "Tree",
    "Wavelets",
    "Weights",
    "analysis",
    "approximation",
    "calibrate",
    "compress",
    "decode",
    "denoise",
    "encode",
    "error_curve",
    "fit",
    "haar",
    "inpaint",
    "interval",
    "levels",
    "log_prob",
    "noise_level",
    "partition",
    "prepare",
    "regions",
    "relative_error",
    "sample",
    "scaling_function",
    "surprise",
    "synthesis",
    "train",
    "wavelet",
    "weights",
    "with_weights",
]
