"""Applying a trained denoiser to images of any size, type and layout."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from html import escape
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from denoise_jax import methods, notebook
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.arrays import ArrayImage
from denoise_jax.images.pages import PagedImage, PageSource, Plane
from denoise_jax.model_folder import StoredModel
from denoise_jax.pixels import is_grey, noiseless_mask, to_dtype
from denoise_jax.scaling import Channel, Conversion, measure, merge
from denoise_jax.stage import apply_network
from denoise_jax.tiling import map_tiles

log = logging.getLogger(__name__)

PROFILED_PLANES = 5

PlaneChange = Callable[[np.ndarray, Conversion, np.ndarray], None]


class Remarks:
    """What the user should know about the images, gathered so that a folder of alike ones is told of once."""

    def __init__(self) -> None:
        self._images: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, image: str, remarks: Sequence[str]) -> None:
        for remark in remarks:
            self._images[remark][image] = None

    def tell(self) -> None:
        for remark, images in self._images.items():
            log.warning("%s: %s", first_few(list(images)), remark)


class Model:
    """A denoiser. Call it on an array, or a list of arrays, to get the same shapes and types back."""

    def __init__(self, stored: StoredModel) -> None:
        self.method = stored.method
        self.scaling = stored.scaling
        self.tiles = stored.export.tiles
        self.variables = stored.export.variables
        self.extras = stored.export.extras
        self.network = methods.part(stored.method, "networks").DENOISERS[stored.export.network](
            **stored.export.arguments
        )

    def __repr__(self) -> str:
        size = sum(leaf.size for leaf in jax.tree.leaves(self.variables["params"]))
        kind = "RGB" if self.scaling.colours == 3 else f"{len(self.scaling.channels)} grey channel(s)"
        return f"<Model: {self.method}, {type(self.network).__name__}, {size:,} parameters, {kind}>"

    def _repr_html_(self) -> str:
        layers = [
            {"parameter": name, "shape": values.shape, "root mean square": float(np.sqrt(np.square(values).mean()))}
            for name, values in flatten_dict(self.variables["params"], sep="/").items()
        ]
        return f"<details><summary>{escape(repr(self)[1:-1])}</summary>{notebook.table('Parameters', layers)}</details>"

    def __call__(self, noisy: Any, axes: str | None = None) -> Any:
        """`axes`, such as "CYX", is needed only for an array that did not come from `read_image` and has channels."""
        if isinstance(noisy, list | tuple):
            return [self(one, axes) for one in noisy]
        image = ArrayImage(noisy, axes)
        self.check_kind(image.planes())
        remarks = Remarks()
        result = image.assemble(self.denoised_pages(image, remarks))
        remarks.tell()
        return result

    def add_noise(self, clean: Any, seed: int = 0, axes: str | None = None) -> Any:
        """`clean` with a sample of the learned noise, as a typical training picture would have it."""
        sample, planes = methods.part(self.method, "sampling").sample_noise, itertools.count()

        def add_to_plane(pixels: np.ndarray, conversion: Conversion, result: np.ndarray) -> None:
            key = jax.random.fold_in(jax.random.key(seed), next(planes))
            noise = sample(self.network, self.extras, conversion.to_model(pixels), conversion.index, key)
            result[:] = to_dtype(pixels + np.float64(conversion.stored_span(pixels.dtype)) * noise, result.dtype)

        image = ArrayImage(clean, axes)
        self.check_kind(image.planes())
        return image.assemble(self._pages(image, Remarks(), add_to_plane, has_noise=False))

    def check_kind(self, planes: Sequence[Plane]) -> None:
        """Refuse colour pictures for a grey model and the reverse. Grey saved as RGB counts as grey."""
        wrong = {
            plane.name: None
            for plane in planes
            if plane.colours < self.scaling.colours
            or (plane.colours > self.scaling.colours and not is_grey(plane.read()))
        }
        if wrong:
            own, other = ("RGB", "grey") if self.scaling.colours == 3 else ("grey", "RGB")
            raise UserError(
                f"The model was trained on {own} images, and these are {other}: {first_few(list(wrong))}. "
                f"Use a model trained on {other} images for them."
            )

    def denoised_pages(self, image: PagedImage, remarks: Remarks) -> PageSource:
        """A function from a page's index to its denoised pixels. What the user should know is added to `remarks`."""
        return self._pages(image, remarks, self.denoise_plane, has_noise=True)

    def _pages(self, image: PagedImage, remarks: Remarks, change: PlaneChange, has_noise: bool) -> PageSource:
        # A stack is scaled as a whole, so that its planes stay comparable and an empty one is not blown up.
        stacks: dict[tuple[int, Channel], list[Plane]] = defaultdict(list)
        for index, page in enumerate(image.pages):
            for plane in image.planes_of(index):
                stacks[page.series, plane.channel].append(plane)
        conversions: dict[tuple[int, Channel], Conversion] = {}

        def change_page(index: int) -> np.ndarray:
            page, pixels = image.pages[index], image.read_page(index)
            result = pixels.astype(page.dtype)
            for plane, group in zip(image.planes_of(index), page.groups, strict=True):
                key = page.series, plane.channel
                if key not in conversions:
                    stack = stacks[key]
                    chosen = np.unique(np.linspace(0, len(stack) - 1, PROFILED_PLANES).round().astype(int))
                    samples = (stack[at].read() for at in chosen) if len(stack) > 1 else [pixels[..., group]]
                    profile = merge([measure(one) for one in samples])
                    if not has_noise:  # Then its contrast alone says which intensity scale it is on.
                        profile = replace(profile, noise=0.0)
                    conversions[key] = self.scaling.fit(plane.channel, profile)
                    remarks.add(image.name, conversions[key].remarks)
                change(pixels[..., group], conversions[key], result[..., group])
            return result

        return change_page

    def denoise_plane(self, pixels: np.ndarray, conversion: Conversion, result: np.ndarray) -> None:
        """Denoise height x width x colours into `result`."""
        variables, channel = jax.device_put(self.variables), np.array([conversion.index], np.int32)

        def correction(tile: np.ndarray) -> np.ndarray:
            noisy = conversion.to_model(tile)
            change = np.asarray(apply_network(self.network, variables, noisy[None], channel))[0] - noisy
            # Values so far out of range that they overflow the network stay as they are.
            return np.where(noiseless_mask(noisy)[..., None] | ~np.isfinite(change), 0, change)

        # Adding a correction to the stored values keeps their precision, and leaves NaN and infinity in place.
        span = np.float64(conversion.stored_span(pixels.dtype))
        for rows, change in map_tiles(correction, pixels, self.tiles):
            result[rows] = to_dtype(pixels[rows] + span * change, result.dtype)
