"""MRC volumes and stacks, through mrcfile. A result has its input's header, with new statistics and labels."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import mrcfile
import numpy as np
from mrcfile.mrcmemmap import MrcMemmap

from denoise_jax.images.formats.base import Changes, ImageFile, check_size, suffix_of
from denoise_jax.images.formats.handles import KeptOpen
from denoise_jax.images.formats.stamps import is_stamp
from denoise_jax.images.image import GREY, Calibration, Image, PixelSource, Position, known_spacing

FLOAT_MODE = 2
LABELS, LABEL_LENGTH = 10, 80


class MrcFile(ImageFile):
    holds_floats = holds_stamp = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.result_suffixes, self._reader = (suffix_of(path), ".mrc"), KeptOpen(path, lambda: _open(path))
        with self._reader() as mrc:
            if mrc.data is None or mrc.data.dtype.kind == "c":
                raise ValueError("it is truncated, or its values are complex or packed")
            shape, dtype, self._header = mrc.data.shape, mrc.data.dtype.newbyteorder("="), mrc.header.copy()
            check_size(path, shape[-2], shape[-1], dtype.itemsize, math.prod(shape[:-2]))
            if dtype == np.int8 and _is_unsigned(mrc.data[tuple(size // 2 for size in shape[:-2])]):
                dtype = np.dtype("uint8")
            # Tilts, a movie's frames and particles are all "images", and only a volume's sections lie along z.
            axes = "QYX" if mrc.is_image_stack() else "QZYX"[-len(shape) :]
            with np.errstate(invalid="ignore", divide="ignore"):
                sizes = dict(enumerate(mrc.voxel_size.item(), 1))
        order = (int(own) for own in (self._header.mapc, self._header.mapr, self._header.maps))
        steps = {axis: (sizes.get(own), "Å") for axis, own in zip("XYZ", order, strict=True) if axis in axes}
        self.images = [
            Image(str(path), axes, shape, dtype, GREY, self._read, self.digest, Calibration(known_spacing(steps)))
        ]

    def _read(self, position: Position) -> np.ndarray:
        with self._reader() as mrc:
            return np.array(mrc.data[position]).astype(self.images[0].dtype, copy=False)[..., None]

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        (image,), header, statistics = self.images, self._header.copy(), []
        dtype = changes.dtype(image).newbyteorder(header.mode.dtype.byteorder)
        with self.path.open("rb") as source, destination.open("wb") as file:
            file.write(source.read(header.nbytes + int(header.nsymbt)))
            for position in image.positions():
                plane = pixels(image, position)
                statistics.append((plane.min(), plane.max(), plane.mean(dtype=float), plane.var(dtype=float)))
                file.write(plane.astype(dtype).tobytes())
            lowest, highest, means, variances = np.array(statistics, float).T
            header.dmin, header.dmax, header.dmean = lowest.min(), highest.max(), means.mean()
            header.rms = math.sqrt(variances.mean() + means.var())
            if changes.retypes(self.images):
                header.mode = FLOAT_MODE
            ours = [line.encode() for text in changes.marks for line in textwrap.wrap(text, LABEL_LENGTH)]
            theirs = [label for label in header.label[: int(header.nlabl)] if not is_stamp(label)]
            labels = [*theirs[: LABELS - len(ours)], *ours]
            header.label, header.nlabl = [*labels, *[b""] * (LABELS - len(labels))], len(labels)
            file.seek(0)
            file.write(header.tobytes())
        return ["the last of its labels"] if len(theirs) + len(ours) > LABELS else []


def _open(path: Path) -> MrcMemmap:
    """Detectors and older programs leave out parts of the header that say nothing of the pixels."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return mrcfile.mmap(path, permissive=True)


def _is_unsigned(plane: np.ndarray) -> bool:
    """Bytes are signed by the standard, and unsigned in much of IMOD's output. Read wrongly, they wrap around."""
    signed, unsigned = (np.abs(np.diff(plane.view(kind).astype(np.int16))).sum() for kind in (np.int8, np.uint8))
    return bool(unsigned < signed)


open_file = MrcFile
