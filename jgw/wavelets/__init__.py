"""Learned lifting wavelets on graphs (Rustamov and Guibas 2013), and what they are good for."""

from jgw.wavelets.compression import Compact, compress, decode, encode, error_curve, relative_error
from jgw.wavelets.denoising import denoise, noise_level
from jgw.wavelets.fitting import Problem, fit, haar, prepare, train
from jgw.wavelets.inpainting import Inpainted, inpaint
from jgw.wavelets.lifting import analysis, synthesis
from jgw.wavelets.model import Report, Wavelets, Weights, weights, with_weights
from jgw.wavelets.multiscale import (
    approximation,
    levels,
    partition,
    regions,
    scaling_function,
    wavelet,
)

__all__ = [
    "Compact",
    "Inpainted",
    "Problem",
    "Report",
    "Wavelets",
    "Weights",
    "analysis",
    "approximation",
    "compress",
    "decode",
    "denoise",
    "encode",
    "error_curve",
    "fit",
    "haar",
    "inpaint",
    "levels",
    "noise_level",
    "partition",
    "prepare",
    "regions",
    "relative_error",
    "scaling_function",
    "synthesis",
    "train",
    "wavelet",
    "weights",
    "with_weights",
]
