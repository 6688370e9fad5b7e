"""The host half of the fit: labels, eigenpairs and features, as arrays of fixed shape."""

import jax
import numpy as np
import scipy.sparse as sp

from jgw._core.checks import one_of, whole
from jgw._core.groups import members
from jgw._core.progress import progress_bar
from jgw._core.pytree import PyTree, static
from jgw._core.types import Data
from jgw.embedding.eigenvectors import check_size, top_eigenvectors
from jgw.embedding.features import diffused_features
from jgw.graph import Graph, align, components, eigenpairs
from jgw.graph.core import split

__all__ = ["Problem", "prepare"]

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
    solved: jax.Array  # whether the eigensolver converged
    n_groups: int = static()
    classes: tuple[int, ...] = static()
    method: str = static()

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
        labels: ``(n_vertices,)`` integer class ids, with -1 or NaN where unknown. A dict or a
            Series is matched by label, and may leave the unknown vertices out.
        features: ``(n_vertices, n_features)``, dense, SciPy sparse or a DataFrame. Standardise
            columns that have different units.
        method: ``"heat"``, or ``"note"`` for ``σ(V W)`` on the top adjacency eigenvectors, one
            for each class.
        dimension: the most eigenvectors in each component that `train` may use. By default 128,
            or twice the number of classes if that is more.
        progress: show a bar if the eigenvectors take long.

    Returns:
        The problem for `train`.
    """
    one_of(method, "method", ["heat", "note"])
    labels, n = _read_labels(graph, labels), graph.n_vertices
    labelled = np.flatnonzero(labels != -1)
    classes, index = np.unique(labels[labelled], return_inverse=True)
    component = components(graph)
    reached = np.isin(component, component[labelled])
    default = len(classes) if method == "note" else max(128, 2 * len(classes))
    k = min(default if dimension is None else whole(dimension, "dimension", 1), n)
    check_size(n, k, "pass a smaller dimension=")
    if features is not None:
        if method == "note":
            raise ValueError('method="note" takes no features; use the default method.')
        features = diffused_features(graph, features, labelled)
    if method == "note":
        vectors, solved = top_eigenvectors(graph, k, "adjacency")
        spectra = (vectors, np.zeros((1, 0)), *np.zeros((3, n), int))
    else:
        spectra, solved = _spectra(graph, reached, k, progress), True
    group = spectra[-1]
    slots = _tiles(group[labelled], k)
    targets = (index[slots][..., None] == np.arange(len(classes))) & (slots >= 0)[..., None]
    tiles = labelled[np.where(slots >= 0, slots, slots[:, :1])]
    arrays: tuple = (*spectra, features, tiles, targets.astype(float), reached, solved)
    structure: tuple = (int(group.max()) + 1, tuple(classes.tolist()), method)
    return Problem(*jax.device_put(arrays), *structure)


def _read_labels(graph: Graph, labels: Data) -> np.ndarray:
    labels = align(graph, labels, fill=-1, name="labels")
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), -1, labels)
    if (
        labels.dtype.kind not in "biuf"
        or (labels != np.round(labels)).any()
        or np.isinf(labels).any()
    ):
        raise TypeError(
            "labels must be integer class ids, with -1 or NaN where unknown; "
            "pandas.factorize turns names into ids."
        )
    if labels.ndim != 1:
        raise ValueError(f"labels has shape {labels.shape}, but must hold one id per vertex.")
    if (labels == -1).all():
        raise ValueError("labels marks every vertex as unknown (-1); use jgw.embedding.cluster.")
    return labels.astype(np.int64)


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
