"""Saved files."""

import itertools
import json
import shutil
from pathlib import Path

import chex
import jax
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgw
from jgw import wavelets as wv
from jgw._core.archive import FORMAT_VERSION
from tests.graphs import path
from tests.test_fit import TEST, plain

pytestmark = pytest.mark.tiny

SAVED = Path(__file__).parent / "saved"


def test_wavelets_come_back_whole(tmp_path):
    jgw.save(tmp_path / "w", plain())
    loaded = jgw.load(tmp_path / "w")
    chex.assert_trees_all_equal(loaded, plain())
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


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_wavelets_of_every_version_open(version):
    saved = jgw.load(SAVED / f"wavelets_v{version}.npz")
    w, x = saved["wavelets"], saved["signal"]
    rounds = 0 if version == 1 else 3
    assert saved["graph"].labels == tuple("abcdefghijkl")
    assert_allclose(wv.analysis(w, x), saved["coeffs"], atol=1e-5)
    assert_allclose(
        wv.decode(w, saved["compact"]), wv.compress(w, x, 0.5, refine=rounds), atol=1e-5
    )
    if version > 1:
        assert_allclose(wv.log_prob(w, x), saved["log_prob"], rtol=1e-5)


def test_a_series_of_version_2_opens():
    saved = jgw.load(SAVED / "series_v2.npz")
    assert saved["model"].blend[0] > 0
    found = jgw.series.interval(saved["model"], saved["table"])
    assert_allclose(found, saved["interval"], atol=0.03)


def test_a_sweep_problems_and_results_of_version_1_open():
    saved = jgw.load(SAVED / "sweep_and_problems_v1.npz")
    sweep, x = saved["sweep"], saved["signal"]
    assert_allclose(jax.vmap(wv.analysis, (0, None))(sweep, x), saved["coeffs"], atol=1e-5)
    denoised = jax.vmap(wv.denoise, (0, None, None))(sweep, x, 0.5)
    assert np.std(denoised - saved["denoised"]) < 0.5 * np.std(x - saved["denoised"])
    assert_array_equal(saved["inpainted"].signal[::2], np.float32(x)[::2])
    options = {"dimension": 4, "heat": 2.0, "penalty": 1.0, "feature_penalty": 1.0}
    assert_allclose(
        jgw.embedding.train(saved["embedding"], **options).logits, saved["logits"], atol=1e-4
    )
    assert_allclose(
        jgw.basins.train(saved["basins"], bandwidth=3.0).level, saved["level"], atol=1e-5
    )


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    path = shutil.copy(SAVED / "checkpoint_v1.npz", tmp_path)  # after two of the four epochs
    args = jgw.graph.cycle(8), np.eye(8), [0, 1] * 4
    options = {"network": jgw.nn.GraphCNN("T2 P F", n_weights=2), "epochs": 4, "batch_size": 4}
    model = jgw.nn.fit(*args, checkpoint=path, **options)
    assert_allclose(model.report.losses, [0.7430308, 0.7341822, 0.7300719, 0.7264739], atol=1e-5)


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
        (lambda f: write_header(f, format="jgw", version=FORMAT_VERSION + 1), "upgrade jgw"),
    ],
)
def test_unreadable_files(spoil, message, tmp_path):
    jgw.save(file := tmp_path / "g.npz", path(3))
    spoil(file)
    with pytest.raises(ValueError, match=message):
        jgw.load(file)


def test_any_flipped_byte_is_the_documented_error_or_harmless(tmp_path):
    jgw.save(file := tmp_path / "a.npz", np.arange(5.0))
    whole, refused = file.read_bytes(), 0
    for i, mask in itertools.product(range(len(whole)), (1, 8, 255)):
        file.write_bytes(whole[:i] + bytes([whole[i] ^ mask]) + whole[i + 1 :])
        try:
            loaded = jgw.load(file)
        except ValueError as error:
            refused += "damaged" in str(error)
        else:
            assert_array_equal(loaded, np.arange(5.0))
    assert refused > len(whole)


def test_saving_keeps_a_files_mode_and_takes_keys_and_names(tmp_path):
    (file := tmp_path / "k.npz").touch(0o600)
    key, names = jax.random.key(3, impl="rbg"), np.array(["a", "b"], np.dtypes.StringDType())
    mode = file.stat().st_mode
    jgw.save(file, (key, names))
    loaded = jgw.load(file)
    assert file.stat().st_mode == mode and loaded[0] == key and loaded[1].tolist() == ["a", "b"]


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
