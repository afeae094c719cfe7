"""From a plane's pixels to its result. All that a result depends on is here, and it has no state.

    x = (pixels / full scale - offset) / span
    result = pixels + span * full scale * (network(x) - x)

Adding a correction to the stored values keeps their precision, and leaves NaN and infinity in place.
"""

import jax
import numpy as np

from denoise_jax import progress
from denoise_jax.images.pixels import noiseless_mask, to_dtype
from denoise_jax.images.scaling import Conversion
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import apply_network
from denoise_jax.nn.tiling import map_tiles


def denoise_plane(export: Export, conversion: Conversion, pixels: np.ndarray) -> np.ndarray:
    """Height x width x colours in, and the same shape and type out."""
    variables, channel = jax.device_put(export.variables), np.array([conversion.index], np.int32)

    def correction(tile: np.ndarray) -> np.ndarray:
        progress.check()
        noisy = conversion.to_model(tile)
        change = np.asarray(apply_network(export.network, variables, noisy[None], channel))[0] - noisy
        # Values so far out of range that they overflow the network stay as they are.
        return np.where(noiseless_mask(noisy)[..., None] | ~np.isfinite(change), 0, change)

    result = np.empty(pixels.shape, pixels.dtype.newbyteorder("="))
    for rows, change in map_tiles(correction, pixels, export.tiles):
        result[rows] = add_in_model_units(pixels[rows], change, conversion)
    return result


def add_in_model_units(pixels: np.ndarray, change: np.ndarray, conversion: Conversion) -> np.ndarray:
    return to_dtype(pixels + np.float64(conversion.stored_span(pixels.dtype)) * change, pixels.dtype)
