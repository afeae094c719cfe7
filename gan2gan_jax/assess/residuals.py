"""What a denoiser removed from the real windows, set against what the noise model predicts."""

from dataclasses import dataclass

import numpy as np

from denoise_jax.checks.patches import box_filter, patches_of, rms
from denoise_jax.methods.export import Export
from gan2gan_jax.assess.generator import Draw
from gan2gan_jax.noise.statistics import band_powers
from gan2gan_jax.noise.windows import Windows, denoise
from gan2gan_jax.stages.stand_ins import with_texture

TEXTURE_SHARE = 0.35
STRUCTURE_EXCESS = 1.5


@dataclass(frozen=True)
class Trial:
    """Real windows, and stand-ins for them whose noise is generated and therefore known."""

    windows: Windows
    clean: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, windows: Windows, estimate: np.ndarray, draw: Draw) -> "Trial":
        noise = draw(box_filter(estimate, 3), windows.row)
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
