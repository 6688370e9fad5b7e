"""Semi-supervised classification of vertices from a spectral embedding, and spectral clustering."""

from jgw.embedding.clustering import cluster
from jgw.embedding.eigenvectors import embed
from jgw.embedding.features import Diffusion
from jgw.embedding.fitting import fit
from jgw.embedding.model import Classifier, Report
from jgw.embedding.nystrom import Extension, Readout
from jgw.embedding.prediction import extend, predict, probabilities
from jgw.embedding.problem import Problem, prepare
from jgw.embedding.training import train

__all__ = [
    "Classifier",
    "Diffusion",
    "Extension",
    "Problem",
    "Readout",
    "Report",
    "cluster",
    "embed",
    "extend",
    "fit",
    "predict",
    "prepare",
    "probabilities",
    "train",
]
