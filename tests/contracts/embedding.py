import jax.numpy as jnp
import numpy as np

from jgw import embedding
from tests.graphs import disjoint, path, random_graph


def trained(problem, logs):
    heat, penalty, feature_penalty = jnp.exp(logs)
    model = embedding.train(problem, heat=heat, penalty=penalty, feature_penalty=feature_penalty)
    return embedding.probabilities(model)


def prepared():
    graph = disjoint(random_graph(0, 20), path(5), path(2))
    labels = np.tile([0, -1, 1], 9)
    features = np.random.default_rng(0).normal(size=(27, 4)) + labels[:, None]
    return embedding.prepare(graph, labels, features, dimension=6)


def train():
    return trained, prepared(), np.array([1, -1, 0.5])


def at_new_vertices(model, rows):
    return embedding.probabilities(model, rows[:, :27], rows[:, 27:])


def extend():
    model = embedding.train(prepared(), dimension=6, heat=2.0, penalty=1.0, feature_penalty=1.0)
    model = model.replace(report=model.report._replace(feature_share=jnp.array(0.5)))
    return at_new_vertices, model, np.random.default_rng(1).uniform(0.1, 1, (2, 31))


CASES = {"train": train, "extend": extend}
