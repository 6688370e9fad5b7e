"""Semi-supervised classification of vertices from a spectral embedding, and spectral clustering."""

from jgw.embedding.clustering import cluster
from jgw.embedding.eigenvectors import embed
from jgw.embedding.model import Classifier, Report, fit, predict, probabilities, train
from jgw.embedding.problem import Problem, prepare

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
