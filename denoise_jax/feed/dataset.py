"""A training set: its examples, a sample of them held in memory, its intensity scaling, and its batches."""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict

from denoise_jax.errors import UserError
from denoise_jax.feed import sources
from denoise_jax.feed.examples import Example, SyntheticNoise, common_colours, fingerprint, sensor_white
from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.images.pages import Plane
from denoise_jax.scaling import Channel, Conversion, Profile, Scaling, measure
from denoise_jax.stage import Batch

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 256
PROFILED_PLANES = 400

Pixels = dict[str, np.ndarray]  # "noisy", "clean" or both, in their stored types.


@dataclass(frozen=True)
class Picture:
    """An example in memory, or a window of it."""

    example: int
    name: str
    pixels: Pixels
    conversion: Conversion


def check_feeder(config: ConfigDict) -> None:
    if config.data.feeder == "tfdata":
        sources.tensorflow_module("tfdata", "data.feeder=tfdata", ", or pass --config.data.feeder=memory")


class Dataset:
    """With `noise`, each crop of a clean picture gets fresh noise. Without `scaling`, one is learned."""

    def __init__(
        self,
        examples: Sequence[Example],
        config: ConfigDict,
        noise: SyntheticNoise | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.examples, self._config, self._noise = examples, config, noise
        colours = common_colours(examples)
        if scaling and scaling.colours != colours:
            own, other = ("RGB", "grey") if colours == 3 else ("grey", "RGB")
            raise UserError(f"{examples[0].lead.name} is {own}, but the model or the other training data is {other}.")
        held = _load_sample(examples, config)
        # Pictures of a channel's commonest type set its scale. Others, and all under a given scaling, are fitted.
        kinds = Counter(() if scaling else ((examples[at].lead.channel, examples[at].lead.dtype) for at in held))
        self._own_types = {channel: dtype for (channel, dtype), _ in reversed(kinds.most_common())}
        self.scaling = scaling or self._learn_scaling(colours, held)
        self._fitted: dict[int, Conversion] = {}
        self.sample = [
            Picture(index, examples[index].lead.name, pixels, self._conversion(index, pixels))
            for index, pixels in held.items()
        ]
        self.fingerprint = fingerprint(examples)

    def noisy_pixels(self, index: int, pixels: Pixels) -> np.ndarray:
        """An example's noisy picture, made up if the set has only clean ones."""
        return self._noise.added_to(pixels["clean"], self._config.seed, index) if self._noise else pixels["noisy"]

    def showcase(self, count: int) -> list[Picture]:
        """A few pictures from across the set, or one of each channel if that is more."""
        channels = len(self.scaling.channels)
        groups = [[p for p in self.sample if p.conversion.index == index] for index in range(channels)]
        shares = [(group, min(len(group), max(1, count // channels))) for group in groups]
        return [group[(2 * at + 1) * len(group) // (2 * share)] for group, share in shares for at in range(share)]

    def white(self, picture: Picture) -> float:
        """The top of the sensor's range in model units, judged from all pictures of this one's number type."""
        dtype = self.examples[picture.example].lead.dtype
        return sensor_white([own for own in self.examples if own.lead.dtype == dtype]) / picture.conversion.span

    def _sets_scale(self, plane: Plane) -> bool:
        return (plane.channel, plane.dtype) in self._own_types.items()

    def _learn_scaling(self, colours: int, held: dict[int, Pixels]) -> Scaling:
        members: dict[Channel, list[int]] = defaultdict(list)
        for index in held:
            if self._sets_scale(self.examples[index].lead):
                members[self.examples[index].lead.channel].append(index)
        profiles: dict[Channel, list[Profile]] = {
            channel: [
                measure(self.noisy_pixels(index, held[index])[..., :colours])
                for index in indices[:: -(-len(indices) // PROFILED_PLANES)]
            ]
            for channel, indices in members.items()
        }
        return Scaling.learn(colours, profiles)

    def _conversion(self, index: int, pixels: Pixels) -> Conversion:
        plane = self.examples[index].lead
        if self._sets_scale(plane) and (own := self.scaling.as_trained(plane.channel)):
            return own
        if index not in self._fitted:
            self._fitted[index] = self.scaling.fit(plane.channel, measure(self.noisy_pixels(index, pixels)))
        return self._fitted[index]

    def batches(
        self, stream: str, start: int, batch_size: int, size: int, transpose: bool, share: range | None = None
    ) -> Iterator[Batch]:
        """The positions `share`, by default this host's, of each batch from step `start` on, in model units.

        A batch has "noisy", "clean" if known, and each crop's "example" and the model's "channel".
        """
        is_streamed = self._config.data.feeder == "tfdata"
        if is_streamed:
            areas = [example.lead.height * example.lead.width for example in self.examples]
        else:
            areas = [self.examples[p.example].lead.height * self.examples[p.example].lead.width for p in self.sample]
        sampler = Sampler(np.array(areas), size, self._config.seed, stream, transpose)

        def make_crop(number: int) -> Batch:
            crop, rng = sampler.draw(number)
            picture = self._decode(crop.example) if is_streamed else self.sample[crop.example]
            conversion = picture.conversion
            cut = {role: conversion.to_model(crop.cut(pixels)) for role, pixels in picture.pixels.items()}
            if self._noise:
                cut["noisy"] = cut["clean"] + self._noise.draw(rng, cut["clean"].shape) / np.float32(conversion.span)
            return {**cut, "example": np.int32(picture.example), "channel": np.int32(conversion.index)}

        share = share or host_share(batch_size)
        if is_streamed:
            yield from sources.tensorflow_module("tfdata", "data.feeder=tfdata").batches(
                make_crop, start, batch_size, share
            )
            return
        for step in itertools.count(start):
            crops = [make_crop(step * batch_size + position) for position in share]
            yield {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}

    def _decode(self, index: int) -> Picture:
        pixels = _read(self.examples[index])
        return Picture(index, self.examples[index].lead.name, pixels, self._conversion(index, pixels))


def _read(example: Example) -> Pixels:
    return {role: plane.read() for role, plane in example.planes.items()}


def _load_sample(examples: Sequence[Example], config: ConfigDict) -> dict[int, Pixels]:
    """Everything, if it fits in `data.memory_mb`; else one random window from each of as many examples as do."""
    depths = [sum(plane.colours * plane.dtype.itemsize for plane in example.planes.values()) for example in examples]
    total = sum(e.lead.height * e.lead.width * depth for e, depth in zip(examples, depths, strict=True))
    budget = config.data.memory_mb * 2**20
    if total <= budget:
        return {index: _read(example) for index, example in enumerate(examples)}
    if config.data.feeder == "memory":
        log.info("Learning from a %d MB sample of the %d MB of pixels (data.memory_mb).", budget / 2**20, total / 2**20)
    rng = np.random.default_rng(config.seed)
    held: dict[int, Pixels] = {}
    left = budget
    for index in rng.permutation(len(examples)).tolist():
        pixels = _read(examples[index])
        shape = next(iter(pixels.values())).shape[:2]
        sides = [min(side, max(SMALLEST_WINDOW, int(side * math.sqrt(budget / total)))) for side in shape]
        y, x = (rng.integers(whole - side + 1) for whole, side in zip(shape, sides, strict=True))
        held[index] = {role: whole[y : y + sides[0], x : x + sides[1]].copy() for role, whole in pixels.items()}
        left -= sum(window.nbytes for window in held[index].values())
        if left <= 0:
            break
    return dict(sorted(held.items()))
