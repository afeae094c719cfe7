"""What microscopes' own formats have in common. They are only read, and come back as OME-TIFF."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from denoise_jax.images.formats.base import TIFF_SUFFIXES, Changes, ImageFile, check_size
from denoise_jax.images.image import Calibration, Image, PixelSource, Position, colour_samples, plane_axes

OME_AXES = ("T", "Z", "C")

Indices = Mapping[str, int]  # By the library's name for each axis.


class SceneFile(ImageFile):
    result_suffixes, holds_floats = (".ome.tif", *TIFF_SUFFIXES), True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.images, self.unread = [], list[str]()

    def add_scene(
        self,
        sizes: Indices,
        plane_shape: tuple[int, int, int],
        dtype: np.dtype,
        read: Callable[[Indices], np.ndarray],
        calibration: Calibration,
    ) -> None:
        """Each index of an axis that OME lacks, such as a tile, a view or a phase, becomes an image of its own."""
        check_size(self.path, *plane_shape[:2], plane_shape[2] * dtype.itemsize, math.prod(sizes.values()))
        stacked = {axis: sizes[axis] for axis in OME_AXES if sizes.get(axis, 1) > 1}
        others = {axis: size for axis, size in sizes.items() if axis not in stacked}
        own_axes, own_shape = plane_axes(*plane_shape)
        if len(calibration.channel_names) != stacked.get("C", 1) or not any(calibration.channel_names):
            calibration = replace(calibration, channel_names=())
        for place in np.ndindex(*others.values()):
            fixed = dict(zip(others, place, strict=True))

            def read_plane(position: Position, fixed: Indices = fixed) -> np.ndarray:
                return read({**fixed, **dict(zip(stacked, position, strict=True))}).reshape(plane_shape)

            title = " ".join([calibration.title, *(f"{axis}{at + 1}" for axis, at in fixed.items() if sizes[axis] > 1)])
            axes, shape = "".join(stacked) + own_axes, (*stacked.values(), *own_shape)
            samples, own = colour_samples(plane_shape[2]), replace(calibration, title=title.strip())
            self.images.append(Image(str(self.path), axes, shape, dtype, samples, read_plane, self.digest, own))

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        return [*super().write(destination, pixels, changes), *self.unread]
