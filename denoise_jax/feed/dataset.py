"""A training set: its examples, a sample of them held in memory, its intensity scaling, and its batches."""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from denoise_jax import progress
from denoise_jax.errors import UserError
from denoise_jax.feed import sources
from denoise_jax.feed.batch import Batch, context_of
from denoise_jax.feed.examples import Example, NothingToLearn, SyntheticNoise, common_colours, fingerprint, sensor_white
from denoise_jax.feed.sampler import Crop, Sampler, host_share
from denoise_jax.feed.visits import Visits, visit_steps
from denoise_jax.images.image import Channel, Plane
from denoise_jax.images.scaling import Conversion, LearnedScaling, Profile, Scaling, measure
from denoise_jax.images.stacks import AXIS_NAMES, Reach, Step, choose_reach, is_stack, longest_axis, moved
from denoise_jax.images.validity import valid_pixels
from denoise_jax.nn.context import Context

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 256
PROFILED_PLANES = 400
LONE_SHARE = 0.1  # Of the crops have their context taken away, so that a model also learns to do without.

Pixels = dict[str, np.ndarray]  # "noisy", "clean" or both, in their stored types.
Origin = tuple[int, int]  # Where a window lies in its plane.


@dataclass(frozen=True)
class LoadedExample:
    """An example in memory, or a window of it."""

    index: int  # Among the data set's examples.
    name: str
    pixels: Pixels
    valid: np.ndarray  # Height x width.
    conversion: Conversion
    origin: Origin = (0, 0)


Beside = list[tuple[LoadedExample | None, Step]]


def check_feeder(config: ConfigDict) -> None:
    if config.data.feeder == "tfdata":
        sources.tensorflow_module("tfdata", "data.feeder=tfdata", ", or pass --config.data.feeder=memory")


class Dataset:
    """With `noise`, each crop of a clean plane gets fresh noise. Without `scaling`, one is learned.

    With `spans_sensor`, that takes zero and the sensor's white for 0 and 1, and not the images' own range.
    Masks and empty planes are left out. `context` is as in a config; unless it is 0, batches of stacks have one.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        config: ConfigDict,
        noise: SyntheticNoise | None = None,
        scaling: Scaling | None = None,
        keeps_black: bool = False,
        spans_sensor: bool = False,
        context: int = 0,
    ) -> None:
        self.examples, self._config, self._noise = examples, config, noise
        colours = common_colours(examples)
        if scaling and not isinstance(scaling, LearnedScaling):
            raise UserError("The model in init_from has no intensity scale of its own. Train without init_from.")
        if scaling and scaling.colours != colours:
            own, other = ("RGB", "grey") if colours == 3 else ("grey", "RGB")
            raise UserError(f"{examples[0].lead.name} is {own}, but the model or the other training data is {other}.")
        images = dict.fromkeys(example.lead.image for example in examples)
        stacks = [image for image in images if is_stack(image)]
        self.reaches = (
            {image: choose_reach(image, context) for image in progress.track(stacks, "compare", "stack")}
            if context and stacks
            else {}
        )
        self.neighbour_count = max((len(reach.steps) for reach in self.reaches.values()), default=0)
        self._numbers = {example.lead.key: index for index, example in enumerate(examples)}
        loaded, origins = _load_sample(
            examples, config, lambda index: [at for at, _ in self._beside(index) if at is not None]
        )
        self._is_all_held = not origins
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
        if spans_sensor:
            white = sensor_white(examples)
            self.scaling = replace(self.scaling, channels=tuple(own.spanning(white) for own in self.scaling.channels))
        if isinstance(scaling, LearnedScaling):
            # A lone channel is fitted to whichever of the model's it resembles.
            self.scaling = scaling.extended(self.scaling) if len(self._own_types) > 1 else scaling
            self._own_types = {
                channel: dtype for channel, dtype in self._own_types.items() if not scaling.as_trained(channel)
            }
        self._fitted: dict[int, Conversion] = {}
        self._held = {index: self._loaded(index, *both, origins.get(index, (0, 0))) for index, both in held.items()}
        self.sample = list(self._held.values())
        self.fingerprint = fingerprint(examples)

    @property
    def longest_reach(self) -> tuple[str, int]:
        """The most planes on each side that any stack uses, and whether along "Z" or "T"."""
        along = (
            (count, axis) for own in self.reaches.values() for axis, count in zip(own.axes, own.planes, strict=True)
        )
        count, axis = max(along, default=(0, "Z"))
        return "Z" if axis == "Z" or not count else "T", count

    def noisy_pixels(self, index: int, pixels: Pixels) -> np.ndarray:
        """An example's noisy plane, made up if the set has only clean ones."""
        return self._noise.added_to(pixels["clean"], self._config.seed, index) if self._noise else pixels["noisy"]

    def _beside(self, index: int) -> list[tuple[int | None, Step]]:
        """The index of, and the step to, each of an example's `neighbour_count` neighbours."""
        plane = self.examples[index].lead
        reach = self.reaches.get(plane.image, Reach())
        numbers = [self._numbers.get(other.key) if other else None for other in reach.neighbours(plane)]
        return [*zip(numbers, reach.steps, strict=True), *[(None, Step())] * (self.neighbour_count - len(numbers))]

    def neighbours(self, loaded: LoadedExample) -> Beside:
        """With the steps to them. Those of a member of `sample` are members too, and any other's are decoded."""
        is_held = self._held.get(loaded.index) is loaded

        def find(index: int) -> LoadedExample | None:
            other = self._held.get(index) if is_held else self._decode(index)
            return other if other and other.origin == loaded.origin else None

        return [(None if index is None else find(index), step) for index, step in self._beside(loaded.index)]

    def run_of_planes(self, most: int) -> tuple[str, list[LoadedExample]]:
        """The name of the first stack's longest axis, and the longest run along it of up to `most` held planes."""
        leads = (self.examples[index].lead for index in self._held)
        if not (first := next((plane for plane in leads if is_stack(plane.image)), None)):
            return "", []
        axis, image = longest_axis(first.image), first.image
        keys = (replace(first, position=moved(first.position, axis, at)).key for at in range(image.shape[axis]))
        planes = (self._held.get(self._numbers.get(key, -1)) for key in keys)
        run = max(
            ([*own] for origin, own in itertools.groupby(planes, lambda own: own and own.origin) if origin), key=len
        )
        start = max(0, len(run) - most) // 2
        return AXIS_NAMES[image.stack_axes[axis]], [own for own in run[start : start + most] if own]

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

    def _loaded(self, index: int, pixels: Pixels, valid: np.ndarray, origin: Origin = (0, 0)) -> LoadedExample:
        conversion = self._conversion(index, pixels, valid)
        return LoadedExample(index, self.examples[index].lead.name, pixels, valid, conversion, origin)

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
        is_streamed = self._config.data.feeder == "tfdata" and not self._is_all_held
        drawn_from = self.examples if is_streamed else [self.examples[loaded.index] for loaded in self.sample]
        areas = np.array([example.lead.height * example.lead.width for example in drawn_from])
        areas[list(self._empty) if is_streamed else []] = 0
        sampler = Sampler(areas, size, self._config.seed, stream, transpose)
        planes = Sampler(areas, size, self._config.seed, f"{stream} visits", transpose)
        visits = Visits(
            planes, visit_steps(areas, batch_size), batch_size, lambda at: self._with_neighbours(self._decode(at))
        )

        def make_crop(number: int) -> Batch:
            """One row of a batch."""
            drawn, crop, rng = sampler.draw(number)
            loaded, beside = visits(number) if is_streamed else self._with_neighbours(self.sample[drawn])
            conversion, valid = loaded.conversion, crop.cut(loaded.valid[..., None])[..., 0]
            cut: dict[str, Any] = {
                role: conversion.to_model(crop.cut(own), valid) for role, own in loaded.pixels.items()
            }
            if self._noise:
                cut["noisy"] = cut["clean"] + self._noise.draw(rng, cut["clean"].shape) / np.float32(conversion.span)
            context = self._context(loaded, beside, crop, cut["noisy"], rng) if beside else None
            index, channel = np.array([loaded.index, conversion.index], np.int32)
            return Batch(cut["noisy"], cut.get("clean"), index, channel, context)

        share = share or host_share(batch_size)
        if self._config.data.feeder == "tfdata":
            with closing(visits):
                yield from sources.tensorflow_module("tfdata", "data.feeder=tfdata").batches(
                    make_crop, start, batch_size, share
                )
            return
        for step in itertools.count(start):
            crops = [make_crop(step * batch_size + position) for position in share]
            yield jax.tree.map(lambda *rows: np.stack(rows), *crops)

    def _with_neighbours(self, loaded: LoadedExample) -> tuple[LoadedExample, Beside]:
        return loaded, self.neighbours(loaded) if self.neighbour_count else []

    def _context(
        self, loaded: LoadedExample, neighbours: Beside, crop: Crop, noisy: np.ndarray, rng: np.random.Generator
    ) -> Context:
        role, is_lone = "clean" if self._noise else "noisy", rng.random() < LONE_SHARE
        beside = [
            (crop.cut(own.pixels[role]), crop.cut(own.valid[..., None])[..., 0], step) if own else None
            for own, step in ([(None, Step())] * self.neighbour_count if is_lone else neighbours)
        ]
        context = context_of(noisy, beside, loaded.conversion)
        if not self._noise:
            return context
        noise = np.stack([self._noise.draw(rng, noisy.shape) for _ in beside]) / np.float32(loaded.conversion.span)
        return context.replace(planes=context.planes + noise)

    def _decode(self, index: int) -> LoadedExample:
        pixels = _read(self.examples[index])
        return self._loaded(index, pixels, _valid(pixels))


def _valid(pixels: Pixels) -> np.ndarray:
    valid = np.logical_and.reduce([valid_pixels(own, has_noise=role == "noisy") for role, own in pixels.items()])
    return np.broadcast_to(True, valid.shape) if valid.all() else valid  # The usual case takes no memory.


def _read(example: Example) -> Pixels:
    return {role: plane.read() for role, plane in example.planes.items()}


def _load_sample(
    examples: Sequence[Example], config: ConfigDict, beside: Callable[[int], list[int]]
) -> tuple[dict[int, Pixels], dict[int, Origin]]:
    """Everything, if it fits in `data.memory_mb`; else one random window from each of as many examples as do.

    The examples `beside` a chosen one are held too, with the same window.
    """
    depths = [sum(plane.colours * plane.dtype.itemsize for plane in example.planes.values()) for example in examples]
    total = sum(e.lead.height * e.lead.width * depth for e, depth in zip(examples, depths, strict=True))
    budget = config.data.memory_mb * 2**20
    if total <= budget:
        return {index: _read(example) for index, example in enumerate(progress.track(examples, "load", "plane"))}, {}
    if config.data.feeder == "memory":
        log.info("Learning from a %d MB sample of the %d MB of pixels (data.memory_mb).", budget / 2**20, total / 2**20)
    rng = np.random.default_rng(config.seed)
    held: dict[int, Pixels] = {}
    origins: dict[int, Origin] = {}
    left = budget
    for chosen in progress.track(rng.permutation(len(examples)).tolist(), "load", "plane"):
        if chosen in held:
            continue
        group = {index: _read(examples[index]) for index in (chosen, *beside(chosen)) if index not in held}
        shape = next(iter(group[chosen].values())).shape[:2]
        sides = [min(side, max(SMALLEST_WINDOW, int(side * math.sqrt(budget / total)))) for side in shape]
        y, x = (int(rng.integers(whole - side + 1)) for whole, side in zip(shape, sides, strict=True))
        for index, pixels in group.items():
            held[index] = {role: whole[y : y + sides[0], x : x + sides[1]].copy() for role, whole in pixels.items()}
            origins[index] = y, x
            left -= sum(window.nbytes for window in held[index].values())
        if left <= 0:
            break
    return dict(sorted(held.items())), origins
