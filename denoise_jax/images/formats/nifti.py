"""NIfTI-1 and -2 in one file, through nibabel. The stored values are denoised, and the header's slope still holds."""

import gzip
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from nibabel.nifti1 import Nifti1Extension

from denoise_jax.images.formats.base import Changes, ImageFile, check_size, suffix_of
from denoise_jax.images.formats.handles import KeptOpen
from denoise_jax.images.formats.stamps import is_stamp
from denoise_jax.images.image import (
    Calibration,
    Image,
    PixelSource,
    Position,
    colour_samples,
    known_spacing,
    plane_axes,
)

AXES = "XYZTCQQ"  # In the header's order. The first varies fastest.
UNITS = {"meter": "m", "mm": "mm", "micron": "µm", "sec": "s", "msec": "ms", "usec": "µs"}
PACKED = ".nii.gz"


class NiftiFile(ImageFile):
    holds_floats = holds_stamp = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._is_packed, self._values = suffix_of(path) == PACKED, KeptOpen(path, self._unpacked)
        self.result_suffixes = (PACKED, ".nii") if self._is_packed else (".nii", PACKED)
        with (gzip.open if self._is_packed else open)(path, "rb") as file:
            kind = nibabel.Nifti2Header if file.read(8)[4:] == b"n+2\0" else nibabel.Nifti1Header
            file.seek(0)
            self._header: Any = kind.from_fileobj(file)  # A loaded image's header has lost the slope and the offset.
        sizes: list[int] = [*self._header.get_data_shape(), 1]
        (width, height, *stack), stored = sizes, np.dtype(self._header.get_data_dtype())
        samples = len(stored.names) if stored.names else 1  # RGB is a record of bytes.
        self._stored: np.dtype = np.dtype("uint8") if stored.names else stored
        if self._stored.kind not in "uif":
            raise ValueError("its values are complex")
        self.holds_floats = samples == 1
        check_size(path, height, width, stored.itemsize, math.prod(stack))
        stacked = [(axis, size) for axis, size in zip(AXES[2:], stack, strict=False) if size > 1][::-1]
        own_axes, own_shape = plane_axes(height, width, samples)
        axes, shape = "".join(axis for axis, _ in stacked) + own_axes, (*(size for _, size in stacked), *own_shape)
        space, time = (UNITS.get(unit) for unit in self._header.get_xyzt_units())
        zooms = zip("XYZT", self._header.get_zooms(), strict=False)
        spacing = known_spacing({axis: (size, time if axis == "T" else space) for axis, size in zooms})
        dtype, planes = self._stored.newbyteorder("="), colour_samples(samples)
        self.images = [Image(str(path), axes, shape, dtype, planes, self._read, self.digest, Calibration(spacing))]

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        """Going back in a gzip stream means starting again."""
        with tempfile.TemporaryFile() if self._is_packed else self.path.open("rb") as file:
            if self._is_packed:
                with gzip.open(self.path) as packed:
                    shutil.copyfileobj(packed, file)
            yield file

    def _read(self, position: Position) -> np.ndarray:
        (image,) = self.images
        shape = image.shape[len(position) :]
        size = math.prod(shape) * image.dtype.itemsize
        with self._values() as file:
            number = int(np.ravel_multi_index(position, image.stack_shape)) if position else 0
            file.seek(self._header.get_data_offset() + number * size)
            if len(values := file.read(size)) < size:
                raise ValueError("the file is truncated")
        return np.frombuffer(values, self._stored).reshape(*shape[:2], -1).astype(image.dtype)

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        (image,), header = self.images, self._header.copy()
        if changes.retypes(self.images):
            header.set_data_dtype(changes.dtype(image))
        ours = [Nifti1Extension("comment", text.encode()) for text in changes.marks]
        header.extensions[:] = [*ours, *(own for own in header.extensions if not is_stamp(own.content))]
        header.set_data_offset(0)  # nibabel then sets the first that is free.
        dtype = changes.dtype(image).newbyteorder(header.endianness)
        is_packed = suffix_of(Path(changes.names.get(self.path.name, self.path.name))) == PACKED
        with destination.open("wb") as plain, gzip.GzipFile("", "wb", 1, plain, 0) if is_packed else plain as file:
            header.write_to(file)
            for position in image.positions():
                file.write(pixels(image, position).astype(dtype).tobytes())
        return []


open_file = NiftiFile
