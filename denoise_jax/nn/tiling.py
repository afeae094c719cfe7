"""Cutting a plane into tiles of a few fixed sizes, and joining the results without seams."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

# Tiles start on multiples of this, so that a network that halves its resolution sees the same grid in each.
ALIGNMENT = 16
SIZE_STEP = 128

Tile = tuple[np.ndarray, ...]  # An index into a plane's rows and columns.


@dataclass(frozen=True)
class TilePolicy:
    """Sides up to `size` are done whole. Longer ones are cut into tiles of `size`.

    At an inner edge a tile's outer `halo` pixels are discarded, and the next `blend` fade into the neighbour's.
    """

    size: int
    halo: int
    blend: int = 0

    @property
    def stride(self) -> int:
        return (self.size - 2 * self.halo - self.blend) // ALIGNMENT * ALIGNMENT


@dataclass(frozen=True)
class Span:
    """One tile along one axis: the pixels it reads, and the weight of its result from `start` on."""

    start: int
    source: np.ndarray
    weights: np.ndarray


def spans(length: int, policy: TilePolicy) -> list[Span]:
    """Tiles along one axis, whose weights sum to one at every pixel.

    Sides are rounded up by mirroring, so that planes of many sizes share a few compiled shapes.
    """
    padded = -(-length // SIZE_STEP) * SIZE_STEP
    size = min(padded, policy.size)
    source = np.pad(np.arange(length), (0, padded - length), mode="symmetric")
    starts = [*range(0, padded - size, policy.stride), padded - size]
    # How much of each pixel is left to the tiles from this one on: 0 before its halo, 1 after the blend.
    position = np.arange(length)
    taken_over = [np.clip((position - start - policy.halo + 1) / (policy.blend + 1), 0, 1) for start in starts[1:]]
    shares = [np.ones(length), *taken_over, np.zeros(length)]
    tiles = [
        Span(start, source[start : start + size], (own - later)[start : start + size].astype(np.float32))
        for start, own, later in zip(starts, shares, shares[1:], strict=False)
    ]
    return [tile for tile in tiles if tile.weights.any()]


def map_tiles(
    function: Callable[[Iterable[Tile]], Iterator[np.ndarray]], shape: tuple[int, ...], policy: TilePolicy
) -> Iterator[tuple[slice, np.ndarray]]:
    """`function` gives each tile's result in turn. They are joined in float32, in bands of rows to bound the memory."""
    height, width, colours = shape
    rows, columns = spans(height, policy), spans(width, policy)
    results = function(np.ix_(row.source, column.source) for row in rows for column in columns)
    unfinished = np.zeros((0, width, colours), np.float32)
    for row, stop in zip(rows, [*(row.start for row in rows[1:]), height], strict=True):
        band = np.zeros((len(row.weights), width, colours), np.float32)
        band[: len(unfinished)] = unfinished
        for column in columns:
            weights = np.outer(row.weights, column.weights)[..., None]
            result = next(results)
            band[:, column.start :][:, : weights.shape[1]] += weights * result[: weights.shape[0], : weights.shape[1]]
        yield slice(row.start, stop), band[: stop - row.start]
        unfinished = band[stop - row.start :]
