"""Arrays that lie in chunks, as zarr's and dask's do. They are read and written a slab of whole planes at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from denoise_jax.images.image import Position

MOST_SLAB_BYTES = 2**28  # A thicker slab is cut, and its chunks are then decoded more than once.

Region = tuple[slice, ...]


def chunk_shape(array: Any) -> tuple[int, ...]:
    """What is stored together. An array in memory is one chunk."""
    sizes = getattr(array, "shards", None) or getattr(array, "chunks", None) or array.shape
    return tuple(own[0] if isinstance(own, tuple) else own for own in sizes)  # dask lists every chunk's.


def regions(shape: Sequence[int], size: Sequence[int]) -> Iterator[Region]:
    along = (
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, size, strict=True)
    )
    return itertools.product(*along)


class Slabs:
    """`order` lists the array's stack axes, and then those of rows, columns and any samples."""

    def __init__(self, array: Any, order: Sequence[int], stack_axes: int) -> None:
        self._array, self._order, self._stack = array, order, order[:stack_axes]
        self._size = [own if axis in self._stack else array.shape[axis] for axis, own in enumerate(chunk_shape(array))]
        for axis in self._stack:
            while self._size[axis] > 1 and math.prod(self._size) * array.dtype.itemsize > MOST_SLAB_BYTES:
                self._size[axis] = -(-self._size[axis] // 2)

    def _planes(self, slab: np.ndarray) -> np.ndarray:
        view = slab.transpose(self._order)
        return view if view.ndim == len(self._stack) + 3 else view[..., None]

    def read(self, position: Position) -> np.ndarray:
        steps = [divmod(at, self._size[axis]) for axis, at in zip(self._stack, position, strict=True)]
        return _slab(self, tuple(number for number, _ in steps))[tuple(at for _, at in steps)].copy()

    def load(self, numbers: tuple[int, ...]) -> np.ndarray:
        region = [slice(None)] * len(self._size)
        for axis, number in zip(self._stack, numbers, strict=True):
            region[axis] = slice(number * self._size[axis], (number + 1) * self._size[axis])
        return self._planes(np.asarray(self._array[tuple(region)]))

    def _positions_in(self, region: Region) -> Iterator[Position]:
        return itertools.product(*(range(region[axis].start, region[axis].stop) for axis in self._stack))

    def positions(self) -> list[Position]:
        """In the order in which they are written."""
        return [at for region in regions(self._array.shape, self._size) for at in self._positions_in(region)]

    def write(self, plane: Callable[[Position], np.ndarray]) -> None:
        for region in regions(self._array.shape, self._size):
            slab = np.empty([part.stop - part.start for part in region], self._array.dtype)
            planes = self._planes(slab)
            for inside, position in zip(np.ndindex(planes.shape[:-3]), self._positions_in(region), strict=True):
                planes[inside] = plane(position)
            self._array[region] = slab


# For all arrays together. Two, because a plane's neighbours may lie in the next slab.
_slab = lru_cache(maxsize=2)(Slabs.load)
