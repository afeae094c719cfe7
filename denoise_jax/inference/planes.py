"""From a plane's pixels to its result. All that a result depends on is here, and it has no state.

    x = (pixels / full scale - offset) / span
    result = pixels + span * full scale * (network(x, x of its neighbours) - x)

Invalid pixels are filled in for the network, and get no correction. Nor does a colour that is constant. Adding a
correction to the stored values keeps their precision. For a network that asks for it with `removes_hot_pixels`, those
are replaced first.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from flax import linen as nn
from scipy.ndimage import uniform_filter

from denoise_jax import progress
from denoise_jax.feed.batch import context_of
from denoise_jax.images.hot_pixels import without_hot_pixels
from denoise_jax.images.pixels import to_dtype
from denoise_jax.images.scaling import Conversion
from denoise_jax.images.stacks import Step
from denoise_jax.images.validity import extremes
from denoise_jax.inference.workers import Workers
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import apply_network, removes_hot_pixels
from denoise_jax.nn.tiling import Tile, map_tiles
from denoise_jax.nn.types import Variables

NEARBY = 33  # Pixels a side.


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


def denoise_plane(
    export: Export,
    conversion: Conversion,
    plane: PlaneInput,
    neighbours: Neighbours,
    dtype: np.dtype,
    workers: Workers | None = None,
) -> np.ndarray:
    pixels, valid = plane.pixels, plane.valid
    if not valid.any():
        return pixels.astype(dtype)
    channel = np.array([conversion.index], np.int32)
    varies = np.array([np.less(*extremes(pixels[..., at], valid)) for at in range(conversion.colours)])

    def correction(variables: Variables, tile: Tile) -> np.ndarray:
        progress.check()
        noisy = conversion.to_model(pixels[tile], valid[tile])
        beside = [(own.pixels[tile], own.valid[tile], step) if own else None for own, step in neighbours]
        context = jax.tree.map(lambda own: own[None], context_of(noisy, beside, conversion)) if beside else None
        change = np.asarray(apply_network(export.network, variables, noisy[None], channel, context))[0] - noisy
        # Values so far out of range that they overflow the network stay as they are.
        change = np.where(varies & np.isfinite(change), change, 0)
        return change if valid[tile].all() else _confined(change, valid[tile][..., None])

    def corrections(tiles: Iterable[Tile]) -> Iterator[np.ndarray]:
        if workers:
            return workers.map(correction, export.variables, tiles)
        return map(partial(correction, jax.device_put(export.variables, jax.local_devices()[0])), tiles)

    result = np.empty(pixels.shape, dtype.newbyteorder("="))
    for rows, change in map_tiles(corrections, pixels.shape, export.tiles):
        result[rows] = add_in_model_units(pixels[rows], change, conversion, dtype)
    return result


def _confined(change: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """To the valid pixels. Light that the network moved across their edge is given back to those nearby.

    Without that, a bead on a background that is clipped to zero gains several percent.
    """

    def nearby(values: np.ndarray) -> np.ndarray:
        return uniform_filter(values.astype(np.float32), NEARBY, mode="reflect", axes=(0, 1))

    owed = valid * (nearby(nearby(change)) - change)
    return valid * (change + nearby(owed / np.maximum(nearby(valid), 1 / NEARBY**2)))


def add_in_model_units(pixels: np.ndarray, change: np.ndarray, conversion: Conversion, dtype: np.dtype) -> np.ndarray:
    return to_dtype(pixels + np.float64(conversion.stored_span(pixels.dtype)) * change, dtype)
