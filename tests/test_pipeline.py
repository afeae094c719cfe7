import shutil
from dataclasses import replace

import numpy as np
import pytest
from pictures import noisy_scene, psnr, scene

import denoise_jax as dj


def test_python_denoise_gives_twelve_bit_data_the_result_of_eight_bit_data(grey_model):
    results = dj.denoise([noisy_scene(seed).astype(np.uint16) * 16 for seed in range(3)], "gan2gan_tiny")
    assert [result.dtype for result in results] == [np.uint16] * 3
    assert psnr(results[0] / 16, scene(0)) == pytest.approx(psnr(grey_model(noisy_scene(0)), scene(0)), abs=0.4)


def test_python_denoise_warns_of_a_doubtful_result(blind_run, tmp_path, monkeypatch, caplog):
    run = dj.Run(shutil.copytree(blind_run, tmp_path / "run"))
    run.save_assessment(replace(run.read_assessment(), verdict="doubtful", reason="Detail was lost."))
    monkeypatch.setattr("denoise_jax.training.run.train", lambda *arguments: run)
    monkeypatch.setattr("denoise_jax.api.log.handlers", [caplog.handler])
    dj.denoise(noisy_scene(0))
    assert "doubtful. Detail was lost. The report is kept only if" in caplog.text
