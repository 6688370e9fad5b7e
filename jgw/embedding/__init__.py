"""Semi-supervised classification of vertices from a spectral embedding, and spectral clustering."""

from jgw.embedding.clustering import cluster
from jgw.embedding.eigenvectors import embed
from jgw.embedding.fitting import fit
from jgw.embedding.model import Classifier, Report, predict, probabilities
from jgw.embedding.problem import Problem, prepare
from jgw.embedding.training import train

__all__ = [
    "Classifier",
    "Problem",
    "Report",
    "cluster",
    "embed",
    "fit",
    "predict",
    "prepare",
    "probabilities",
    "train",
]
