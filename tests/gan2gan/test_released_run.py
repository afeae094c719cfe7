"""An unfinished GAN2GAN run of version 0.1.0, whose recipe has changed since."""

import shutil
from pathlib import Path

import numpy as np
from pictures import noisy_scene, psnr, scene

import denoise_jax as dj

RELEASED = Path(__file__).parents[1] / "released"


def test_it_says_why_it_cannot_go_on(refusal, tmp_path):
    run, noisy = shutil.copytree(RELEASED / "unfinished_gan2gan_run", tmp_path / "run"), RELEASED / "images/grey.png"
    message = refusal("train", f"--workdir={run}", "--config=gan2gan_tiny", f"--config.data.noisy={noisy}")
    assert "trained differently" in message and "init_from" in message


def test_its_model_is_the_first_teacher_and_the_start_of_a_new_run(blind_config, tmp_path):
    config, noisy = blind_config(), noisy_scene(9)
    config.init_from, config.rounds.steps, config.rounds.learning_rate = str(RELEASED / "finished_run"), (30,), 3e-3
    run, old = dj.train(config, tmp_path), dj.load(config.init_from)
    np.testing.assert_array_equal(dj.load(run, "wgan")(noisy), old(noisy))
    new = dj.load(run, "round_1")
    assert type(new.network) is type(old.network) and not np.array_equal(new(noisy), old(noisy))
    assert psnr(new(noisy), scene(9)) > psnr(old(noisy), scene(9)) - 0.5
