"""The classifier: its training, the cross-validation of its options, and its predictions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgw.checks import in_range, is_traced
from jgw.embedding import note, ridge
from jgw.embedding.problem import Problem, prepare
from jgw.graph import Graph
from jgw.pytree import PyTree, static

__all__ = ["Classifier", "Report", "fit", "predict", "probabilities", "train"]

PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


class Report(NamedTuple):
    """How the training went, and the options that it used."""

    loss: jax.Array
    """The leave-one-out squared error per label; for ``"note"``, the training loss."""
    iterations: jax.Array
    converged: jax.Array
    dimension: jax.Array
    heat: jax.Array
    penalty: jax.Array
    feature_penalty: jax.Array
    feature_share: jax.Array
    """The weight of the features' scores, from 0 to 1; the rest goes to the eigenvectors'."""


class Classifier(PyTree):
    """The classes of one graph's vertices."""

    embedding: jax.Array
    """``(n_vertices, dimension)``. By default each labelled component has its own unit rows."""
    logits: jax.Array
    """``(n_vertices, n_classes)`` log probabilities, up to a constant in each row."""
    reached: jax.Array
    """``(n_vertices,)`` whether the vertex's component has a label."""
    report: Report
    classes: tuple[int, ...] = static()
    """The class id of each column, ascending."""
    method: str = static()

    def __repr__(self) -> str:
        facts: dict[str, Any] = {"vertices": self.logits.shape[-2], "classes": len(self.classes)}
        if not is_traced(self):
            facts["unreached"] = np.sum(~np.asarray(self.reached), axis=-1).max()
            for name in ("dimension", "penalty", "loss"):
                value = np.asarray(getattr(self.report, name))
                facts[name] = f"{value:.3g}" if value.ndim == 0 else f"<sweep {value.shape}>"
        return f"Classifier({self.method!r}, {', '.join(f'{k}={v}' for k, v in facts.items())})"


def fit(
    graph: Graph,
    labels: Any,
    features: Any = None,
    *,
    method: str = "heat",
    dimension: int | None = None,
    heat: float | None = None,
    penalty: float | None = None,
    feature_penalty: float | None = None,
    progress: bool = True,
) -> Classifier:
    """Classify every vertex from the labels of a few: `prepare`, then `train`.

    Options that are left out are chosen by leave-one-out error on the labelled vertices. Nothing
    is random.

    Args:
        graph: the graph.
        labels: ``(n_vertices,)`` integer class ids, with -1 or NaN where unknown. A dict or a
            Series is matched by label, and may leave the unknown vertices out.
        features: ``(n_vertices, n_features)``, dense, SciPy sparse or a DataFrame. Standardise
            columns that have different units.
        method: ``"heat"``, or ``"note"`` for ``σ(V W)`` on the top adjacency eigenvectors, one
            for each class, with no cross-validation.
        dimension: the number of eigenvectors in each component. By default it is chosen up to
            128, or twice the number of classes if that is more.
        heat, penalty, feature_penalty: as in `train`.
        progress: show a bar if the eigenvectors take long.

    >>> import jgw
    >>> predict(fit(jgw.graph.grid(1, 6), [7, 7, -1, -1, 3, 3]))
    array([7, 7, 7, 3, 3, 3])
    """
    given = {"heat": heat, "penalty": penalty, "feature_penalty": feature_penalty}
    options = {k: in_range(v, k, 0, strict=True) for k, v in given.items() if v is not None}
    problem = prepare(
        graph, labels, features, method=method, dimension=dimension, progress=progress
    )
    if method == "note":
        return train(problem, **{"penalty": 0.01} | options)
    return train(problem, **_cross_validate(problem, dimension is None, options))


def train(
    problem: Problem,
    *,
    dimension: Any = None,
    heat: Any = 4.0,
    penalty: Any = 1.0,
    feature_penalty: Any = 1.0,
) -> Classifier:
    """The pure half of `fit`. One `jax.vmap` sweeps any of its options.

    Args:
        problem: from `prepare`.
        dimension: how many of its eigenvectors to use, by default all.
        heat: how strongly the smoothest of them are favoured.
        penalty: on the squared weights of the eigenvectors; the only option of ``"note"``, whose
            result has no reverse-mode derivative.
        feature_penalty: on the squared weights of the features.
    """
    k = problem.vectors.shape[1]
    given = {"heat": heat, "penalty": penalty, "feature_penalty": feature_penalty}
    options = [in_range(k if dimension is None else dimension, "dimension", 1)]
    options += [in_range(value, name, 0, strict=True) for name, value in given.items()]
    if any(np.ndim(option) for option in options):
        raise ValueError("the options of train must be scalars; sweep them with jax.vmap.")
    return _train(problem, *(jnp.asarray(option, problem.vectors.dtype) for option in options))


@jax.jit
def probabilities(model: Classifier) -> jax.Array:
    """``(n_vertices, n_classes)`` class probabilities, in the order of ``model.classes``.

    Without features, a vertex that is not ``reached`` gets the shares of the known labels.
    """
    return jax.nn.softmax(model.logits)


def predict(model: Classifier) -> Any:
    """``(n_vertices,)`` the likeliest class id of each vertex, the lowest on a tie.

    Outside a JAX transformation it is a NumPy array, which holds ids of any size. A labelled
    vertex is scored like any other, so its class may differ from its label. NaN scores give -1.
    """
    index = jnp.where(jnp.isnan(model.logits).any(axis=-1), -1, model.logits.argmax(axis=-1))
    ids = [*model.classes, -1]
    return jnp.array(ids)[index] if is_traced(index) else np.array(ids)[np.asarray(index)]


@jax.jit
def _train(
    problem: Problem, dimension: Any, heat: Any, penalty: Any, feature_penalty: Any
) -> Classifier:
    dimension = jnp.minimum(dimension, problem.vectors.shape[1])
    prior, reached = ridge.prior(problem.targets)[0], problem.reached[:, None]
    share = jnp.zeros_like(penalty)
    if problem.method == "note":
        scores, loss, iterations, converged = note.descend(problem, penalty)
        embedding, logits = problem.vectors, jax.nn.log_sigmoid(scores)
    else:
        embedding = ridge.coordinates(problem, jnp.arange(len(reached)), dimension, heat)
        weights, errors = ridge.graph_ridge(problem, dimension, heat, penalty)
        scores = ridge.graph_scores(problem, embedding, weights)
        if problem.features is not None:
            weights, others = ridge.feature_ridge(problem, feature_penalty)
            change = others - errors
            share = jnp.clip(-(errors * change).sum() / (jnp.square(change).sum() + 1e-12), 0, 1)
            errors += share * change
            from_features = ridge.einsum("nk,kc->nc", problem.features, weights)
            scores += jnp.where(reached, share, 1) * (from_features - scores)
        logits = ridge.sharpness(problem.targets, problem.targets - errors) * (prior + scores)
        loss, iterations = ridge.mean_square(problem, errors)[0], jnp.array(1)
        converged = jnp.isfinite(loss)
    if problem.features is None:
        logits = jnp.where(reached, logits, jnp.log(prior))
    options = (dimension, heat, penalty, feature_penalty, share)
    report = Report(loss, iterations, converged & problem.solved, *options)
    return Classifier(embedding, logits, problem.reached, report, problem.classes, problem.method)


def _cross_validate(problem: Problem, any_dimension: bool, given: dict) -> dict:
    """Options chosen by leave-one-out error, with those in ``given`` held fixed."""
    k = problem.vectors.shape[1]
    if np.median(np.sum(np.asarray(problem.targets), axis=(0, 1))) == 1:
        # Leaving out the only label of a class says nothing, so do as spectral clustering does.
        return {"dimension": len(problem.classes) if any_dimension else k, "heat": 2.0} | given
    shapes = [(k, heat) for heat in (2.0, 4.0, 8.0, 16.0)]
    shapes += [(2**i, 2.0) for i in range(1, 16) if any_dimension and 2**i < k]
    shapes = list(dict.fromkeys((size, given.get("heat", heat)) for size, heat in shapes))
    penalties, feature_penalties = (
        np.atleast_1d(given.get(name, PENALTIES)) for name in ("penalty", "feature_penalty")
    )
    grid = np.array([(*shape, penalty) for shape in shapes for penalty in penalties])
    losses, feature_losses = _losses(problem, grid, feature_penalties)
    best = dict(zip(("dimension", "heat", "penalty"), grid[_pick(grid[:, 2], losses)], strict=True))
    if feature_losses is not None:
        best["feature_penalty"] = feature_penalties[_pick(feature_penalties, feature_losses)]
    return best


def _pick(penalties: np.ndarray, losses: tuple) -> int:
    """The candidate of largest penalty within half a standard error of the least loss.

    With few labels, the least loss alone often goes to a fit that has learnt their noise.
    """
    means, errors = map(np.asarray, losses)
    close = np.flatnonzero(means <= (means + errors / 2)[np.nanargmin(means)])
    return int(min(close, key=lambda i: (-penalties[i], means[i])))


@jax.jit
def _losses(problem: Problem, grid: jax.Array, feature_penalties: jax.Array) -> tuple:
    def of_graph(options: jax.Array) -> tuple:
        return ridge.mean_square(problem, ridge.graph_ridge(problem, *options)[1])

    def of_features(penalty: jax.Array) -> tuple:
        return ridge.mean_square(problem, ridge.feature_ridge(problem, penalty)[1])

    others = None if problem.features is None else jax.lax.map(of_features, feature_penalties)
    return jax.lax.map(of_graph, grid), others
