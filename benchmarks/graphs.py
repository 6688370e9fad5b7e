"""Building graphs, their lowest eigenpairs, drawing them, and importing jgw."""

import io
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pygsp
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.manifold import spectral_embedding
from sklearn.neighbors import kneighbors_graph

import jgw
from benchmarks import inputs, series
from benchmarks.harness import Row


def rows(quick: bool) -> Iterator[Row]:
    python = [sys.executable, "-c"]
    peers = {"import jax": partial(subprocess.run, [*python, "import jax"], check=True)}
    yield Row("import jgw", "", partial(subprocess.run, [*python, "import jgw"], check=True), peers)
    for n in [100] if quick else [4_000, 100_000]:
        yield from builders(n)
    if not quick:
        yield nearest(1_000_000, 3)
    for n_times, n in [(100, 50)] if quick else [(2_000, 500), (2_000, 20_000)]:
        yield from likeness(n_times, n)
    for name, graph in {"road": jgw.datasets.minnesota(), "mesh": inputs.large_mesh(quick)}.items():
        yield eigenpairs(f"{name} {graph.n_vertices:,}", graph)


def nearest(n: int, dimension: int) -> Row:
    """The peers give the symmetric matrix of distances, with no weights and no checks."""
    points = np.random.default_rng(0).random((n, dimension))

    def scikit_learn() -> object:
        one_way = kneighbors_graph(points, 8, mode="distance", n_jobs=-1)
        return one_way.maximum(one_way.T)

    def scipy() -> object:
        distance, neighbor = KDTree(points).query(points, range(2, 10), workers=-1)
        one_way = sp.csr_array((distance.ravel(), neighbor.ravel(), 8 * np.arange(n + 1)), (n, n))
        return one_way.maximum(one_way.T)

    peers = {"scikit-learn": scikit_learn, "SciPy KDTree": scipy}
    label = f"knn {n:,}, {dimension}-D"
    return Row("from_points", label, partial(jgw.graph.from_points, points), peers)


def likeness(n_times: int, n: int) -> Iterator[Row]:
    """pandas compares each pair over the rows that both have, as jgw does, but in float64."""
    table, label = series.table(inputs.knn(n), n_times), f"{n_times:,} × {n:,}"

    def pandas() -> object:
        return np.argpartition(-pd.DataFrame(table).diff().corr().to_numpy(), 6)[:, :6]

    def scikit_learn() -> object:
        changes = np.nan_to_num(np.diff(table, axis=0).T)
        return kneighbors_graph(changes, 5, mode="distance", metric="cosine")

    ours = partial(jgw.graph.from_signals, table)
    if n <= 1000:
        yield Row("from_signals", label, ours, {"pandas corr": pandas})
    yield Row("from_signals", label, ours, {"scikit-learn, blind to gaps and spikes": scikit_learn})


def builders(n: int) -> Iterator[Row]:
    yield nearest(n, 2)
    points, label = np.random.default_rng(0).random((n, 2)), f"knn {n:,}"
    graph = jgw.graph.from_points(points)
    w, edges = graph.adjacency.copy(), graph.edges
    yield Row(
        "from_adjacency",
        label,
        partial(jgw.graph.from_adjacency, w),
        {"PyGSP": partial(pygsp.graphs.Graph, w)},
    )
    yield Row(
        "from_edges",
        label,
        partial(jgw.graph.from_edges, edges),
        {"networkx": partial(nx.Graph, edges.tolist())},
    )
    network = nx.Graph(edges.tolist())
    peers = {"networkx": partial(nx.to_scipy_sparse_array, network)}
    yield Row("from_networkx", label, partial(jgw.graph.from_networkx, network), peers)

    def render(draw: object) -> None:
        figure, ax = plt.subplots()
        draw(points[:, 0], ax=ax)
        figure.savefig(io.BytesIO())
        plt.close(figure)

    peers = {"PyGSP": partial(render, pygsp.graphs.Graph(w, coords=points).plot)}
    yield Row("plot.signal", label, partial(render, partial(jgw.plot.signal, graph)), peers)


def eigenpairs(label: str, graph: jgw.graph.Graph) -> Row:
    """32 of the normalised Laplacian, with the peers asked for a residual of 1e-6."""
    options = {"n_components": 32, "drop_first": False, "eigen_tol": 1e-6, "random_state": 0}
    peers = {
        f"scikit-learn {solver}": partial(
            spectral_embedding,
            sp.csr_matrix(graph.adjacency, copy=True),
            eigen_solver=solver,
            **options,
        )
        for solver in ("arpack", "amg")
    }
    return Row(
        "eigenpairs, 32", label, partial(jgw.graph.eigenpairs, graph, 32, kind="normalized"), peers
    )
