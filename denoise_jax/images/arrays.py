"""Images held in NumPy arrays."""

import hashlib
import math
import os
from functools import cached_property
from typing import Any

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.pages import GREY, RGB, ImageFile, Page, PagedImage, PageSource


class Image(np.ndarray):
    """An array that remembers its axes and its file, so that a result can be saved with the file's metadata.

    A model's result keeps them. Slices and arithmetic do not, since they may no longer be true.
    """

    axes: str | None = None
    origin: tuple[ImageFile, int] | None = None  # The file and the series in it.

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


def labelled(pixels: np.ndarray, axes: str | None, origin: tuple[ImageFile, int] | None) -> Image:
    image = pixels.view(Image)
    image.axes, image.origin = axes, origin
    return image


def axes_of(pixels: np.ndarray, axes: str | None = None) -> str:
    """The given axes, else those read from the file, else a guess: a last axis of up to four is colour and alpha."""
    axes = axes or getattr(pixels, "axes", None)
    if axes is None:
        own = "YXS" if pixels.ndim > 2 and pixels.shape[-1] <= 4 else "YX"
        axes = "Q" * (pixels.ndim - len(own)) + own
    axes = axes.upper()
    if len(axes) != pixels.ndim or axes.count("Y") != 1 or axes.count("X") != 1 or not pixels.size:
        raise UserError(
            f"An array of shape {pixels.shape} is not an image with axes {axes}. It needs rows and columns."
        )
    if "S" in axes and pixels.shape[axes.index("S")] > 4:
        raise UserError(f"Axis S is colour and alpha, so it cannot be that long in {pixels.shape}. Call channels C.")
    return axes


class ArrayImage(PagedImage):
    """Y and X are rows and columns, S is RGB and alpha, C is fluorescence channels; other axes stack planes."""

    def __init__(self, pixels: Any, axes: str | None = None, name: str = "the array") -> None:
        if isinstance(pixels, str | os.PathLike):
            raise UserError(f"{pixels} is a path, and an array is needed. Open it with read_image.")
        self.name = name
        self._given = np.asanyarray(pixels)
        if self._given.dtype.kind not in "uif":
            raise UserError(f"Cannot denoise {name}: its type is {self._given.dtype}. Use integers or floats.")
        self.axes = axes_of(self._given, axes)
        self._pixels = self._by_page(np.asarray(self._given))
        *stack, height, width, samples = self._pixels.shape
        self._stack = tuple(stack)
        channel_axis = "".join(axis for axis in self.axes if axis not in "YXS").find("C")
        self.pages = [
            Page(
                height,
                width,
                self._pixels.dtype.newbyteorder("="),
                RGB if samples >= 3 else GREY,
                *((place[channel_axis], stack[channel_axis]) if channel_axis >= 0 else (0, 1)),
            )
            for place in np.ndindex(*stack)
        ]

    def _by_page(self, pixels: np.ndarray) -> np.ndarray:
        """A view with the stacking axes first, then Y, X and S."""
        axes = self.axes
        if "S" not in axes:
            pixels, axes = pixels[..., None], axes + "S"
        return np.moveaxis(pixels, [axes.index(axis) for axis in "YXS"], [-3, -2, -1])

    def read_page(self, index: int) -> np.ndarray:
        return self._pixels[np.unravel_index(index, self._stack)]

    def assemble(self, pages: PageSource) -> np.ndarray:
        """An array like the given one, with each page's pixels taken from `pages`."""
        result = np.empty(self._given.shape, self._given.dtype)
        by_page = self._by_page(result)
        for index in range(math.prod(self._stack)):
            by_page[np.unravel_index(index, self._stack)] = pages(index)
        return labelled(result, self._given.axes, self._given.origin) if isinstance(self._given, Image) else result

    def digest(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for index in range(len(self.pages)):
            digest.update(self.read_page(index).tobytes())
        return digest.hexdigest()
