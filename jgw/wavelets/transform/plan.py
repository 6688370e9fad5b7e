"""How a transform lies in memory. The plan is derived from the model, and only read here.

It serves two routes, of which JAX picks one when it lowers:

- Accelerators run `lifting` and `dense`, for which the plan sorts each level's children and links.
- CPUs run `shears`. If a row holds a region's integral, its mean times its volume, each line
  of `lifting.haar` and `lifting.lift` adds multiples of some rows to others, in place: a *shear*.

The kernels take ``(n_vertices, n_signals)``, with the vertices in the order of ``tree.vertex``.
"""

import zlib
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jgw._core import platforms
from jgw._core.blocks import transposed
from jgw._core.pytree import PyTree, static
from jgw._core.sparse import Entries, take
from jgw._core.types import Array, Arrays
from jgw.wavelets.transform import dense, lifting
from jgw.wavelets.transform.lifting import Level, SegmentSum
from jgw.wavelets.transform.links import Links, Weights, eliminate_parents, update_entries
from jgw.wavelets.transform.shears import Shears, lay_out, shear, shear_reversibly, two_shears
from jgw.wavelets.transform.tree import Tree

__all__ = [
    "Extent",
    "Plan",
    "Transform",
    "Window",
    "analyze",
    "analyze_transposed",
    "by_region",
    "by_vertex",
    "colors",
    "derive",
    "extents",
    "fingerprint",
    "levels",
    "log_determinant",
    "place",
    "synthesize",
    "synthesize_transposed",
    "window",
]

STEPS = 4  # shears in a level: sum the children, subtract the parent, update, predict


class Chunks(NamedTuple):
    """The shears of a whole transform, and where each link's weights lie among theirs."""

    shears: Shears
    predict_at: Array  # (n_links,)
    update_at: Array


class Plan(PyTree):
    """What the two routes need beyond the model."""

    of_vertex: Array  # (n_vertices,) the finest region that each vertex is
    depth_first: jax.Array  # (n_vertices,) the place of each finest region in that order
    volume: jax.Array  # (n_vertices,) of the region that each coefficient belongs to
    ratio: jax.Array  # (n_links,) A_f / A_c: the detail's volume over the linked region's
    to_parent: Array  # (n_links,) the link from the same detail to its parent
    by_coarse: Array  # (n_links,) each level's links, in the order of their coarse regions
    by_parent: Array  # (n_vertices,) each level's active regions, in the order of their parents
    share: Array  # level after level, each region's part of its parent's volume
    checksums: jax.Array  # (2,) of the tree with its links, and of the weights
    forward: Chunks
    backward: Chunks  # the transpose, laid out by rows again: gathering beats scattering
    link_starts: tuple[int, ...] = static()  # the first link of each level, root first, then all
    chunk_starts: tuple[int, ...] = static()  # the first chunk of each step, finest first, then all
    width: int = static()  # the most links of a detail


class Transform(NamedTuple):
    """The part of a model that a kernel reads."""

    tree: Tree
    links: Links
    weights: Weights
    plan: Plan

    def reweighted(self, new: Weights) -> "Transform":
        """The transform with other weights."""
        return Transform(self.tree, self.links, *place(self.plan, new))


def derive(tree: Tree, links: Links) -> Plan:
    """The plan for weights of zero. Runs on the host."""
    detail, region = map(np.asarray, links)
    link_starts = np.searchsorted(detail, tree.sizes).tolist()
    spans = [slice(*ends) for ends in pairwise(link_starts)][::-1]
    volume = np.array(tree.volume, float)
    ratio, by_coarse = np.empty(len(detail), jnp.result_type(float)), np.empty_like(detail)
    by_parent, share = np.zeros(len(volume), np.int32), [ratio[:0]]
    forward: list[Entries] = []
    backward: list[Entries] = []
    for (n_coarse, parent), span in zip(tree.merges(), spans, strict=True):
        coarse_volume = np.bincount(parent, volume[: len(parent)])
        by_parent[n_coarse : len(parent)] = _order(parent[n_coarse:])
        share.append(volume[: len(parent)] / coarse_volume[parent])
        volume[:n_coarse] = coarse_volume
        ratio[span] = volume[detail[span]] / volume[region[span]]
        by_coarse[span] = order = _order(region[span])

        # Each step is (rows, columns, weights). Transposed, U has the pattern of P, and P of U.
        active = np.arange(n_coarse, len(parent))
        up, down = (parent[active], active), (active, parent[active])
        ones, portion, zeros = np.ones(len(active)), -share[-1][active], np.zeros(len(order), bool)
        update = region[span][order], detail[span][order], zeros
        predict = detail[span], region[span], zeros
        forward += [(*up, ones), (*down, portion), update, predict]
        backward[:0] = [update, predict, (*up, portion), (*down, ones)]

    def by_link(places: list[np.ndarray], in_coarse_order: bool) -> np.ndarray:
        at = np.empty_like(detail)
        for span, place in zip(spans, places, strict=True):
            at[span][by_coarse[span] if in_coarse_order else ...] = place
        return at

    shears, places, chunk_starts = lay_out(forward)
    chunks = Chunks(shears, by_link(places[3::STEPS], False), by_link(places[2::STEPS], True))
    shears, places, _ = lay_out(backward)
    places = places[::-1]
    mirrored = Chunks(shears, by_link(places[3::STEPS], True), by_link(places[2::STEPS], False))
    checksum = zlib.crc32(np.asarray(tree.volume, np.float32).tobytes())
    for indices in tree.vertex, tree.parent, detail, region:
        checksum = zlib.crc32(np.ascontiguousarray(indices, np.int32).data, checksum)
    arrays: dict[str, Arrays] = {
        "of_vertex": np.argsort(tree.vertex),
        "depth_first": _depth_first(tree),
        "volume": volume,
        "ratio": ratio,
        "to_parent": np.searchsorted(detail, detail).astype(np.int32),
        "by_coarse": by_coarse,
        "by_parent": by_parent,
        "share": np.concatenate(share[::-1]),
        "checksums": np.array([checksum, 0], np.uint32),
        "forward": chunks,
        "backward": mirrored,
    }
    width = int(np.bincount(detail).max(initial=0))
    plan = Plan(
        **arrays, link_starts=tuple(link_starts), chunk_starts=tuple(chunk_starts), width=width
    )
    return jax.device_put(plan)


def place(plan: Plan, new: Weights) -> tuple[Weights, Plan]:
    """``new`` with each parent's weight eliminated, and the plan that holds those weights."""
    weights, checksums, *tables = _place(plan, new)
    forward, backward = (
        chunks._replace(shears=chunks.shears.replace(weights=table))
        for chunks, table in zip((plan.forward, plan.backward), tables, strict=True)
    )
    return weights, plan.replace(checksums=checksums, forward=forward, backward=backward)


def fingerprint(t: Transform) -> jax.Array:
    """A number that tells this transform from others, and survives a file and a change of dtype."""
    return t.plan.checksums[0] ^ t.plan.checksums[1]


def log_determinant(t: Transform) -> jax.Array:
    """``log |det|`` of `analyze`. Shears leave volumes alone, so the weights do not matter."""
    return jnp.log(t.tree.volume / t.plan.volume).sum()


def by_region(t: Transform, x: jax.Array) -> jax.Array:
    """Rows that are in the order of the vertices, put in the order of the finest regions."""
    return take(x, t.tree.vertex)


def by_vertex(t: Transform, x: jax.Array) -> jax.Array:
    """The inverse of `by_region`."""
    return take(x, t.plan.of_vertex)


def colors(t: Transform, n_colors: int) -> jax.Array:
    """A colour for each finest region, that no other has in any subtree of up to ``n_colors``."""
    return t.plan.depth_first % n_colors


def analyze(t: Transform, x: jax.Array, *, reversible: bool = False) -> jax.Array:
    """The coefficients of ``x``.

    ``reversible`` is for training: a CPU's gradient then stores nothing, and has no forward mode.
    """

    def in_chunks(t: Transform, x: jax.Array) -> jax.Array:
        integrals = x * _column(t.tree.volume, x)
        return _shear(_held(t, t.plan.forward), integrals, False, reversible) / _column(
            t.plan.volume, x
        )

    return platforms.choose(t, x, cpu=in_chunks, accelerator=_analyze_by_levels)


def synthesize(
    t: Transform, c: jax.Array, *, level: int = 1, reversible: bool = False
) -> jax.Array:
    """The inverse of `analyze`. The first rows of ``c`` are the approximation at ``level``."""

    def in_chunks(t: Transform, c: jax.Array) -> jax.Array:
        shears, volume = _held(t, t.plan.forward), t.plan.volume
        if level > 1:  # the regions of this level have lost the volume that split off above it
            n_chunks = t.plan.chunk_starts[STEPS * (len(t.tree.sizes) - level)]
            shears = jax.tree.map(lambda a: a[:n_chunks], shears)
            above = slice(1, t.tree.sizes[level - 1])
            volume = volume.at[t.tree.parent[above]].add(-volume[above])
        return _shear(shears, c * _column(volume, c), True, reversible) / _column(t.tree.volume, c)

    return platforms.choose(
        t, c, cpu=in_chunks, accelerator=partial(_synthesize_by_levels, level=level)
    )


def analyze_transposed(t: Transform, c: jax.Array) -> jax.Array:
    """The transpose of `analyze`."""

    def in_chunks(t: Transform, c: jax.Array) -> jax.Array:
        x = shear(_held(t, t.plan.backward), c / _column(t.plan.volume, c))
        return x * _column(t.tree.volume, c)

    by_levels = partial(transposed, _analyze_by_levels, n_in=len(c))
    return platforms.choose(t, c, cpu=in_chunks, accelerator=by_levels)


def synthesize_transposed(t: Transform, x: jax.Array) -> jax.Array:
    """The transpose of `synthesize`."""

    def in_chunks(t: Transform, x: jax.Array) -> jax.Array:
        c = shear(_held(t, t.plan.backward), x / _column(t.tree.volume, x), inverse=True)
        return c * _column(t.plan.volume, x)

    by_levels = partial(transposed, _synthesize_by_levels, n_in=len(x))
    return platforms.choose(t, x, cpu=in_chunks, accelerator=by_levels)


class Extent(NamedTuple):
    """How large one level is, and where it lies in the plan. The fields may be traced."""

    n_fine: Arrays
    n_coarse: Arrays
    n_details: Arrays
    n_links: Arrays
    n_chunks: Arrays  # of its update and prediction
    n_update_chunks: Arrays
    first_child: Arrays
    first_link: Arrays
    first_chunk: Arrays


def extents(t: Transform) -> list[Extent]:
    """The levels, from the root."""
    sizes, links, chunks = t.tree.sizes, t.plan.link_starts, t.plan.chunk_starts
    found = []
    for i, (n_coarse, n_fine) in enumerate(pairwise(sizes)):
        *_, start, middle, stop = chunks[STEPS * (len(sizes) - 2 - i) :][: STEPS + 1]
        counts = n_fine, n_coarse, n_fine - n_coarse, links[i + 1] - links[i], stop - start
        found.append(Extent(*counts, middle - start, sum(sizes[1 : i + 1]), links[i], start))
    return found


def levels(t: Transform) -> list[Level]:
    """The paper's operators at each level, from the root."""
    return [_level(t, extent, extent) for extent in extents(t)]


class Window(PyTree):
    """One level, padded to a shape that others share, so that they train by one program."""

    level: Level
    extent: Extent
    ratio: jax.Array
    to_parent: jax.Array
    by_coarse: jax.Array
    chunks: Chunks
    width: int = static()

    def tied(self, free: jax.Array) -> Self:
        """The level with these weights in P, each parent's eliminated, and U tied to P."""
        predict = eliminate_parents(free, self.to_parent)
        update = update_entries(predict, self.ratio)
        P = self.level.P.replace(values=predict)
        U = self.level.U.replace(values=update[self.by_coarse])
        # Unlike a whole transform's, these shears act on means, so U holds the volumes and not P.
        shears = self.chunks.shears.replace(weights=_table(self.chunks, -predict, update))
        return self.replace(
            level=self.level._replace(P=P, U=U), chunks=self.chunks._replace(shears=shears)
        )

    def store(self, values: jax.Array, by_link: jax.Array) -> jax.Array:
        """``by_link``, which has an entry for every link of the model, with this level's set."""
        index = jnp.arange(len(values))
        where = jnp.where(index < self.extent.n_links, self.extent.first_link + index, len(by_link))
        return by_link.at[where].set(values, mode="drop")

    def lift(self, a_bar: jax.Array, d_bar: jax.Array) -> tuple[jax.Array, jax.Array]:
        """`lifting.lift`, by either route. Its gradient is for the weights alone."""

        def in_chunks(window: Window, a_bar: jax.Array, d_bar: jax.Array) -> tuple:
            extent, chunks = window.extent, window.chunks
            n_coarse = extent.n_coarse  # the details overwrite the padding of a
            x = jnp.pad(a_bar, ((0, len(d_bar)), (0, 0)))
            x = jax.lax.dynamic_update_slice_in_dim(x, d_bar, n_coarse, 0)
            mirror = _table(chunks, None, -window.level.P.values)  # Pᵀ has the pattern of U
            x = two_shears(
                chunks.shears, mirror, x, n_coarse, extent.n_update_chunks, extent.n_chunks
            )
            return x[: len(a_bar)], jax.lax.dynamic_slice_in_dim(x, n_coarse, len(d_bar))

        def by_level(window: Window, a_bar: jax.Array, d_bar: jax.Array) -> tuple:
            return jax.checkpoint(lifting.lift)(window.level, a_bar, d_bar)

        a_bar, d_bar = jax.lax.stop_gradient((a_bar, d_bar))
        return platforms.choose(self, a_bar, d_bar, cpu=in_chunks, accelerator=by_level)


def window(t: Transform, extent: Extent, shape: Extent) -> Window:
    """The level at ``extent``, padded to the counts of ``shape``."""
    plan, own = t.plan, jnp.arange(shape.n_links)
    links = partial(_cut, start=extent.first_link, count=extent.n_links, length=shape.n_links)
    chunks = extent.first_chunk + jnp.arange(shape.n_chunks)
    shears = jax.tree.map(lambda a: a.at[chunks].get(mode="clip"), plan.forward.shears)
    offset, nowhere = extent.first_chunk * shears.weights[0].size, shears.weights.size + own
    predict_at, update_at = (links(at - offset, fill=nowhere) for at in plan.forward[1:])
    return Window(
        _level(t, extent, shape),
        extent,
        links(plan.ratio, fill=0),
        links(plan.to_parent - extent.first_link, fill=own),  # a parent's own link is not free
        links(plan.by_coarse, fill=own),
        Chunks(shears, predict_at, update_at),
        plan.width,
    )


def _level(t: Transform, extent: Extent, shape: Extent) -> Level:
    """The paper's operators at one level. Padded entries lie past the last row, and are dropped."""
    links = partial(_cut, start=extent.first_link, count=extent.n_links, length=shape.n_links)
    details = partial(_cut, start=extent.n_coarse, count=extent.n_details, length=shape.n_details)
    share = partial(_cut, t.plan.share)
    active = jnp.minimum(extent.n_coarse + jnp.arange(shape.n_details), shape.n_fine - 1)
    family = details(t.tree.parent, fill=shape.n_coarse)
    siblings = details(t.plan.by_parent, fill=shape.n_details - 1)
    portion = share(extent.first_child + extent.n_coarse, extent.n_details, shape.n_details, 0)

    detail = links(t.links.detail, fill=extent.n_coarse + shape.n_details) - extent.n_coarse
    region = links(t.links.region, fill=shape.n_coarse)
    order = links(t.plan.by_coarse, fill=shape.n_links - 1)
    predict, update, ratio = (links(a, fill=0) for a in (*t.weights, t.plan.ratio))
    update = update_entries(update, ratio)
    return Level(
        active=active,
        parent=t.tree.parent[active],
        active_share=SegmentSum(family[siblings], siblings, portion[siblings], shape.n_coarse),
        inactive_share=share(extent.first_child, extent.n_coarse, shape.n_coarse, 1)[:, None],
        P=SegmentSum(detail, region, predict, shape.n_details),
        U=SegmentSum(region[order], detail[order], update[order], shape.n_coarse),
    )


def _cut(array: Array, start: Arrays, count: Arrays, length: int, fill: Arrays) -> jax.Array:
    """``array[start : start + count]``, padded with ``fill`` to ``length``."""
    if isinstance(count, int) and count == length:
        return jnp.asarray(array)[start : start + count]
    index = jnp.arange(length)
    return jnp.where(index < count, jnp.asarray(array).at[start + index].get(mode="clip"), fill)


@jax.jit
def _analyze_by_levels(t: Transform, x: jax.Array) -> jax.Array:
    top, n_top, rest = _split(t, extents(t))
    c = lifting.analysis(rest, x)
    return c if top is None else jnp.vstack([dense.analysis(top, c[:n_top]), c[n_top:]])


@partial(jax.jit, static_argnames="level")
def _synthesize_by_levels(t: Transform, c: jax.Array, level: int = 1) -> jax.Array:
    top, n_top, rest = _split(t, extents(t)[level - 1 :])
    c = c if top is None else jnp.vstack([dense.synthesis(top, c[:n_top]), c[n_top:]])
    return lifting.synthesis(rest, c)


def _split(t: Transform, spans: list[Extent]) -> tuple[dense.Top | None, int, list[Level]]:
    """The levels that are small enough to be dense, the regions of their finest, and the rest."""
    small = np.array([extent for extent in spans if extent.n_fine <= dense.MAX_REGIONS], np.int32)
    rest = [_level(t, extent, extent) for extent in spans[len(small) :]]
    if not len(small):
        return None, 0, rest
    stacked, shape = Extent(*small.T), Extent(*small.max(axis=0).tolist())
    padded = jax.vmap(lambda extent: _level(t, extent, shape))(stacked)
    return dense.Top(padded, stacked.n_coarse, stacked.n_fine), shape.n_fine, rest


def _held(t: Transform, chunks: Chunks) -> Shears:
    """The shears, whose derivative is taken through the model's weights, as on an accelerator."""
    return chunks.shears.replace(weights=_stored_table(t.weights, t.plan.ratio, chunks))


@jax.custom_jvp
def _stored_table(weights: Weights, ratio: jax.Array, chunks: Chunks) -> jax.Array:
    return chunks.shears.weights


@_stored_table.defjvp
def _stored_table_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    (_, ratio, chunks), change = primals, tangents[0]
    empty = chunks.shears.replace(weights=jnp.zeros_like(chunks.shears.weights))
    table = _table(chunks._replace(shears=empty), *_on_integrals(change, ratio))
    return _stored_table(*primals), table


def _on_integrals(weights: Weights, ratio: jax.Array) -> tuple[jax.Array, jax.Array]:
    """``-A_f P A_c⁻¹`` and ``Qᵀ``: the prediction and the update, for rows that hold integrals."""
    return -ratio * weights.predict, weights.update


def _shear(shears: Shears, x: jax.Array, inverse: bool, reversible: bool) -> jax.Array:
    if reversible:
        return shear_reversibly(shears, x, inverse)
    return shear(shears, x, inverse=inverse)


@jax.jit  # A jitted function copies what it returns, so it returns only what has changed.
def _place(plan: Plan, new: Weights) -> tuple:
    chex.assert_equal_shape([*new, plan.ratio])
    weights = Weights(*(eliminate_parents(a.astype(plan.ratio.dtype), plan.to_parent) for a in new))
    on_integrals = _on_integrals(weights, plan.ratio)
    tables = _table(plan.forward, *on_integrals), _table(plan.backward, *on_integrals)

    # The parents' weights are sums, whose rounding may differ between devices, so they stay out.
    index = jnp.arange(len(plan.ratio), dtype=jnp.uint32)
    values = jax.lax.stop_gradient(jnp.stack(weights)).astype(jnp.float32)
    counted = (plan.to_parent != index.astype(jnp.int32))[None] & (values != 0)
    bits = jnp.where(counted, jax.lax.bitcast_convert_type(values, jnp.uint32), 0)
    checksum = ((3 * bits[0] + bits[1]) * (2 * index + 1)).sum(dtype=jnp.uint32)
    return weights, plan.checksums.at[1].set(checksum), *tables


def _table(chunks: Chunks, predict: jax.Array | None, update: jax.Array) -> jax.Array:
    flat = chunks.shears.weights.ravel()
    for at, values in (chunks.predict_at, predict), (chunks.update_at, update):
        if values is not None:
            flat = flat.at[at].set(values, mode="drop", unique_indices=True)
    return flat.reshape(chunks.shears.weights.shape)


def _column(values: Array, like: jax.Array) -> jax.Array:
    return jnp.asarray(values, like.dtype)[:, None]


def _depth_first(tree: Tree) -> np.ndarray:
    place = np.zeros(1, np.int32)
    for _, parent in reversed(list(tree.merges())):
        order, place = _order(place[parent]), np.empty(len(parent), np.int32)
        place[order] = np.arange(len(parent))
    return place


def _order(keys: np.ndarray) -> np.ndarray:
    return np.argsort(keys, kind="stable").astype(np.int32)
