"""The demo: add noise to scikit-image's bundled samples, learn from the noisy copies alone, and measure the gain."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import skimage.data
from ml_collections import ConfigDict
from skimage.color import rgb2gray
from skimage.util import img_as_ubyte

from denoise_jax import pipeline
from denoise_jax.config import validate
from denoise_jax.errors import UserError
from denoise_jax.evaluation.metrics import score
from denoise_jax.images.files import read_image, write_image
from denoise_jax.images.pixels import to_dtype
from denoise_jax.inference.folders import FolderJob
from denoise_jax.store.runs import Run
from denoise_jax.synthetic_noise import KINDS

SAMPLES = ("camera", "astronaut", "coffee", "chelsea", "rocket", "coins")
EFFORT = 0.25


@dataclass(frozen=True)
class Outcome:
    psnr_before: float
    psnr_after: float
    results: Path


def run_demo(config: ConfigDict, workdir: Path, on_trained: Callable[[Run], None]) -> Outcome:
    validate(config)
    noisy, results = workdir / "noisy", workdir / "denoised"
    rng, noise, references = np.random.default_rng(config.seed), config.data.noise, {}
    for name in SAMPLES:
        sample = getattr(skimage.data, name)()
        clean = references[f"{name}.png"] = img_as_ubyte(rgb2gray(sample)) if sample.ndim == 3 else sample
        pixels, path = (
            to_dtype(clean + KINDS[noise.kind](rng, clean.shape, noise.level), clean.dtype),
            noisy / f"{name}.png",
        )
        if not path.exists():
            write_image(path, pixels)
        elif not np.array_equal(read_image(path), pixels):
            raise UserError(f"{path} is not this demo's image. Choose another --workdir.")
    config.effort *= EFFORT
    job = FolderJob(noisy, results, overwrite=True, dtype="same")
    with job.reserved():
        pipeline.learn_and_apply(job, config, workdir / "run", on_trained)
    before, after = (
        fmean(score(read_image(folder / name)[..., None], clean[..., None])[0] for name, clean in references.items())
        for folder in (noisy, results)
    )
    return Outcome(before, after, results)
