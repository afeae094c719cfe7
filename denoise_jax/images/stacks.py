"""Which planes of a stack show the same scene as their neighbours, and which those neighbours are."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from denoise_jax import progress
from denoise_jax.errors import first_few
from denoise_jax.images.hot_pixels import without_hot_pixels
from denoise_jax.images.image import Image, Plane, Position
from denoise_jax.images.pixels import centre, to_unit
from denoise_jax.images.validity import valid_pixels

AXIS_NAMES = {"Z": "z", "T": "t", "Q": "the pages", "I": "the pages"}  # No other axis has neighbours.
MOST_PAIRS = 3  # Of neighbours that are chosen, along all axes together.
RUN_LENGTH = 6  # Planes in a row that are compared, at two places in a stack.
FEWEST_PAGES = 5  # Along an axis without a name, fewer are likely to be channels.
COMPARED_SIDE = 384
SCALES = (1, 4)  # In dim images only coarse detail stands out of the noise.
SMALLEST_SIDE = 32
# Planes of one scene match this much better than by chance. Few pairs must match better still.
LEAST_LEAD, LEAD_OF_ONE_PAIR = 1.1, 0.6
INTERLEAVING_LEAD = 1.2  # Planes that match further ones this much better than the next are channels taking turns.


class Step(NamedTuple):
    """From a plane to one of its neighbours."""

    axis: int = 0
    offset: int = 0
    is_depth: bool = False


@dataclass(frozen=True)
class Reach:
    """How many planes on each side serve as context, along each of an image's stack axes."""

    axes: str = ""
    planes: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return any(self.planes)

    def __str__(self) -> str:
        along = [
            f"{count} plane(s) along {AXIS_NAMES[axis]}"
            for axis, count in zip(self.axes, self.planes, strict=True)
            if count
        ]
        return f"{' and '.join(along)} on each side" if along else "no neighbouring planes"

    @property
    def steps(self) -> list[Step]:
        """In the order of a `Context`."""
        reached = ((at, far) for at, count in enumerate(self.planes) for far in range(1, count + 1))
        return [Step(at, sign * far, self.axes[at] == "Z") for at, far in reached for sign in (-1, 1)]

    def neighbours(self, plane: Plane) -> list[Plane | None]:
        """One for each of `steps`. None lies beyond the stack's end."""
        found: list[Plane | None] = []
        for axis, offset, _ in self.steps:
            position = moved(plane.position, axis, plane.position[axis] + offset)
            is_inside = 0 <= position[axis] < plane.image.shape[axis]
            other = replace(plane, position=position)
            found.append(other if is_inside and other in plane.image.planes_at(position) else None)
        return found


def moved(position: Position, axis: int, index: int) -> Position:
    return (*position[:axis], index, *position[axis + 1 :])


def is_stack(image: Image) -> bool:
    return bool(image.plane_samples) and any(_stacked_axes(image))


def _stacked_axes(image: Image) -> list[bool]:
    return [axis in AXIS_NAMES and size > 1 for axis, size in zip(image.stack_axes, image.stack_shape, strict=True)]


def describe_reaches(reaches: Mapping[Image, Reach]) -> list[str]:
    """A line for each choice that was made for a stack."""
    names = defaultdict(list)
    for image, reach in reaches.items():
        if is_stack(image):
            names[str(reach)].append(Path(image.name).name)
    return [f"{choice} for {first_few(list(dict.fromkeys(own)))}" for choice, own in names.items()]


def choose_reach(image: Image, context: int) -> Reach:
    """`context` planes along every axis that can have neighbours or, below 0, as many as show the same scene."""
    if not (context and is_stack(image)):
        return Reach()
    stacked = _stacked_axes(image)
    if context > 0:
        planes = [
            is_stacked * min(context, size - 1) for is_stacked, size in zip(stacked, image.stack_shape, strict=True)
        ]
        return Reach(image.stack_axes, tuple(planes))
    matches = [(match, axis) for axis in np.flatnonzero(stacked).tolist() for match in _matches(image, axis)]
    chosen = [axis for _, axis in sorted(matches, reverse=True)[:MOST_PAIRS]]
    return Reach(image.stack_axes, tuple(map(chosen.count, range(len(stacked)))))


def longest_axis(image: Image) -> int:
    """Of a stack, among those that can have neighbours."""
    return int(np.argmax(np.multiply(_stacked_axes(image), image.stack_shape)))


def _matches(image: Image, axis: int) -> list[float]:
    """How well planes match at each distance from 1 on, as far as they show one scene in the clearest channel."""
    length = min(RUN_LENGTH, image.shape[axis])
    if image.stack_axes[axis] not in "ZT" and length < FEWEST_PAGES:
        return []
    spare = image.shape[axis] - length
    starts = (spare // 3, 2 * spare // 3) if spare >= 3 * length else (spare // 2,)
    # Each channel, at the middle of the other axes.
    ranges = (
        range(size) if own == "C" else [size // 2]
        for own, size in zip(image.stack_axes, image.stack_shape, strict=True)
    )
    best: list[float] = []
    for anchor, samples in itertools.product(itertools.product(*ranges), image.plane_samples):
        runs = [[_middle(image, moved(anchor, axis, start + at), samples) for at in range(length)] for start in starts]
        side = min(runs[0][0][1].shape)
        scales = [scale for scale in SCALES if scale == 1 or side >= scale * SMALLEST_SIDE]
        found = [_scene_matches([[_detail(*plane, scale) for plane in run] for run in runs]) for scale in scales]
        if None not in found:
            best = max([best, *filter(None, found)], key=len)
    return best


def _middle(image: Image, position: Position, samples: slice) -> tuple[np.ndarray, np.ndarray]:
    """Of a plane, in grey and without hot pixels; and which of its pixels are valid."""
    progress.check()
    pixels = centre(image.read(position), COMPARED_SIDE)[..., samples]
    valid = valid_pixels(pixels)
    return np.where(valid[..., None], to_unit(without_hot_pixels(pixels, valid)[0]), 0).mean(
        axis=-1, dtype=float
    ), valid


def _detail(grey: np.ndarray, valid: np.ndarray, scale: int) -> np.ndarray:
    """Of unit norm, and with its contrast evened out so that one bright object cannot decide. Zero if there is none."""
    fine, coarse = (
        np.divide(
            *(scipy.ndimage.gaussian_filter(own, width * scale)[::scale, ::scale] for own in (grey, valid + 1e-9))
        )
        for width in (1, 3)
    )
    detail = (fine - coarse) * valid[::scale, ::scale]
    detail /= np.sqrt(scipy.ndimage.gaussian_filter(np.square(detail), 4) + np.square(detail).mean() + 1e-300)
    return detail / (np.linalg.norm(detail) or 1)


def _scene_matches(runs: Sequence[Sequence[np.ndarray]]) -> list[float] | None:
    """As `_matches`, from runs of details. None if they are interleaved channels."""
    shape, spectra = runs[0][0].shape, [scipy.fft.rfft2(np.stack(run)) for run in runs]
    near, far = (
        np.ix_(*(np.abs(np.abs(scipy.fft.fftfreq(side)) - shift) <= 1 / 8 for side in shape)) for shift in (0, 0.5)
    )
    # For each distance and pair, the correlation at the best small shift, and at the best of as many absurd ones.
    matches, chances = [], []
    for distance in range(1, min(len(runs[0]), FEWEST_PAGES)):
        surfaces = scipy.fft.irfft2(np.concatenate([run[:-distance].conj() * run[distance:] for run in spectra]), shape)
        matches.append([surface[near].max() for surface in surfaces])
        chances += [surface[far].max() for surface in surfaces]
    means, chance = [float(np.median(own)) for own in matches], float(np.mean(chances)) + 1e-9
    is_same = [
        mean / chance > LEAST_LEAD + LEAD_OF_ONE_PAIR / len(own) ** 0.5
        for mean, own in zip(means, matches, strict=True)
    ]
    if any(same and mean > INTERLEAVING_LEAD * means[0] for same, mean in zip(is_same, means, strict=True)):
        return None
    return means[: [*is_same, False].index(False)]
