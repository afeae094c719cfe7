"""Does the paper's W-GAN learn? Trains `gan2gan_paper`, narrowed for a CPU, on Train400 with Gaussian noise of 25.

It sets g1 against the true noise, and scores g2 and each round on BSD68. A repeated command resumes.
Further flags, such as --config.wgan.steps=500, change the settings.
"""

import argparse
from pathlib import Path

import numpy as np
import sets
from measuring import provenance, table

import denoise_jax as dj
from denoise_jax.inference.model import Model
from denoise_jax.overrides import apply_overrides
from gan2gan_jax.noise.statistics import band_powers

NARROWED = {
    "data.feeder": "memory",
    "wgan.steps": 2500,
    "wgan.batch_size": 16,
    "wgan.depths": (6, 6),
    "wgan.width": 16,
    "wgan.critic_widths": (16, 32, 64),
    "denoiser": "dncnn(depth=6, width=24, pytorch_init=True)",
    "rounds.steps": (600, 600, 600),
    "rounds.batch_size": 8,
}
SAMPLES = 16  # A side of the square of g1's patches that is drawn.


def generator_row(model: Model) -> dict[str, float]:
    ramp = np.broadcast_to(np.linspace(0.1, 0.9, 64 * SAMPLES, dtype=np.float32), (64 * SAMPLES,) * 2)
    noise = (model.add_noise(ramp) - ramp) * 255 / sets.LEVEL
    patches = noise.reshape(SAMPLES, 64, SAMPLES, 64).swapaxes(1, 2).reshape(-1, 64, 64, 1)
    powers = {f"power, octave {at + 1}": float(own) for at, own in enumerate(band_powers(patches).mean(axis=0))}
    pattern = float(patches.mean(axis=0).var() / patches.var())
    return {"std": float(patches.std()), "mean": float(patches.mean()), **powers, "fixed pattern": pattern}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for quality.py")
    parser.add_argument("out", type=Path)
    options, overrides = parser.parse_known_args()
    own, config = sets.prepare(options.data, "gaussian", options.out / "sets", seed=0), dj.get_config("gan2gan_paper")
    config.update_from_flattened_dict({**NARROWED, "data.noisy": str(own.train)})
    if unknown := apply_overrides(config, overrides):
        parser.error(f"unknown arguments: {unknown}")
    run = dj.train(config, options.out / "run", observer=dj.ProgressBars())
    noisy, clean = (list(side) for side in zip(*own.pairs().values(), strict=True))
    stages = [
        {"stage": stage["name"], "seconds": round(stage["seconds"])}
        | {"PSNR": sets.mean_psnr(dj.load(run, stage["name"])(noisy), clean)}
        for stage in run.summary()["stages"]
    ]
    found = run.record()["noise_model"][0]
    samples = {"patches": found["smooth_patches"], "their std": 255 * found["std"] / sets.LEVEL}
    print("Against the true noise:", table([samples | generator_row(dj.load(run, "wgan"))]), sep="\n")
    print(table(stages), table([{**provenance(), "verdict": run.assessment()["verdict"]}]), sep="\n\n")


if __name__ == "__main__":
    main()
