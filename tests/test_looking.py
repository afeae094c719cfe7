"""Looking at runs: TensorBoard, notebooks, and samples of the learned noise."""

import shutil
import struct
from pathlib import Path

import jax
import nbclient
import nbformat
import numpy as np
import pytest
import small_steps
from pictures import SIGMA, scene
from tensorboardX.proto.event_pb2 import Event

import denoise_jax as dj
from gan2gan_jax.paper_networks import DnCNN
from gan2gan_jax.sampling import sample_noise

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def read_events(folder):
    """A record is a length, its checksum, an event and its checksum."""
    for path in sorted(folder.iterdir()):
        data, at = path.read_bytes(), 0
        while at < len(data):
            (length,) = struct.unpack_from("<Q", data, at)
            yield Event.FromString(data[at + 12 : at + 12 + length])
            at += length + 16


def test_tensorboard_has_every_stages_scalars_and_pictures(blind_run):
    for stage in blind_run.stages:
        values = [
            (event.step, own) for event in read_events(blind_run.tensorboard / stage) for own in event.summary.value
        ]
        losses = {step: own.simple_value for step, own in values if own.tag == "loss"}
        assert losses == pytest.approx(
            {row["step"]: row["loss"] for row in blind_run.metrics() if row["stage"] == stage}
        )
        assert [(own.image.height, own.image.width) for _, own in values if own.HasField("image")] == [(128, 3 * 128)]


def test_the_learned_noise_can_be_added_to_any_picture(grey_model, colour_model):
    clean = scene(5, (100, 150))
    noisy = grey_model.add_noise(clean)
    noise = noisy.astype(float) - clean
    assert noisy.dtype == clean.dtype and abs(noise.mean()) < 0.5 and noise.std() == pytest.approx(SIGMA, rel=0.1)
    np.testing.assert_allclose(grey_model.add_noise(clean / 255) * 255, noisy, atol=0.51)
    assert not np.array_equal(grey_model.add_noise(clean, seed=1), noisy)
    assert not np.array_equal(*grey_model.add_noise(np.stack([clean, clean])))
    flat = grey_model.add_noise(np.full((64, 64), 128, np.uint8))
    assert flat.std() == pytest.approx(SIGMA, rel=0.1)
    with pytest.raises(dj.UserError, match="gan2gan"):
        colour_model.add_noise(scene(5, colours=3))


def test_the_papers_g1_covers_a_picture_of_any_size_with_different_patches():
    _, state, _ = small_steps.make("round")
    noise = sample_noise(DnCNN(3), state["frozen"], np.zeros((70, 130, 1), np.float32), 0, jax.random.key(0))
    assert noise.shape == (70, 130, 1) and np.isfinite(noise).all()
    assert not np.array_equal(noise[:64, :64], noise[:64, 64:128])


def test_runs_and_models_show_as_tables_and_names_stay_text(blind_run, grey_model, tmp_path):
    page = dj.Run(shutil.copytree(blind_run, tmp_path / "<i>"))._repr_html_()
    assert "&lt;i&gt;" in page and "<td>round_2</td><td>40 of 40</td>" in page and "Verdict: good" in page
    assert "<td>Conv_0/kernel</td><td>(3, 3, 5, 8)</td>" in grey_model._repr_html_()


@pytest.mark.parametrize(("name", "method", "figures"), [("gan2gan", "blind", 4), ("msfn", "paired", 4)])
def test_the_notebooks_run(request, tmp_path, monkeypatch, name, method, figures):
    monkeypatch.setenv("DENOISE_JAX_RUN", str(request.getfixturevalue(f"{method}_run").path))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in shown) == figures
    assert sum("text/html" in data for data in shown) == 2
