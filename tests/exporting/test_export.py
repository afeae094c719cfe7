"""ONNX graphs and bioimage.io packages."""

import socket
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from pictures import SIGMA, noisy_scene, texture

import denoise_jax as dj
from denoise_jax.exporting import primitives

RELEASED = Path(__file__).parents[1] / "released"


def exported(command, model, path, *flags):
    status, printed, errors = command("export", model, path, *flags)
    assert status == 0 and "raw intensities" in printed, errors
    session = onnxruntime.InferenceSession(path)
    return lambda noisy: session.run(None, {"noisy": noisy.astype(np.float32)})[0]


def test_a_runs_graph_takes_any_size_batch_and_scale(command, blind_run, grey_model, tmp_path):
    graph = exported(command, blind_run.path, tmp_path / "a.onnx")
    stored = onnx.load(tmp_path / "a.onnx")
    onnx.checker.check_model(stored, full_check=True)
    assert (stored.ir_version, stored.opset_import[0].version) == (8, 17)
    assert grey_model.note([]).split()[-1] in [own.value for own in stored.metadata_props]
    for shape, gain in (((2, 2, 101, 70), 1), ((1, 1, 1000, 40), 257), ((1, 1, 9, 7), 1e-3)):
        planes = [noisy_scene(seed, shape[2:]) for seed in range(shape[0] * shape[1])]
        noisy = gain * np.reshape(planes, shape).astype(np.float32)
        np.testing.assert_allclose(graph(noisy), grey_model(noisy, "QCYX"), atol=gain * SIGMA / 100, rtol=0)


@pytest.mark.parametrize(("name", "axes"), [("paper_model", "CYX"), ("rgb_model", "SYX")])
def test_a_network_of_one_scale_has_its_gain_matched_inside(command, tmp_path, name, axes):
    graph, model = exported(command, RELEASED / name, tmp_path / "a.onnx"), dj.load(RELEASED / name)
    noisy = np.moveaxis(np.atleast_3d(noisy_scene(0, colours=model.scaling.colours)), -1, 0)
    for gain in (1, 23):
        own = model(gain * noisy.astype(np.float32), axes)
        np.testing.assert_allclose(graph(gain * noisy[None].astype(float))[0], own, atol=gain * SIGMA / 100, rtol=0)


def test_with_context_there_is_a_depth_axis(command, tmp_path):
    graph = exported(command, "pretrained", tmp_path / "a.onnx", "--config.context=1", "--sequence=t")
    movie = (texture(0, (60, 520)) + np.random.default_rng(0).normal(0, SIGMA, (3, 60, 520))).astype(np.float32)
    own = dj.load("pretrained", context=1)(movie, "TYX")
    np.testing.assert_allclose(graph(movie[None, None])[0, 0], own, atol=SIGMA / 100, rtol=0)


def test_the_package_passes_bioimageios_test_offline(command, tmp_path, monkeypatch):
    monkeypatch.setenv("BIOIMAGEIO_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It went online."))
    import bioimageio.core

    assert command("export", "pretrained", tmp_path / "a.zip")[0] == 0
    summary = bioimageio.core.test_model(tmp_path / "a.zip")
    assert summary.status == "passed", summary.format()


def test_a_graph_that_differs_is_not_written(refusal, tmp_path, monkeypatch):
    monkeypatch.setitem(primitives.RULES, "rsqrt", lambda graph, equation, x: graph("Mul", x, graph.constant(50.0)))
    assert "differs from this model" in refusal("export", RELEASED / "paper_model", tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_refusals_name_their_reason(refusal, tmp_path):
    assert "eigendecomposition" in refusal("export", RELEASED / "msfn_model", tmp_path / "a.onnx")
    assert "FILE.onnx" in refusal("export", "pretrained", tmp_path / "a.pt")
    assert "--rgb" in refusal("export", RELEASED / "paper_model", tmp_path / "a.onnx", "--rgb")
    (tmp_path / "a.onnx").write_text("mine")
    assert "--overwrite" in refusal("export", "pretrained", tmp_path / "a.onnx")
