"""What version 0.1.0 stored, in tests/released, opens whole and gives the results it gave then."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from pictures import psnr, scene

import denoise_jax as dj
from denoise_jax.config import flatten
from denoise_jax.registry import METHODS
from denoise_jax.store import models

RELEASED = Path(__file__).parents[1] / "released"
OUTPUTS = np.load(RELEASED / "outputs.npz")
GREY, RGB = (dj.read_image(RELEASED / f"images/{name}.png") for name in ("grey", "rgb"))
INPUTS = {
    **dict.fromkeys(("finished_run", "unfinished_gan2gan_run", "paper_model"), GREY),
    **dict.fromkeys(("rgb_model", "msfn_model", "unfinished_msfn_run"), RGB),
}


def assert_as_released(result, name):
    """Another processor may round a few pixels the other way."""
    difference = np.abs(result.astype(int) - OUTPUTS[name])
    assert result.dtype == np.uint8 and difference.max() <= 1 and difference.mean() < 0.002


def copy_of(name, folder):
    return dj.Run(shutil.copytree(RELEASED / name, folder / name))


@pytest.fixture
def msfn_config():
    config = dj.get_config("msfn_tiny")
    config.model.width = 8
    config.data.update(noisy=str(RELEASED / "images/rgb.png"), clean=str(RELEASED / "images/rgb_clean.png"))
    return config


@pytest.mark.parametrize("name", INPUTS)
def test_a_released_model_gives_its_result(name):
    assert_as_released(dj.load(RELEASED / name)(INPUTS[name])[::2, ::2], name)


@pytest.mark.parametrize("name", ["finished_run", "rgb_model", "paper_model"])
def test_a_released_model_adds_its_noise(name):
    model = dj.load(RELEASED / name)
    assert_as_released(model.add_noise(scene(0, (48, 48), model.scaling.colours)), f"{name}_add_noise")


def test_a_released_run_keeps_its_keys_and_shows_its_verdict_without_being_written_to(command, tmp_path):
    run = copy_of("finished_run", tmp_path)
    record, assessment = (json.loads((run.path / f"{name}.json").read_text()) for name in ("run", "assessment"))
    files = {path: path.stat().st_mtime_ns for path in run.path.rglob("*")}
    summary = json.loads(command("inspect", run.path, "--json")[1])
    assert summary["assessment"] == run.assessment() and assessment.items() <= run.assessment().items()
    assert all(summary[key] == record[key] for key in ("config", "fingerprint", "pictures", "noise_model"))
    assert [(stage["name"], stage["step"]) for stage in summary["stages"]] == [
        ("wgan", 8),
        ("round_1", 40),
        ("round_2", 40),
    ]
    shown = command("inspect", run.path)[1]
    assert f"Verdict: {assessment['verdict']}" in shown and "Noise in channel 1: std 1" in shown
    assert f"{assessment['estimated_psnr_after']:.1f} dB after" in shown
    assert files == {path: path.stat().st_mtime_ns for path in run.path.rglob("*")}


def test_the_size_of_a_released_degradation_model_is_recovered():
    assert models.load(RELEASED / "msfn_model").export.settings == {"degradation": {"width": 4, "blocks": 1}}


def test_a_released_run_resumes_from_its_checkpoint_though_the_config_has_new_keys(msfn_config, tmp_path):
    run, first_steps = copy_of("unfinished_msfn_run", tmp_path), []
    assert flatten(msfn_config).keys() > run.record()["config"].keys()

    class Watcher(dj.Observer):
        def started(self, task):
            first_steps.extend([task.done] * (task.unit == "step"))

    dj.train(msfn_config, run, observer=Watcher())
    assert first_steps == [51]
    assert psnr(dj.load(run)(RGB), dj.load(RELEASED / "msfn_model")(RGB)) > 45  # That one was trained unbroken.


def test_a_new_key_must_have_its_default_to_resume_a_released_run(msfn_config, tmp_path):
    msfn_config.loss.distance = "l2"
    with pytest.raises(dj.UserError, match=r"loss\.distance was l1, now l2"):
        dj.train(msfn_config, copy_of("unfinished_msfn_run", tmp_path))


def test_a_run_of_an_earlier_recipe_says_why_it_cannot_go_on_and_serves_as_a_start(msfn_config, tmp_path, monkeypatch):
    run = copy_of("unfinished_msfn_run", tmp_path)
    monkeypatch.setitem(METHODS._members, "msfn", replace(METHODS["msfn"], recipe=METHODS["msfn"].recipe + 1))
    with pytest.raises(dj.UserError, match=r"cannot go on.*trained differently.*init_from"):
        dj.train(msfn_config, run)
    msfn_config.init_from, msfn_config.train.learning_rate = str(run.path), 0.0
    started = dj.load(dj.train(msfn_config, tmp_path / "new"))
    jax.tree.map(np.testing.assert_array_equal, started.variables, dj.load(run).variables)


def test_a_checkpoint_in_mid_stage_serves_as_a_model():
    model = dj.load(RELEASED / "unfinished_msfn_run/checkpoints/msfn/51")
    assert_as_released(model(RGB)[::2, ::2], "unfinished_msfn_run")
