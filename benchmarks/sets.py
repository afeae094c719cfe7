"""The benchmarks' data: which sets a folder holds, and the score of a folder of results."""

import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import skimage.data

import denoise_jax as dj
from denoise_jax.evaluation.metrics import score
from denoise_jax.images.files import find_images
from denoise_jax.images.pixels import to_unit
from denoise_jax.synthetic_noise import KINDS

TRAIN, TEST = "train400", "bsd68"
LEVEL = 25


@dataclass(frozen=True)
class Set:
    name: str
    train: Path  # Noisy images to learn from.
    noisy: Path  # Noisy images to score on; for real noise, the same.
    clean: Path

    def digest(self) -> str:
        digest = hashlib.sha256()
        for folder in (self.train, self.noisy, self.clean):
            for path in find_images(folder):
                digest.update(np.ascontiguousarray(dj.read_image(path)).data)
        return digest.hexdigest()[:12]

    def pairs(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Noisy and clean pixels on the unit scale, by file stem."""
        clean = read_folder(self.clean)
        return {stem: (noisy, clean[stem]) for stem, noisy in read_folder(self.noisy).items()}


def read_stored(folder: Path) -> dict[str, np.ndarray]:
    """By file stem, in the files' own type. A result is rounded to that, which can cost a tenth of a decibel."""
    return {path.stem: dj.read_image(path) for path in find_images(folder)}


def on_unit_scale(stored: np.ndarray) -> np.ndarray:
    return to_unit(np.asarray(stored)).astype(np.float32)


def read_folder(folder: Path) -> dict[str, np.ndarray]:
    return {stem: on_unit_scale(stored) for stem, stored in read_stored(folder).items()}


def mean_psnr(results: list[np.ndarray], references: list[np.ndarray]) -> float:
    return fmean(
        score(np.atleast_3d(one), np.atleast_3d(other), with_ssim=False)[0]
        for one, other in zip(results, references, strict=True)
    )


def names(data: Path) -> list[str]:
    """A kind of synthetic noise if there are train400 and bsd68, and every subfolder with noisy/ and clean/."""
    real = [path.name for path in sorted(data.iterdir()) if (path / "noisy").is_dir() and (path / "clean").is_dir()]
    return [*(KINDS if (data / TRAIN).is_dir() and (data / TEST).is_dir() else ()), *real]


def prepare(data: Path, name: str, scratch: Path, seed: int) -> Set:
    if name not in names(data):
        raise SystemExit(f"{data} has no set {name!r}. It has: {', '.join(names(data)) or 'none'}.")
    if name not in KINDS:
        return Set(name, data / name / "noisy", data / name / "noisy", data / name / "clean")
    train, test = (add_noise(data / part, scratch / f"{name}_{seed}" / part, name, seed) for part in (TRAIN, TEST))
    return Set(name, train, test, data / TEST)


def write_samples(folder: Path, is_grey: bool) -> Path:
    """scikit-image's bundled photographs, for benchmarks that need no data set."""
    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        pixels = getattr(skimage.data, name)()
        dj.write_image(folder / f"{name}.png", np.ascontiguousarray(pixels[..., 1]) if is_grey else pixels)
    return folder


def add_noise(clean: Path, noisy: Path, kind: str, seed: int) -> Path:
    """One unclipped float copy of each image, which depends on the seed and the file's name alone."""
    for stem, pixels in read_folder(clean).items():
        rng = np.random.default_rng((seed, zlib.crc32(stem.encode())))
        if not (noisy / f"{stem}.tif").is_file():
            noise = KINDS[kind](rng, pixels.shape, LEVEL) / 255
            dj.write_image(noisy / f"{stem}.tif", (pixels + noise).astype(np.float32))
    return noisy
