import shutil
from collections import Counter
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from pictures import noisy_scene, psnr, scene

import denoise_jax as dj
from denoise_jax.feed import sources


def test_python_denoise_gives_twelve_bit_data_the_result_of_eight_bit_data(grey_model):
    results = dj.denoise([noisy_scene(seed).astype(np.uint16) * 16 for seed in range(3)], "gan2gan_tiny")
    assert [result.dtype for result in results] == [np.uint16] * 3
    assert psnr(results[0] / 16, scene(0)) == pytest.approx(psnr(grey_model(noisy_scene(0)), scene(0)), abs=0.4)


def test_python_denoise_warns_of_a_doubtful_result(blind_run, tmp_path, monkeypatch, caplog):
    run = dj.Run(shutil.copytree(blind_run, tmp_path / "run"))
    run.save_assessment(replace(run.read_assessment(), verdict="doubtful", reason="Detail was lost."))
    monkeypatch.setattr("denoise_jax.training.run.train", lambda *arguments: run)
    dj.denoise(noisy_scene(0))
    assert "doubtful. Detail was lost. The report is kept only if" in caplog.text


@pytest.fixture
def given_to_training(blind_run, tmp_path, monkeypatch):
    """Training is replaced by a copy of a finished run. Gives that run, and a list of (data.noisy, noisy images)."""
    run, calls = dj.Run(shutil.copytree(blind_run, tmp_path / "finished")), []

    def train(config, workdir, noisy):
        calls.append((config.data.noisy, noisy and [plane.read() for plane in sources.planes(noisy)]))
        return run

    monkeypatch.setattr("denoise_jax.training.run.train", train)
    return run, calls


def test_python_and_the_command_learn_from_data_noisy_if_it_is_named(
    command, given_to_training, grey_folder, grey_model, tmp_path
):
    config = dj.get_config("gan2gan_tiny")
    config.data.noisy = "elsewhere"
    result = dj.denoise(noisy_scene(0), config)
    command("denoise", grey_folder, tmp_path / "out", "--config.data.noisy=elsewhere")
    assert given_to_training[1] == [("elsewhere", None)] * 2
    np.testing.assert_array_equal(result, grey_model(noisy_scene(0)))
    np.testing.assert_array_equal(dj.read_image(tmp_path / "out/0.png"), result)


def test_a_file_is_decoded_once_to_learn_and_once_to_apply(
    command, given_to_training, grey_folder, tmp_path, monkeypatch
):
    decoded, decode = [], imagecodecs.png_decode
    monkeypatch.setattr(imagecodecs, "png_decode", lambda data: decoded.append(data) or decode(data))
    command("denoise", grey_folder, tmp_path / "out", "--noreport")
    assert list(Counter(decoded).values()) == [2, 2, 2]
    np.testing.assert_array_equal(given_to_training[1][0][1], [noisy_scene(seed)[..., None] for seed in range(3)])


def test_a_failed_verdict_stops_python_and_the_demo_too(refusal, given_to_training, tmp_path):
    run, _ = given_to_training
    run.save_assessment(replace(run.read_assessment(), verdict="failed", reason="It collapsed."))
    with pytest.raises(dj.UserError, match="It collapsed"):
        dj.denoise(noisy_scene(0))
    assert "It collapsed" in refusal("demo", f"--workdir={tmp_path / 'demo'}")
    assert not (tmp_path / "demo/denoised").exists()
