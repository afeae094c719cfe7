"""The examples a config names: noisy planes, clean ones or pairs, listed and checked but not yet decoded."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from ml_collections import ConfigDict

from denoise_jax.errors import UserError, first_few
from denoise_jax.feed import sources
from denoise_jax.feed.pair_scales import reference_gain
from denoise_jax.images.image import Image, Plane, Position
from denoise_jax.images.pixels import full_scale, is_grey, to_unit
from denoise_jax.images.validity import valid_pixels
from denoise_jax.synthetic_noise import KINDS

SMALLEST_SIDE = 16
SENSOR_MAXIMA = (255, 1023, 4095, 16383, 65535)


class NothingToLearn(UserError):
    """No image is large enough, or shows a picture."""


@dataclass(frozen=True, slots=True)
class Example:
    """A noisy plane, a clean one, or a pair."""

    noisy: Plane | None = None
    clean: Plane | None = None

    @property
    def planes(self) -> dict[str, Plane]:
        return {role: plane for role, plane in (("noisy", self.noisy), ("clean", self.clean)) if plane}

    @property
    def lead(self) -> Plane:
        """The plane that sets the example's size, channel and scale."""
        return next(iter(self.planes.values()))


def sensor_white(examples: Sequence[Example]) -> float:
    """The top of the sensor's range on the unit scale, which for 12-bit data in a 16-bit file is not the file's."""
    whites = []
    for example in examples[:: -(-len(examples) // 16)]:
        pixels = example.lead.read()
        peak = float(np.max(pixels, where=valid_pixels(pixels, has_noise=False)[..., None], initial=0))
        # Unclipped noise and hot pixels reach far beyond 1.
        is_unit = pixels.dtype.kind == "f" and np.mean(pixels > 2) < 1e-3
        white = 1 if is_unit else next((m for m in SENSOR_MAXIMA if m >= peak), peak)
        whites.append(white / full_scale(pixels.dtype))
    return max(whites)


@dataclass(frozen=True)
class SyntheticNoise:
    kind: str
    level: float
    max_level: float
    white: float  # The unit value that a level of 255 stands for.

    @classmethod
    def for_examples(cls, noise: ConfigDict, examples: Sequence[Example]) -> "SyntheticNoise":
        return cls(noise.kind, noise.level, max(noise.level, noise.max_level), sensor_white(examples))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Noise on the unit scale."""
        return KINDS[self.kind](rng, shape, rng.uniform(self.level, self.max_level)) * np.float32(self.white / 255)

    def added_to(self, clean: np.ndarray, *seed: int) -> np.ndarray:
        """The same seed gives the same noise. The result is not clipped."""
        colours = 1 if is_grey(clean) else clean.shape[-1]
        return (to_unit(clean) + self.draw(np.random.default_rng(seed), (*clean.shape[:2], colours))).astype(np.float32)


def noisy_examples(noisy: sources.Source | None) -> list[Example]:
    if noisy is None:
        raise UserError("There is nothing to learn from. Give the noisy images with --config.data.noisy=FOLDER.")
    planes = sources.planes(noisy)
    if len({plane.colours for plane in planes}) > 1:  # Grey masks may lie beside RGB images, and the reverse.
        planes = [plane for plane in planes if valid_pixels(plane.read()).any()]
    return usable([Example(noisy=plane) for plane in planes])


def clean_examples(source: str) -> list[Example]:
    return usable([Example(clean=plane) for plane in sources.planes(sources.open_source(source, "clean"))])


def paired_examples(noisy: sources.Source, clean: str) -> list[Example]:
    pairs = sources.match(noisy, sources.open_source(clean, "clean"))
    if same := [images[0].name for images, partners in pairs if images[0].digest() == partners[0].digest()]:
        raise UserError(f"{first_few(same)} would be its own reference. data.noisy and data.clean must differ.")
    pairs = [(images, _scaled(partners, reference_gain(images, partners))) for images, partners in pairs]
    return usable([Example(*both) for both in sources.plane_pairs(pairs)])


def _scaled(images: Sequence[Image], gain: float) -> Sequence[Image]:
    def scaled(image: Image) -> Image:
        dtype = np.dtype("float32")
        return replace(image, dtype=dtype, read=lambda position: (gain * to_unit(image.read(position))).astype(dtype))

    return images if gain == 1 else [scaled(image) for image in images]


def with_fixed_noise(examples: Sequence[Example], noise: SyntheticNoise, seed: int) -> list[Example]:
    """Replace each clean plane by one noisy copy, the same at every reading. A second copy would not be blind."""

    numbers = {example.lead.key: index for index, example in enumerate(examples)}

    @cache
    def noisy_copy(clean: Image) -> Image:
        def read(position: Position) -> np.ndarray:
            pixels = clean.read(position)
            noisy = to_unit(pixels).astype(np.float32)
            for plane in clean.planes_at(position):
                noisy[..., plane.samples] = noise.added_to(pixels[..., plane.samples], seed, numbers[plane.key])
            return noisy

        return replace(clean, dtype=np.dtype("float32"), read=read)

    return [Example(noisy=replace(example.lead, image=noisy_copy(example.lead.image))) for example in examples]


def synthetic_pairs(clean: sources.Source, settings: ConfigDict, seed: int) -> list[sources.Pair]:
    """Each clean image with one noisy copy. `settings` are as a config's `data.noise`."""
    listed = [Example(clean=plane) for plane in sources.planes(clean)]
    if not listed:
        return []
    noisy = with_fixed_noise(listed, SyntheticNoise.for_examples(settings, listed), seed)
    copies = {own.lead.image: other.lead.image for own, other in zip(listed, noisy, strict=True)}
    return [([copy], [image]) for image, copy in copies.items()]


def usable(examples: Sequence[Example]) -> list[Example]:
    kept = [example for example in examples if min(example.lead.height, example.lead.width) >= SMALLEST_SIDE]
    if not kept:
        raise NothingToLearn(
            f"There is too little to learn from: no grey or RGB image is even {SMALLEST_SIDE} pixels on each side."
        )
    return kept


def common_colours(examples: Sequence[Example]) -> int:
    """1 or 3, refusing a mixture. Grey images saved as RGB count as grey."""
    planes = [example.lead for example in examples]
    coloured = next((plane for plane in planes if plane.colours == 3 and not is_grey(plane.read())), None)
    grey = list({plane.name: None for plane in planes if plane.colours == 1})
    if coloured and grey:
        raise UserError(
            f"Grey images ({first_few(grey)}) and RGB images (such as {coloured.name}) cannot share a model. "
            "Put each kind in a folder of its own, or use --model=pretrained."
        )
    return 3 if coloured else 1


def fingerprint(examples: Sequence[Example]) -> str:
    """Depends on the pixels and their order, not on where they lie."""
    digest = hashlib.sha256()
    for example in examples:
        for role, plane in example.planes.items():
            digest.update(f"{role} {plane.image.digest()}".encode())
    return digest.hexdigest()
