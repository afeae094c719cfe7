"""How fast a trained model is applied: per image once warm, beside BM3D, and as a second command on a small image."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import bm3d
import numpy as np
import sets
from measuring import DENOISE_JAX, provenance, table, timed

import denoise_jax as dj

BM3D_IMAGES = 4
SMALL = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("noisy", type=Path, help="a folder of grey images, with Gaussian noise of 25 for BM3D")
    options = parser.parse_args()
    images = list(sets.read_folder(options.noisy).values())
    with tempfile.TemporaryDirectory() as folder:
        dj.write_image(small := Path(folder, "small.tif"), np.ascontiguousarray(images[0][:SMALL, :SMALL]))
        command = (*DENOISE_JAX, "denoise", small, Path(folder, "out"), f"--model={options.run}", "--overwrite")
        first, *later = (timed(*command, cache=Path(folder, "cache")).seconds for _ in range(4))

    model = dj.load(options.run)
    model(images)
    start = time.perf_counter()
    model(images)
    warm = (time.perf_counter() - start) / len(images)
    start = time.perf_counter()
    for image in images[:BM3D_IMAGES]:
        bm3d.bm3d(image, sets.LEVEL / 255)
    peer = (time.perf_counter() - start) / len(images[:BM3D_IMAGES])
    row = {"ms per image": 1000 * warm, "BM3D, ms": 1000 * peer, "times faster": peer / warm}
    print(table([{**row, "first command, s": first, "later commands, s": median(later), **provenance()}]))


if __name__ == "__main__":
    main()
