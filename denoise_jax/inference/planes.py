"""From a plane's pixels to its result. All that a result depends on is here, and it has no state.

    x = (pixels / full scale - offset) / span
    result = pixels + span * full scale * (network(x, x of its neighbours) - x)

Invalid pixels are filled in for the network, and get no correction. Nor does a colour that is constant. Adding a
correction to the stored values keeps their precision. For a network that asks for it with `removes_hot_pixels`, those
are replaced first.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy
from flax import linen as nn

from denoise_jax import progress
from denoise_jax.feed.batch import context_of
from denoise_jax.images.hot_pixels import without_hot_pixels
from denoise_jax.images.pixels import to_dtype
from denoise_jax.images.scaling import Conversion
from denoise_jax.images.stacks import Step
from denoise_jax.images.validity import extremes
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import removes_hot_pixels
from denoise_jax.nn.tiling import Tile, Tiling
from denoise_jax.nn.workers import Workers

NEARBY = 33  # Pixels a side.
ADDED_ROWS = 64  # At once. The sums are float64, and a wide band of them would outgrow the caches.


@dataclass(frozen=True)
class PlaneInput:
    """A plane as a network is to see it."""

    pixels: np.ndarray  # Height x width x colours, in the stored type.
    valid: np.ndarray
    hot_pixels: int = 0  # How many were replaced.

    @classmethod
    def for_network(cls, network: nn.Module, pixels: np.ndarray, valid: np.ndarray) -> "PlaneInput":
        if removes_hot_pixels(network) and valid.any():
            repaired, count = without_hot_pixels(pixels, valid)
            return cls(repaired, valid, count)
        return cls(pixels, valid)


Neighbours = Sequence[tuple[PlaneInput | None, Step]]  # In the order of a `Context`.
Job = Callable[[], np.ndarray]  # Waits for a result, and gives it.


def start_plane(
    export: Export, conversion: Conversion, plane: PlaneInput, neighbours: Neighbours, dtype: np.dtype, workers: Workers
) -> Job:
    """Its first tiles are under way on return."""
    pixels, valid = plane.pixels, plane.valid
    if not valid.any():
        return lambda: pixels.astype(dtype)
    varies = np.array([np.less(*extremes(pixels[..., at], valid)) for at in range(conversion.colours)])

    def start_correction(tile: Tile) -> Job:
        progress.check()
        is_valid = tile.cut(valid)
        noisy = conversion.to_model(tile.cut(pixels), is_valid)
        beside = [(tile.cut(own.pixels), tile.cut(own.valid), step) if own else None for own, step in neighbours]
        context = context_of(noisy, beside, conversion) if beside else None
        output = workers.start(export.network, export.variables, (noisy, np.int32(conversion.index), context))

        def correction() -> np.ndarray:
            change = output() - noisy
            # Values so far out of range that they overflow the network stay as they are.
            change = np.where(varies & np.isfinite(change), change, 0)
            return change if is_valid.all() else _confined(change, is_valid[..., None])

        return correction

    tiling = Tiling(pixels.shape, export.tiles)
    waiting = map(start_correction, tiling)
    running = deque(islice(waiting, 2 * workers.count))

    def corrections() -> Iterator[np.ndarray]:
        while running:
            running.extend(islice(waiting, 1))
            yield running.popleft()()

    def finish() -> np.ndarray:
        result = np.empty(pixels.shape, dtype.newbyteorder("="))
        for rows, change in tiling.join(corrections()):
            for top in range(0, len(change), ADDED_ROWS):
                part = slice(top, top + ADDED_ROWS)
                result[rows][part] = add_in_model_units(pixels[rows][part], change[part], conversion, dtype)
        return result

    return finish


def denoise_plane(
    export: Export, conversion: Conversion, plane: PlaneInput, neighbours: Neighbours, dtype: np.dtype
) -> np.ndarray:
    with closing(Workers()) as workers:
        return start_plane(export, conversion, plane, neighbours, dtype, workers)()


def _confined(change: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """To the valid pixels. Light that the network moved across their edge is given back to those nearby.

    Without that, a bead on a background that is clipped to zero gains several percent.
    """

    def nearby(values: np.ndarray) -> np.ndarray:
        return scipy.ndimage.uniform_filter(values.astype(np.float32), NEARBY, mode="reflect", axes=(0, 1))

    owed = valid * (nearby(nearby(change)) - change)
    return valid * (change + nearby(owed / np.maximum(nearby(valid), 1 / NEARBY**2)))


def add_in_model_units(pixels: np.ndarray, change: np.ndarray, conversion: Conversion, dtype: np.dtype) -> np.ndarray:
    return to_dtype(pixels + np.float64(conversion.stored_span(pixels.dtype)) * change, dtype)
