import json

import numpy as np
import pytest
from pictures import noisy_scene, scene
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import denoise_jax as dj


def test_evaluate_agrees_with_scikit_image(command, paired_run, colour_model, colour_pairs):
    arguments = ("evaluate", colour_pairs / "noisy", colour_pairs / "clean", f"--model={paired_run.path}")
    scores = json.loads(command(*arguments, "--json")[1])
    pairs = [(noisy_scene(seed, colours=3), scene(seed, colours=3)) for seed in range(3)]
    for row, (noisy, clean) in zip(scores["images"], pairs, strict=True):
        assert row["psnr"] == pytest.approx(peak_signal_noise_ratio(clean, colour_model(noisy)))
        assert row["ssim"] == pytest.approx(structural_similarity(clean, colour_model(noisy), channel_axis=-1))
    assert scores["psnr"] == pytest.approx(np.mean([row["psnr"] for row in scores["images"]]))
    assert dj.evaluate(colour_model, pairs)["ssim"] == pytest.approx(scores["ssim"])
    assert "7x7" in command(*arguments)[1]
