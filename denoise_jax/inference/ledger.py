"""What happened to each file of a job, measured on a few of its planes as they pass."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from denoise_jax.checks.contrast import contrast_lost
from denoise_jax.checks.patches import PATCH, usable_patches
from denoise_jax.images.files import open_files
from denoise_jax.images.formats.base import ImageFile
from denoise_jax.images.image import Channel, Plane, planes_of
from denoise_jax.images.pixels import centre
from denoise_jax.images.validity import fill_invalid
from denoise_jax.inference.plane_by_plane import PlaneByPlane
from denoise_jax.inference.planes import PlaneInput

EARLIER = "it was measured from its result on disk."
MEASURED_SIDE = 384
FEWEST_PATCHES = 16  # To tell busy patches from smooth ones.


@dataclass(frozen=True, slots=True)
class Measure:
    """Of a plane's valid pixels, in stored values."""

    plane: Plane
    removed: float  # The residual's standard deviation.
    signal: float  # The result's.
    shift: float  # Of the mean.
    contrast_lost: float  # NaN if there is too little to tell by.


def measure(plane: Plane, noisy: PlaneInput, result: np.ndarray) -> Measure:
    side = MEASURED_SIDE if centre(noisy.valid, MEASURED_SIDE).any() else max(noisy.valid.shape)
    valid = centre(noisy.valid, side)
    before, after = (fill_invalid(centre(own, side), valid).astype(float) for own in (noisy.pixels, result))
    change, lost = (after - before)[valid], math.nan
    if valid.size >= FEWEST_PATCHES * PATCH**2 and (usable := usable_patches(valid[None])).sum() >= FEWEST_PATCHES:
        lost = contrast_lost(before[None], after[None], usable) if change.any() else 0.0
    return Measure(plane, float(change.std()), float(after[valid].std(axis=0).mean()), float(change.mean()), lost)


@dataclass
class Entry:
    """One input file."""

    path: Path
    planes: int = 0
    hot_pixels: int = 0
    remarks: dict[str, None] = field(default_factory=dict)
    error: str = ""
    measures: dict[Channel, list[Measure]] = field(default_factory=lambda: defaultdict(list))

    def add(self, plane: Plane, noisy: PlaneInput, result: np.ndarray, remarks: Sequence[str] = ()) -> None:
        self.planes += 1
        self.hot_pixels += noisy.hot_pixels
        self.remarks.update(dict.fromkeys(remarks))
        if noisy.valid.any() and (_is_sampled(plane) or plane.channel not in self.measures):
            # The first only stands in until there are others: a stack's ends are often empty.
            kept = [own for own in self.measures[plane.channel] if _is_sampled(own.plane)]
            self.measures[plane.channel] = [*kept, measure(plane, noisy, result)]


def read_back(
    file: ImageFile, parts: Sequence[ImageFile], results: Sequence[Path], denoiser: PlaneByPlane
) -> dict[Path, Entry]:
    """Entries for `parts` of a file whose `results` are on disk. The first has the figures of all."""
    entries = {part.path: Entry(part.path, remarks={EARLIER: None}) for part in parts}
    entry, planes = entries[parts[0].path], planes_of(file.images)
    written = open_files([path for path in results if path.exists()])
    denoised = planes_of(image for own in written for image in own.images)
    for plane, result in zip(planes, denoised, strict=True) if len(denoised) == len(planes) else ():
        if _is_sampled(plane) and (noisy := denoiser.prepare(plane.read())).valid.any():
            entry.add(plane, noisy, result.read(), denoiser.choice(plane, noisy)[1].remarks)
    for image in file.images:
        denoiser.reach(image)
    entry.planes = len(planes)
    return entries


def _is_sampled(plane: Plane) -> bool:
    """Whether it lies a quarter, a half or three quarters along every stack axis."""
    along = list(zip(plane.image.axes, plane.position, plane.image.shape, strict=False))
    return any(all(axis == "C" or at == part * size // 4 for axis, at, size in along) for part in (1, 2, 3))
