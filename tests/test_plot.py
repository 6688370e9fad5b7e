"""Plots of signals and wavelets: what is drawn, and where."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from tests.graphs import AWKWARD
from tests.test_fit import GRAPH, TEST, plain


def test_a_map_keeps_its_aspect_and_marks_nan():
    values, ax = np.where(np.arange(140) == 3, np.nan, TEST[0]), plt.subplots()[1]
    assert jgw.plot.signal(GRAPH, values, ax=ax) is ax
    dots, crosses = ax.collections
    assert_array_equal(dots.get_array(), np.delete(values, 3))
    assert_array_equal(crosses.get_offsets(), GRAPH.coords[3:4])
    assert_allclose(ax.get_aspect(), 1 / np.cos(np.radians(GRAPH.coords[:, 1].mean())))


@pytest.mark.parametrize("name", AWKWARD)
def test_any_graph_can_be_drawn(name):
    graph = AWKWARD[name]()
    ax = jgw.plot.signal(graph, np.arange(graph.n_vertices))
    ax.figure.canvas.draw()
    assert np.isfinite(ax.collections[0].get_offsets()).sum() == 2 * graph.n_vertices


def test_a_mesh_is_a_surface():
    mesh = jgw.graph.from_mesh(np.eye(4, 3), [(0, 1, 2), (0, 1, 3)])
    colors = jgw.plot.signal(mesh, [0, 1, 2, np.nan]).collections[0].get_facecolors()
    assert (np.ptp(colors[:, :3], axis=1) == 0).tolist() == [True, False]  # the NaN's face is grey


def test_wavelet_plots():
    w = plain()
    assert len(set(jgw.plot.partition(GRAPH, w, 4).collections[0].get_array())) == w.sizes[3]
    scaling, wavelet = (
        jgw.plot.basis_function(GRAPH, w, 4, 9, kind=kind).collections[0].get_array()
        for kind in ("scaling", "wavelet")
    )
    assert_allclose(scaling, jgw.wavelets.scaling_function(w, 4, jgw.wavelets.partition(w, 4)[9]))
    assert abs(wavelet.sum()) < 1e-3 < abs(wavelet).max()
    (line,) = jgw.plot.error_curves([0.1, 0.2], {"a": [0.5, 0.3]}).lines
    assert_allclose(line.get_xydata(), [[10, 0.5], [20, 0.3]])


def test_uncertainty_and_suspects():
    x = np.where(np.arange(140) % 4 == 0, np.nan, TEST[0]) + 30 * (np.arange(140) == 9)
    low, high = jgw.wavelets.interval(plain(), x, 0.8)
    widths = jgw.plot.uncertainty(GRAPH, plain(), x, 0.8).collections[0].get_array()
    assert_allclose(widths, (high - low) / 2)
    ax = jgw.plot.suspects(GRAPH, plain(), x, threshold=8)
    assert_array_equal(ax.collections[-1].get_offsets(), GRAPH.coords[9:10])
    assert [text.get_text() for text in ax.texts] == [GRAPH.labels[9]]
