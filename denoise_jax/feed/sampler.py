"""Which crop is a stream's n-th. Both feeders ask this, and it depends on nothing but the seed and n."""

import zlib
from dataclasses import dataclass

import jax
import numpy as np


def host_share(batch_size: int) -> range:
    """The positions in a batch that this process makes."""
    per_host = batch_size // jax.process_count()
    return range(jax.process_index() * per_host, (jax.process_index() + 1) * per_host)


@dataclass(frozen=True)
class Crop:
    """Where a square is cut from a plane, and how it is turned."""

    size: int
    position: tuple[float, float]  # As fractions, since a record's size is not known until it is decoded.
    flips: tuple[bool, bool]
    transposed: bool

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """A plane smaller than the crop is extended by mirroring."""
        for axis in (0, 1):
            start = int(self.position[axis] * (max(0, pixels.shape[axis] - self.size) + 1))
            pixels = pixels[(slice(None),) * axis + (slice(start, start + self.size),)]
        if pixels.shape[:2] != (self.size, self.size):
            pixels = np.pad(pixels, [(0, self.size - side) for side in pixels.shape[:2]] + [(0, 0)], mode="symmetric")
        pixels = pixels[:: -1 if self.flips[0] else 1, :: -1 if self.flips[1] else 1]
        return pixels.swapaxes(0, 1) if self.transposed else pixels


class Sampler:
    """Draws planes in proportion to their areas. Without `transpose`, rows stay rows, as a sensor's noise needs."""

    def __init__(self, areas: np.ndarray, size: int, seed: int, stream: str, transpose: bool) -> None:
        self._cumulative = np.cumsum(areas, dtype=np.float64) / np.sum(areas, dtype=np.float64)
        self._size, self._transpose = size, transpose
        self._seed = (seed, zlib.crc32(stream.encode()))

    def draw(self, number: int) -> tuple[int, Crop, np.random.Generator]:
        """An index into `areas`, the crop, and a generator for whatever else about it is random."""
        rng = np.random.default_rng((*self._seed, number))
        pick, y, x, *coins = rng.random(6).tolist()
        index = min(int(np.searchsorted(self._cumulative, pick, side="right")), len(self._cumulative) - 1)
        flips = (coins[0] < 0.5, coins[1] < 0.5)
        return index, Crop(self._size, (y, x), flips, self._transpose and coins[2] < 0.5), rng
