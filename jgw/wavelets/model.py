"""The `Wavelets` model, and how its tree and links become one product of shears.

A slot holds an integral, the region's mean times its volume. In those units the four steps of a
level (sum the children, subtract the parent, update, predict) each add multiples of some slots to
others, in place.
"""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jgw import sparse
from jgw.checks import require
from jgw.pytree import PyTree, static
from jgw.wavelets.slots import Slots

__all__ = ["Report", "Wavelets", "Weights", "weights", "with_weights"]


class Report(NamedTuple):
    """How training went. The first three fields have one entry per lifted level, root first."""

    loss: jax.Array
    """The L-BFGS objective at the end, as a mean over details and signals."""
    iterations: jax.Array
    """The number of L-BFGS iterations."""
    converged: jax.Array
    """Whether L-BFGS met its tolerance, rather than its limit on iterations."""
    joint_loss: jax.Array
    """Mean log compression error before and after joint training; empty if that was skipped."""


class Weights(NamedTuple):
    """The lifting weights, one per link. They are equal where the update is tied."""

    predict: jax.Array
    """The entries of P."""
    update: jax.Array
    """The entries of Q in ``U = A_c⁻¹ Qᵀ A_f``."""


class Links(NamedTuple):
    """The entries of P and U, sorted by detail, and where they lie among the shears' weights."""

    detail: jax.Array  # (n_links,) slot of the active region
    region: jax.Array  # (n_links,) slot of the coarse region
    anchor: jax.Array  # (n_links,) the link from the same detail to its parent
    ratio: jax.Array  # (n_links,) volume of the active region over that of the coarse one
    predict_at: jax.Array
    update_at: jax.Array
    transposed_predict_at: jax.Array
    transposed_update_at: jax.Array


class Statistics(NamedTuple):
    """What is known of each coefficient, all ``(n_vertices,)``."""

    importance: jax.Array  # ranks coefficients: the norm of the atom, or the paper's 2^(-level/2)
    atom_norm: jax.Array
    noise_gain: jax.Array  # its deviation under white noise of deviation 1
    mean: jax.Array  # over the training signals
    spread: jax.Array  # its deviation over them, steadied by the smooth prior


class Wavelets(PyTree):
    """A lifting transform with one coefficient per vertex, made by `fit` or `haar`."""

    vertex: jax.Array  # (n_vertices,) the vertex of each slot
    slot: jax.Array  # (n_vertices,) the slot of each vertex
    parent: jax.Array  # (n_vertices,) by slot
    volume: jax.Array  # (n_vertices,) of each slot's vertex
    region_volume: jax.Array  # (n_vertices,) of the region that opened each slot
    component: jax.Array  # (n_vertices,) by vertex
    links: Links
    shears: sparse.Shears
    transposed: sparse.Shears  # laid out by rows again, as gathering is quicker than scattering
    statistics: Statistics
    report: Report
    sizes: tuple[int, ...] = static()
    """The number of regions at each level, from the root (level 1) to the vertices."""
    link_starts: tuple[int, ...] = static()  # the first link of each level's details, then all
    chunk_starts: tuple[int, ...] = static()  # of each step, four a level, finest first, then all
    method: str = static()
    """``"adaptive"`` or ``"paper"``."""
    n_signals: int = static(default=0)
    """The number of training signals."""

    @property
    def n_vertices(self) -> int:
        return self.sizes[-1]

    @property
    def n_levels(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        batch = np.shape(self.vertex)[:-1]
        return (
            f"Wavelets(method={self.method!r}, vertices={self.n_vertices}, levels={self.n_levels}, "
            f"links={self.link_starts[-1]}, training_signals={self.n_signals}"
            f"{f', batch={batch}' if batch else ''})"
        )

    def to_saved(self) -> dict[str, Any]:
        """The model's meaning, without the kernel's layout. A swept model keeps its batch axes."""
        first = (0,) * (self.vertex.ndim - 1)
        structure = {
            name: getattr(self, name) for name in ("vertex", "parent", "volume", "component")
        }
        structure |= {"detail": self.links.detail, "region": self.links.region}
        if not all((array == array[first]).all() for array in structure.values()):
            raise ValueError("a batch of wavelets must share one tree; save them as a list.")
        return {name: np.asarray(array[first]) for name, array in structure.items()} | {
            "weights": _each(weights, len(first))(self),
            "statistics": self.statistics._asdict(),
            **{name: getattr(self, name) for name in ("report", "sizes", "method", "n_signals")},
        }

    @classmethod
    def from_saved(cls, **saved: Any) -> Self:
        """The inverse of `to_saved`."""
        slots = Slots(saved["vertex"], saved["parent"], saved["sizes"])
        links = saved["detail"], saved["region"]
        w = assemble(slots, saved["volume"], saved["component"], links, saved["method"])
        w = _each(lambda new: with_weights(w, new), saved["weights"].predict.ndim - 1)(
            saved["weights"]
        )
        statistics = Statistics(**saved["statistics"])
        return w.replace(
            statistics=statistics, report=saved["report"], n_signals=saved["n_signals"]
        )


def size_of(w: Wavelets) -> int:
    """The number of vertices of ``w``, which must be one model."""
    require(w, Wavelets, "w", "jgw.wavelets.fit")
    if w.vertex.ndim > 1:
        raise ValueError(f"w is a sweep, {w}; use jax.vmap, or pick one by jax.tree.map.")
    return w.n_vertices


@jax.jit
def weights(w: Wavelets) -> Weights:
    """The lifting weights of ``w``. Weight ``i`` joins ``w.links.detail[i]`` to ``.region[i]``."""
    flat = w.shears.weights.ravel()
    return Weights(-flat[w.links.predict_at] / w.links.ratio, flat[w.links.update_at])


def with_weights(w: Wavelets, new: Weights) -> Wavelets:
    """``w`` with other lifting weights, differentiably: a way to train it in your own model.

    The weight from each detail to its parent is replaced by the one that makes its row sum to
    zero, so the transform keeps both vanishing moments for any weights. The coefficients'
    norms and statistics stay as they were.
    """
    if {jnp.shape(part) for part in new} != {w.links.detail.shape}:
        raise ValueError(f"new must be two arrays of shape {w.links.detail.shape}, as weights(w).")
    links, new = w.links, Weights(*map(jnp.asarray, new))
    mirrored = links._replace(
        predict_at=links.transposed_predict_at, update_at=links.transposed_update_at
    )
    return w.replace(
        shears=place_weights(w.shears, links, new),
        transposed=place_weights(w.transposed, mirrored, new),
    )


def place_weights(shears: sparse.Shears, links: Links, new: Weights) -> sparse.Shears:
    """Write weights into the shears, each parent's eliminated. Links out of range are dropped."""
    return shears.replace(weights=_placed(shears.weights, links, new))


@jax.jit  # A jitted function copies what it returns, so it returns only what has changed.
def _placed(table: jax.Array, links: Links, new: Weights) -> jax.Array:
    free = links.anchor != jnp.arange(len(links.anchor))
    flat = table.ravel()
    units: Any = -links.ratio, 1
    for values, at, unit in zip(new, (links.predict_at, links.update_at), units, strict=True):
        values = jnp.where(free, values, 0).astype(flat.dtype)
        values = values.at[links.anchor].add(-values, mode="drop")
        flat = flat.at[at].set(unit * values, mode="drop")
    return flat.reshape(table.shape)


def assemble(
    slots: Slots, volume: np.ndarray, component: np.ndarray, links: tuple, method: str
) -> Wavelets:
    """Haar wavelets with room for ``links``, given the volumes by slot. Runs on the host."""
    detail, region = links
    link_starts = np.searchsorted(detail, slots.sizes).tolist()
    region_volume, ratio, steps = (
        np.array(volume, float),
        np.empty(len(detail), jnp.result_type(float)),
        [],
    )
    spans = reversed([slice(*ends) for ends in pairwise(link_starts)])
    for (n_coarse, parent), span in zip(slots.merges(), spans, strict=True):
        active, parents = np.arange(n_coarse, len(parent)), parent[n_coarse:]
        region_volume[:n_coarse] = np.bincount(parent, region_volume[: len(parent)])
        ratio[span] = region_volume[detail[span]] / region_volume[region[span]]
        zeros = np.broadcast_to(0.0, len(ratio[span]))
        steps += [
            (parents, active, np.ones(len(active))),
            (active, parents, -region_volume[active] / region_volume[parents]),
            (region[span], detail[span], zeros),
            (detail[span], region[span], zeros),
        ]
    shears, places, chunk_starts = sparse.shears(steps)
    transposed, mirrored, _ = sparse.shears([(c, r, v) for r, c, v in reversed(steps)])
    at = [
        np.concatenate([detail[:0], *by_step[i::4]])
        for by_step in (places[::-1], mirrored)
        for i in (0, 1)
    ]
    anchor = np.searchsorted(detail, detail).astype(np.int32)
    n_lifted, unknown = len(slots.sizes) - 1, np.zeros(len(volume))
    untrained: Any = (
        np.ones(n_lifted),
        np.zeros(n_lifted, int),
        np.ones(n_lifted, bool),
        unknown[:0],
    )
    arrays = jax.device_put(
        {
            "vertex": slots.vertex,
            "slot": np.argsort(slots.vertex),
            "parent": slots.parent,
            "volume": np.asarray(volume, float),
            "region_volume": region_volume,
            "component": component,
            "links": Links._make([detail, region, anchor, ratio, *at]),
            "statistics": Statistics._make([unknown] * 5),
            "report": Report._make(untrained),
        }
    )
    starts = {"link_starts": tuple(link_starts), "chunk_starts": tuple(chunk_starts)}
    return Wavelets(
        **arrays | starts, shears=shears, transposed=transposed, sizes=slots.sizes, method=method
    )


def _each(function: Any, n_axes: int) -> Any:
    return _each(jax.vmap(function), n_axes - 1) if n_axes else function
