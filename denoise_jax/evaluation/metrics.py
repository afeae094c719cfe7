"""PSNR and SSIM against a reference."""

import math

import numpy as np
from skimage.metrics import structural_similarity

from denoise_jax.images.pixels import to_unit

SSIM_WINDOW = 7
IDENTICAL_PSNR = 100.0
PROTOCOL = {
    "range": "Integers are divided by their type's maximum; floats are taken as 0-1. A float reference with values "
    "outside -1 to 2 sets the range by its own minimum and maximum.",
    "clipping": "Both images are clipped to that range. Results are scored in their input's type, as saved.",
    "psnr": f"Over all pixels and colours of a plane that are finite in both; {IDENTICAL_PSNR:g} dB if identical.",
    "ssim": f"scikit-image's default: a uniform {SSIM_WINDOW}x{SSIM_WINDOW} window, K1 = 0.01, K2 = 0.03, averaged "
    "over colours. Null for planes smaller than the window.",
    "overall": "The mean over planes.",
}


def score(result: np.ndarray, reference: np.ndarray, with_ssim: bool = True) -> tuple[float, float | None]:
    """PSNR in dB and SSIM of one height x width x colours plane, by `PROTOCOL`."""
    result, reference = np.broadcast_arrays(to_unit(result), to_unit(reference))
    finite = np.isfinite(result) & np.isfinite(reference)
    result, reference = np.where(finite, result, 0), np.where(finite, reference, 0)
    low, high = reference.min(), reference.max()
    if (low < -1 or high > 2) and high > low:
        result, reference = (result - low) / (high - low), (reference - low) / (high - low)
    result, reference = result.clip(0, 1), reference.clip(0, 1)
    error = np.square(result - reference).sum() / max(1, finite.sum())
    psnr = min(IDENTICAL_PSNR, -10 * math.log10(error)) if error else IDENTICAL_PSNR
    if not with_ssim or min(result.shape[:2]) < SSIM_WINDOW:
        return psnr, None
    return psnr, float(structural_similarity(reference, result, win_size=SSIM_WINDOW, data_range=1, channel_axis=-1))
