"""Images held in arrays: NumPy's, or those of zarr, dask and xarray, which are read as they are needed."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.chunks import Slabs
from denoise_jax.images.image import Calibration, Image, PixelSource, colour_samples, plane_axes

DIMENSION_NAMES = {
    name: axis
    for axis, names in {
        "X": "x col cols column columns width",
        "Y": "y row rows height",
        "Z": "z depth slice plane",
        "T": "t time frame",
        "C": "c ch channel channels band wavelength",
        "S": "s rgb rgba samples color colour",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Labels:
    axes: str | None = None
    calibration: Calibration = field(default_factory=Calibration)
    origin: tuple[Path, int] | None = None  # The file, and which of its images this is.
    note: str = ""  # Of a result: what made it.


class ImageArray(np.ndarray):
    """An array that remembers its axes, its calibration and its file, so that a result can be saved like that file.

    Copies, casts, arithmetic and a model's result keep them. Whatever changes the shape or reorders the axes does not.
    """

    _labels = Labels()
    _layout: tuple[tuple[int, ...], ...] = ()  # For which they hold. NumPy transposes an array after it has made it.

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, ImageArray) and source.shape == self.shape:
            self._labels, self._layout = source.labels, _layout(source if np.may_share_memory(self, source) else self)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else labelled(plain, self.labels) if plain.shape == self.shape else plain

    @property
    def labels(self) -> Labels:
        return self._labels if self._layout == _layout(self) else Labels()

    axes = property(lambda self: self.labels.axes)
    calibration = property(lambda self: self.labels.calibration)
    origin = property(lambda self: self.labels.origin)


def _layout(array: np.ndarray) -> tuple[tuple[int, ...], ...]:
    return array.shape, tuple(map(abs, array.strides))


def labelled(pixels: np.ndarray, labels: Labels) -> ImageArray:
    array = pixels.view(ImageArray)
    array._labels, array._layout = labels, _layout(array)
    return array


def axes_named(names: Sequence[object]) -> str | None:
    """From the names of an array's dimensions. None unless they tell its rows and columns."""
    axes = "".join(DIMENSION_NAMES.get(str(name).lower(), "Q") for name in names)
    return axes if axes.count("Y") == axes.count("X") == 1 else None


def own_axes(array: Any) -> str | None:
    """Those that an array carries: from its file, as an xarray's dimensions or as a zarr's."""
    if isinstance(array, ImageArray):
        return array.axes
    names = array.dims if _is_xarray(array) else getattr(getattr(array, "metadata", None), "dimension_names", None)
    return axes_named(names or ())


def _is_xarray(array: Any) -> bool:
    return hasattr(array, "dims") and hasattr(array, "coords")


def _as_array(array: Any) -> Any:
    """One in chunks stays where it is."""
    return array if hasattr(array, "chunks") else np.asanyarray(array)


def axes_of(pixels: Any, axes: str | None = None) -> str:
    """The given axes, else the array's own, else a guess: a last axis of up to four is colour and alpha."""
    axes = axes or own_axes(pixels)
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


def slabs_of(array: Any, axes: str | None) -> Slabs:
    axes = axes_of(array, axes)
    plane = [axes.index(axis) for axis in "YXS" if axis in axes]
    stack = [at for at in range(len(axes)) if at not in plane]
    return Slabs(array, stack + plane, len(stack))


def _stack_first(pixels: np.ndarray, axes: str) -> np.ndarray:
    """A view with the stack axes first, then Y, X and S."""
    if "S" not in axes:
        pixels, axes = pixels[..., None], axes + "S"
    return np.moveaxis(np.asarray(pixels), [axes.index(axis) for axis in "YXS"], [-3, -2, -1])


def open_array(array: Any, axes: str | None = None, name: str = "the array") -> Image:
    if isinstance(array, str | os.PathLike):
        raise UserError(f"{array} is a path, and an array is needed. Open it with read_image.")
    array = _as_array(array)
    if array.dtype.kind not in "uif":
        raise UserError(f"Cannot denoise {name}: its type is {array.dtype}. Use integers or floats.")
    axes = axes_of(array, axes)
    *stack_shape, height, width, samples = _stack_first(np.broadcast_to(0, array.shape), axes).shape
    read = _stack_first(array, axes).__getitem__ if isinstance(array, np.ndarray) else slabs_of(array, axes).read
    stack_axes = "".join(axis for at, axis in enumerate(axes) if at not in map(axes.find, "YXS"))
    last_axes, last_shape = plane_axes(height, width, samples)

    @cache
    def digest() -> str:
        hashed = hashlib.sha256(stack_axes.strip("Q").encode())  # Other axes make other planes of the same bytes.
        for position in np.ndindex(*stack_shape):
            hashed.update(read(position).tobytes())
        return hashed.hexdigest()

    return Image(
        name,
        stack_axes + last_axes,
        (*stack_shape, *last_shape),
        array.dtype.newbyteorder("="),
        colour_samples(samples),
        read,
        digest,
        array.calibration if isinstance(array, ImageArray) else Calibration(),
    )


def array_like(array: Any, axes: str | None, image: Image, pixels: PixelSource, dtype: np.dtype, note: str = "") -> Any:
    """An array in memory with the layout and labels of the one that was opened as `image`, and new pixels."""
    array = _as_array(array)
    result = np.empty(array.shape, dtype.newbyteorder(array.dtype.byteorder))
    view = _stack_first(result, axes_of(array, axes))
    for position in image.positions():
        view[position] = pixels(image, position)
    if _is_xarray(array):
        return array.copy(data=result).assign_attrs({"processing": note} if note else {})
    return labelled(result, replace(array.labels, note=note)) if isinstance(array, ImageArray) else result
