"""Graphs from matrices, edge lists, networkx, meshes and lattices."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from jgw.checks import as_numpy, is_labelled, one_of, whole
from jgw.graph.core import Graph, by_label, positions
from jgw.sparse import Entries

__all__ = ["cycle", "from_adjacency", "from_edges", "from_mesh", "from_networkx", "grid"]

_SYMMETRIZE = {
    "max": lambda w: w.maximum(w.T),
    "mean": lambda w: (w + w.T) / 2,
    "sum": lambda w: w + w.T,
}
_REPEATS = {"max": np.maximum, "min": np.minimum, "sum": np.add, "mean": np.add}


def from_adjacency(
    adjacency: Any,
    *,
    symmetrize: str | None = None,
    vertex_weights: Any = None,
    labels: Any = None,
    coords: Any = None,
) -> Graph:
    """A graph from a matrix of non-negative weights. Every builder drops self-loops.

    Args:
        adjacency: ``(n_vertices, n_vertices)``; dense, SciPy sparse or a labelled DataFrame.
        symmetrize: how to combine the two directions of an asymmetric matrix: ``"max"``,
            ``"mean"`` or ``"sum"``. Without it, asymmetry beyond rounding is an error.
        vertex_weights: ``(n_vertices,)`` positive volumes.
        labels: a unique, hashable name for each vertex.
        coords: ``(n_vertices, n_dimensions)`` positions. Like ``vertex_weights``, it is matched
            by label if it has labels.

    >>> from_adjacency([[0, 2, 0], [2, 0, 1], [0, 1, 0]]).degrees
    array([2., 3., 1.])
    """
    one_of(symmetrize, "symmetrize", [None, *_SYMMETRIZE])
    if hasattr(adjacency, "columns"):
        adjacency, labels = _read_frame(adjacency, labels)
    adjacency = adjacency if sp.issparse(adjacency) else as_numpy(adjacency)
    shape = adjacency.shape
    if len(shape) != 2 or not 0 < shape[0] == shape[1]:
        raise ValueError(f"adjacency has shape {shape}, but must be square and not empty.")
    if adjacency.dtype.kind not in "biuf":
        raise TypeError(f"adjacency has dtype {adjacency.dtype}, but must hold real numbers.")
    labels = _read_labels(labels, shape[0])
    entries = sp.coo_array(adjacency if sp.issparse(adjacency) else adjacency.astype(float))
    w = _matrix(*_checked(entries.row, entries.col, entries.data, labels), shape[0])
    return _decorate(_symmetric(w, symmetrize, labels), vertex_weights, labels, coords)


def from_edges(
    edges: Any,
    weights: Any = None,
    n_vertices: int | None = None,
    *,
    repeats: str | None = None,
    vertex_weights: Any = None,
    labels: Any = None,
    coords: Any = None,
) -> Graph:
    """A graph from undirected edges, listed in one direction or both.

    Args:
        edges: ``(n_edges, 2)``. Numbers are positions, from 0, unless they run beyond the vertices
            and are all among ``labels``. Strings are labels.
        weights: ``(n_edges,)``, by default 1.
        n_vertices: by default the number of labels, or the highest position plus one.
        repeats: how to combine an edge that is listed with different weights: ``"max"``,
            ``"min"``, ``"mean"`` or ``"sum"``. Without it they are an error.
        vertex_weights, labels, coords: as in `from_adjacency`.

    >>> from_edges([(0, 1), (1, 0), (1, 2)])
    Graph(vertices=3, edges=2, components=1)
    """
    one_of(repeats, "repeats", [None, *_REPEATS])
    edges = np.asarray(edges)
    edges = np.zeros((0, 2), int) if edges.size == 0 else edges
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise ValueError(
            f"edges has shape {edges.shape}, but must be (n_edges, 2); "
            "transpose a (2, n_edges) index, and pass weights separately."
        )
    if edges.dtype == object and all(isinstance(end, int | np.integer) for end in edges.flat):
        edges = edges.astype(int)
    labels = None if labels is None else _read_labels(labels, len(labels))
    if edges.dtype.kind in "OSU" or (
        labels and edges.max(initial=0) >= len(labels) and set(edges.flat) <= set(labels)
    ):
        ends = edges.ravel().tolist()
        labels = list(dict.fromkeys(ends) if labels is None else labels)
        position = positions(labels, "labels")
        if unknown := [end for end in ends if end not in position]:
            raise ValueError(f"edges names the vertex {unknown[0]!r}, which labels lacks.")
        edges = np.reshape([position[end] for end in ends], (-1, 2))
    if n_vertices is None:
        sized = [len(given) for given in (labels, coords, vertex_weights) if given is not None]
        n_vertices = sized[0] if sized else int(np.nanmax(edges, initial=-1)) + 1
        if not sized and n_vertices > 100 + 10 * edges.size:
            raise ValueError(
                f"edges would leave nearly all of {n_vertices} vertices isolated; if its numbers "
                "are names, pass labels=np.unique(edges), and otherwise n_vertices=."
            )
    n = whole(n_vertices, "n_vertices", 1)
    edges, labels = _read_ids(edges, n, "edges"), _read_labels(labels, n)
    weights = np.ones(len(edges)) if weights is None else as_numpy(weights).astype(float)
    if weights.shape != (len(edges),):
        raise ValueError(f"weights has shape {weights.shape}, but there are {len(edges)} edges.")
    upper = _merge(edges.min(axis=1), edges.max(axis=1), weights, n, repeats, labels)
    return _decorate(upper + upper.T, vertex_weights, labels, coords)


def from_networkx(
    network: Any,
    *,
    weight: str | None = "weight",
    symmetrize: str | None = None,
    repeats: str | None = None,
    vertex_weights: Any = None,
    coords: Any = None,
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
    one_of(repeats, "repeats", [None, *_REPEATS])
    labels = tuple(network)
    position = positions(labels, "network")
    triples = [(position[u], position[v], d.get(weight, 1)) for u, v, d in network.edges(data=True)]
    rows, columns, weights = np.array(triples, dtype=float).reshape(-1, 3).T
    w = _merge(rows.astype(int), columns.astype(int), weights, len(labels), repeats, labels)
    named = weight in (None, "weight") or any(weight in d for *_, d in network.edges(data=True))
    if triples and not named:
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
    vertices: Any, faces: Any, *, vertex_weights: Any = None, labels: Any = None
) -> Graph:
    """The graph of a mesh's edges, each of weight 1. Vertices in no face stay, isolated.

    Args:
        vertices: ``(n_vertices, 3)`` positions, kept as ``coords``.
        faces: ``(n_faces, n_corners)`` positions in ``vertices``, from 0.
        vertex_weights, labels: as in `from_adjacency`.
    """
    faces = np.asarray(faces)
    if faces.ndim != 2 or faces.shape[1] < 3:
        raise ValueError(f"faces has shape {faces.shape}, but must be (n_faces, 3 or more).")
    faces = _read_ids(faces, len(vertices), "faces")
    sides = np.column_stack([faces.ravel(), np.roll(faces, 1, axis=1).ravel()])
    graph = from_edges(sides, None, len(vertices), labels=labels)
    return _decorate(graph.adjacency, vertex_weights, graph.labels, vertices, faces)


def grid(
    n_rows: int,
    n_columns: int,
    neighbors: int = 4,
    *,
    vertex_weights: Any = None,
    labels: Any = None,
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
    return from_edges(edges, None, n, vertex_weights=vertex_weights, labels=labels, coords=coords)


def cycle(n_vertices: int, *, vertex_weights: Any = None, labels: Any = None) -> Graph:
    """A ring with weights 1, placed on the unit circle."""
    n = whole(n_vertices, "n_vertices", 1)
    index = np.arange(n)
    edges = np.column_stack([index, (index + 1) % n])
    coords = np.column_stack([np.cos(2 * np.pi * index / n), np.sin(2 * np.pi * index / n)])
    return from_edges(edges, None, n, vertex_weights=vertex_weights, labels=labels, coords=coords)


def _read_frame(frame: Any, labels: Any) -> tuple[np.ndarray, Any]:
    """A DataFrame's weights and labels. An axis numbered 0, 1, 2, ... names nothing."""
    rows, columns = list(frame.index), list(frame.columns)
    numbered = list(range(len(rows)))
    if len(rows) != len(columns) or rows == columns == numbered:
        return frame.to_numpy(), labels
    if set(rows) != set(columns) and numbered in (rows, columns):
        rows = columns = columns if rows == numbered else rows
        frame = frame.set_axis(rows, axis=0).set_axis(rows, axis=1)
    labels = rows if labels is None else list(labels)
    by_label(labels, frame.T, "adjacency")  # the rows must name the same vertices
    return by_label(labels, frame.loc[labels], "adjacency"), labels


def _read_labels(labels: Any, n: int) -> tuple | None:
    if labels is None:
        return None
    labels = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
    if len(labels) != n:
        raise ValueError(f"labels has {len(labels)} entries, but the graph has {n} vertices.")
    positions(labels, "labels")
    return labels


def _read_ids(ids: np.ndarray, n: int, name: str) -> np.ndarray:
    if (ids != np.round(ids)).any():
        raise ValueError(f"{name} holds {ids[ids != np.round(ids)][0]}, but ids must be whole.")
    if ids.size and not 0 <= ids.min() <= ids.max() < n:
        raise ValueError(
            f"{name} has ids from {ids.min()} to {ids.max()}, but {n} vertices have ids 0 to "
            f"{n - 1}; subtract 1 once if they are 1-based."
        )
    return ids.astype(np.int64)


def _edge(i: int, j: int, labels: tuple | None) -> str:
    return str((labels[i], labels[j]) if labels else (int(i), int(j)))


def _checked(rows: Any, columns: Any, weights: Any, labels: tuple | None) -> Entries:
    """The entries off the diagonal, which must be finite and not negative."""
    off = rows != columns
    rows, columns, weights = rows[off], columns[off], weights[off].astype(float)
    for e in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise ValueError(
            f"edge {_edge(rows[e], columns[e], labels)} has weight {weights[e]}, but weights "
            "must be finite and not negative; use 0 for no edge."
        )
    return rows, columns, weights


def _matrix(rows: Any, columns: Any, weights: Any, n: int) -> sp.csr_array:
    w = sp.csr_array((weights, (rows.astype(np.int32), columns.astype(np.int32))), shape=(n, n))
    w.eliminate_zeros()
    return w


def _merge(
    rows: Any, columns: Any, weights: Any, n: int, repeats: str | None, labels: tuple | None
) -> sp.csr_array:
    """The matrix of the entries, with repeated ones combined by the rule ``repeats``."""
    rows, columns, weights = _checked(rows, columns, weights, labels)
    order = np.argsort(rows * n + columns)
    rows, columns, weights = rows[order], columns[order], weights[order]
    first = np.flatnonzero(np.diff(rows * n + columns, prepend=-1))
    merged = _REPEATS[repeats or "max"].reduceat(weights, first)
    if repeats == "mean":
        merged /= np.diff(first, append=len(weights))
    if repeats is None:
        least = np.minimum.reduceat(weights, first)
        for e in np.flatnonzero(merged - least > 1e-6 * merged)[:1]:
            raise ValueError(
                f"edge {_edge(rows[first[e]], columns[first[e]], labels)} is listed with weights "
                f"{least[e]} and {merged[e]}; pass repeats= as one of {list(_REPEATS)}."
            )
    return _matrix(rows[first], columns[first], merged, n)


def _symmetric(w: sp.csr_array, rule: str | None, labels: tuple | None) -> sp.csr_array:
    if rule is None:
        gap = abs(w - w.T).tocoo()
        top = w.max(axis=1).toarray().ravel()
        for e in np.flatnonzero(gap.data > 1e-6 * np.minimum(top[gap.row], top[gap.col]))[:1]:
            i, j = gap.row[e], gap.col[e]
            raise ValueError(
                f"the graph is directed: edge {_edge(i, j, labels)} weighs {w[i, j]} but its "
                f"reverse {w[j, i]}; pass symmetrize= as one of {list(_SYMMETRIZE)}."
            )
    return _SYMMETRIZE[rule or "max"](w)


def _decorate(
    w: Any, vertex_weights: Any, labels: tuple | None, coords: Any, faces: Any = None
) -> Graph:
    """The graph of a checked matrix, with its vertex data checked and copied."""
    n = w.shape[0]
    if vertex_weights is not None:
        if is_labelled(vertex_weights):
            vertex_weights = by_label(labels or range(n), vertex_weights, "vertex_weights")
        vertex_weights = np.array(vertex_weights, dtype=float)
        if vertex_weights.shape != (n,) or not all(
            np.isfinite(vertex_weights) & (vertex_weights > 0)
        ):
            raise ValueError(f"vertex_weights must be {n} finite, positive numbers.")
    if coords is not None:
        if is_labelled(coords):
            coords = by_label(labels or range(n), getattr(coords, "T", coords), "coords").T
        coords = np.array(coords, dtype=float)
        coords = coords[:, None] if coords.ndim == 1 else coords
        if coords.ndim != 2 or len(coords) != n:
            raise ValueError(f"coords has shape {coords.shape}, but must be ({n}, n_dimensions).")
    w = sp.csr_array(w)
    w.sum_duplicates()
    return Graph(w, vertex_weights, labels, coords, faces)
