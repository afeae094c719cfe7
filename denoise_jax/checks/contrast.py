"""How much picture went with the noise. It needs no noise model."""

import numpy as np
import scipy

from denoise_jax.checks.patches import box_filter, patches_of, rms

DETAIL_WIDTHS = (1.5, 8.0)  # Pixels. Finer detail is mostly noise, and coarser is kept by construction.
STANDS_OUT = 5.0  # Times the noise's power. Less than that can be the noise's own ups and downs.
MOST_CONTRAST_LOST = 0.25  # Above this, a result is doubtful.


def contrast_lost(noisy: np.ndarray, estimate: np.ndarray, usable: np.ndarray) -> float:
    """The share of the picture's detail that went into the residual, over the `usable` patches.

    Over patches, the product of residual and image is the noise's power plus that share of the picture's power. So the
    share is how much more of it the busiest patches have than the smoothest, over how much more power they have. Each
    patch is measured against its own finest noise. It is 0 if no detail stands out of the noise.
    """
    removed = noisy - estimate
    unit = rms(patches_of(removed - box_filter(removed, 3))[usable])
    unit += 0.1 * np.median(unit)

    def detail(images: np.ndarray) -> np.ndarray:
        fine, coarse = (scipy.ndimage.gaussian_filter(images, width, axes=(1, 2)) for width in DETAIL_WIDTHS)
        return patches_of(fine - coarse)[usable] / unit

    picture, residual = detail(noisy), detail(removed)
    power, product = ((picture * own).mean(axis=(1, 2, 3)) for own in (picture, residual))
    smooth = power <= np.quantile(power, 0.25)
    busy = (power >= np.quantile(power, 0.9)) & (power > STANDS_OUT * product[smooth].mean())
    if not busy.any():
        return 0.0
    return float((product[busy].mean() - product[smooth].mean()) / (power[busy].mean() - power[smooth].mean() + 1e-20))
