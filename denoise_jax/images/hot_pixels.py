"""Hot pixels: single pixels far above their surroundings, which no optics could have drawn.

One is told from a spot by its neighbours, which a spot raises too; from text and edges by the rest of its 7x7 square;
and from single photons and impulsive noise by being rare.
"""

from functools import partial

import numpy as np
import scipy

from denoise_jax.images.bands import in_bands
from denoise_jax.images.pixels import blocks, median

RADIUS = 3
COMPANIONS = 2  # So many other outliers, on each side, are left out of the square's spread.
LEAST_HEIGHT = 3.0  # In spreads, which for normal noise is about ten standard deviations.
MOST_SPILL = 0.05  # Of its height, on the pixels beside it. A spot of half a pixel's std spills 0.135.
CROWD_RADIUS, MOST_CROWD = 15, 8  # How many spikes of a quarter of its height may lie that near: under 1% of pixels.


def without_hot_pixels(pixels: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, int]:
    """Height x width x colours with each replaced by its square's median, and their number. No copy if none."""
    repaired, count = pixels, 0

    def search(colour: int, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore", over="ignore"):  # NaN compares as false, so invalid pixels are kept.
            return _find(np.where(valid[rows], pixels[rows, :, colour].astype(np.float32), np.nan))

    for colour in range(pixels.shape[-1]) if min(valid.shape) > 2 * RADIUS else ():
        for rows, start, (y, x, values) in in_bands(partial(search, colour), valid.shape, CROWD_RADIUS):
            own = (rows.start <= start + y) & (start + y < rows.stop)
            if own.any():
                repaired = pixels.copy() if repaired is pixels else repaired
                repaired[start + y[own], x[own], colour] = values[own]
                count += int(own.sum())
    return repaired, count


def _find(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their rows and columns, and the values to put in their place."""
    (rows, columns), padded = plane.shape, np.pad(plane, RADIUS, mode="reflect")
    up, down, left, right = (
        padded[RADIUS + y :, RADIUS + x :][:rows, :columns] for y, x in ((-1, 0), (1, 0), (0, -1), (0, 1))
    )
    # A spot raises a neighbour along both axes, wherever its centre lies. A second hot pixel does so along one.
    beside = np.minimum(np.maximum(up, down), np.maximum(left, right))
    spikes = plane - beside
    # A cheap first cut. The median difference between neighbours is about one standard deviation.
    differences = np.abs(plane[::4, ::4] - left[::4, ::4])
    differences = differences[np.isfinite(differences)]
    y, x = np.divmod(np.flatnonzero(spikes > (6 * median(differences) if differences.size else np.inf)), columns)
    if not y.size:
        return y, x, np.empty(0)
    squares = blocks(padded[..., None], 2 * RADIUS + 1, 1)
    ranked = np.sort(squares[y, x].reshape(-1, (2 * RADIUS + 1) ** 2), axis=1)
    middle, spread = ranked[:, ranked.shape[1] // 2], ranked[:, -2 - COMPANIONS] - ranked[:, COMPANIONS]
    height = plane[y, x] - middle
    is_hot = (spread > 0) & (height > LEAST_HEIGHT * spread)
    is_hot &= beside[y, x] - middle < MOST_SPILL * height + (middle - ranked[:, COMPANIONS])
    if is_hot.any():
        places, hot = np.stack([y, x], axis=1), np.flatnonzero(is_hot)
        of_hot, of_all = map(scipy.spatial.KDTree, (places[hot], places))
        near = of_hot.sparse_distance_matrix(of_all, CROWD_RADIUS, np.inf, output_type="ndarray")
        is_rival = spikes[y, x][near["j"]] > height[hot][near["i"]] / 4
        is_hot[hot] = np.bincount(near["i"], is_rival, len(hot)) <= MOST_CROWD
    return y[is_hot], x[is_hot], middle[is_hot]
