"""Sampling a format-1 model's noise: filtered white noise, at a tabulated strength, cut off at the image's bounds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.signal import fftconvolve
from scipy.special import ndtr

# A headroom is the distance from a clean value to a bound, in standard deviations of the noise.
LEAST_HEADROOM, AMPLE_HEADROOM, HEADROOM_STEP = 0.1, 4.0, 0.025


def sample(extras: dict[str, Any], level: np.ndarray, channel: int, key: jax.Array) -> np.ndarray:
    """`level` is height x width x colours. Each table's first rows, one for each channel, are the typical image's."""
    quantiles, kernel = (extras["g1"]["params"][name][channel] for name in ("quantiles", "filter"))
    knots, curves, (darkest, brightest) = (
        extras["tables"][key][channel] for key in ("intensities", "curves", "bounds")
    )
    (height, width, count), margin = level.shape, len(kernel) - 1
    latent = np.asarray(jax.random.normal(key, (1, height + margin, width + margin, count), jnp.float32))[0]
    white = np.stack([_reshaped(latent[..., at], quantiles[at]) for at in range(count)], axis=-1)
    noise = fftconvolve(white[:, :, None], kernel, "valid", axes=(0, 1)).sum(axis=-1)
    std = np.stack([np.interp(level[..., at], knots[at], curves[at]) for at in range(count)], axis=-1)
    return std * _confined(noise, (level - darkest) / std, (brightest - level) / std)


def _reshaped(normal: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Normal draws through a table of quantiles, at zero mean and unit variance."""
    scores, grid = np.linspace(-4, 4, len(quantiles)), np.linspace(-5, 5, 401)
    values, density = np.interp(grid, scores, quantiles), np.exp(-(grid**2) / 2)
    mean = np.average(values, weights=density)
    return (np.interp(normal, scores, quantiles) - mean) / np.average((values - mean) ** 2, weights=density) ** 0.5


def _confined(noise: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Move and widen noise so that, cut off at the nearer bound, it keeps its mean of 0 and its std of 1."""
    centres = np.linspace(-3, 2 * AMPLE_HEADROOM, 1001)
    density, passed = np.exp(-np.square(centres) / 2) / np.sqrt(2 * np.pi), ndtr(centres)
    means = centres * passed + density  # The moments of max(0, centre + a standard normal).
    stds = np.sqrt((np.square(centres) + 1) * passed + centres * density - np.square(means))
    headroom, towards = np.minimum(below, above).clip(0, AMPLE_HEADROOM), np.where(below < above, -1, 1)
    reach = (HEADROOM_STEP * np.rint(headroom / HEADROOM_STEP)).clip(LEAST_HEADROOM)
    centre, width = (np.interp(reach, means / stds, column) for column in (centres, 1 / stds))
    cut = towards * np.minimum(towards * width * noise + reach - centre * width, reach)
    return np.where(headroom < AMPLE_HEADROOM, cut * np.minimum(1, headroom / LEAST_HEADROOM), noise)
