"""Graphs from matrices, edge lists, networkx, meshes and lattices."""

from collections.abc import Sized
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import items, real
from jgw._core.checks import one_of, whole
from jgw._core.labels import distinct_names, find, positions
from jgw._core.types import Data, Labels
from jgw.graph.core import Graph
from jgw.graph.reading import (
    REPEATS,
    SYMMETRIZE,
    checked_entries,
    merge_repeats,
    read_edges,
    read_ids,
    read_labels,
    symmetric,
    to_matrix,
    with_vertex_data,
)

if TYPE_CHECKING:
    import networkx

__all__ = ["cycle", "from_adjacency", "from_edges", "from_mesh", "from_networkx", "grid"]


def from_adjacency(
    adjacency: Data | sp.sparray,
    *,
    symmetrize: str | None = None,
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
    coords: Data | None = None,
) -> Graph:
    """A graph from a matrix of non-negative weights. Every builder drops self-loops.

    Args:
        adjacency: ``(n_vertices, n_vertices)``; dense, SciPy sparse or a labelled table.
        symmetrize: how to combine the two directions of an asymmetric matrix: ``"max"``,
            ``"mean"`` or ``"sum"``. Without it, asymmetry beyond rounding is an error.
        vertex_weights: ``(n_vertices,)`` positive volumes.
        labels: a unique, hashable name for each vertex.
        coords: ``(n_vertices, n_dimensions)`` positions. Like ``vertex_weights``, it is matched
            by label if it has labels.

    >>> from_adjacency([[0, 2, 0], [2, 0, 1], [0, 1, 0]]).degrees
    array([2., 3., 1.])
    """
    one_of(symmetrize, "symmetrize", [None, *SYMMETRIZE])
    labels = read_labels(labels)
    matrix, names = tables.square(adjacency, labels, "adjacency")
    matrix = matrix if sp.issparse(matrix) else real(matrix, "adjacency")
    shape = matrix.shape
    if len(shape) != 2 or not 0 < shape[0] == shape[1]:
        raise ValueError(f"adjacency has shape {shape}, but must be square and not empty.")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"adjacency has dtype {matrix.dtype}, but must hold real numbers.")
    if labels is None or names is not labels or len(labels) != shape[0]:
        labels = read_labels(names, shape[0])
    entries = sp.coo_array(matrix if sp.issparse(matrix) else matrix.astype(float))
    w = to_matrix(*checked_entries(entries.row, entries.col, entries.data, labels), shape[0])
    return with_vertex_data(symmetric(w, symmetrize, labels), vertex_weights, labels, coords)


def from_edges(
    edges: Data,
    weights: Data | None = None,
    n_vertices: int | None = None,
    *,
    repeats: str | None = None,
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
    coords: Data | None = None,
) -> Graph:
    """A graph from undirected edges, listed in one direction or both.

    Args:
        edges: ``(n_edges, 2)`` labels. Integers are positions, from 0, only if ``labels`` holds no
            whole number, or if there are no labels and no other kind of name.
        weights: ``(n_edges,)``, by default 1.
        n_vertices: by default the number of labels, or the highest position plus one.
        repeats: how to combine an edge that is listed with different weights: ``"max"``,
            ``"min"``, ``"mean"`` or ``"sum"``. Without it they are an error.
        vertex_weights, labels, coords: as in `from_adjacency`.

    >>> from_edges([(0, 1), (1, 0), (1, 2)])
    Graph(vertices=3, edges=2, components=1)
    """
    one_of(repeats, "repeats", [None, *REPEATS])
    (ends, given), labels = read_edges(edges, weights), read_labels(labels)
    if labels is None and ends.dtype.kind in "OMm":
        labels = distinct_names(items(ends.ravel()))
    if n_vertices is None:
        sized = [len(each) for each in (labels, coords, vertex_weights) if isinstance(each, Sized)]
        n_vertices = sized[0] if sized else int(real(ends, "edges").max(initial=-1)) + 1
        if not sized and n_vertices > 100 + 10 * ends.size:
            raise ValueError(
                f"edges would leave nearly all of {n_vertices} vertices isolated; if its numbers "
                "are names, pass labels=np.unique(edges), and otherwise n_vertices=."
            )
    n = whole(n_vertices, "n_vertices", 1)
    if (labels := read_labels(labels, n)) is None:
        ends = read_ids(ends, n, "edges")
    else:
        ends = find(items(ends.ravel()), labels, n, "edges").reshape(-1, 2)
    upper = merge_repeats(ends.min(axis=1), ends.max(axis=1), given, n, repeats, labels)
    return with_vertex_data(upper + upper.T, vertex_weights, labels, coords)


def from_networkx(
    network: "networkx.Graph",
    *,
    weight: str | None = "weight",
    symmetrize: str | None = None,
    repeats: str | None = None,
    vertex_weights: Data | None = None,
    coords: Data | None = None,
) -> Graph:
    """A graph from networkx, with its nodes as labels, in their order.

    Args:
        network: any networkx graph.
        weight: the edge attribute that holds the weight; edges without it weigh 1.
        symmetrize: for a directed graph, as in `from_adjacency`.
        repeats: for a multigraph, as in `from_edges`.
        vertex_weights: as in `from_adjacency`.
        coords: a layout such as ``networkx.spring_layout(network)``; by default the nodes'
            ``"pos"`` attribute, if all have one.
    """
    one_of(repeats, "repeats", [None, *REPEATS])
    labels = tuple(network)
    position = positions(labels, "network")
    rows, columns, attributes = [], [], []
    for u, v, data in network.edges(data=True):
        rows.append(position[u])
        columns.append(position[v])
        attributes.append(data)
    weights = real([data.get(weight, 1) for data in attributes], "weight")
    if weights.ndim != 1:
        raise ValueError(f"weight is {weight!r}, but that attribute holds more than one number.")
    w = merge_repeats(
        np.array(rows, int), np.array(columns, int), weights, len(labels), repeats, labels
    )
    if attributes and weight not in (None, "weight") and not any(weight in d for d in attributes):
        raise ValueError(f"weight is {weight!r}, but no edge has an attribute of that name.")
    if coords is None and all(np.ndim(pos) == 1 for _, pos in network.nodes(data="pos")):
        coords = dict(network.nodes(data="pos"))
    return from_adjacency(
        w if network.is_directed() else w + w.T,
        symmetrize=symmetrize,
        vertex_weights=vertex_weights,
        labels=labels,
        coords=coords,
    )


def from_mesh(
    vertices: Data,
    faces: Data,
    *,
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
) -> Graph:
    """The graph of a mesh's edges, each of weight 1. Vertices in no face stay, isolated.

    Args:
        vertices: ``(n_vertices, 3)`` positions, kept as ``coords``.
        faces: ``(n_faces, n_corners)`` positions in ``vertices``, from 0.
        vertex_weights, labels: as in `from_adjacency`.
    """
    faces, n = tables.cells(faces), len(tables.cells(vertices))
    if faces.ndim != 2 or faces.shape[1] < 3:
        raise ValueError(f"faces has shape {faces.shape}, but must be (n_faces, 3 or more).")
    faces = read_ids(faces, n, "faces")
    sides = np.column_stack([faces.ravel(), np.roll(faces, 1, axis=1).ravel()])
    graph = from_edges(sides, None, n)
    return with_vertex_data(
        graph.adjacency, vertex_weights, read_labels(labels, n), vertices, faces
    )


def grid(
    n_rows: int,
    n_columns: int,
    neighbors: int = 4,
    *,
    vertex_weights: Data | None = None,
    labels: Labels | None = None,
) -> Graph:
    """The lattice of an image's pixels, in the order of ``image.ravel()``, with weights 1.

    ``neighbors`` is 4, or 8 to include the diagonals.

    >>> grid(2, 3).degrees
    array([2., 3., 2., 2., 3., 2.])
    """
    one_of(neighbors, "neighbors", [4, 8])
    n = whole(n_rows, "n_rows", 1) * whole(n_columns, "n_columns", 1)
    pixel = np.arange(n).reshape(n_rows, n_columns)
    pairs = [(pixel[:, :-1], pixel[:, 1:]), (pixel[:-1], pixel[1:])]
    if neighbors == 8:
        pairs += [(pixel[:-1, :-1], pixel[1:, 1:]), (pixel[:-1, 1:], pixel[1:, :-1])]
    edges = np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
    row, column = np.divmod(np.arange(n), n_columns)
    coords = np.column_stack([column, n_rows - 1 - row])
    return with_vertex_data(
        from_edges(edges, None, n).adjacency, vertex_weights, read_labels(labels, n), coords
    )


def cycle(
    n_vertices: int, *, vertex_weights: Data | None = None, labels: Labels | None = None
) -> Graph:
    """A ring with weights 1, placed on the unit circle."""
    n = whole(n_vertices, "n_vertices", 1)
    index = np.arange(n)
    edges = np.column_stack([index, (index + 1) % n])
    coords = np.column_stack([np.cos(2 * np.pi * index / n), np.sin(2 * np.pi * index / n)])
    return with_vertex_data(
        from_edges(edges, None, n).adjacency, vertex_weights, read_labels(labels, n), coords
    )
