"""The map from stored pixel values to model units, the range a network works in."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from denoise_jax.images.image import Channel
from denoise_jax.images.pixels import blocks, full_scale, percentiles, to_unit
from denoise_jax.images.validity import fill_invalid, valid_pixels

Spread = tuple[float, float, float]  # Lowest, median and highest among the training images.

MEASURED_BLOCKS = 2**16
NOISE_BLOCK, NOISE_BLOCKS = 16, 1024
BIT_SHIFTS = np.arange(-64, 65)
# An input is rescaled when that brings its noise and contrast, together, this much closer (in log units) to training.
RESCALE_EVIDENCE = 1.2
MOST_CONTRAST = 2  # Times the training images'. An image is not amplified further for the sake of its noise.
OFFSET_SLACK = 0.15  # In model units.
TINY = 1e-37
UNLIKE_FACTOR = 1.5
UNLIKE = "the noise is unlike the model's ({}), so the result may be poor. Training on these images would do better."


def is_unlike(remark: str) -> bool:
    return remark.startswith(UNLIKE.partition("{")[0])


@dataclass(frozen=True)
class Profile:
    """A plane's range and noise on the unit scale. Noise is 0 where too few of its pixels vary to measure it."""

    dark: float
    bright: float
    noise: float
    graininess: float  # Noise at twice the pixel size over noise at the pixel size: 1 when white.


def measure(pixels: np.ndarray, valid: np.ndarray) -> Profile:
    """Profile one plane's valid pixels, blind to hot ones."""
    return Profile(*_intensity_range(pixels, valid), *_noise(pixels, valid))


def _sampled_blocks(pixels: np.ndarray, valid: np.ndarray, side: int, most: int) -> np.ndarray:
    stride = max(side, math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / most)))
    return np.where(blocks(valid[..., None], side, stride), to_unit(blocks(pixels, side, stride)), np.nan)


def _intensity_range(pixels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    cells = _sampled_blocks(pixels, valid, min(3, *pixels.shape[:2]), MEASURED_BLOCKS)
    cells = np.sort(cells.reshape(*cells.shape[:2], -1, cells.shape[-1]), axis=2)
    finite = np.isfinite(cells).all(axis=(2, 3))
    # A cell beside a constant one may straddle its edge.
    constant = (cells[:, :, 0] == cells[:, :, -1]).all(axis=-1)
    varied = finite & ~(scipy.ndimage.maximum_filter(constant, 3) if constant.any() else constant)
    medians = cells[:, :, cells.shape[2] // 2][varied if varied.mean() > 0.02 else finite]
    dark, bright = percentiles(medians, 0.01, 99.99) if medians.size else (0, 0)
    return float(dark), float(bright)


def _noise(pixels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    if min(pixels.shape[:2]) < NOISE_BLOCK:
        return 0.0, 0.0
    cells = _sampled_blocks(pixels, valid, NOISE_BLOCK, NOISE_BLOCKS).reshape(
        -1, NOISE_BLOCK, NOISE_BLOCK, pixels.shape[-1]
    )
    cells = cells[np.isfinite(cells).all(axis=(1, 2, 3))]
    energies = haar_energies(cells)
    fine, coarse = (energy[energies[0] > 0] for energy in energies)
    if not fine.size:
        return 0.0, 0.0
    # The quietest blocks are the ones with the least signal in them.
    return math.sqrt(*percentiles(fine, 25)), math.sqrt(*percentiles(coarse / fine, 25))


def haar_energies(squares: Any) -> list[Any]:
    """Of each square's detail, at the pixel size and at twice that."""
    energies = []
    for _ in range(2):
        a, b, c, d = (squares[:, y::2, x::2] for y in (0, 1) for x in (0, 1))
        energies.append((((a - d) ** 2 + (b - c) ** 2) / 4).mean(axis=(1, 2, 3)))
        squares = (a + b + c + d) / 2
    return energies


def merge(profiles: Sequence[Profile]) -> Profile:
    """The profile of a stack, from those of a few of its planes."""
    measured = [p for p in profiles if p.noise] or profiles
    return Profile(
        min(p.dark for p in measured),
        max(p.bright for p in measured),
        statistics.median(p.noise for p in measured),
        statistics.median(p.graininess for p in measured),
    )


def profile_of(plane: np.ndarray, has_noise: bool) -> Profile:
    return measure(plane, valid_pixels(plane, has_noise))


@dataclass(frozen=True)
class Conversion:
    """How one image's channel enters the network: (unit value - offset) / span, as the model's channel `index`."""

    index: int
    offset: float
    span: float
    colours: int
    remarks: tuple[str, ...] = ()

    def to_model(self, pixels: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        """Invalid pixels are filled in. Without `valid`, those are the missing values."""
        pixels = pixels[..., : self.colours]
        valid = valid_pixels(pixels, has_noise=False) if valid is None else valid
        if not valid.any():
            return np.zeros(pixels.shape, np.float32)
        return ((to_unit(fill_invalid(pixels, valid)) - self.offset) / self.span).astype(np.float32)

    def stored_span(self, dtype: np.dtype) -> float:
        """How many stored values one model unit is."""
        return self.span * full_scale(dtype)


@dataclass(frozen=True)
class Scaling(ABC):
    """How a model brings images into model units. It is stored with the model as its fields and its `kind`."""

    kind: ClassVar[str]
    colours: int  # 1 or 3.

    @abstractmethod
    def fit(self, channel: Channel, profile: Profile) -> Conversion: ...

    def fit_stack(self, channel: Channel, profiles: Sequence[Profile], has_noise: bool) -> Conversion:
        """Without noise, its contrast alone says which intensity scale an image is on."""
        return self.fit(channel, merge(profiles) if has_noise else replace(merge(profiles), noise=0.0))

    def conversion(self, channel: Channel, planes: Iterable[np.ndarray], has_noise: bool = True) -> Conversion:
        """For one channel of an image, given a few of its planes in their stored type."""
        return self.fit_stack(channel, [profile_of(plane, has_noise) for plane in planes], has_noise)

    def __str__(self) -> str:
        return "RGB" if self.colours == 3 else "grey"

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    @classmethod
    def from_fields(cls, **stored: Any) -> Self:
        return cls(**stored)


class Match(NamedTuple):
    """How an image is best brought onto a channel's scale."""

    mismatch: Any
    power: Any  # Of two, in the gain.
    gain: Any
    offset: Any
    span: Any


@dataclass(frozen=True)
class ChannelScale:
    """Its methods have no branches, so that an exported graph can follow them with `jax.numpy` for `xp`."""

    channel: Channel
    offset: float
    span: float
    contrast: Spread
    noise: Spread
    graininess: Spread
    # The training images' dark and bright in model units, where noise takes them beyond 0 and 1.
    reach: tuple[float, float] = (0.0, 1.0)

    def spanning(self, white: float) -> Self:
        """With the sensor's zero and white as 0 and 1, unless the images lie far below zero."""
        dark, bright = self.offset / white, (self.offset + self.span) / white
        return replace(self, offset=0.0, span=white, reach=(min(0, dark), max(1, bright))) if dark > -1 / 2 else self

    def match(self, profile: Profile, keeps_black: bool, xp: Any = np) -> Match:
        # Bit depths and number types differ by powers of two, near enough. What is left is matched by the noise.
        mismatches = self._mismatch(profile, 2.0**BIT_SHIFTS, xp) + RESCALE_EVIDENCE * (BIT_SHIFTS != 0)
        power = xp.where(mismatches == mismatches.min(), BIT_SHIFTS, BIT_SHIFTS[-1]).min()
        gain = 2.0 ** (1.0 * power)
        gain *= self._noise_matching(profile, gain, xp)
        offset, span = self.offset / gain, self.span / gain
        dark, bright = ((value - offset) / span for value in (profile.dark, profile.bright))
        is_raised = (bright > self.reach[1] + OFFSET_SLACK) & (dark > OFFSET_SLACK) & (not keeps_black)
        # Another camera offset. A clean image's brightness sets the noise added to it, so it is shifted less readily.
        is_shifted = xp.where(
            profile.noise > 0, (dark < self.reach[0] - OFFSET_SLACK) | is_raised, abs(dark - 0.5) >= 1
        )
        return Match(mismatches.min(), power, gain, xp.where(is_shifted, profile.dark, offset), span)

    def _noise_matching(self, profile: Profile, gain: Any, xp: Any) -> Any:
        """The least further gain that brings an image's noise among the training images'."""
        noise, contrast = gain * profile.noise, gain * (profile.bright - profile.dark)
        most = xp.maximum(1, MOST_CONTRAST * self.contrast[2] / (contrast + TINY))
        wanted = xp.clip(noise, self.noise[0], self.noise[2]) / (noise + TINY)
        return xp.where((noise > 0) & (self.noise[0] > 0), xp.minimum(most, wanted), 1)

    def _mismatch(self, profile: Profile, gain: Any, xp: Any) -> Any:
        """How far, in log units, an image multiplied by `gain` lies outside the training images."""
        noise, contrast = gain * profile.noise, gain * (profile.bright - profile.dark)
        # Too little contrast says less than too much: the field may just be empty.
        contrast_weight = xp.where((contrast < self.contrast[0]) & (noise > 0), 0.5, 1)
        return (
            _log_distance(noise, self.noise[0], self.noise[2], xp)
            + contrast_weight * _log_distance(contrast, self.contrast[0], self.contrast[2], xp)
            + 0.1 * _log_distance(noise, self.noise[1], self.noise[1], xp)
            + 0.05 * _log_distance(contrast, self.contrast[1], self.contrast[1], xp)
        )


def _log_distance(value: Any, lowest: float, highest: float, xp: Any = np) -> Any:
    own, low, high = (xp.log(xp.maximum(one, TINY)) for one in (value, lowest, highest))
    return xp.where((value > 0) & (lowest > 0), xp.maximum(0, xp.maximum(low - own, own - high)), 0)


def _spread(values: Sequence[float]) -> Spread:
    lowest, median, highest = np.percentile([value for value in values if value > 0] or [0], [0, 50, 100])
    return float(lowest), float(median), float(highest)


@dataclass(frozen=True)
class LearnedScaling(Scaling):
    """The training images' scale: one for each fluorescence channel, or a single one for grey or RGB."""

    kind = "learned"
    channels: tuple[ChannelScale, ...]
    keeps_black: bool = False  # Whether zero is zero in model units, as it is for a camera's RGB.

    @classmethod
    def learn(cls, colours: int, profiles: Mapping[Channel, Sequence[Profile]], keeps_black: bool = False) -> Self:
        scales, keeps_black = [], keeps_black and colours == 3
        for channel, seen in sorted(profiles.items()):
            offset, span = _offset_and_span(merge(seen), keeps_black)
            spreads: Any = (
                _spread(values)
                for values in zip(*((p.bright - p.dark, p.noise, p.graininess) for p in seen), strict=True)
            )
            scales.append(ChannelScale(channel, offset, span, *spreads))
        return cls(colours, tuple(scales), keeps_black)

    def extended(self, learned: Self) -> Self:
        """With the channels of `learned` that this lacks, scaled so that their noise is what the network knows."""
        known = {scale.channel for scale in self.channels}
        new = [scale for scale in learned.channels if scale.channel not in known]
        scales = [] if new and len(new) == len(learned.channels) else list(self.channels)
        for scale in new:
            like = self.channels[min(len(scales), len(self.channels) - 1)]
            is_measured = scale.noise[1] and like.noise[1]
            scales.append(replace(scale, span=like.span * scale.noise[1] / like.noise[1]) if is_measured else scale)
        return replace(self, channels=tuple(scales))

    @classmethod
    def from_fields(cls, **stored: Any) -> Self:
        scales = []
        for scale in stored["channels"]:
            spreads: Any = (
                tuple(scale[name]) for name in ("contrast", "noise", "graininess", "reach") if name in scale
            )
            scales.append(ChannelScale(Channel(*scale["channel"]), scale["offset"], scale["span"], *spreads))
        return cls(stored["colours"], tuple(scales), stored.get("keeps_black", False))

    def __str__(self) -> str:
        return "RGB" if self.colours == 3 else f"{len(self.channels)} grey channel(s)"

    def as_trained(self, channel: Channel) -> Conversion | None:
        for index, scale in enumerate(self.channels):
            if scale.channel == channel:
                return Conversion(index, scale.offset, scale.span, self.colours)
        return None

    def fit(self, channel: Channel, profile: Profile) -> Conversion:
        """The conversion for an image that may be on another intensity scale, or of a channel not trained on."""
        known = self.as_trained(channel)
        indices = [known.index] if known else range(len(self.channels))
        matches = {index: self.channels[index].match(profile, self.keeps_black) for index in indices}
        index = min(matches, key=lambda index: matches[index].mismatch)
        scale, (_, power, gain, offset, span) = self.channels[index], map(float, matches[index])
        remarks = ["on another intensity scale than the model's, so rescaled for it and back."] if power else []
        tolerance = math.log(UNLIKE_FACTOR)
        if _log_distance(gain * profile.noise, scale.noise[0], scale.noise[2]) > tolerance:
            remarks.append(UNLIKE.format("weaker"))
        elif _log_distance(profile.graininess, scale.graininess[0], scale.graininess[2]) > tolerance:
            remarks.append(UNLIKE.format("coarser" if profile.graininess > scale.graininess[1] else "finer"))
        return Conversion(index, offset, span, self.colours, tuple(remarks))


@dataclass(frozen=True)
class OwnScaling(Scaling):
    """Each image is brought to a range of about 0 to 1, for a network that does not depend on the scale.

    In RGB zero stays zero, because a camera's bias is measured from there.
    """

    kind = "own"

    def fit(self, channel: Channel, profile: Profile) -> Conversion:
        return Conversion(0, *_offset_and_span(profile, keeps_black=self.colours == 3), self.colours)


def _offset_and_span(profile: Profile, keeps_black: bool) -> tuple[float, float]:
    offset = 0.0 if keeps_black and profile.dark > -profile.bright / 2 else profile.dark
    return offset, max(profile.bright - offset, offset - profile.dark, profile.noise) or 1.0


SCALINGS: dict[str, type[Scaling]] = {scaling.kind: scaling for scaling in (LearnedScaling, OwnScaling)}
