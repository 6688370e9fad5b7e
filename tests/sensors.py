"""One small table of sensors, and its model. Tests keep to its shape, and so share programs."""

import functools

import numpy as np

import jgw

N_TIMES, N_SENSORS = 240, 12
GRAPH = jgw.graph.from_adjacency(jgw.graph.grid(3, 4).adjacency, labels=list("abcdefghijkl"))


def weather(seed=0, n_times=N_TIMES, memory=0.9):
    """A smooth field that changes slowly, and a little noise at each sensor."""
    rng = np.random.default_rng(seed)
    places = np.indices((3, 4)).reshape(2, -1).T
    blur = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / 6)
    x = rng.normal(size=(n_times, N_SENSORS)) @ blur
    for time in range(1, n_times):
        x[time] = memory * x[time - 1] + np.sqrt(1 - memory**2) * x[time]
    return x + 0.1 * rng.normal(size=x.shape) + np.linspace(-1, 1, N_SENSORS)


def holes(seed=1, n_times=N_TIMES):
    rng = np.random.default_rng(seed)
    hidden = rng.random((n_times, N_SENSORS)) < 0.07
    for time, sensor in np.argwhere(rng.random(hidden.shape) < 0.008):
        hidden[time : time + 10, sensor] = True
    return hidden


TRUTH, HIDDEN = weather(), holes()
GAPPY = np.where(HIDDEN, np.nan, TRUTH)


@functools.cache
def model():
    return jgw.series.fit(GRAPH, GAPPY)
