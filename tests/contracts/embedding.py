import jax.numpy as jnp
import numpy as np

from jgw import embedding
from tests.graphs import disjoint, path, random_graph


def trained(problem, logs):
    heat, penalty, feature_penalty = jnp.exp(logs)
    model = embedding.train(problem, heat=heat, penalty=penalty, feature_penalty=feature_penalty)
    return embedding.probabilities(model)


def train():
    graph = disjoint(random_graph(0, 20), path(5), path(2))
    labels = np.tile([0, -1, 1], 9)
    features = np.random.default_rng(0).normal(size=(27, 4)) + labels[:, None]
    return trained, embedding.prepare(graph, labels, features, dimension=6), np.array([1, -1, 0.5])


CASES = {"train": train}
