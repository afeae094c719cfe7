"""What every format is reduced to: images with named axes and a calibration, made of planes.

Axes have tifffile's letters: Y and X are rows and columns, S is colour and alpha, C is fluorescence channels, Z is
depth and T is time. Any other letter is a stack of unknown meaning.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Position = tuple[int, ...]  # An index along each of an image's stack axes.

GREY = (slice(0, 1),)
RGB = (slice(0, 3),)


class Channel(NamedTuple):
    """Which of an image's fluorescence channels a plane shows. Grey and RGB images have one."""

    number: int = 0
    total: int = 1


class Spacing(NamedTuple):
    """The step from one index of an axis to the next, in the unit that the file names."""

    size: float
    unit: str


@dataclass(frozen=True)
class Calibration:
    """What the file says of the image's scale and content. What it does not say is left out."""

    spacing: Mapping[str, Spacing] = field(default_factory=dict)  # By axis.
    channel_names: tuple[str, ...] = ()
    white_is_zero: bool = False  # Higher values are shown darker.
    title: str = ""  # Of one of several scenes.


def known_spacing(steps: Mapping[str, Sequence[Any]]) -> dict[str, Spacing]:
    """From each axis' size and unit as a file has them. Writers often get these wrong, and nonsense is left out."""
    spacing = {}
    for axis, (size, unit) in steps.items():
        with suppress(TypeError, ValueError):
            if unit and 0 < float(size) < math.inf:
                spacing[axis] = Spacing(float(size), str(unit).replace("\\u00B5", "µ"))  # ImageJ's escape.
    return spacing


@dataclass(frozen=True, eq=False)
class Image:
    """One array of a file, or in memory, not yet decoded. Its axes are the stack axes, Y, X, and perhaps S or C."""

    name: str
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype
    # The samples that make each plane: one slice of three for RGB, or one for each channel. Others, such as alpha, are
    # passed through. A mask has none.
    plane_samples: tuple[slice, ...]
    read: Callable[[Position], np.ndarray]  # Height x width x samples.
    digest: Callable[[], str]  # Changes when the pixels do.
    calibration: Calibration = field(default_factory=Calibration)
    # Only for an image without a C axis whose planes are of several channels all the same: a set of tiles, say.
    channels: Mapping[Position, Channel] = field(default_factory=dict)

    @property
    def stack_axes(self) -> str:
        return self.axes[: self.axes.index("Y")]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.shape[: len(self.stack_axes)]

    def positions(self) -> Iterator[Position]:
        return np.ndindex(*self.stack_shape)

    def planes_at(self, position: Position) -> list["Plane"]:
        number, total = self.channels.get(position, Channel())
        if (axis := self.stack_axes.find("C")) >= 0:
            number, total = position[axis], self.shape[axis]
        count = len(self.plane_samples)
        return [
            Plane(self, position, samples, Channel(number * count + at, total * count))
            for at, samples in enumerate(self.plane_samples)
        ]


@dataclass(frozen=True, slots=True)
class Plane:
    """What a network denoises at once: rows and columns of one grey channel, or of RGB."""

    image: Image
    position: Position
    samples: slice
    channel: Channel

    def read(self) -> np.ndarray:
        """Height x width x colours, in the stored type."""
        return self.image.read(self.position)[..., self.samples]

    @property
    def key(self) -> tuple[Image, Position, int]:
        """To look it up by. A slice cannot be hashed."""
        return self.image, self.position, self.samples.start

    def coordinate(self, axis: str) -> int | None:
        """The plane's index along a stack axis, or None if the image has no such axis."""
        return dict(zip(self.image.stack_axes, self.position, strict=True)).get(axis)

    @property
    def z(self) -> int | None:
        return self.coordinate("Z")

    @property
    def t(self) -> int | None:
        return self.coordinate("T")

    @property
    def name(self) -> str:
        return self.image.name

    @property
    def dtype(self) -> np.dtype:
        return self.image.dtype

    @property
    def height(self) -> int:
        return self.image.shape[len(self.position)]

    @property
    def width(self) -> int:
        return self.image.shape[len(self.position) + 1]

    @property
    def colours(self) -> int:
        return self.samples.stop - self.samples.start


# What a writer asks for an image's new pixels: like `Image.read`, for any of a file's images.
PixelSource = Callable[[Image, Position], np.ndarray]


Place = tuple[Image, Position]


def places_of(images: Iterable[Image]) -> list[Place]:
    return [(image, position) for image in images for position in image.positions()]


def planes_of(images: Iterable[Image]) -> list[Plane]:
    return [plane for image in images for position in image.positions() for plane in image.planes_at(position)]


def plane_axes(height: int, width: int, samples: int, sample_axis: str = "S") -> tuple[str, tuple[int, ...]]:
    """The axes and sizes that follow an image's stack axes. A single sample has no axis."""
    return ("YX", (height, width)) if samples == 1 else ("YX" + sample_axis, (height, width, samples))


def colour_samples(samples: int) -> tuple[slice, ...]:
    """For samples that are grey or RGB, with or without alpha."""
    return RGB if samples >= 3 else GREY
