"""From a plane's pixels to its result. All that a result depends on is here, and it has no state.

    x = (pixels / full scale - offset) / span
    result = pixels + span * full scale * (network(x) - x)

Invalid pixels are filled in for the network, and get no correction. Nor does a colour that is constant. Adding a
correction to the stored values keeps their precision. For a network that asks for it with `removes_hot_pixels`, those
are replaced first.
"""

import jax
import numpy as np

from denoise_jax import progress
from denoise_jax.images.hot_pixels import without_hot_pixels
from denoise_jax.images.pixels import to_dtype
from denoise_jax.images.scaling import Conversion
from denoise_jax.images.validity import extremes
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import apply_network
from denoise_jax.nn.tiling import Tile, map_tiles


def denoise_plane(
    export: Export, conversion: Conversion, pixels: np.ndarray, valid: np.ndarray, dtype: np.dtype
) -> tuple[np.ndarray, int]:
    """Height x width x colours in. The same shape out, and the number of hot pixels removed."""
    if not valid.any():
        return pixels.astype(dtype), 0
    removes_hot_pixels = getattr(export.network, "removes_hot_pixels", False)
    pixels, hot = without_hot_pixels(pixels, valid) if removes_hot_pixels else (pixels, 0)
    variables, channel = jax.device_put(export.variables), np.array([conversion.index], np.int32)
    varies = np.array([np.less(*extremes(pixels[..., at], valid)) for at in range(conversion.colours)])

    def correction(tile: Tile) -> np.ndarray:
        progress.check()
        noisy = conversion.to_model(pixels[tile], valid[tile])
        change = np.asarray(apply_network(export.network, variables, noisy[None], channel))[0] - noisy
        # Values so far out of range that they overflow the network stay as they are.
        return np.where(valid[tile][..., None] & varies & np.isfinite(change), change, 0)

    result = np.empty(pixels.shape, dtype.newbyteorder("="))
    for rows, change in map_tiles(correction, pixels.shape, export.tiles):
        result[rows] = add_in_model_units(pixels[rows], change, conversion, dtype)
    return result, hot


def add_in_model_units(pixels: np.ndarray, change: np.ndarray, conversion: Conversion, dtype: np.dtype) -> np.ndarray:
    return to_dtype(pixels + np.float64(conversion.stored_span(pixels.dtype)) * change, dtype)
