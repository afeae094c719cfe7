"""What the formats have in common."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.formats.ome import write_ome
from denoise_jax.images.image import (
    Calibration,
    Image,
    PixelSource,
    Place,
    Position,
    Spacing,
    colour_samples,
    places_of,
    plane_axes,
)

MAX_PLANE_PIXELS = 2**30
MAX_PLANE_BYTES = 2**33
MAX_PLANES = 10_000_000
# Noise hardly compresses. Beyond a size that costs little, a plane or a file may unpack to so many times the file's.
CHEAP_PLANE_BYTES, MOST_PLANE_EXPANSION = 2**28, 256
CHEAP_FILE_BYTES, MOST_FILE_EXPANSION = 2**26, 4096
TIFF_SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class Changes:
    """How a result differs from its input, apart from the pixels' values."""

    dtypes: Mapping[Image, np.dtype] = field(default_factory=dict)  # Where one differs, it is float32.
    names: Mapping[str, str] = field(default_factory=dict)  # The results' file names, by their inputs'.
    note: str = ""  # That it was denoised, and by what.
    stamp: str = ""

    @property
    def marks(self) -> list[str]:
        return [text for text in (self.note, self.stamp) if text]

    def dtype(self, image: Image) -> np.dtype:
        return self.dtypes.get(image, image.dtype)

    def retypes(self, images: Sequence[Image]) -> bool:
        return any(self.dtype(image) != image.dtype for image in images)


class ImageFile:
    """An opened file, or a folder that is one image. Opening it reads headers alone.

    A format sets `images`. One that can be written with all of its own metadata also overrides `write`.
    """

    images: list[Image]
    result_suffixes: tuple[str, ...] = TIFF_SUFFIXES  # Of what `write` writes; the first is the usual one.
    holds_floats = False  # Whether that can be float32. Otherwise such a result is a TIFF.
    holds_stamp = False  # Whether `write` stores the stamp. Otherwise it is appended.
    series: Hashable = None  # Files that are opened together and share this are `joined`.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.digest = cache(partial(digest_file, path))

    @property
    def parts(self) -> Sequence["ImageFile"]:
        """What is written one by one: this file, or each of several that hold its images together."""
        return [self]

    def places_to_write(self) -> list[Place]:
        """What `write` will ask for, in that order if it is known."""
        return places_of(self.images)

    @staticmethod
    def joined(files: Sequence["ImageFile"]) -> "ImageFile":
        raise NotImplementedError

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        """Write a file with this one's layout and metadata, and new pixels. Returns what was not carried over."""
        write_ome(destination, self.images, pixels, changes.dtypes, changes.note)
        return ["metadata other than axes, calibration and channel names"]

    def suffixes_for(self, changes: Changes) -> tuple[str, ...]:
        is_held = self.holds_floats or not changes.retypes(self.images)
        return self.result_suffixes if is_held else TIFF_SUFFIXES

    def write_as(self, destination: Path, suffix: str, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        """As `write` if that makes files with this suffix, and else as OME-TIFF."""
        write = type(self).write if suffix in self.result_suffixes else ImageFile.write
        return write(self, destination, pixels, changes)

    def _single_image(
        self,
        shape: tuple[int, int, int],
        dtype: str,
        read: Callable[[Position], np.ndarray],
        dots_per_inch: tuple[float, float] | None,
    ) -> Image:
        """For formats that hold one height x width x samples array."""
        dots = zip("XY", dots_per_inch or (), strict=False)
        calibration = Calibration({axis: Spacing(1 / float(count), "inch") for axis, count in dots if count > 0})
        samples = colour_samples(shape[2])
        return Image(str(self.path), *plane_axes(*shape), np.dtype(dtype), samples, read, self.digest, calibration)


@dataclass(frozen=True)
class Format:
    """A row of the table of formats."""

    name: str
    suffixes: tuple[str, ...]  # By which a folder's images are found.
    # A pattern for how its files begin. A file is read as what it is, whatever it is called.
    signature: bytes | None
    open: Callable[[Path], ImageFile]
    # Saves an array, given its axes and a note, where there is no file to take metadata from.
    save: Callable[[Path, np.ndarray, str, str], None] | None = None
    may_lack_signature: bool = False  # Old or compressed files do, and are known by their suffix.
    marks: tuple[str, ...] = ()  # Of a format that is a folder: it holds a file with one of these names.


def suffix_of(path: Path) -> str:
    """In lower case. A compressed file's includes the one before."""
    return ("".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix).lower()


def digest_file(path: Path) -> str:
    """Hash a file: all of it up to 64 MiB, and 64 evenly spread mebibytes of a larger one."""
    if path.is_dir():
        members = (member.name + digest_file(member) for member in sorted(path.iterdir()))
        return hashlib.sha256(os.fsencode("".join(members))).hexdigest()
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(2**20, size // 64)):
            file.seek(offset)
            digest.update(file.read(2**20))
    return digest.hexdigest()


def check_limits(path: Path, height: int, width: int, bytes_per_pixel: int, planes: int = 1) -> None:
    """Of what a header declares, before anything of that size is made."""
    if height * width > MAX_PLANE_PIXELS or height * width * bytes_per_pixel > MAX_PLANE_BYTES or planes > MAX_PLANES:
        raise UserError(
            f"{path} declares {planes:,} plane(s) of {width:,} x {height:,} pixels, above the limit of "
            f"{MAX_PLANE_PIXELS:,} pixels and {MAX_PLANE_BYTES // 2**30} GiB a plane and {MAX_PLANES:,} planes a file. "
            "If the header is right, split the image."
        )


def check_size(path: Path, height: int, width: int, bytes_per_pixel: int, planes: int = 1) -> None:
    """As `check_limits`, and against the size of the file."""
    check_limits(path, height, width, bytes_per_pixel, planes)
    plane, size = height * width * bytes_per_pixel, path.stat().st_size
    limits = max(CHEAP_PLANE_BYTES, MOST_PLANE_EXPANSION * size), max(CHEAP_FILE_BYTES, MOST_FILE_EXPANSION * size)
    if plane > limits[0] or plane * planes > limits[1]:
        raise UserError(
            f"{path} declares {planes:,} plane(s) of {width:,} x {height:,} pixels in only {size:,} bytes, which no "
            "noisy image fits in. If the header is right, save the image without compression."
        )


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Name the file in whatever a codec raises: damaged data surfaces as almost any exception type."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{path} cannot be read ({error}). Restore the file or move it out of the folder.") from error


def is_lookup_table(palette: np.ndarray) -> bool:
    """Whether an N x 3 palette (0-255) colours an intensity, as opposed to listing an image's colours in any order.

    In a lookup table neighbouring entries are alike, or every colour moves in one direction.
    """
    used = np.flatnonzero(palette.any(axis=1))  # Writers pad short palettes with black.
    steps = np.diff(palette[: used[-1] + 1 if used.size else 1].astype(int), axis=0)
    monotonic = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all()
    return bool(monotonic or np.percentile(np.abs(steps).sum(axis=1), 80) <= 16)
