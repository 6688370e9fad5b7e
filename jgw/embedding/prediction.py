"""Classes and their probabilities, at the graph's own vertices or at new ones."""

import jax
import numpy as np
import scipy.sparse as sp

from jgw._core.checks import is_traced, require, require_single
from jgw._core.classes import named
from jgw._core.types import Array, Data
from jgw.embedding.arrivals import Arrivals, read_arrivals
from jgw.embedding.features import one_step
from jgw.embedding.model import Classifier
from jgw.embedding.nystrom import unit_rows_and_scores
from jgw.embedding.rows import lengths, numpy_for, times
from jgw.embedding.scaling import unpacked

__all__ = ["extend", "predict", "probabilities"]

_softmax = jax.jit(jax.nn.softmax)


def predict(
    model: Classifier,
    affinities: Data | sp.sparray | None = None,
    features: Data | sp.sparray | None = None,
) -> Array:
    """The likeliest class of each vertex, the lowest on a tie.

    Outside a JAX transformation it is a NumPy array, which holds classes of any kind. A labelled
    vertex is scored like any other, so its class may differ from its label. NaN scores give -1,
    or None among classes that are not integers.

    Args:
        model: from `fit`.
        affinities, features: of new vertices, as in `extend`.

    Returns:
        ``(n_vertices,)`` for the graph's own vertices, after the axes of a sweep. With
        ``affinities``, a class for each of its rows.

    >>> import jgw
    >>> model = jgw.embedding.fit(jgw.graph.grid(1, 6), [7, 7, -1, -1, 3, 3])
    >>> predict(model, [[1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 2, 1]])
    array([7, 3])
    """
    return named(_logits(model, affinities, features), model.classes)


def probabilities(
    model: Classifier,
    affinities: Data | sp.sparray | None = None,
    features: Data | sp.sparray | None = None,
) -> jax.Array:
    """`predict`, with a last axis of probabilities in the order of ``model.classes``.

    Without features, a vertex that is not ``reached`` gets the shares of the known labels.
    """
    return _softmax(_logits(model, affinities, features))


def extend(
    model: Classifier, affinities: Data | sp.sparray, features: Data | sp.sparray | None = None
) -> Classifier:
    """Embed and score new vertices by the Nyström extension. Each has no effect on any other.

    Concrete arguments are worked on the host, in time and memory that follow the edges. Arrays
    may also be traced, and then a weight that is negative or not finite gives NaN in its row.

    Args:
        model: from `fit`.
        affinities: ``(n_new, n_vertices)`` edge weights on the scale of the graph's own, or one
            row: an array, SciPy sparse, or a table with a column for each vertex. A dict may name
            the neighbours alone. `jgw.graph.affinities` makes them from new points.
        features: ``(n_new, n_features)``, if the model was fitted with features; NaN is missing.
            A table's columns are matched to those of the fit, and its rows to the affinities'.

    Returns:
        The ``embedding`` and ``logits`` of the new vertices alone, and whether each is ``reached``:
        whether it has an edge to a vertex that is.
    """
    return jax.device_put(_extend(model, affinities, features)[0])


def _logits(
    model: Classifier, affinities: Data | sp.sparray | None, features: Data | sp.sparray | None
) -> jax.Array:
    require(model, Classifier, "model", "jgw.embedding.fit")
    if affinities is not None:
        new, shape = _extend(model, affinities, features)
        return jax.device_put(new.logits.reshape(*shape, len(model.classes)))
    if features is not None:
        raise TypeError(
            "features describes new vertices, so pass their affinities too: zeros, if they have "
            "no edges."
        )
    return model.logits


def _extend(
    model: Classifier, affinities: Data | sp.sparray, features: Data | sp.sparray | None
) -> tuple[Classifier, tuple[int, ...]]:
    """`extend` before it goes to the device, and the leading axes of ``affinities``."""
    require_single(model, Classifier, "model", "jgw.embedding.fit")
    if model.extension is None or model.readout is None:
        raise ValueError(
            "model cannot take new vertices, as it comes from extend or from a file of an earlier "
            "release; use the model that was extended, or fit it again."
        )
    new = read_arrivals(model.extension, affinities, features)
    if not is_traced(model, new):
        model = jax.tree.map(np.asarray, model)
    embedding, logits, reached = _scored(model, new)
    dtype = model.logits.dtype
    found = model.replace(
        embedding=embedding.astype(dtype),
        logits=logits.astype(dtype),
        reached=reached,
        extension=None,
        readout=None,
    )
    return found, new.shape


def _scored(model: Classifier, new: Arrivals) -> tuple[Array, Array, Array]:
    """The embedding, logits and flags of new vertices, by the steps of `train`."""
    extension, readout = model.extension, model.readout
    assert extension is not None and readout is not None
    xp, unit = numpy_for(model, new), unpacked(extension.unit)

    def along_edges(table: Array) -> Array:
        return times(new.edges, table) / unit

    ties = along_edges(xp.column_stack([model.reached, xp.ones_like(model.logits[:, 0])]))
    reached, degree = ties[:, :1] > 0, ties[:, 1:]
    if model.method == "note":
        embedding = along_edges(model.embedding) * extension.gain
        logits = -xp.logaddexp(0, -along_edges(readout.votes))
    else:
        embedding, scores = unit_rows_and_scores(
            extension, model.embedding, readout.votes, model.reached, new.edges
        )
        if (diffusion := extension.diffusion) is not None and readout.of_features is not None:
            rows = one_step(diffusion, new.features, along_edges(diffusion.outflow), degree)
            rows = rows[:, : len(readout.of_features)] / lengths(rows)
            share = xp.where(reached, model.report.feature_share, 1)
            scores += share * (times(rows, readout.of_features) - scores)
        logits = readout.sharpness * (readout.prior + scores)
    if extension.diffusion is None:
        logits = xp.where(reached | xp.isnan(degree), logits, xp.log(readout.prior))
    return embedding, logits, reached[:, 0]
