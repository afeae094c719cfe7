"""A trained denoiser, and how it goes through an image's planes."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from denoise_jax import progress
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.arrays import array_like, open_array
from denoise_jax.images.image import Channel, Image, PixelSource, Plane, Position, planes_of
from denoise_jax.images.pixels import is_grey
from denoise_jax.images.scaling import Conversion
from denoise_jax.inference.planes import add_in_model_units, denoise_plane
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.registry import METHODS
from denoise_jax.store.display import html_table

log = logging.getLogger(__name__)

PROFILED_PLANES = 5

PlaneFunction = Callable[[Export, Conversion, np.ndarray], np.ndarray]


class Model:
    """A denoiser. Call it on an array, or a list of arrays, to get the same shapes and types back.

    It may be made of a grey and an RGB model. Its attributes are then the first one's.
    """

    def __init__(self, *stored: StoredModel) -> None:
        self._by_colours = {own.scaling.colours: own for own in stored}
        first = stored[0]
        self.method, self.scaling = first.method, first.scaling
        self.network, self.variables, self.extras = first.export.network, first.export.variables, first.export.extras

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

    def __call__(
        self,
        noisy: Any,
        axes: str | None = None,
        *,
        observer: progress.Observer | None = None,
        cancel: progress.CancelToken | None = None,
    ) -> Any:
        """`axes`, such as "CYX", is needed only for an array that did not come from `read_image` and has channels."""
        is_list = isinstance(noisy, list | tuple)
        arrays = noisy if is_list else [noisy]
        images = [open_array(one, axes, f"array {at}" if is_list else "the array") for at, one in enumerate(arrays)]
        with progress.watched(observer, cancel), self.denoising(images) as denoised:
            results = [array_like(array, axes, image, denoised) for array, image in zip(arrays, images, strict=True)]
        return results if is_list else results[0]

    def add_noise(self, clean: Any, seed: int = 0, axes: str | None = None) -> Any:
        """`clean` with a sample of the learned noise, as a typical training image would have it."""
        sample_noise, numbers = METHODS[self.method].sample_noise, itertools.count()
        if sample_noise is None:
            raise UserError(
                f"{self.method} learns no distribution of noise. To sample one, train gan2gan on the noisy images."
            )

        def add_to_plane(export: Export, conversion: Conversion, pixels: np.ndarray) -> np.ndarray:
            key = jax.random.fold_in(jax.random.key(seed), next(numbers))
            noise = sample_noise(export, conversion.to_model(pixels), conversion.index, key)
            return add_in_model_units(pixels, noise, conversion)

        image = open_array(clean, axes)
        self._check_colours(planes_of([image]))
        return array_like(clean, axes, image, _PlaneByPlane(self._by_colours, add_to_plane, has_noise=False))

    @contextmanager
    def denoising(self, images: Sequence[Image]) -> Iterator[PixelSource]:
        """Gives the denoised pixels of `images` on demand, as one task. Remarks on them are logged at its end."""
        planes = planes_of(images)
        self._check_colours(planes)
        with progress.task("denoise", len(planes), "plane") as counter:

            def denoise_and_count(export: Export, conversion: Conversion, pixels: np.ndarray) -> np.ndarray:
                result = denoise_plane(export, conversion, pixels)
                counter.advance()
                return result

            source = _PlaneByPlane(self._by_colours, denoise_and_count, has_noise=True)
            yield source
        for remark, names in source.remarks.items():
            log.warning("%s: %s", first_few(list(names)), remark)

    def _check_colours(self, planes: Sequence[Plane]) -> None:
        """Refuse RGB images for a grey model and the reverse. Grey saved as RGB counts as grey."""
        wrong = {
            plane.name: None
            for plane in planes
            if plane.colours not in self._by_colours and (plane.colours == 1 or not is_grey(plane.read()))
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

    def __init__(self, by_colours: dict[int, StoredModel], function: PlaneFunction, has_noise: bool) -> None:
        self._by_colours, self._function, self._has_noise = by_colours, function, has_noise
        self._choices: dict[tuple[Image, Channel], tuple[Export, Conversion]] = {}
        # What the user should know, and of which images: a folder of alike ones is told of once.
        self.remarks: dict[str, dict[str, None]] = defaultdict(dict)

    def __call__(self, image: Image, position: Position) -> np.ndarray:
        pixels, planes = image.read(position), image.planes_at(position)
        if len(planes) == 1 and planes[0].colours == pixels.shape[-1]:  # No copy: a plane may take gigabytes.
            return self._apply(planes[0], pixels)
        result = pixels.astype(image.dtype)
        for plane in planes:
            result[..., plane.samples] = self._apply(plane, pixels[..., plane.samples])
        return result

    def _apply(self, plane: Plane, pixels: np.ndarray) -> np.ndarray:
        if (key := (plane.image, plane.channel)) not in self._choices:
            self._choices[key] = self._choose(plane, pixels)
        return self._function(*self._choices[key], pixels)

    def _choose(self, plane: Plane, pixels: np.ndarray) -> tuple[Export, Conversion]:
        """The network and the conversion for the stack that `plane` is the first of."""
        stack = [own for own in planes_of([plane.image]) if own.channel == plane.channel]
        chosen = np.unique(np.linspace(0, len(stack) - 1, PROFILED_PLANES).round().astype(int))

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
