"""Cutting a plane into tiles of a few fixed sizes, and joining the results without seams."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

# Tiles start on multiples of this, so that a network that halves its resolution sees the same grid in each.
ALIGNMENT = 16
# Sides are rounded up, so that planes of many sizes share a few compiled shapes.
SIZE_STEP, FITTED_STEP = 128, 64
SMALL_SIDES = (32, 64)  # A plane that fits into one of these squares is padded no further.
UNIT = 32  # All of those are multiples of it.


def _ceil(length: Any, step: Any) -> Any:
    return -(-length // step)


@dataclass(frozen=True)
class TilePolicy:
    """Sides up to `size` are done whole. Longer ones are cut into tiles of `size`.

    At an inner edge a tile's outer `halo` pixels are discarded, and the next `blend` fade into the neighbour's.
    With `is_fitted`, small planes are padded less, and tiles are no larger than their number needs.
    """

    size: int
    halo: int
    blend: int = 0
    is_fitted: bool = False

    @property
    def overlap(self) -> int:
        return self.size - (self.size - 2 * self.halo - self.blend) // ALIGNMENT * ALIGNMENT

    def layout(self, length: Any, longest: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """Along one side of a plane: its padded length, the tiles' size and their number.

        It has no branch on those, so that an exported graph can follow it with `jax.numpy` for `xp`.
        """
        padded = SIZE_STEP * _ceil(length, SIZE_STEP)
        if self.is_fitted:
            padded = xp.minimum(padded, xp.where(length <= self.size, self.size, padded))
            for side in SMALL_SIDES:
                padded = xp.minimum(padded, xp.where(longest <= side, side, padded))
        count = xp.maximum(1, _ceil(padded - self.overlap, self.size - self.overlap))
        needed = FITTED_STEP * _ceil(padded + (count - 1) * self.overlap, FITTED_STEP * count)
        return padded, xp.minimum(xp.minimum(padded, needed) if self.is_fitted else padded, self.size), count


@dataclass(frozen=True)
class Span:
    """One tile along one axis: the pixels it reads, and the weight of its result from `start` on."""

    start: int
    source: slice | np.ndarray
    weights: np.ndarray


class Tile(NamedTuple):
    rows: Span
    columns: Span

    def cut(self, plane: np.ndarray) -> np.ndarray:
        return plane[self.rows.source][:, self.columns.source]


@lru_cache(maxsize=64)
def spans(length: int, longest: int, policy: TilePolicy) -> list[Span]:
    """Tiles along one axis, whose weights sum to one at every pixel. Beyond its end the plane is mirrored."""
    padded, size, count = map(int, policy.layout(length, longest))
    mirrored = np.pad(np.arange(length), (0, padded - length), mode="symmetric")
    starts = [min(number * (size - policy.overlap), padded - size) for number in range(count)]
    # How much of each pixel is left to the tiles from this one on: 0 before its halo, 1 after the blend.
    position = np.arange(length)
    taken_over = [np.clip((position - start - policy.halo + 1) / (policy.blend + 1), 0, 1) for start in starts[1:]]
    shares, tiles = [np.ones(length), *taken_over, np.zeros(length)], []
    for start, own, later in zip(starts, shares, shares[1:], strict=False):
        extent = slice(start, start + size)
        source = extent if extent.stop <= length else mirrored[extent]
        tiles.append(Span(start, source, (own - later)[extent].astype(np.float32)))
    return [tile for tile in tiles if tile.weights.any()]


class Tiling:
    """Of a plane of height x width x colours."""

    def __init__(self, shape: tuple[int, ...], policy: TilePolicy) -> None:
        self._shape = shape
        self._rows, self._columns = (spans(side, max(shape[:2]), policy) for side in shape[:2])

    def __iter__(self) -> Iterator[Tile]:
        return (Tile(row, column) for row in self._rows for column in self._columns)

    def join(self, results: Iterator[np.ndarray]) -> Iterator[tuple[slice, np.ndarray]]:
        """Each tile's result in turn. They are joined in float32, in bands of rows to bound the memory."""
        height, width, colours = self._shape
        unfinished = np.zeros((0, width, colours), np.float32)
        for row, stop in zip(self._rows, [*(row.start for row in self._rows[1:]), height], strict=True):
            band = np.zeros((len(row.weights), width, colours), np.float32)
            band[: len(unfinished)] = unfinished
            for column in self._columns:
                weights = row.weights[:, None, None] * column.weights[:, None]
                result = next(results)[: weights.shape[0], : weights.shape[1]]
                band[:, column.start :][:, : weights.shape[1]] += weights * result
            yield slice(row.start, stop), band[: stop - row.start]
            unfinished = band[stop - row.start :]
