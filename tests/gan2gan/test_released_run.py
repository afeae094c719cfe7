"""An unfinished run of version 0.1.0."""

import shutil
from pathlib import Path

from pictures import psnr

import denoise_jax as dj

RELEASED = Path(__file__).parents[1] / "released"


def test_it_resumes_in_mid_round_to_the_result_of_the_unbroken_run(command, tmp_path):
    run, noisy = shutil.copytree(RELEASED / "unfinished_gan2gan_run", tmp_path / "run"), RELEASED / "images/grey.png"
    flags = ("--config=gan2gan_tiny", "--config.rounds.widths=4,8", f"--config.data.noisy={noisy}")
    status, _, errors = command("train", f"--workdir={run}", *flags)
    assert status == 0 and "Resuming round_1 at step 21" in errors
    assert psnr(*(dj.load(one)(dj.read_image(noisy)) for one in (run, RELEASED / "finished_run"))) > 45
