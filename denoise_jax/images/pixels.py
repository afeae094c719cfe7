"""Pixel arithmetic that training and prediction must do alike. Arrays are height x width x colours."""

import numpy as np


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
    rounded = np.rint(values)
    return np.clip(rounded, limits.min, highest, out=rounded).astype(dtype)


def is_grey(pixels: np.ndarray) -> bool:
    """True for one colour, and for a grey image that was saved as RGB."""
    return all(np.array_equal(pixels[..., 0], pixels[..., c], equal_nan=True) for c in range(1, pixels.shape[-1]))


def blocks(values: np.ndarray, side: int, stride: int) -> np.ndarray:
    """A view of the square blocks on a grid, as rows x columns x side x side x colours."""
    (height, width, colours), (down, across, _) = values.shape, values.strides
    shape = ((height - side) // stride + 1, (width - side) // stride + 1, side, side, colours)
    return np.lib.stride_tricks.as_strided(
        values, shape, (stride * down, stride * across, *values.strides), writeable=False
    )


def percentiles(values: np.ndarray, *percents: float) -> list[float]:
    """NumPy's, which on a small plane spends most of its time on its arguments."""
    ranked = np.sort(values, axis=None)
    return np.interp([own / 100 * (len(ranked) - 1) for own in percents], np.arange(len(ranked)), ranked).tolist()


def median(values: np.ndarray) -> float:
    return percentiles(values, 50)[0]


def centre(pixels: np.ndarray, size: int | tuple[int, ...] = 256) -> np.ndarray:
    """The middle of a plane. At the default size, a figure shows its single pixels."""
    height, width = (size, size) if isinstance(size, int) else size
    return pixels[max(0, (len(pixels) - height) // 2) :, max(0, (pixels.shape[1] - width) // 2) :][:height, :width]
