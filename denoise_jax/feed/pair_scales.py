"""Putting a noisy image and its reference on one scale when they are stored in different number types."""

import math
from collections.abc import Sequence

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.image import Image, planes_of
from denoise_jax.images.pixels import blocks, full_scale, to_unit
from denoise_jax.images.validity import valid_pixels

MOST_DISAGREEMENT = 1.5
BLOCK = 16


def reference_gain(noisy: Sequence[Image], clean: Sequence[Image]) -> float:
    """What a file's reference, on its unit scale, must be multiplied by to be on the noisy file's.

    Either both fill their types alike, as uint8 and floats from 0 to 1 do, or both hold the same counts.
    """
    for one, other in zip(planes_of(noisy), planes_of(clean), strict=True):
        if one.dtype == other.dtype:
            break
        levels = _levels(one.read(), other.read())
        if min(levels) > 0:
            gains = (1.0, full_scale(other.dtype) / full_scale(one.dtype))
            error, gain = min((abs(math.log(gain * levels[1] / levels[0])), gain) for gain in gains)
            if error > math.log(MOST_DISAGREEMENT):
                raise UserError(
                    f"{one.name} ({one.dtype}) and {other.name} ({other.dtype}) are on different scales: typical "
                    f"values are {levels[0] * full_scale(one.dtype):.4g} and {levels[1] * full_scale(other.dtype):.4g}."
                    " Save both on one scale."
                )
            return gain
    return 1.0


def _levels(*pair: np.ndarray) -> list[float]:
    """Each one's root mean square on the unit scale, of block means, which the noise hardly raises."""
    valid = np.logical_and(*(valid_pixels(pixels, has_noise=False) for pixels in pair))[..., None]
    side = min(BLOCK, *valid.shape[:2])
    means = (blocks(np.where(valid, to_unit(pixels), 0), side, side).mean(axis=(2, 3)) for pixels in pair)
    return [float(np.sqrt(np.square(own).mean())) for own in means]
