"""The host half of the fit: labels, eigenpairs and features, as arrays of fixed shape."""

from collections.abc import Hashable

import jax
import numpy as np
import scipy.sparse as sp

from jgw import tables
from jgw._core.arrays import items
from jgw._core.checks import one_of, whole
from jgw._core.classes import distinct
from jgw._core.groups import members
from jgw._core.labels import canonical, locate
from jgw._core.progress import progress_bar
from jgw._core.pytree import PyTree, static
from jgw._core.types import Data
from jgw.embedding.eigenvectors import check_size, top_eigenvectors
from jgw.embedding.features import diffused_features
from jgw.embedding.nystrom import Extension, extension_of
from jgw.graph import Graph, components, eigenpairs
from jgw.graph.core import require_graph, split

__all__ = ["Problem", "prepare"]

UNKNOWN = (None, -1, "", "nan")  # the last is what NumPy makes of a NaN among strings
DIMENSION = 128  # eigenvectors by default; more labels support more, and finer classes need them
MAX_DIMENSION, MAX_DEFAULT_ENTRIES = 512, 10**7  # up to which they take seconds, not minutes
BEYOND_SPECTRUM = 2.5  # stands for the eigenvalues that a small component lacks


class Problem(PyTree):
    """What `train` needs, whatever its options.

    The labelled vertices are cut into tiles of equal length, each within one group.
    """

    vectors: jax.Array  # (n_vertices, dimension)
    values: jax.Array  # (n_components, dimension + 1), ascending
    component: jax.Array  # (n_vertices,) the row of ``values``
    shift: jax.Array  # (n_vertices,)
    group: jax.Array  # (n_vertices,)
    features: jax.Array | None  # (n_vertices, rank)
    tiles: jax.Array  # (n_tiles, length) labelled vertices
    targets: jax.Array  # (n_tiles, length, n_classes) one-hot, and zero where a tile is padded
    reached: jax.Array  # (n_vertices,)
    solved: jax.Array  # whether the eigensolver converged; only a file of version 1 can say no
    n_groups: int = static()
    classes: tuple[Hashable, ...] = static()
    method: str = static()
    extension: Extension | None = None  # which a file of version 1 lacks

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The axes that `jax.vmap` added to every array."""
        return self.reached.shape[:-1]

    def __repr__(self) -> str:
        return (
            f"Problem({self.method!r}, vectors={self.vectors.shape}, classes={len(self.classes)})"
        )


def prepare(
    graph: Graph,
    labels: Data,
    features: Data | sp.sparray | None = None,
    *,
    method: str = "heat",
    dimension: int | None = None,
    progress: bool = True,
) -> Problem:
    """The host half of `fit`: check the labels, find the eigenvectors and diffuse the features.

    Args:
        graph: the graph.
        labels: ``(n_vertices,)`` hashable classes, with -1, NaN or None where unknown. Labelled
            data is matched by vertex, and may leave the unknown ones out.
        features: ``(n_vertices, n_features)``: an array, SciPy sparse or a table.
        method: ``"heat"``, or ``"note"`` for ``σ(V W)`` on the top adjacency eigenvectors, one
            for each class.
        dimension: the most eigenvectors in each component that `train` may use. By default 128,
            or more for many classes or labels.
        progress: show a bar if the eigenvectors take long.

    Returns:
        The problem for `train`.
    """
    one_of(method, "method", ["heat", "note"])
    (labelled, index, classes), n = _read_labels(graph, labels), graph.n_vertices
    component = components(graph)
    reached = np.isin(component, component[labelled])
    supported = min(len(labelled) // 2, MAX_DIMENSION, MAX_DEFAULT_ENTRIES // n)
    default = len(classes) if method == "note" else max(DIMENSION, 2 * len(classes), supported)
    k = min(default if dimension is None else whole(dimension, "dimension", 1), n)
    check_size(n, k, "pass a smaller dimension=")
    diffusion = None
    if features is not None:
        if method == "note":
            raise ValueError('method="note" takes no features; use the default method.')
        features, diffusion = diffused_features(graph, features, labelled)
    if method == "note":
        vectors = top_eigenvectors(graph, k)
        spectra = (vectors, np.zeros((1, 0)), *np.zeros((3, n), int))
    else:
        spectra = _spectra(graph, reached, k, progress)
    group = spectra[-1]
    slots = _tiles(group[labelled], k)
    targets = (index[slots][..., None] == np.arange(len(classes))) & (slots >= 0)[..., None]
    tiles = labelled[np.where(slots >= 0, slots, slots[:, :1])]
    arrays: tuple = (*spectra, features, tiles, targets.astype(float), reached, True)
    extension = extension_of(graph, method, spectra, diffusion)
    structure: tuple = (int(group.max()) + 1, classes, method, extension)
    return Problem(*jax.device_put(arrays), *structure)


def _read_labels(graph: Graph, labels: Data) -> tuple[np.ndarray, np.ndarray, tuple]:
    """The labelled vertices, the number of each one's class, and the classes."""
    values = tables.by_rows(labels, "labels", require_graph(graph).names, np.nan)[1]
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape[:1] != (graph.n_vertices,) or (values.ndim > 1 and hasattr(labels, "shape")):
        raise ValueError(
            f"labels has shape {values.shape}, but must have length {graph.n_vertices}, "
            "one class per vertex."
        )
    given = items(values)
    labelled = np.flatnonzero([canonical(label) not in UNKNOWN for label in given])
    known = [given[i] for i in labelled.tolist()]
    classes = distinct(known, "labels")
    if len(classes) < 2:
        raise ValueError(
            f"labels has the known classes {list(classes)}, but needs at least two. -1 means "
            "unknown, so rename a class of -1; with no labels, use jgw.embedding.cluster."
        )
    return labelled, locate(known, classes), classes


def _spectra(graph: Graph, reached: np.ndarray, k: int, progress: bool) -> tuple[np.ndarray, ...]:
    """The first five fields of a `Problem`. Components without a label keep zero vectors.

    Each component needs its own ridge weights. Small ones share one regression, a *group*, by
    shifting to different columns of it, so memory does not grow with the number of components.
    """
    parts = list(split(graph.adjacency, reached))
    k, n = min(k, max(len(vertices) for vertices, _ in parts)), graph.n_vertices
    vectors, values = np.zeros((n, k)), np.full((len(parts), k + 1), BEYOND_SPECTRUM)
    places, shift, group = np.zeros((3, n), int), 0, 0
    with progress_bar(int(reached.sum()), "eigenvectors", progress) as bar:
        for row, (vertices, adjacency) in enumerate(parts):
            size, width = len(vertices), min(k, len(vertices))
            found, basis = eigenpairs(Graph(adjacency), min(k + 1, size), kind="normalized")
            values[row, : len(found)], vectors[vertices, :width] = found, basis[:, :width]
            if shift + width > k:
                shift, group = 0, group + 1
            places[:, vertices] = [[row], [shift], [group]]
            shift += width
            bar.update(size)
    return vectors, values, *places


def _tiles(group: np.ndarray, length: int) -> np.ndarray:
    """Positions in ``group``, in rows that each keep to one group and are padded with -1."""
    length = min(max(length, 16), np.bincount(group).max())
    padded = [np.pad(part, (0, -len(part) % length), constant_values=-1) for part in members(group)]
    return np.concatenate(padded).reshape(-1, length)
