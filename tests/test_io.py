"""Saved files."""

import json
from pathlib import Path

import chex
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from tests.graphs import path
from tests.test_fit import TEST, plain


def test_wavelets_come_back_whole(tmp_path):
    jgw.save(tmp_path / "w", plain())
    loaded = jgw.load(tmp_path / "w")
    chex.assert_trees_all_close(loaded, plain(), rtol=1e-5, atol=1e-6)
    assert_allclose(wv.denoise(loaded, TEST), wv.denoise(plain(), TEST), atol=1e-4)


@pytest.mark.parametrize(
    "graph",
    [
        jgw.graph.from_networkx(
            nx.Graph([((0, 1), "a"), ("a", np.int64(3))]), vertex_weights=[1, 2, 3]
        ),
        jgw.graph.from_mesh(np.eye(3), [(0, 1, 2)]),
        jgw.datasets.minnesota(),
    ],
    ids=["mixed labels", "mesh", "map"],
)
def test_graphs_come_back_whole(graph, tmp_path):
    jgw.save(tmp_path / "g.npz", {"graph": graph})
    loaded = jgw.load(tmp_path / "g.npz")["graph"]
    assert (loaded.adjacency != graph.adjacency).nnz == 0 and loaded.labels == graph.labels
    for field in ("vertex_weights", "coords", "faces", "geographic"):
        assert_array_equal(getattr(loaded, field), getattr(graph, field))


def test_masked_entries_stay_missing(tmp_path):
    jgw.save(tmp_path / "m.npz", np.ma.masked_equal([1, -999], -999))
    assert_array_equal(jgw.load(tmp_path / "m.npz"), [1, np.nan])


def test_version_1_opens():
    saved = jgw.load(Path(__file__).parent / "saved" / "wavelets_v1.npz")
    w, x = saved["wavelets"], saved["signal"]
    assert saved["graph"].labels == tuple("abcdefghijkl")
    assert_allclose(wv.analysis(w, x), saved["coeffs"], atol=1e-5)
    assert_allclose(wv.decode(w, saved["compact"]), wv.compress(w, x, 0.5), atol=1e-5)


def write_header(file, **header):
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.write_bytes(f.read_bytes()[:-40]), "truncated"),
        (lambda f: f.write_bytes(b""), "truncated"),
        (lambda f: np.savez(f, a=[1]), "not written by jgw"),
        (lambda f: np.savez(f, header=np.array([{}], object)), "not written by jgw"),
        (
            lambda f: write_header(f, format="jgw", version=1, content=["graph.cycle", {}]),
            "damaged",
        ),
        (lambda f: write_header(f, format="jgw", version=2), "upgrade jgw"),
    ],
)
def test_unreadable_files(spoil, message, tmp_path):
    jgw.save(file := tmp_path / "g.npz", path(3))
    spoil(file)
    with pytest.raises(ValueError, match=message):
        jgw.load(file)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def crash(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    jgw.save(file := tmp_path / "g.npz", path(3))
    with pytest.raises(TypeError, match="cannot save"):
        jgw.save(file, object())
    monkeypatch.setattr(np, "savez", crash)
    with pytest.raises(OSError, match="disk full"):
        jgw.save(file, path(4))
    assert jgw.load(file).n_vertices == 3 and list(tmp_path.iterdir()) == [file]
