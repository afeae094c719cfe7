"""The number type of results. Averaging noise away yields fractions of a count, which an integer type may not hold."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from denoise_jax import progress
from denoise_jax.checks.patches import spread_out
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.image import Channel, Image, Plane, planes_of
from denoise_jax.images.pixels import blocks, median, percentiles
from denoise_jax.images.validity import valid_pixels

log = logging.getLogger(__name__)

CHOICES = ("auto", "same", "float32")
FLOAT = np.dtype("float32")
PLANES_A_CHANNEL = 3
FEWEST_BLOCKS, MOST_BLOCKS = 4, 4096
# In stored values. A denoiser leaves an error of about a quarter of the noise, so below this rounding adds 0.6 dB.
FAINT_NOISE = 3.0
# That matters where the picture spans few values: in most of the images, or very few in any.
FEW_VALUES, VERY_FEW_VALUES = 32, 8
MOST_LIGHT_MOVED = 0.02


@dataclass(frozen=True)
class Rounding:
    """What rounding would do to one channel of an image. Means of blocks stand in for its denoised planes."""

    noise: float
    values: float  # How many stored values the picture spans.
    light_moved: float  # The change in its mean, as a share.

    def harms(self, least_values: int) -> bool:
        return self.noise < FAINT_NOISE and (self.values < least_values or self.light_moved > MOST_LIGHT_MOVED)


def check_choice(choice: str) -> None:
    if choice not in CHOICES:
        raise UserError(f"dtype is {choice!r}; it must be one of {', '.join(CHOICES)}.")


def result_types(images: Iterable[Image], choice: str) -> list[np.dtype]:
    """One decision for all, from the inputs alone. Masks keep their type."""
    check_choice(choice)
    roundings = cache(_roundings)
    listed, may_harm = [], choice == "float32"
    for image in images:
        is_open = choice != "same" and image.dtype != FLOAT and (choice == "float32" or image.dtype.kind != "f")
        listed.append((image, is_open))
        if is_open and (may_harm or not _is_noisy_all_over(image)):
            may_harm |= any(own and own.harms(FEW_VALUES) for own in roundings(image))
    judged = [(image, roundings(image) if is_open and may_harm else []) for image, is_open in listed]
    if choice == "auto":
        measured = [(image.name, own) for image, channels in judged for own in channels if own]
        by_channel: dict[tuple[int, int], list[tuple[str, bool]]] = defaultdict(list)
        for image, channels in judged:
            for number, own in enumerate(channels):
                by_channel[number, len(channels)] += [(image.name, own.harms(FEW_VALUES))] if own else []
        harmed = [name for name, own in measured if own.harms(VERY_FEW_VALUES)]
        for votes in by_channel.values():
            names = [name for name, is_harmed in votes if is_harmed]
            harmed += names if 2 * len(names) > len(votes) else []
        if not harmed:
            return [image.dtype for image, _ in judged]
        log.warning(
            "Results are float32, on the same scale: rounding to whole numbers would lose brightness or detail in %s. "
            "Set dtype to same to round them anyway.",
            first_few(list(dict.fromkeys(harmed))),
        )
    return [FLOAT if channels else image.dtype for image, channels in judged]


def _channels(image: Image) -> Iterable[list[Plane]]:
    channels: dict[Channel, list[Plane]] = defaultdict(list)
    for plane in planes_of([image]):
        channels[plane.channel].append(plane)
    return channels.values()


def _spread(planes: list[Plane]) -> list[int]:
    return spread_out(np.arange(len(planes)), PLANES_A_CHANNEL).tolist()


def _squares(values: np.ndarray) -> np.ndarray:
    """A grid of 16x16 blocks."""
    return blocks(values, 16, max(16, int((values[..., 0].size / MOST_BLOCKS) ** 0.5)))


def _is_noisy_all_over(image: Image) -> bool:
    """Then rounding does no harm, whichever pixels are valid, and finding those is most of the work."""
    with suppress(UserError):
        for plane in (planes[at] for planes in _channels(image) for at in _spread(planes)):
            progress.check()
            if min(plane.height, plane.width) < 16:
                return False
            if _means_and_variances(np.concatenate(_squares(plane.read())))[1].min() < FAINT_NOISE**2:
                return False
    return True


def _roundings(image: Image) -> list[Rounding | None]:
    """For each channel that shows a picture. None where there is too little of it to judge."""
    try:
        samples = [list(islice(_pictures(planes), PLANES_A_CHANNEL)) for planes in _channels(image)]
    except UserError:  # A damaged file is named when its turn comes.
        return []
    return [_rounding(np.concatenate(own)) for own in samples if own]


def _pictures(planes: list[Plane]) -> Iterator[np.ndarray]:
    """Valid blocks of each plane that has valid pixels, starting with planes from across the stack."""
    for at in dict.fromkeys([*_spread(planes), *range(len(planes))]):
        progress.check()
        pixels = planes[at].read()
        valid = valid_pixels(pixels)
        if min(valid.shape) < 16 and valid.any():
            yield np.empty((0, 16, 16, pixels.shape[-1]))
        elif valid.any():
            yield _squares(pixels)[_squares(valid[..., None]).all(axis=(2, 3, 4))]


def _means_and_variances(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of each block's 4x4 cells, and each block's variance about those."""
    cells = squares.astype(np.float32).reshape(len(squares), 4, 4, 4, 4, -1)
    means = cells.sum(axis=2).sum(axis=3) / 16
    return means, np.square(cells - means[:, :, None, :, None]).reshape(len(cells), -1).mean(axis=1)


def _rounding(squares: np.ndarray) -> Rounding | None:
    # Noise leaves single pixels that differ from both of their neighbours. A drawing has nothing to lose.
    middle = squares[:, :, 1:-1]
    if len(squares) < FEWEST_BLOCKS or not ((middle != squares[:, :, :-2]) & (middle != squares[:, :, 2:])).any():
        return None
    fine, variances = _means_and_variances(squares)
    noise, (dark, bright) = median(variances) ** 0.5, percentiles(fine, 0.1, 99.9)
    # A flat part of a photograph spans few values too, but is looked at against the whole scale.
    values = bright - (0 if squares.shape[-1] == 3 else dark)
    coarse = fine.mean(axis=(1, 2))
    return Rounding(
        float(noise), float(values), float(abs(np.mean(coarse - np.rint(coarse))) / (np.abs(coarse).mean() + 1e-9))
    )
