"""PSNR and SSIM against a reference."""

import math

import numpy as np
from skimage.metrics import structural_similarity

from denoise_jax.images.pixels import to_unit
from denoise_jax.images.validity import extremes, valid_pixels

SSIM_WINDOW = 7
IDENTICAL_PSNR = 100.0
PROTOCOL = {
    "range": "Integers are divided by their type's maximum; floats are taken as 0-1. A reference with negative "
    "integers, or with floats outside -1 to 2, sets the range by its own minimum and maximum.",
    "clipping": "A result is clipped to 0-1 if its reference lies in that range, and otherwise not at all. It is "
    "scored in the type that it would be saved in.",
    "psnr": f"Over all pixels and colours of a plane that have data in both; {IDENTICAL_PSNR:g} dB if identical.",
    "ssim": f"scikit-image's default: a uniform {SSIM_WINDOW}x{SSIM_WINDOW} window, K1 = 0.01, K2 = 0.03, averaged "
    "over colours. Null for planes smaller than the window.",
    "overall": "The mean over planes.",
}


def score(result: np.ndarray, reference: np.ndarray, with_ssim: bool = True) -> tuple[float, float | None]:
    """PSNR in dB and SSIM of one height x width x colours plane, by `PROTOCOL`."""
    is_integer = reference.dtype.kind != "f"
    has_data = (valid_pixels(result, has_noise=False) & valid_pixels(reference, has_noise=False))[..., None]
    result, reference, has_data = np.broadcast_arrays(to_unit(result), to_unit(reference), has_data)
    low, high = extremes(reference, has_data) if has_data.any() else (0, 0)
    result, reference = np.where(has_data, result, low), np.where(has_data, reference, low)
    if 0 <= low <= high <= 1:
        result = result.clip(0, 1)
    elif (is_integer or low < -1 or high > 2) and high > low:
        result, reference = (result - low) / (high - low), (reference - low) / (high - low)
    error = np.square(result - reference).sum() / max(1, has_data.sum())
    psnr = min(IDENTICAL_PSNR, -10 * math.log10(error)) if error else IDENTICAL_PSNR
    if not with_ssim or min(result.shape[:2]) < SSIM_WINDOW:
        return psnr, None
    return psnr, float(structural_similarity(reference, result, win_size=SSIM_WINDOW, data_range=1, channel_axis=-1))
