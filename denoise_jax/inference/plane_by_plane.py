"""Going through an image's planes: choosing its network, scale and context, and holding its neighbours."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.image import Channel, Image, Place, Plane, Position, planes_of
from denoise_jax.images.pixels import is_grey
from denoise_jax.images.scaling import Conversion, measure, profile_of
from denoise_jax.images.stacks import Reach, choose_reach
from denoise_jax.images.validity import valid_pixels
from denoise_jax.inference.neighbours import Decoded, HeldPlanes
from denoise_jax.inference.planes import Job, Neighbours, PlaneInput
from denoise_jax.inference.trials import Trial
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.nn.tiling import UNIT
from denoise_jax.nn.workers import BATCH_PIXELS, Workers

PROFILED_PLANES = 5
MOST_SAMPLES_AHEAD = 2**22  # A larger plane has tiles enough for all workers, and may take much memory.

NO_PICTURE = "a mask, a label image, a thumbnail or an empty plane is left as it is."
NOISY_ALPHA = (
    "the last sample is marked as alpha and is left as it is, but looks like a picture. If it is a channel or a slice, "
    "save the file with its axes named."
)

PlaneFunction = Callable[[Export, Conversion, PlaneInput, Neighbours, np.dtype, Workers], Job]
Watcher = Callable[[Plane, PlaneInput, np.ndarray, Sequence[str]], None]  # Of each plane: input, result and remarks.


class PlaneByPlane:
    """A `PixelSource` that applies a function to each plane, and passes other samples through.

    Each channel of a stack is scaled as a whole, so that its planes stay comparable and an empty one is not blown up.
    """

    def __init__(
        self,
        by_colours: dict[int, StoredModel],
        function: PlaneFunction,
        dtypes: Mapping[Image, np.dtype],
        has_noise: bool,
        context: int = 0,
        watcher: Watcher = lambda *_: None,
    ) -> None:
        self.by_colours, self._function, self._dtypes = by_colours, function, dtypes
        self._has_noise, self._context, self._watcher = has_noise, context, watcher
        self._held = HeldPlanes(self.prepare)
        self._workers = Workers()
        self._waiting, self._asked = deque[Place](), set[Place]()
        self._started: dict[Place, tuple[Decoded, list[Job]]] = {}
        self.reaches: dict[Image, Reach] = {}
        self._choices: dict[tuple[Image, Channel], tuple[Export, Conversion]] = {}
        # What the user should know, and of which images: a folder of alike ones is told of once.
        self.remarks: dict[str, dict[str, None]] = defaultdict(dict)

    def close(self) -> None:
        self._workers.close()

    def expect(self, places: Sequence[Place]) -> None:
        """Those will be asked for, probably in that order. The workers then run a few ahead."""
        self._waiting = deque(places)

    def __call__(self, image: Image, position: Position) -> np.ndarray:
        place = image, position
        decoded, jobs = self._started.pop(place) if place in self._started else self._start(*place)
        if decoded.pixels.size <= MOST_SAMPLES_AHEAD:
            self._run_ahead(place)
        pixels, planes, dtype = decoded.pixels, image.planes_at(position), self._dtypes.get(image, image.dtype)
        results = [self._finish(*own) for own in zip(planes, decoded.inputs, jobs, strict=True)]
        if _is_one_plane(image, pixels):
            return results[0]
        result = pixels.astype(dtype)
        for plane, own in zip(planes, results, strict=True):
            result[..., plane.samples] = own
        if not planes:
            self.remarks[NO_PICTURE][image.name] = None
        elif self._has_noise and planes[-1].samples.stop < pixels.shape[-1] and valid_pixels(pixels[..., -1:]).all():
            self.remarks[NOISY_ALPHA][image.name] = None
        return result

    @property
    def used(self) -> list[StoredModel]:
        exports = {id(export) for export, _ in self._choices.values()}
        return [own for own in self.by_colours.values() if id(own.export) in exports]

    def trial(self, plane: Plane) -> Trial:
        """Of a plane that shows a picture. It is one tile, whose program is as a rule compiled already."""
        decoded, neighbours = self._held.take(plane.image, plane.position, self.reach(plane.image))
        at = plane.image.plane_samples.index(plane.samples)
        export, conversion = self.choice(plane, decoded.inputs[at])
        whole = Trial(plane, decoded.pixels[..., plane.samples], decoded.inputs[at], neighbours[at], export, conversion)
        sides = plane.height, plane.width
        return whole.middle(tuple(int(export.tiles.layout(side, max(sides))[1]) for side in sides))

    def reach(self, image: Image) -> Reach:
        if image not in self.reaches:
            self.reaches[image] = choose_reach(image, self._context)
        return self.reaches[image]

    def choice(self, plane: Plane, own: PlaneInput) -> tuple[Export, Conversion]:
        if (key := (plane.image, plane.channel)) not in self._choices:
            self._choices[key] = self._choose(plane, own)
        return self._choices[key]

    def prepare(self, pixels: np.ndarray) -> PlaneInput:
        valid, network = valid_pixels(pixels, self._has_noise), next(iter(self.by_colours.values())).export.network
        return PlaneInput.for_network(network, pixels, valid) if self._has_noise else PlaneInput(pixels, valid)

    def _run_ahead(self, place: Place) -> None:
        """By a plane for each worker, and by batches of those that are small."""
        self._asked.add(place)
        count = self._workers.count
        while self._waiting and len(self._started) < count + (count + 1) * (BATCH_PIXELS // _area(self._waiting[0])):
            image, position = following = self._waiting.popleft()
            if following not in self._asked:
                if math.prod(image.shape[len(position) :]) > MOST_SAMPLES_AHEAD:
                    return
                with suppress(UserError):  # It is raised again when that file's turn comes.
                    self._started[following] = self._start(image, position)

    def forget(self, images: Sequence[Image]) -> None:
        """No more of these will be asked for."""
        self._started = {place: own for place, own in self._started.items() if place[0] not in images}
        self._waiting = deque(place for place in self._waiting if place[0] not in images)

    def _start(self, image: Image, position: Position) -> tuple[Decoded, list[Job]]:
        decoded, neighbours = self._held.take(image, position, self.reach(image))
        dtype = self._dtypes.get(image, image.dtype)
        jobs: list[Job] = []
        for plane, own, beside in zip(image.planes_at(position), decoded.inputs, neighbours, strict=True):
            if not own.valid.any():
                jobs.append(partial(own.pixels.astype, dtype))
            else:
                jobs.append(self._function(*self.choice(plane, own), own, beside, dtype, self._workers))
        if _is_one_plane(image, decoded.pixels):
            # A plane may take gigabytes, so one with hot pixels is not kept twice.
            return replace(decoded, pixels=decoded.inputs[0].pixels), jobs
        return decoded, jobs

    def _finish(self, plane: Plane, own: PlaneInput, job: Job) -> np.ndarray:
        result = job()
        if own.valid.any():
            remarks = self.choice(plane, own)[1].remarks
        else:
            remarks = (NO_PICTURE,)
            name = plane.name + (f", channel {plane.channel.number + 1}" if plane.channel.total > 1 else "")
            self.remarks[NO_PICTURE][name] = None
        self._watcher(plane, own, result, remarks)
        return result

    def _choose(self, plane: Plane, own: PlaneInput) -> tuple[Export, Conversion]:
        """The network and the conversion for the stack in which `plane` is the first to show a picture."""
        stack = [other for other in planes_of([plane.image]) if other.channel == plane.channel]
        chosen = {round(at) for at in np.linspace(0, len(stack) - 1, PROFILED_PLANES).tolist()}
        others = [stack[at] for at in sorted(chosen) if stack[at] != plane]
        if len(self.by_colours) == 1:
            (stored,) = self.by_colours.values()
        else:
            looks_grey = plane.colours == 1 or (is_grey(own.pixels) and all(is_grey(other.read()) for other in others))
            stored = self.by_colours[1 if looks_grey else 3]
        profiles = [measure(own.pixels, own.valid), *(profile_of(other.read(), self._has_noise) for other in others)]
        conversion = stored.scaling.fit_stack(plane.channel, profiles, self._has_noise)
        for remark in conversion.remarks:
            self.remarks[remark][plane.name] = None
        return stored.export, conversion


def _is_one_plane(image: Image, pixels: np.ndarray) -> bool:
    """Whether its samples are all of one plane, with no alpha or further channel."""
    return list(image.plane_samples) == [slice(0, pixels.shape[-1])]


def _area(place: Place) -> int:
    """Of a plane, and at least that of the smallest tile."""
    image, position = place
    return max(UNIT**2, image.shape[len(position)] * image.shape[len(position) + 1])
