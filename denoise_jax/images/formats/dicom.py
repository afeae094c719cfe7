"""DICOM files, through pydicom. The stored values are denoised, so the rescaling and the windows still hold."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import pixel_array

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import Changes, ImageFile, check_size, decoding, suffix_of
from denoise_jax.images.formats.dicom_writing import write_derived
from denoise_jax.images.image import (
    Calibration,
    Image,
    PixelSource,
    Place,
    Position,
    colour_samples,
    known_spacing,
    plane_axes,
)

# Slices that differ in one of these are not of one volume, or their stored values are not on one scale.
SHARED_BY_SLICES = ("SeriesInstanceUID", "EchoTime", "RescaleSlope", "RescaleIntercept")


class DicomFile(ImageFile):
    holds_stamp = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.result_suffixes = (suffix_of(path), ".dcm")  # Scanners name files by a number, or by a UID with its dots.
        header = pydicom.dcmread(path, defer_size="64 KB")
        if "PixelData" not in header and ("Rows" in header or not header):
            raise ValueError("it is truncated, or its pixels are floats")
        self.images = [self._describe(header)] if "PixelData" in header else []
        self._in_series: tuple[Image, Position] | None = None
        directions = np.array(header.get("ImageOrientationPatient") or np.zeros(6), float)
        corner = np.array(header.get("ImagePositionPatient") or np.zeros(3), float)
        self.depth = round(float(np.cross(directions[:3], directions[3:]) @ corner), 3)  # In mm, across the slice.
        self.number = int(header.get("InstanceNumber") or 0)
        if self.images and not self.images[0].stack_axes and header.get("SeriesInstanceUID"):
            shared = (str(header.get(keyword)) for keyword in SHARED_BY_SLICES)
            self.series = (path.parent, self.images[0].shape, self.images[0].dtype, *shared, *directions.round(2))

    def _describe(self, header: pydicom.Dataset) -> Image:
        if header.PhotometricInterpretation == "PALETTE COLOR" or header.BitsAllocated not in (1, 8, 16, 32):
            raise UserError(f"{self.path} holds indexed colours or packed values. Export it as grey or RGB.")
        frames, samples = int(header.get("NumberOfFrames") or 1), int(header.SamplesPerPixel)
        dtype = np.dtype(f"{'i' if header.PixelRepresentation else 'u'}{max(1, header.BitsAllocated // 8)}")
        check_size(self.path, header.Rows, header.Columns, samples * dtype.itemsize, frames)
        measures = _measures(header)
        down, across = measures.get("PixelSpacing") or header.get("ImagerPixelSpacing") or (None, None)
        steps: dict[str, tuple[Any, str]] = {"Y": (down, "mm"), "X": (across, "mm")}
        if frames > 1:
            steps |= {"T": (header.get("FrameTime"), "ms"), "Z": (measures.get("SpacingBetweenSlices"), "mm")}
        spacing = known_spacing(steps)
        axes, shape = plane_axes(header.Rows, header.Columns, samples)
        if frames > 1:
            axes, shape = next((axis for axis in "TZ" if axis in spacing), "Q") + axes, (frames, *shape)

        def read(position: Position) -> np.ndarray:
            with decoding(self.path):
                return np.atleast_3d(pixel_array(self.path, index=position[0] if position else 0)).astype(dtype)

        calibration = Calibration(spacing, white_is_zero=header.PhotometricInterpretation == "MONOCHROME1")
        planes = colour_samples(samples) if header.BitsAllocated > 1 else ()
        return Image(str(self.path), axes, shape, dtype, planes, read, self.digest, calibration)

    @staticmethod
    def joined(files: Sequence[Any]) -> ImageFile:
        return DicomSeries(files)

    def place(self, series: Image, position: Position) -> None:
        """From now on its pixels are those of the series at that position."""
        self.images, self._in_series = [series], (series, position)

    def places_to_write(self) -> list[Place]:
        return [self._in_series] if self._in_series else super().places_to_write()

    def write_as(self, destination: Path, suffix: str, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        if not (place := self._in_series):
            return super().write_as(destination, suffix, pixels, changes)
        alone = DicomFile(self.path)
        changes = replace(changes, dtypes={alone.images[0]: changes.dtype(place[0])})
        return alone.write_as(destination, suffix, lambda image, position: pixels(*place), changes)

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        (image,) = self.images
        frames = np.stack([pixels(image, position) for position in image.positions()])
        return write_derived(self.path, destination, frames, changes)


def _measures(header: pydicom.Dataset) -> pydicom.Dataset:
    """An enhanced image keeps its spacing in the functional groups."""
    groups = (own for kind in ("Shared", "PerFrame") for own in header.get(f"{kind}FunctionalGroupsSequence", ())[:1])
    return next((group.PixelMeasuresSequence[0] for group in groups if group.get("PixelMeasuresSequence")), header)


class DicomSeries(ImageFile):
    """Slices in the order of their places. Where each place was scanned several times, those are time points."""

    def __init__(self, files: Sequence[DicomFile]) -> None:
        super().__init__(files[0].path)
        depths, repeats = np.unique([file.depth for file in files], return_counts=True)
        grid: Any = np.array(sorted(files, key=lambda file: (file.depth, file.number)), object)
        if len(depths) == 1 or len(set(repeats)) > 1:
            axes = "Q"
        else:
            axes, grid = ("TZ", grid.reshape(len(depths), -1).T) if repeats[0] > 1 else ("Z", grid)
        self._files, slices = list(grid.flat), {at: grid[at].images[0] for at in np.ndindex(grid.shape)}
        self.digest = cache(lambda: hashlib.sha256("".join(own.digest() for own in self._files).encode()).hexdigest())
        first = files[0].images[0]
        step = known_spacing({"Z": (np.median(np.diff(depths)), "mm")} if "Z" in axes else {})
        image = replace(
            first,
            axes=axes + first.axes,
            shape=grid.shape + first.shape,
            read=lambda position: slices[position].read(()),
            digest=self.digest,
            calibration=replace(first.calibration, spacing={**first.calibration.spacing, **step}),
        )
        self.images = [image]
        for position in slices:
            grid[position].place(image, position)

    @property
    def parts(self) -> Sequence[ImageFile]:
        return self._files


open_file = DicomFile
