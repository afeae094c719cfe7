"""Square patches of images, and their simplest statistics. Arrays are N x height x width x colours, in NumPy."""

import numpy as np
import scipy

PATCH = 32
LEAST_VALID_SHARE = 0.95  # Of a patch. A few filled-in pixels do no harm, and may be everywhere.


def patches_of(images: np.ndarray) -> np.ndarray:
    """All whole patches, image by image and row by row."""
    count, height, width, colours = images.shape
    down, across = height // PATCH, width // PATCH
    grid = images[:, : down * PATCH, : across * PATCH].reshape(count, down, PATCH, across, PATCH, colours)
    return grid.swapaxes(2, 3).reshape(-1, PATCH, PATCH, colours)


def from_patches(patches: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `patches_of` for images of that shape. What no patch covers is zero."""
    count, height, width, _ = shape
    down, across = height // PATCH, width // PATCH
    grid = patches.reshape(count, down, across, PATCH, PATCH, -1).swapaxes(2, 3)
    images = grid.reshape(count, down * PATCH, across * PATCH, -1)
    return np.pad(images, [(0, 0), (0, height % PATCH), (0, width % PATCH), (0, 0)])


def usable_patches(valid: np.ndarray) -> np.ndarray:
    """In the order of `patches_of`, from N x height x width."""
    return patches_of(valid[..., None]).mean(axis=(1, 2, 3)) >= LEAST_VALID_SHARE


def box_filter(images: np.ndarray, side: int) -> np.ndarray:
    """`layers.box_mean` in NumPy, which has nothing to compile."""
    return scipy.ndimage.uniform_filter(images, side, axes=(1, 2), mode="nearest")


def spread_out(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def rms(noise: np.ndarray) -> np.ndarray:
    """N x 1 x 1 x 1, and never zero."""
    return np.sqrt(np.square(noise).mean(axis=(1, 2, 3), keepdims=True)) + 1e-10


def neighbour_correlation(noise: np.ndarray, distance: int = 1) -> float:
    """Between pixels of a row or a column, averaged over the two directions."""
    down, across = noise[:, distance:] * noise[:, :-distance], noise[:, :, distance:] * noise[:, :, :-distance]
    return float((down.mean() + across.mean()) / 2 / (np.square(noise).mean() + 1e-20))


def excess_kurtosis(noise: np.ndarray) -> float:
    return float(np.square(np.square(noise)).mean() / (np.square(noise).mean() ** 2 + 1e-30) - 3)
