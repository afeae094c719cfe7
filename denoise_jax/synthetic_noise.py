"""The synthetic noise of the GAN2GAN paper. Levels are on the 0-255 scale, and so is the noise returned."""

from collections.abc import Callable

import numpy as np
import scipy

Shape = tuple[int, ...]
NEIGHBOURHOOD = 16


def gaussian(rng: np.random.Generator, shape: Shape, level: float) -> np.ndarray:
    return level * rng.standard_normal(shape, np.float32)


def mixture(rng: np.random.Generator, shape: Shape, level: float) -> np.ndarray:
    """10% uniform within the level, 20% from a wide Gaussian and 70% from a narrow one."""
    wide, narrow = (1, 0.1) if level <= 25 else (25, 15)
    draw = rng.random(shape)
    normal = np.where(draw < 0.3, wide, narrow) * rng.standard_normal(shape)
    return np.where(draw < 0.1, rng.uniform(-level, level, shape), normal).astype(np.float32)


def correlated(rng: np.random.Generator, shape: Shape, level: float) -> np.ndarray:
    """White noise mixed with the sum of its 16x16 neighbours. Its standard deviation is 0.76 x level."""
    margin = NEIGHBOURHOOD // 2  # Drawn beyond the edges, so that a small crop is as noisy at its border as inside.
    white = gaussian(rng, (shape[0] + 2 * margin, shape[1] + 2 * margin, *shape[2:]), level)
    neighbours = NEIGHBOURHOOD**2 * scipy.ndimage.uniform_filter(white, NEIGHBOURHOOD, axes=(0, 1)) - white
    return (0.7 * white + 0.3 * neighbours / (NEIGHBOURHOOD**2 - 1) ** 0.5)[margin:-margin, margin:-margin]


KINDS: dict[str, Callable[[np.random.Generator, Shape, float], np.ndarray]] = {
    "gaussian": gaussian,
    "mixture": mixture,
    "correlated": correlated,
}
