"""Submission files for the SIDD and DND benchmarks, whose references are not public."""

import base64
import csv
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from denoise_jax import progress
from denoise_jax.atomic import atomic_path
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.files import list_files
from denoise_jax.images.formats.base import decoding
from denoise_jax.images.formats.matlab import open_variable
from denoise_jax.images.image import places_of
from denoise_jax.inference.destination import refuse_existing
from denoise_jax.inference.model import Model

SIDD_BLOCKS = "BenchmarkNoisyBlocksSrgb"


def _find(source: Path, name: str) -> Path:
    found = next((path for path in list_files(source) if path.name == name), None)
    if found is None:
        raise UserError(f"There is no {name} at {source}. Give the benchmark's download as it unpacks.")
    return found


def submit_sidd(model: Model, source: Path, output: Path, overwrite: bool) -> Path:
    """One row per block, image by image, with the block's bytes in base64."""
    blocks = open_variable(_find(source, f"{SIDD_BLOCKS}.mat"), SIDD_BLOCKS)
    result = output if output.suffix == ".csv" else output / "SubmitSrgb.csv"
    refuse_existing([result], overwrite)
    with (
        model.denoising(places_of([blocks]), {}) as denoised,
        atomic_path(result) as partial,
        partial.open("w", newline="", encoding="ascii") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["ID", "BLOCK"])
        for number, position in enumerate(blocks.positions()):
            writer.writerow([number, base64.b64encode(denoised(blocks, position).tobytes()).decode("ascii")])
    return result


def submit_dnd(model: Model, source: Path, output: Path, overwrite: bool) -> Path:
    """One MATLAB file per image, with its denoised crops. h5py reads MATLAB's arrays transposed."""
    info = _find(source, "info.mat")
    with decoding(info), h5py.File(info) as file:
        boxes = [np.asarray(file[reference]).T.astype(int) for reference in np.ravel(file["info/boundingboxes"])]
    images = [info.parent / "images_srgb" / f"{number:04d}.mat" for number in range(1, len(boxes) + 1)]
    if missing := [path for path in images if not path.is_file()]:
        raise UserError(f"DND's sRGB images are missing: {first_few(missing)}. Unpack them beside info.mat.")
    if output.resolve() == images[0].parent.resolve():
        raise UserError(f"Results would replace the inputs in {output}. Choose another OUTPUT.")
    refuse_existing([output / path.name for path in images], overwrite)
    for path, own in progress.track(list(zip(images, boxes, strict=True)), "dnd", "image"):
        with decoding(path), h5py.File(path) as file:
            noisy = np.asarray(file["InoisySRGB"], np.float32).T
        crops = np.empty((1, len(own)), object)  # Saved as a cell array.
        for at, (top, left, bottom, right) in enumerate(own):  # 1-based and inclusive.
            crops[0, at] = model(noisy[top - 1 : bottom, left - 1 : right]).clip(0, 1)
        with atomic_path(output / path.name) as partial, partial.open("wb") as result:
            scipy.io.savemat(result, {"Idenoised": crops, "israw": False, "eval_version": "1.0"})
    return output


BENCHMARKS = {"sidd": submit_sidd, "dnd": submit_dnd}
