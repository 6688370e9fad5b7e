"""The `Graph` object, and the alignment of labelled data to its vertices."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from jgw._core.checks import as_numpy, check_last_axis, is_labelled, require, whole
from jgw._core.groups import members
from jgw._core.types import Data

__all__ = ["Graph", "align", "components", "subgraph"]


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable undirected graph with positive weights and no self-loops.

    Make one with a builder such as `from_adjacency`, which checks its input.
    """

    adjacency: sp.csr_array
    """``(n_vertices, n_vertices)`` symmetric edge weights; read-only, so ``.copy()`` it to edit."""
    vertex_weights: np.ndarray | None = None
    """``(n_vertices,)`` positive volumes, which define the wavelets' integral."""
    labels: tuple[Hashable, ...] | None = None
    """The name of each vertex; without them, vertices go by 0, 1, 2, ..."""
    coords: np.ndarray | None = None
    """``(n_vertices, n_dimensions)`` positions, for plots."""
    faces: np.ndarray | None = None
    """``(n_faces, n_corners)`` vertices of each face, if the graph is a mesh."""
    geographic: bool = False
    """Whether ``coords`` holds longitude and latitude."""

    def __post_init__(self) -> None:
        w = self.adjacency
        for array in (w.data, w.indices, w.indptr, self.vertex_weights, self.coords, self.faces):
            if array is not None:
                array.setflags(write=False)

    @property
    def n_vertices(self) -> int:
        return int(self.adjacency.shape[0])

    @property
    def n_edges(self) -> int:
        return int(self.adjacency.nnz // 2)

    @property
    def degrees(self) -> np.ndarray:
        """``(n_vertices,)`` the sum of the weights at each vertex."""
        return self.adjacency.sum(axis=1)

    @property
    def edges(self) -> np.ndarray:
        """``(n_edges, 2)`` each edge once, the lower vertex first."""
        return np.column_stack(sp.triu(self.adjacency).coords)

    def __repr__(self) -> str:
        extras = ("vertex_weights", "labels", "coords", "faces")
        has = ", ".join(name for name in extras if getattr(self, name) is not None)
        return (
            f"Graph(vertices={self.n_vertices}, edges={self.n_edges}, "
            f"components={components(self).max() + 1}{has and '; with '}{has})"
        )


def require_graph(graph: Graph) -> Graph:
    """``graph``, which must be one."""
    require(
        graph, Graph, "graph", "a builder in jgw.graph, such as from_adjacency or from_networkx"
    )
    return graph


def position_of(graph: Graph, vertex: Hashable) -> int:
    """The position of a vertex that is given by its label, or else by its position."""
    if vertex in (require_graph(graph).labels or ()):
        return tuple(graph.labels or ()).index(vertex)
    if not isinstance(vertex, int | np.integer):
        raise ValueError(f"vertex is {vertex!r}, which is not among the graph's labels.")
    return whole(vertex, "vertex", 0, graph.n_vertices - 1)


def components(graph: Graph) -> np.ndarray:
    """``(n_vertices,)`` the connected component of each vertex, numbered from 0."""
    return connected_components(require_graph(graph).adjacency, directed=False)[1]


def split(
    matrix: sp.csr_array, wanted: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, sp.csr_array]]:
    """The vertices and the block of each component of a symmetric matrix, such as a Laplacian.

    ``wanted`` marks the vertices whose components to give, by default all.
    """
    parts = members(connected_components(matrix, directed=False)[1])
    order, stop = np.concatenate(parts), 0
    matrix = matrix[order][:, order]  # so that each block is a cheap slice
    for vertices in parts:
        start, stop = stop, stop + len(vertices)
        if wanted is None or wanted[vertices[0]]:
            yield vertices, matrix[start:stop, start:stop].sorted_indices()


def align(graph: Graph, data: Data, *, fill: object = None, name: str = "data") -> np.ndarray:
    """Put data in vertex order, as an array ``(..., n_vertices)``.

    A DataFrame is matched by its columns, a Series by its index and a dict by its keys. A plain
    array is taken to be in vertex order already.

    Args:
        graph: supplies the labels.
        data: the values. A label that the graph lacks is an error.
        fill: the value for vertices that ``data`` leaves out; by default they are an error.
        name: what to call ``data`` in an error.

    >>> import jgw
    >>> path = jgw.graph.from_edges([("a", "b"), ("b", "c")])
    >>> align(path, {"c": 3.0, "a": 1.0}, fill=np.nan)
    array([ 1., nan,  3.])
    """
    require_graph(graph)
    if is_labelled(data):
        return by_label(graph.labels or range(graph.n_vertices), data, name, fill)
    values = as_numpy(data)
    check_last_axis(values.shape, graph.n_vertices, name)
    return values


def subgraph(graph: Graph, vertices: Data) -> Graph:
    """The graph induced on ``vertices``: a mask, distinct positions, or string labels."""
    n = require_graph(graph).n_vertices
    vertices = align(graph, vertices, name="vertices") if is_labelled(vertices) else vertices
    index = np.asarray(vertices)
    if index.dtype.kind in "OU":
        index = np.array([position_of(graph, vertex) for vertex in index.tolist()])
    elif index.dtype == bool or (index.shape == (n,) and n > 2 and np.isin(index, (0, 1)).all()):
        index = np.flatnonzero(align(graph, index, name="vertices"))
    if index.ndim != 1 or not 0 < len(np.intersect1d(index, np.arange(n))) == len(index):
        raise ValueError(f"vertices must be a boolean mask, or distinct positions in 0..{n - 1}.")
    faces = graph.faces
    if faces is not None:
        position = np.full(n, -1)
        position[index] = np.arange(len(index))
        faces = position[faces][(position[faces] >= 0).all(axis=1)]
    return Graph(
        graph.adjacency[index][:, index].sorted_indices(),
        None if graph.vertex_weights is None else graph.vertex_weights[index],
        None if graph.labels is None else tuple(graph.labels[i] for i in index),
        None if graph.coords is None else graph.coords[index],
        faces,
        graph.geographic,
    )


def by_label(labels: Sequence[Hashable], data: Any, name: str, fill: object = None) -> np.ndarray:
    """The values of labelled ``data`` in the order of ``labels``, which make the last axis."""
    if isinstance(data, list | tuple):
        return np.array(
            [by_label(labels, row, name, fill) if is_labelled(row) else row for row in data]
        )
    if isinstance(data, Mapping):
        keys, values = list(data), np.moveaxis(np.asarray(list(data.values())), 0, -1)
    else:
        keys, values = list(data.axes[-1]), data.to_numpy()
        if values.dtype == object and all(t.kind in "biuf" for t in np.ravel([data.dtypes])):
            values = data.to_numpy(dtype=float, na_value=np.nan)  # pandas' nullable numbers
    position = positions(keys, name)
    known = set(labels)
    if unknown := [key for key in keys if key not in known]:
        turned = getattr(data, "ndim", 1) == 2 and known.issuperset(data.index)
        raise ValueError(
            f"{name} has {len(unknown)} labels that the graph lacks, such as {unknown[:3]}; the "
            f"graph's are like {list(labels[:3])}. Drop them or give the builder labels="
            f"{'; or transpose it, as the columns must be the vertices' if turned else ''}."
        )
    if missing := [label for label in labels if label not in position]:
        if fill is None:
            raise ValueError(
                f"{name} lacks {len(missing)} vertices, such as {missing[:3]}; "
                "jgw.graph.align(graph, data, fill=np.nan) marks them as missing."
            )
        values = np.concatenate([values, np.full((*values.shape[:-1], 1), fill)], axis=-1)
    return values[..., [position.get(label, -1) for label in labels]]


def positions(labels: Sequence[Hashable], name: str) -> dict[Hashable, int]:
    """The position of each label, which must be unique."""
    position = {label: i for i, label in enumerate(labels)}
    if len(position) < len(labels):
        label = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"{name} has the label {label!r} more than once; make labels unique.")
    return position
