"""The Nyström extension: an eigenvector at a new vertex, from its values at the neighbours.

With ``μ`` an eigenvalue of the normalised adjacency and ``a`` the new edges, the eigenvector's own
equation gives ``v(x) = Σᵢ aᵢ v(i) / (μ √(d(x) d(i)))``. Unit rows cancel ``d(x)``, and the first
eigenvector is ``√d``, so the rows of the embedding hold all that is needed but ``1 / μ``.
"""

from collections.abc import Hashable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from jgw._core.checks import is_traced
from jgw._core.labels import savable
from jgw._core.pytree import PyTree, static
from jgw._core.types import Array
from jgw.embedding.eigenvectors import mean_weight
from jgw.embedding.features import Diffusion
from jgw.embedding.rows import divided, lengths, numpy_for, times
from jgw.embedding.scaling import packed
from jgw.graph import Graph

__all__ = ["Extension", "Readout", "extension_of", "unit_rows_and_scores"]

SMALL = 0.5  # the least ``μ`` to divide by: rougher vectors would amplify the noise in new edges
NOTE_SMALL = 0.01  # of the largest eigenvalue; the note's are few, and may fall off steeply


class Extension(PyTree):
    """What new vertices need to know of the graph, whatever the options of `train`."""

    gain: jax.Array  # (n_components, dimension) the reciprocal eigenvalues, damped
    component: jax.Array  # (n_vertices,) the row of ``gain``
    unit: jax.Array  # (3,) the mean edge weight, `packed`
    diffusion: Diffusion | None
    labels: tuple[Hashable, ...] | None = static(default=None)

    @property
    def names(self) -> Sequence[Hashable]:
        """What each vertex goes by, as in its graph."""
        return range(self.component.shape[-1]) if self.labels is None else self.labels

    def to_saved(self) -> dict[str, object]:
        """The fields, with labels such as dates turned into text."""
        return vars(self) | {"labels": self.labels and tuple(map(savable, self.labels))}


class Readout(PyTree):
    """What `train` has found, in the form that scores new vertices."""

    votes: jax.Array  # (n_vertices, n_classes) the scores of the embedding times ``gain``
    of_features: jax.Array | None  # (rank, n_classes) ridge weights
    prior: jax.Array  # (1, n_classes) the shares of the known labels
    sharpness: jax.Array


def extension_of(
    graph: Graph, method: str, spectra: tuple[np.ndarray, ...], diffusion: Diffusion | None
) -> Extension:
    """The extension of ``spectra``, the first fields of a `Problem`. Runs on the host."""
    (vectors, values, component, *_), unit = spectra, mean_weight(graph)
    if method == "note":
        mu = (vectors * (graph.adjacency @ vectors)).sum(axis=0, keepdims=True) / unit
        gain = mu / np.maximum(abs(mu), NOTE_SMALL * (mu.max() or 1)) ** 2
    else:
        gain = 1 / np.maximum(1 - values[:, :-1], SMALL)
    arrays: tuple = (gain, component, packed(unit), diffusion)
    return jax.device_put(Extension(*arrays)).replace(labels=graph.labels)


def unit_rows_and_scores(
    extension: Extension,
    embedding: Array,
    votes: Array,
    reached: Array,
    edges: Array | sp.csr_array,
) -> tuple[Array, Array]:
    """``(n_new, dimension)`` and ``(n_new, n_classes)``; zero where no edge is to ``reached``.

    Each component has eigenvectors of its own. A vertex that is tied to several is extended into
    each, and the results are averaged by the weight of its edges there.
    """
    xp, k = numpy_for(extension, embedding, votes, edges), embedding.shape[1]
    gain, component, embedding, votes, reached = map(
        xp.asarray, (extension.gain, extension.component, embedding, votes, reached)
    )

    def offered(at: Array | slice) -> Array:
        """What an edge to each vertex adds to a weight, a row and its scores."""
        parts = xp.hstack([embedding[at] * gain[component[at]], votes[at]])
        return xp.column_stack([reached[at], divided(parts, embedding[at, :1])])

    def within_one(sums: Array) -> Array:
        """Those sums over one component, with the row as long as the weight."""
        weight, means = sums[:, :1], divided(sums[:, 1:], sums[:, :1])
        return xp.hstack([weight, weight * means / lengths(means[:, :k])])

    if is_traced(extension, embedding, votes, edges):
        table = offered(slice(None))

        @jax.checkpoint
        def add(total: Array, row: jax.Array) -> tuple[Array, None]:
            return total + within_one(times(edges, table * (component == row)[:, None])), None

        total = add(jnp.zeros((), table.dtype), jnp.array(0))[0]
        total = jax.lax.scan(add, total, jnp.arange(1, len(gain)))[0]
    else:
        pairs, touched, owners = _by_component(edges, component, len(gain))
        total = owners @ within_one(pairs @ offered(touched))
    means = divided(total[:, 1:], total[:, :1])
    return means[:, :k], means[:, k:]


def _by_component(edges: sp.csr_array, component: np.ndarray, n_components: int) -> tuple:
    """``edges`` with a row for each new vertex and component that it touches.

    Also the vertices that the columns now stand for, and the matrix that adds the rows up again.
    """
    entries = edges.tocoo()
    keys = entries.row.astype(np.int64) * n_components + component[entries.col]
    keys, pair = np.unique(keys, return_inverse=True)
    touched, column = np.unique(entries.col, return_inverse=True)
    n = len(keys)
    owners = sp.csr_array((np.ones(n), (keys // n_components, np.arange(n))), (edges.shape[0], n))
    return sp.csr_array((entries.data, (pair, column)), (n, len(touched))), touched, owners
