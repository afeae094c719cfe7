"""Looking at runs: the report, TensorBoard and notebooks."""

import re
import shutil
import struct
from pathlib import Path

import nbclient
import nbformat
import pytest
from tensorboardX.proto.event_pb2 import Event

import denoise_jax as dj

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def read_events(folder):
    """A record is a length, its checksum, an event and its checksum."""
    for path in sorted(folder.iterdir()):
        data, at = path.read_bytes(), 0
        while at < len(data):
            (length,) = struct.unpack_from("<Q", data, at)
            yield Event.FromString(data[at + 12 : at + 12 + length])
            at += length + 16


def test_tensorboard_has_every_stages_scalars_and_pictures(blind_run):
    for stage in blind_run.stages[1:]:
        values = [
            (event.step, own) for event in read_events(blind_run.tensorboard / stage) for own in event.summary.value
        ]
        losses = {step: own.simple_value for step, own in values if own.tag == "loss"}
        assert losses == pytest.approx(
            {row["step"]: row["loss"] for row in blind_run.metrics() if row["stage"] == stage}
        )
        previews = [(own.image.height, own.image.width) for _, own in values if own.HasField("image")]
        assert previews == ([] if stage == "wgan" else [(128, 3 * 128)])


def test_runs_and_models_show_as_tables_and_names_stay_text(blind_run, grey_model, tmp_path):
    page = dj.Run(shutil.copytree(blind_run, tmp_path / "<i>"))._repr_html_()
    assert "&lt;i&gt;" in page and "<td>round_2</td><td>10 of 10</td>" in page and "Verdict: good" in page
    assert "<td>trunk/Conv_0/kernel</td><td>(3, 3, 5, 32)</td>" in grey_model._repr_html_()


# Run as a last cell, on what the notebook has computed.
CHECKS = {
    "gan2gan": """
assert 0.8 < noises["Generated"].std() / noises["Real"].std() < 1.25
assert list(results) == run.stages and np.array_equal(results[run.assessment()["kept_stage"]], estimate)
""",
    "msfn": """
errors = [np.abs(own - conversion.to_model(clean)).mean() for own in (inputs, estimates[-1])]
assert errors[1] < 0.9 * errors[0] and len(estimates) == model.network.passes
""",
}


@pytest.mark.parametrize(("name", "method", "figures"), [("gan2gan", "blind", 4), ("msfn", "paired", 4)])
def test_the_notebooks_run(request, tmp_path, monkeypatch, name, method, figures):
    monkeypatch.setenv("DENOISE_JAX_RUN", str(request.getfixturevalue(f"{method}_run").path))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS[name]))
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in shown) == figures
    assert sum("text/html" in data for data in shown) == 2


def test_the_report_is_self_contained(blind_run, paired_run):
    page = blind_run.report.read_text()
    for title in ("Smooth patches", "Real and generated noise", "Training"):
        assert f"<h3>{title}</h3>" in page
    assert all(link.startswith("data:image/png") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "Coarse to fine" in paired_run.report.read_text()
