"""Time and peak memory of denoising an 8192x8192 16-bit TIFF, and one with a tenth of its pixels. Linux only.

python benchmarks/large_image.py GREY_RUN
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import tifffile
from measuring import DENOISE_JAX, timed

SIDES = (2590, 8192)
STRIP = 512


def write_noisy(path: Path, side: int) -> None:
    """Strip by strip: a child process's peak memory starts from its parent's."""
    rng, strip = np.random.default_rng(0), np.tile(skimage.data.camera(), (1, -(-side // STRIP)))[:, :side]
    pixels = tifffile.memmap(path, shape=(side, side), dtype=np.uint16)
    for top in range(0, side, STRIP):
        clean = strip[: side - top]
        pixels[top : top + STRIP] = (257 * (clean + rng.normal(0, 25, clean.shape))).clip(0, 65535)
    pixels.flush()


def main(run: str) -> None:
    for side in SIDES:
        with tempfile.TemporaryDirectory() as folder:
            noisy, result = Path(folder, "noisy.tif"), Path(folder, "result.tif")
            write_noisy(noisy, side)
            usage = timed(*DENOISE_JAX, "denoise", noisy, result, f"--model={run}")
            print(f"{side}x{side}: {usage.seconds:.1f} s, {usage.gibibytes:.2f} GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
