"""A trained denoiser."""

import itertools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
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
from denoise_jax.images.formats import stamps
from denoise_jax.images.image import Image, Place, Plane, places_of, planes_of
from denoise_jax.images.pixels import is_grey
from denoise_jax.images.scaling import Conversion
from denoise_jax.images.stacks import describe_reaches
from denoise_jax.images.validity import valid_pixels
from denoise_jax.inference.number_types import result_types
from denoise_jax.inference.plane_by_plane import PlaneByPlane, Watcher
from denoise_jax.inference.planes import Job, Neighbours, PlaneInput, add_in_model_units, start_plane
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.nn.networks import takes_context
from denoise_jax.registry import METHODS
from denoise_jax.store.checksum import checksum
from denoise_jax.store.display import html_table
from denoise_jax.store.models import named_arrays

log = logging.getLogger(__name__)


class Model:
    """A denoiser. Call it on an array, or a list of arrays, to get the same shapes back.

    It may be made of a grey and an RGB model. Its attributes are then the first one's.
    `context` replaces the number of planes on each side that it was trained to use. A quiet one logs no remarks.
    """

    def __init__(self, *stored: StoredModel, context: int | None = None, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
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

    def note(self, images: Sequence[Image]) -> str:
        """What their results say of how they were made. One that is stored as RGB may be grey all the same."""
        are_grey = all(own.stop - own.start == 1 for image in images for own in image.plane_samples)
        used = [own for colours, own in self._by_colours.items() if colours == 1 or not are_grey]
        return stamps.note([own.checksum for own in used or self._by_colours.values()])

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
            with self.denoising(places_of(images), dtypes) as denoised:
                results = [
                    array_like(array, axes, image, denoised, dtypes[image], self.note([image]))
                    for array, image in zip(arrays, images, strict=True)
                ]
        return results if is_list else results[0]

    def add_noise(self, clean: Any, seed: int = 0, axes: str | None = None) -> Any:
        """`clean` with a sample of the learned noise, as a typical training image would have it."""
        sample_noise, numbers = METHODS[self.method].sample_noise, itertools.count()
        if sample_noise is None:
            raise UserError(
                f"{self.method} learns no distribution of noise. To sample one, train gan2gan on the noisy images."
            )

        def add_to_plane(
            export: Export, conversion: Conversion, plane: PlaneInput, _: Neighbours, dtype: np.dtype, workers: object
        ) -> Job:
            key = jax.random.fold_in(jax.random.key(seed), next(numbers))
            noise = sample_noise(export, conversion.to_model(plane.pixels, plane.valid), conversion.index, key)
            return lambda: add_in_model_units(plane.pixels, noise * plane.valid[..., None], conversion, dtype)

        image = open_array(clean, axes)
        self._check_colours(planes_of([image]))
        noisy = PlaneByPlane(self._by_colours, add_to_plane, {}, has_noise=False)
        return array_like(clean, axes, image, noisy, image.dtype)

    @contextmanager
    def denoising(
        self, places: Sequence[Place], dtypes: Mapping[Image, np.dtype], watcher: Watcher = lambda *_: None
    ) -> Iterator[PlaneByPlane]:
        """Gives the denoised pixels of `places` on demand, as one task. Remarks on them are logged at its end.

        An image that `dtypes` does not list keeps its type.
        """
        planes = [plane for image, position in places for plane in image.planes_at(position)]
        self._check_colours(planes)
        hot_pixels: list[int] = []
        with progress.task("denoise", len(planes), "plane") as counter:

            def count(plane: Plane, noisy: PlaneInput, result: np.ndarray, remarks: Sequence[str]) -> None:
                hot_pixels.append(noisy.hot_pixels)
                watcher(plane, noisy, result, remarks)
                counter.advance()

            with closing(PlaneByPlane(self._by_colours, start_plane, dtypes, True, self.context, count)) as source:
                source.expect(places)
                yield source
        if self._is_quiet:
            return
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
