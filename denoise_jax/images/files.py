"""Finding, opening and saving image files."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np

from denoise_jax import remote
from denoise_jax.atomic import atomic_path
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.arrays import ImageArray, Labels, axes_of, labelled, own_axes
from denoise_jax.images.formats.base import TIFF_SUFFIXES, Changes, ImageFile, decoding, suffix_of
from denoise_jax.images.formats.stamps import read_stamp
from denoise_jax.images.formats.table import (
    FORMATS,
    RAW_SUFFIXES,
    folder_format,
    format_by_content,
    format_by_name,
    format_names,
)
from denoise_jax.images.image import Calibration, Image, Position
from denoise_jax.installation import MissingExtra

log = logging.getLogger(__name__)

RUN_MARKS = ("run.json", "models")  # A run folder has both.
UNREMARKED = ("thumbs.db", "desktop.ini", ".companion.ome")  # The last is written with its set.


def _is_searched(folder: Path) -> bool:
    return folder.name[0] != "." and not all((folder / mark).exists() for mark in RUN_MARKS)


def list_files(source: Path) -> list[Path]:
    """The file `source`, or the files under that folder, in a fixed order and without hidden ones and runs.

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
            if _is_searched(Path(folder, name)) and name not in images and Path(folder, name).resolve() not in visited
        )
        files += [Path(folder, name) for name in (*names, *images) if name[0] != "."]
    return sorted(files)


def _is_readable(path: Path) -> bool:
    """A file with one of our suffixes counts even if it is damaged, so that it is named as such."""
    if format_by_name(path) or folder_format(path):
        return True
    is_candidate = path.is_file() and os.access(path, os.R_OK) and path.suffix.lower() not in RAW_SUFFIXES
    return is_candidate and format_by_content(path) is not None


def find_images(source: Path) -> list[Path]:
    """Whatever else lies there is named."""
    images, skipped = [], defaultdict(list)
    for path in list_files(source):
        if _is_readable(path):
            images.append(path)
        elif not path.name.lower().endswith(UNREMARKED):
            skipped[path.suffix.lower()].append(path)
    others = "; ".join(first_few(paths, 2) for paths in skipped.values())
    if not images and others:
        raise UserError(f"Only {format_names('and')} are read, and not {others}. Export to one of those.")
    if not images:
        raise UserError(f"There is no {format_names('or')} image at {source}. Check the path.")
    if others:
        log.warning("Skipping %s: only %s are read.", others, format_names("and"))
    return images


def find_inputs(source: Path) -> list[Path]:
    """Noisy images: without earlier results, unless there is nothing else."""
    found = find_images(source)
    results = {path: None for path in found if read_stamp(path)}
    if 0 < len(results) < len(found):
        log.info("Leaving out earlier results: %s.", first_few(list(results)))
    return [path for path in found if path not in results] or found


def open_file(path: Path) -> ImageFile:
    """`path` may also be a folder of files that are one series."""
    with decoding(path):
        if path.is_dir() and not folder_format(path):
            series, *others = open_files(find_images(path))
            if others:
                raise UserError(f"{path} is a folder of several images. Name one of its files.")
            return series
        if known := folder_format(path) or format_by_content(path):
            return known.open(path)
        raise ValueError(f"it is not a {format_names('or')} file" if path.stat().st_size else "the file is empty")


def open_files(paths: Sequence[Path], on_error: Callable[[Path, UserError], None] | None = None) -> Iterator[ImageFile]:
    """Files that hold images together are opened once, under the first one's path. Series come last."""
    opened: set[Path] = set()
    series: dict[Hashable, list[ImageFile]] = defaultdict(list)
    skipped: dict[Path, str] = {}  # With the reason.
    for path in (path for path in paths if path not in opened):
        try:
            file = open_file(path)
        except MissingExtra as error:
            skipped[path] = str(error)
        except UserError as error:
            if on_error is None:
                raise
            on_error(path, error)
        else:
            opened.update(part.path for part in file.parts if file.images)
            if not file.images:
                skipped[path] = f"{path} holds no picture."
            elif file.series is None:
                yield file
            else:
                series[file.series].append(file)
    for first, *others in series.values():
        yield first.joined([first, *others]) if others else first
    if skipped and not opened:
        raise UserError(next(iter(skipped.values())))
    if skipped:
        log.warning("Skipping %s. %s", first_few(list(skipped)), next(iter(skipped.values())))


def read_image(path: str | os.PathLike[str], series: int = 0) -> ImageArray:
    """Read an image in its stored type, with colour last. It has `.axes`, such as "ZCYX", and `.calibration`."""
    origin = remote.local(path).absolute()
    file = open_file(origin)
    if not 0 <= series < len(file.images):
        raise UserError(f"{path} has no series {series}. Series are counted from 0.")
    if series == 0 and len(file.images) > 1:
        log.warning("%s holds more than one image; reading the first. Pass series=1 for the next.", path)
    image = file.images[series]
    pixels = np.empty(image.shape, image.dtype)
    for position in image.positions():
        pixels[position] = image.read(position).reshape(image.shape[len(position) :])
    return labelled(pixels, Labels(image.axes, image.calibration, (origin, series)))


def write_image(path: str | os.PathLike[str], image: np.ndarray, axes: str | None = None) -> None:
    """Save an array as PNG or TIFF, by the path's extension, in the array's own type.

    An image from `read_image`, or a model's result for one, can be saved in its file's format too, and then keeps that
    file's metadata.
    """
    path, pixels, labels = (
        remote.local_only(path),
        np.asarray(image),
        image.labels if isinstance(image, ImageArray) else Labels(),
    )
    axes, (origin, series) = axes_of(pixels, axes or own_axes(image)), labels.origin or (None, 0)
    if path.is_dir() and not folder_format(path):
        raise UserError(f"{path} is a folder. Give the name of a file.")
    if origin and not origin.exists():
        log.warning("%s is gone, so %s is saved without its metadata.", origin, path)
        origin = None
    file, target = open_file(origin) if origin else None, format_by_name(path)
    if file and (series >= len(file.images) or file.images[series].shape != pixels.shape):
        raise UserError(f"{file.path} changed after it was read. Save np.asarray(image) to go without its metadata.")
    with atomic_path(path) as partial:
        if file and _can_follow(file, file.images[series], pixels, axes, suffix_of(path)):
            lost = _write_like(file, file.images[series], partial, path, pixels, labels.note)
        elif target and target.save:
            target.save(partial, _as_shown(pixels, labels.calibration), axes, labels.note)
            lost = ["the metadata"] if file else []
        else:
            suffixes = " or ".join(known.suffixes[0] for known in FORMATS if known.save)
            raise UserError(f"Cannot save an array as {path.name}. Use {suffixes}.")
    if lost:
        log.warning("Not carried over from %s to %s: %s.", origin, path, "; ".join(lost))


def _can_follow(file: ImageFile, own: Image, pixels: np.ndarray, axes: str, suffix: str) -> bool:
    """Whether the array can be saved with that file's metadata."""
    suffixes = (*file.suffixes_for(Changes({own: pixels.dtype})), *TIFF_SUFFIXES)
    return axes == own.axes and pixels.dtype in (own.dtype, np.float32) and suffix in suffixes


def _write_like(file: ImageFile, own: Image, partial: Path, path: Path, pixels: np.ndarray, note: str) -> Sequence[str]:
    def new_pixels(image: Image, position: Position) -> np.ndarray:
        return np.atleast_3d(pixels[position]) if image is own else image.read(position)

    if any(image.plane_samples for image in file.images if image is not own):
        log.warning("%s holds other images too. They are copied to %s as they are.", file.path, path)
    changes = Changes({own: pixels.dtype}, {file.path.name: path.name}, note)
    return file.write_as(partial, suffix_of(path), new_pixels, changes)


def _as_shown(pixels: np.ndarray, calibration: Calibration) -> np.ndarray:
    """For a new file, in which zero is black."""
    return np.invert(pixels) if calibration.white_is_zero and pixels.dtype.kind == "u" else pixels
