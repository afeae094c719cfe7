"""Finding, opening and saving image files."""

import logging
import os
from pathlib import Path

import numpy as np

from denoise_jax.atomic import atomic_path
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.arrays import ImageArray, axes_of, labelled
from denoise_jax.images.formats.base import ImageFile, decoding
from denoise_jax.images.formats.table import (
    FORMATS,
    UNSUPPORTED_SUFFIXES,
    folder_format,
    format_by_suffix,
    format_names,
)

log = logging.getLogger(__name__)

SIGNATURE_BYTES = 512


def list_files(source: Path) -> list[Path]:
    """The file `source`, or the files under that folder, in a fixed order and without hidden ones.

    A folder that is one image counts as a file.
    """
    if source.is_file() or folder_format(source):
        return [source]
    if not source.is_dir():
        raise UserError(f"{source} does not exist. Give the path of an image or of a folder of images.")

    def refuse(error: OSError) -> None:
        raise error

    files, visited = [], set()
    for folder, subfolders, names in os.walk(source, followlinks=True, onerror=refuse):
        visited.add(Path(folder).resolve())
        images = [name for name in subfolders if folder_format(Path(folder, name))]
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name[0] != "." and name not in images and Path(folder, name).resolve() not in visited
        )
        files += [Path(folder, name) for name in (*names, *images) if name[0] != "."]
    return sorted(files)


def find_images(source: Path) -> list[Path]:
    files = list_files(source)
    images = [path for path in files if format_by_suffix(path.suffix)]
    if not images:
        raise UserError(
            f"There is no {format_names('or')} image at {source}. Check the path, or export to one of those."
        )
    if skipped := [path for path in files if path.suffix.lower() in UNSUPPORTED_SUFFIXES]:
        log.warning("Skipping %s: only %s are read.", first_few(skipped), format_names("and"))
    return images


def open_file(path: Path) -> ImageFile:
    with decoding(path):
        if known := folder_format(path):
            return known.open(path)
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
        for known in FORMATS:
            if start.startswith(known.signatures):
                return known.open(path)
        raise ValueError(f"it is not a {format_names('or')} file" if start else "the file is empty")


def read_image(path: str | os.PathLike[str], series: int = 0) -> ImageArray:
    """Read an image in its stored type, with colour last. It has `.axes`, such as "ZCYX", and `.calibration`."""
    file = open_file(Path(path).absolute())
    if not 0 <= series < len(file.images):
        raise UserError(f"{path} has no series {series}. Series are counted from 0.")
    if series == 0 and len(file.images) > 1:
        log.warning("%s holds more than one image; reading the first. Pass series=1 for the next.", path)
    image = file.images[series]
    pixels = np.empty(image.shape, image.dtype)
    for position in image.positions():
        pixels[position] = image.read(position).reshape(image.shape[len(position) :])
    return labelled(pixels, image.axes, image.calibration, (file.path, series))


def write_image(path: str | os.PathLike[str], image: np.ndarray, axes: str | None = None) -> None:
    """Save an array as PNG or TIFF, by the path's extension, in the array's own type.

    An image from `read_image`, or a model's result for one, keeps its file's metadata when the format is the same.
    """
    path, image = Path(path), np.asanyarray(image)
    axes = axes_of(image, axes)
    origin, series = getattr(image, "origin", None) or (None, 0)
    if origin and not origin.exists():
        log.warning("%s is gone, so %s is saved without its metadata.", origin, path)
        origin = None
    file, target = open_file(origin) if origin else None, format_by_suffix(path.suffix)
    with atomic_path(path) as partial:
        if file and path.suffix.lower() in file.result_suffixes:
            _write_like(file, series, partial, np.asarray(image))
        elif target and target.save:
            target.save(partial, np.asarray(image), axes)
        else:
            suffixes = " or ".join(known.suffixes[0] for known in FORMATS if known.save)
            raise UserError(f"Cannot save an array as {path.name}. Use {suffixes}.")


def _write_like(file: ImageFile, series: int, destination: Path, pixels: np.ndarray) -> None:
    own = file.images[series] if series < len(file.images) else None
    if own is None or (pixels.dtype, pixels.shape) != (own.dtype, own.shape):
        raise UserError(f"{file.path} changed after it was read. Save np.asarray(image) to go without its metadata.")
    file.write(destination, lambda image, at: np.atleast_3d(pixels[at]) if image is own else image.read(at))
