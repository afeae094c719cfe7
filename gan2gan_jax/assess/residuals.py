"""What a denoiser removed from the real windows, with and without the help of the noise model."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from denoise_jax.methods.export import Export
from gan2gan_jax.assess.generator import Draw
from gan2gan_jax.noise.statistics import band_powers, rms
from gan2gan_jax.noise.windows import Windows, box, denoise, patches_of
from gan2gan_jax.stages.stand_ins import with_texture

DETAIL_WIDTHS = (1.5, 8.0)  # Pixels. Finer detail is mostly noise, and coarser is kept by construction.
STANDS_OUT = 5.0  # Times the noise's power. Less than that can be the noise's own ups and downs.
TEXTURE_SHARE = 0.35
STRUCTURE_EXCESS = 1.5


def contrast_lost(windows: Windows, estimate: np.ndarray) -> float:
    """The share of the picture's detail that went into the residual. It needs no noise model.

    Over patches, the product of residual and image is the noise's power plus that share of the picture's power. So the
    share is how much more of it the busiest patches have than the smoothest, over how much more power they have. Each
    patch is measured against its own finest noise. It is 0 if no detail stands out of the noise.
    """
    removed = windows.noisy - estimate
    unit = rms(patches_of(removed - box(removed, 3))[windows.usable_patches])
    unit += 0.1 * np.median(unit)

    def detail(images: np.ndarray) -> np.ndarray:
        fine, coarse = (gaussian_filter(images, width, axes=(1, 2)) for width in DETAIL_WIDTHS)
        return patches_of(fine - coarse)[windows.usable_patches] / unit

    noisy, residual = detail(windows.noisy), detail(removed)
    power, product = ((noisy * own).mean(axis=(1, 2, 3)) for own in (noisy, residual))
    smooth = power <= np.quantile(power, 0.25)
    busy = (power >= np.quantile(power, 0.9)) & (power > STANDS_OUT * product[smooth].mean())
    if not busy.any():
        return 0.0
    return float((product[busy].mean() - product[smooth].mean()) / (power[busy].mean() - power[smooth].mean() + 1e-20))


@dataclass(frozen=True)
class Trial:
    """Real windows, and stand-ins for them whose noise is generated and therefore known."""

    windows: Windows
    clean: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, windows: Windows, estimate: np.ndarray, draw: Draw) -> "Trial":
        noise = draw(box(estimate, 3), windows.row)
        return cls(windows, with_texture(windows.noisy, estimate, TEXTURE_SHARE), noise)

    def figures(self, export: Export, estimate: np.ndarray) -> dict[str, float]:
        """Of a denoiser, whose `estimate` of the real windows is at hand."""
        error = denoise(export, self.windows, self.clean + self.noise) - self.clean
        unit = np.maximum(rms(self.noise), np.median(rms(self.noise)) / 3)  # Or a noiseless window would decide.
        residual, error, noise = (
            patches_of(own / unit)[self.windows.usable_patches]
            for own in (self.windows.noisy - estimate, error, self.noise)
        )
        expected = noise - error  # The residual that generated noise leaves.
        real_bands, expected_bands = (band_powers(own).mean(axis=0)[1:] + 1e-10 for own in (residual, expected))
        real_powers, expected_powers = (np.square(rms(own)) for own in (residual, expected))
        ratios = real_bands / expected_bands
        return {
            # Efron's covariance penalty: the residual's power, less the noise's, plus twice what passes of the noise.
            "risk": float(np.mean(np.square(residual) - np.square(noise) + 2 * error * noise)),
            "residual_power": float(np.median(real_powers) / np.median(expected_powers)),
            "residual_whiteness": float(np.exp(np.log(ratios).mean()) / ratios.mean()),
            "residual_structure": float((real_powers > STRUCTURE_EXCESS * np.quantile(expected_powers, 0.95)).mean()),
        }
