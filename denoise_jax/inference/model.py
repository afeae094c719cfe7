"""A trained denoiser, and how it goes through an image's planes."""

import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from html import escape
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from denoise_jax import progress
from denoise_jax.config import CHOOSE, check_context
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.arrays import array_like, open_array
from denoise_jax.images.image import Channel, Image, PixelSource, Plane, Position, planes_of
from denoise_jax.images.pixels import is_grey
from denoise_jax.images.scaling import Conversion
from denoise_jax.images.stacks import Reach, choose_reach, describe_reaches
from denoise_jax.images.validity import valid_pixels
from denoise_jax.inference.neighbours import HeldPlanes
from denoise_jax.inference.number_types import result_types
from denoise_jax.inference.planes import Neighbours, PlaneInput, add_in_model_units, denoise_plane
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.nn.networks import takes_context
from denoise_jax.registry import METHODS
from denoise_jax.store.checksum import checksum
from denoise_jax.store.display import html_table
from denoise_jax.store.models import named_arrays

log = logging.getLogger(__name__)

PROFILED_PLANES = 5

NO_PICTURE = "a mask, a label image, a thumbnail or an empty plane is left as it is."
NOISY_ALPHA = (
    "the last sample is marked as alpha and is left as it is, but looks like a picture. If it is a channel or a slice, "
    "save the file with its axes named."
)

PlaneFunction = Callable[[Export, Conversion, PlaneInput, Neighbours, np.dtype], np.ndarray]  # As `denoise_plane`.


class Model:
    """A denoiser. Call it on an array, or a list of arrays, to get the same shapes back.

    It may be made of a grey and an RGB model. Its attributes are then the first one's.
    `context` replaces the number of planes on each side that it was trained to use.
    """

    def __init__(self, *stored: StoredModel, context: int | None = None) -> None:
        self._by_colours = {own.scaling.colours: own for own in stored}
        first = stored[0]
        self.method, self.scaling = first.method, first.scaling
        self.network, self.variables, self.extras = first.export.network, first.export.variables, first.export.extras
        is_able = all(takes_context(own.export.network) for own in stored)
        if context is not None:
            check_context(context)
            if context > 0 and not is_able:
                raise UserError("This model was not trained to use the planes beside an image. Leave context out.")
        self.context = is_able * (first.export.settings.get("context", CHOOSE) if context is None else context)

    def __repr__(self) -> str:
        parts = (
            f"{type(own.export.network).__name__}, {own.export.parameter_count:,} parameters, {own.scaling}"
            for own in self._by_colours.values()
        )
        return f"<Model: {self.method}, {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        layers = [
            {"parameter": name, "shape": values.shape, "root mean square": float(np.sqrt(np.square(values).mean()))}
            for name, values in flatten_dict(self.variables["params"], sep="/").items()
        ]
        return f"<details><summary>{escape(repr(self)[1:-1])}</summary>{html_table('Parameters', layers)}</details>"

    @cached_property
    def digest(self) -> str:
        """Equal for models that give the same results."""
        return " ".join(
            checksum(named_arrays(own.export), json.dumps([own.scaling.to_json(), own.export.arguments, self.context]))
            for own in self._by_colours.values()
        )

    def __call__(
        self,
        noisy: Any,
        axes: str | None = None,
        *,
        dtype: str = "auto",
        observer: progress.Observer | None = None,
        cancel: progress.CancelToken | None = None,
    ) -> Any:
        """`axes`, such as "CYX", is needed only for an array that did not come from `read_image` and has channels.

        `dtype` is "same", "float32", or "auto": the same, unless rounding would lose brightness or detail.
        """
        is_list = isinstance(noisy, list | tuple)
        arrays = noisy if is_list else [noisy]
        images = [open_array(one, axes, f"array {at}" if is_list else "the array") for at, one in enumerate(arrays)]
        with progress.watched(observer, cancel):
            dtypes = dict(zip(images, result_types(images, dtype), strict=True))
            with self.denoising(images, dtypes) as denoised:
                pairs = zip(arrays, images, strict=True)
                results = [array_like(array, axes, image, denoised, dtypes[image]) for array, image in pairs]
        return results if is_list else results[0]

    def add_noise(self, clean: Any, seed: int = 0, axes: str | None = None) -> Any:
        """`clean` with a sample of the learned noise, as a typical training image would have it."""
        sample_noise, numbers = METHODS[self.method].sample_noise, itertools.count()
        if sample_noise is None:
            raise UserError(
                f"{self.method} learns no distribution of noise. To sample one, train gan2gan on the noisy images."
            )

        def add_to_plane(
            export: Export, conversion: Conversion, plane: PlaneInput, _: Neighbours, dtype: np.dtype
        ) -> np.ndarray:
            key = jax.random.fold_in(jax.random.key(seed), next(numbers))
            noise = sample_noise(export, conversion.to_model(plane.pixels, plane.valid), conversion.index, key)
            return add_in_model_units(plane.pixels, noise * plane.valid[..., None], conversion, dtype)

        image = open_array(clean, axes)
        self._check_colours(planes_of([image]))
        noisy = _PlaneByPlane(self._by_colours, add_to_plane, {}, has_noise=False)
        return array_like(clean, axes, image, noisy, image.dtype)

    @contextmanager
    def denoising(self, images: Sequence[Image], dtypes: Mapping[Image, np.dtype]) -> Iterator[PixelSource]:
        """Gives the denoised pixels of `images` on demand, as one task. Remarks on them are logged at its end.

        An image that `dtypes` does not list keeps its type.
        """
        planes = planes_of(images)
        self._check_colours(planes)
        hot_pixels: list[int] = []
        with progress.task("denoise", len(planes), "plane") as counter:

            def denoise_and_count(export: Export, conversion: Conversion, plane: PlaneInput, *rest: Any) -> np.ndarray:
                hot_pixels.append(plane.hot_pixels)
                return denoise_plane(export, conversion, plane, *rest)

            source = _PlaneByPlane(self._by_colours, denoise_and_count, dtypes, True, self.context, counter.advance)
            yield source
        for line in describe_reaches(source.reaches) if self.context else ():
            log.info("Context: %s.", line)
        if any(hot_pixels):
            log.info("Removed %d hot pixel(s) from %d plane(s).", sum(hot_pixels), np.count_nonzero(hot_pixels))
        for remark, names in source.remarks.items():
            log.warning("%s: %s", first_few(list(names)), remark)

    def _check_colours(self, planes: Sequence[Plane]) -> None:
        """Refuse RGB images for a grey model and the reverse. Grey saved as RGB counts as grey."""
        wrong = {
            plane.name: None
            for plane in planes
            if plane.colours not in self._by_colours
            and (plane.colours == 1 or not is_grey(plane.read()))
            and valid_pixels(plane.read()).any()
        }
        if wrong:
            own, other = ("RGB", "grey") if self.scaling.colours == 3 else ("grey", "RGB")
            raise UserError(
                f"The model was trained on {own} images, and these are {other}: {first_few(list(wrong))}. "
                f"Use a model trained on {other} images for them."
            )


class _PlaneByPlane:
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
        on_plane: Callable[[], None] = lambda: None,
    ) -> None:
        self._by_colours, self._function, self._dtypes = by_colours, function, dtypes
        self._has_noise, self._context, self._on_plane = has_noise, context, on_plane
        self._held = HeldPlanes(self._prepare)
        self.reaches: dict[Image, Reach] = {}
        self._choices: dict[tuple[Image, Channel], tuple[Export, Conversion]] = {}
        # What the user should know, and of which images: a folder of alike ones is told of once.
        self.remarks: dict[str, dict[str, None]] = defaultdict(dict)

    def __call__(self, image: Image, position: Position) -> np.ndarray:
        if image not in self.reaches:
            self.reaches[image] = choose_reach(image, self._context)
        decoded, neighbours = self._held.take(image, position, self.reaches[image])
        pixels, planes, dtype = decoded.pixels, image.planes_at(position), self._dtypes.get(image, image.dtype)
        results = [self._apply(*own, dtype) for own in zip(planes, decoded.inputs, neighbours, strict=True)]
        if len(planes) == 1 and planes[0].colours == pixels.shape[-1]:  # No copy: a plane may take gigabytes.
            return results[0]
        result = pixels.astype(dtype)
        for plane, own in zip(planes, results, strict=True):
            result[..., plane.samples] = own
        if not planes:
            self.remarks[NO_PICTURE][image.name] = None
        elif self._has_noise and planes[-1].samples.stop < pixels.shape[-1] and valid_pixels(pixels[..., -1:]).all():
            self.remarks[NOISY_ALPHA][image.name] = None
        return result

    def _prepare(self, pixels: np.ndarray) -> PlaneInput:
        valid, network = valid_pixels(pixels, self._has_noise), next(iter(self._by_colours.values())).export.network
        return PlaneInput.for_network(network, pixels, valid) if self._has_noise else PlaneInput(pixels, valid)

    def _apply(self, plane: Plane, own: PlaneInput, neighbours: Neighbours, dtype: np.dtype) -> np.ndarray:
        if own.valid.any():
            if (key := (plane.image, plane.channel)) not in self._choices:
                self._choices[key] = self._choose(plane, own.pixels)
            result = self._function(*self._choices[key], own, neighbours, dtype)
        else:
            name = plane.name + (f", channel {plane.channel.number + 1}" if plane.channel.total > 1 else "")
            self.remarks[NO_PICTURE][name] = None
            result = own.pixels.astype(dtype)
        self._on_plane()
        return result

    def _choose(self, plane: Plane, pixels: np.ndarray) -> tuple[Export, Conversion]:
        """The network and the conversion for the stack in which `plane` is the first to show a picture."""
        stack = [own for own in planes_of([plane.image]) if own.channel == plane.channel]
        chosen = np.union1d(np.linspace(0, len(stack) - 1, PROFILED_PLANES).round(), stack.index(plane)).astype(int)

        def samples() -> Iterator[np.ndarray]:
            return (pixels if stack[at] == plane else stack[at].read() for at in chosen)

        if len(self._by_colours) == 1:
            (stored,) = self._by_colours.values()
        else:
            stored = self._by_colours[1 if plane.colours == 1 or all(map(is_grey, samples())) else 3]
        conversion = stored.scaling.conversion(plane.channel, samples(), self._has_noise)
        for remark in conversion.remarks:
            self.remarks[remark][plane.name] = None
        return stored.export, conversion
