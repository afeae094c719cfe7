"""Pixel arithmetic that training and prediction must do alike. Arrays are height x width x colours."""

import numpy as np
from scipy import ndimage

# Noise leaves no square of this side constant, even at a fraction of a photon per pixel.
FLAT_SIDE = 13


def full_scale(dtype: np.dtype) -> float:
    """The value that stands for 1: an integer type's maximum. Dividing by it gives the unit scale."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def to_unit(pixels: np.ndarray) -> np.ndarray:
    return np.divide(pixels, full_scale(pixels.dtype), dtype=np.float64)


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round and clip for integer types, so that dark pixels never wrap to white. Floats are not clipped."""
    if dtype.kind == "f":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    # The maximum of a 64-bit type rounds up as a float, and would wrap.
    highest = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return np.clip(np.rint(values), limits.min, highest).astype(dtype)


def fill_missing(values: np.ndarray) -> np.ndarray:
    """Replace each NaN or infinite pixel by the nearest finite one, so that a convolution does not spread it."""
    missing = ~np.isfinite(values).all(axis=-1)
    if not missing.any():
        return values
    if missing.all():
        return np.zeros_like(values)
    return values[tuple(ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True))]


def noiseless_mask(values: np.ndarray) -> np.ndarray:
    """Where the image is exactly constant, as in black borders, masks and saturated areas."""
    grid = values[:: FLAT_SIDE // 2, :: FLAT_SIDE // 2]
    corner = grid[:-1, :-1]
    agree = (corner == grid[1:, :-1]) & (corner == grid[:-1, 1:]) & (corner == grid[1:, 1:])
    if min(grid.shape[:2]) > 1 and not agree.all(axis=-1).any():  # Every constant square holds four grid points.
        return np.zeros(values.shape[:2], bool)
    highest = ndimage.maximum_filter(values, FLAT_SIDE, axes=(0, 1))
    is_constant = (highest == ndimage.minimum_filter(values, FLAT_SIDE, axes=(0, 1))).all(axis=-1)
    return ndimage.maximum_filter(is_constant, FLAT_SIDE)


def is_grey(pixels: np.ndarray) -> bool:
    """True for one colour, and for a grey image that was saved as RGB."""
    return all(np.array_equal(pixels[..., 0], pixels[..., c], equal_nan=True) for c in range(1, pixels.shape[-1]))


def blocks(values: np.ndarray, side: int, stride: int) -> np.ndarray:
    """A view of the square blocks on a grid, as rows x columns x side x side x colours."""
    windows = np.lib.stride_tricks.sliding_window_view(values, (side, side), axis=(0, 1))
    return np.moveaxis(windows[::stride, ::stride], 2, -1)
