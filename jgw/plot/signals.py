"""A signal on a graph: the drawing that the other plots build on."""

from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import CenteredNorm

from jgw._core.arrays import real
from jgw._core.types import Data
from jgw.graph import Graph, align
from jgw.graph.core import require_graph
from jgw.plot.placement import by_distance

__all__ = ["signal"]

Style: TypeAlias = Any  # a value that matplotlib takes

MAX_EDGES = 50_000  # more would only grey the background, slowly


def signal(
    graph: Graph,
    signal: Data | None = None,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    colorbar: bool = True,
    centered: bool = False,
    **style: Style,
) -> Axes:
    """Draw one signal on its graph, or the graph alone. A NaN is a grey cross.

    A mesh is drawn as a surface seen along its last axis. A graph without coordinates is laid
    out by the distances along its edges.

    Args:
        graph: the graph.
        signal: ``(n_vertices,)``, or labelled data.
        ax: the axes to draw on.
        title: a title.
        colorbar: whether to add one.
        centered: use a diverging colour map, white at zero.
        **style: passed to matplotlib, such as ``cmap``, ``vmin`` and ``vmax``.
    """
    require_graph(graph)
    values = np.zeros(graph.n_vertices) if signal is None else one_signal(graph, signal)
    if centered:
        style = {"cmap": "RdBu_r", "norm": CenteredNorm()} | style
    ax, points = axes(ax), layout(graph)
    draw = _dots if graph.faces is None else _surface
    drawn = draw(ax, graph, points, values.astype(float), style)
    ax.set_aspect(1 / np.cos(np.radians(np.nanmean(points[:, 1]))) if graph.geographic else 1)
    ax.set_axis_off()
    if title is not None:
        ax.set_title(title)
    if colorbar and signal is not None:
        ax.figure.colorbar(drawn, cax=ax.inset_axes((1.02, 0.1, 0.03, 0.8)))
    return ax


def one_signal(graph: Graph, signal: Data) -> np.ndarray:
    """``(n_vertices,)`` the values of an array or of labelled data."""
    values = real(align(graph, signal, name="signal"), "signal")
    if values.ndim != 1:
        raise ValueError(f"signal has shape {values.shape}; pick one signal to draw.")
    return values


def axes(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def layout(graph: Graph) -> np.ndarray:
    """``(n_vertices, 3)`` positions."""
    points = graph.coords
    if points is None:
        points = by_distance(graph)
    points = np.pad(points[:, :3], ((0, 0), (0, max(0, 3 - points.shape[1]))))
    if graph.geographic and np.ptp(points[:, 0] % 360) < np.ptp(points[:, 0]) - 1:
        points[:, 0] %= 360  # keep a network that spans the date line in one piece
    return points


def _dots(
    ax: Axes, graph: Graph, points: np.ndarray, values: np.ndarray, style: dict
) -> ScalarMappable:
    if 0 < graph.n_edges <= MAX_EDGES:
        ends = np.pad(points[graph.edges, :2], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        ax.plot(*ends.reshape(-1, 2).T, color="0.75", linewidth=0.4, zorder=0)
    box = ax.get_position()
    area = box.width * box.height * np.prod(ax.figure.bbox.size) * (72 / ax.figure.dpi) ** 2
    size = np.clip(0.25 * area / len(values), 0.5, 50)
    missing = ~np.isfinite(values)
    style = {"s": size, "linewidths": 0, "rasterized": len(values) > 5000} | style
    x, y, _ = points.T
    drawn = ax.scatter(x[~missing], y[~missing], c=values[~missing], **style)
    if missing.any():
        ax.scatter(x[missing], y[missing], s=0.5 * size, c="0.45", marker="x", linewidths=0.7)
    return drawn


def _surface(
    ax: Axes, graph: Graph, points: np.ndarray, values: np.ndarray, style: dict
) -> ScalarMappable:
    """Shaded faces, painted from the back to the front."""
    faces: Any = graph.faces
    faces = faces[np.argsort(points[faces, 2].mean(axis=1))]
    corners = points[faces]
    normal = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.45 + 0.55 * abs(normal[:, 2]) / np.maximum(np.linalg.norm(normal, axis=1), 1e-300)
    scale = ScalarMappable(style.pop("norm", None), style.pop("cmap", None))
    scale.set_clim(style.pop("vmin", None), style.pop("vmax", None))
    median = np.sort(values[faces])[:, faces.shape[1] // 2]
    shade = np.ma.array(median, mask=~np.isfinite(values[faces]).all(axis=1))
    colors = (
        np.where(np.ma.getmaskarray(shade)[:, None], 0.6, scale.to_rgba(shade)[:, :3])
        * light[:, None]
    )
    style = {"antialiased": False, "linewidths": 0, "rasterized": True} | style
    ax.add_collection(PolyCollection(corners[..., :2], facecolors=colors, **style), autolim=False)
    ax.update_datalim(points[:, :2])
    ax.autoscale_view()
    return scale
