"""A training set: its examples, a sample of them held in memory, its intensity scaling, and its batches."""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from denoise_jax import progress
from denoise_jax.errors import UserError
from denoise_jax.feed import sources
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.examples import Example, NothingToLearn, SyntheticNoise, common_colours, fingerprint
from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.images.image import Channel, Plane
from denoise_jax.images.scaling import Conversion, LearnedScaling, Profile, Scaling, measure
from denoise_jax.images.validity import valid_pixels

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 256
PROFILED_PLANES = 400

Pixels = dict[str, np.ndarray]  # "noisy", "clean" or both, in their stored types.


@dataclass(frozen=True)
class LoadedExample:
    """An example in memory, or a window of it."""

    index: int  # Among the data set's examples.
    name: str
    pixels: Pixels
    valid: np.ndarray  # Height x width.
    conversion: Conversion


def check_feeder(config: ConfigDict) -> None:
    if config.data.feeder == "tfdata":
        sources.tensorflow_module("tfdata", "data.feeder=tfdata", ", or pass --config.data.feeder=memory")


class Dataset:
    """With `noise`, each crop of a clean plane gets fresh noise. Without `scaling`, one is learned.

    Masks and empty planes are left out.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        config: ConfigDict,
        noise: SyntheticNoise | None = None,
        scaling: Scaling | None = None,
        keeps_black: bool = False,
    ) -> None:
        self.examples, self._config, self._noise = examples, config, noise
        colours = common_colours(examples)
        if scaling and not isinstance(scaling, LearnedScaling):
            raise UserError("The model in init_from has no intensity scale of its own. Train without init_from.")
        if scaling and scaling.colours != colours:
            own, other = ("RGB", "grey") if colours == 3 else ("grey", "RGB")
            raise UserError(f"{examples[0].lead.name} is {own}, but the model or the other training data is {other}.")
        loaded = _load_sample(examples, config)
        valid = {index: _valid(pixels) for index, pixels in loaded.items()}
        self._empty = {index for index in loaded if not valid[index].any()}
        held = {index: (pixels, valid[index]) for index, pixels in loaded.items() if index not in self._empty}
        if not held:
            raise NothingToLearn(
                f"There is too little to learn from: {examples[0].lead.name} and any other images are masks or empty."
            )
        # Planes of a channel's commonest type set its scale. Others, and those that a given scaling knows, are fitted.
        kinds = Counter((examples[at].lead.channel, examples[at].lead.dtype) for at in held)
        self._own_types = {channel: dtype for (channel, dtype), _ in reversed(kinds.most_common())}
        self.scaling = self._learn_scaling(colours, held, keeps_black)
        if isinstance(scaling, LearnedScaling):
            # A lone channel is fitted to whichever of the model's it resembles.
            self.scaling = scaling.extended(self.scaling) if len(self._own_types) > 1 else scaling
            self._own_types = {
                channel: dtype for channel, dtype in self._own_types.items() if not scaling.as_trained(channel)
            }
        self._fitted: dict[int, Conversion] = {}
        self.sample = [self._loaded(index, *both) for index, both in held.items()]
        self.fingerprint = fingerprint(examples)

    def noisy_pixels(self, index: int, pixels: Pixels) -> np.ndarray:
        """An example's noisy plane, made up if the set has only clean ones."""
        return self._noise.added_to(pixels["clean"], self._config.seed, index) if self._noise else pixels["noisy"]

    def showcase(self, count: int) -> list[LoadedExample]:
        """A few examples from across the set, or one of each channel if that is more."""
        channels = len(self.scaling.channels)
        groups = [[own for own in self.sample if own.conversion.index == index] for index in range(channels)]
        shares = [(group, min(len(group), max(1, count // channels))) for group in groups]
        return [group[(2 * at + 1) * len(group) // (2 * share)] for group, share in shares for at in range(share)]

    def _sets_scale(self, plane: Plane) -> bool:
        return (plane.channel, plane.dtype) in self._own_types.items()

    def _learn_scaling(
        self, colours: int, held: dict[int, tuple[Pixels, np.ndarray]], keeps_black: bool
    ) -> LearnedScaling:
        members: dict[Channel, list[int]] = defaultdict(list)
        for index in held:
            if self._sets_scale(self.examples[index].lead):
                members[self.examples[index].lead.channel].append(index)
        profiles: dict[Channel, list[Profile]] = {
            channel: [
                measure(self.noisy_pixels(index, held[index][0])[..., :colours], held[index][1])
                for index in progress.track(indices[:: -(-len(indices) // PROFILED_PLANES)], "measure", "plane")
            ]
            for channel, indices in members.items()
        }
        return LearnedScaling.learn(colours, profiles, keeps_black)

    def _loaded(self, index: int, pixels: Pixels, valid: np.ndarray) -> LoadedExample:
        return LoadedExample(
            index, self.examples[index].lead.name, pixels, valid, self._conversion(index, pixels, valid)
        )

    def _conversion(self, index: int, pixels: Pixels, valid: np.ndarray) -> Conversion:
        plane = self.examples[index].lead
        if self._sets_scale(plane) and (own := self.scaling.as_trained(plane.channel)):
            return own
        if index not in self._fitted:
            self._fitted[index] = self.scaling.fit(plane.channel, measure(self.noisy_pixels(index, pixels), valid))
        return self._fitted[index]

    def batches(
        self, stream: str, start: int, batch_size: int, size: int, transpose: bool, share: range | None = None
    ) -> Iterator[Batch]:
        """The positions `share`, by default this host's, of each batch from step `start` on."""
        is_streamed = self._config.data.feeder == "tfdata"
        drawn_from = self.examples if is_streamed else [self.examples[loaded.index] for loaded in self.sample]
        areas = np.array([example.lead.height * example.lead.width for example in drawn_from])
        areas[list(self._empty) if is_streamed else []] = 0
        sampler = Sampler(areas, size, self._config.seed, stream, transpose)

        def make_crop(number: int) -> Batch:
            """One row of a batch."""
            drawn, crop, rng = sampler.draw(number)
            loaded = self._decode(drawn) if is_streamed else self.sample[drawn]
            conversion, valid = loaded.conversion, crop.cut(loaded.valid[..., None])[..., 0]
            cut: dict[str, Any] = {
                role: conversion.to_model(crop.cut(own), valid) for role, own in loaded.pixels.items()
            }
            if self._noise:
                cut["noisy"] = cut["clean"] + self._noise.draw(rng, cut["clean"].shape) / np.float32(conversion.span)
            return Batch(cut["noisy"], cut.get("clean"), *np.array([loaded.index, conversion.index], np.int32))

        share = share or host_share(batch_size)
        if is_streamed:
            yield from sources.tensorflow_module("tfdata", "data.feeder=tfdata").batches(
                make_crop, start, batch_size, share
            )
            return
        for step in itertools.count(start):
            crops = [make_crop(step * batch_size + position) for position in share]
            yield jax.tree.map(lambda *rows: np.stack(rows), *crops)

    def _decode(self, index: int) -> LoadedExample:
        pixels = _read(self.examples[index])
        return self._loaded(index, pixels, _valid(pixels))


def _valid(pixels: Pixels) -> np.ndarray:
    valid = np.logical_and.reduce([valid_pixels(own, has_noise=role == "noisy") for role, own in pixels.items()])
    return np.broadcast_to(True, valid.shape) if valid.all() else valid  # The usual case takes no memory.


def _read(example: Example) -> Pixels:
    return {role: plane.read() for role, plane in example.planes.items()}


def _load_sample(examples: Sequence[Example], config: ConfigDict) -> dict[int, Pixels]:
    """Everything, if it fits in `data.memory_mb`; else one random window from each of as many examples as do."""
    depths = [sum(plane.colours * plane.dtype.itemsize for plane in example.planes.values()) for example in examples]
    total = sum(e.lead.height * e.lead.width * depth for e, depth in zip(examples, depths, strict=True))
    budget = config.data.memory_mb * 2**20
    if total <= budget:
        return {index: _read(example) for index, example in enumerate(progress.track(examples, "load", "plane"))}
    if config.data.feeder == "memory":
        log.info("Learning from a %d MB sample of the %d MB of pixels (data.memory_mb).", budget / 2**20, total / 2**20)
    rng = np.random.default_rng(config.seed)
    held: dict[int, Pixels] = {}
    left = budget
    for index in progress.track(rng.permutation(len(examples)).tolist(), "load", "plane"):
        pixels = _read(examples[index])
        shape = next(iter(pixels.values())).shape[:2]
        sides = [min(side, max(SMALLEST_WINDOW, int(side * math.sqrt(budget / total)))) for side in shape]
        y, x = (rng.integers(whole - side + 1) for whole, side in zip(shape, sides, strict=True))
        held[index] = {role: whole[y : y + sides[0], x : x + sides[1]].copy() for role, whole in pixels.items()}
        left -= sum(window.nbytes for window in held[index].values())
        if left <= 0:
            break
    return dict(sorted(held.items()))
