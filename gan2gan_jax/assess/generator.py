"""Does g1 make noise like the real? It is set against the survey's judged samples, on the same signal."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from denoise_jax.checks.patches import excess_kurtosis, rms, spread_out
from denoise_jax.nn.types import Variables
from gan2gan_jax.noise.model import NoiseModel, draw_noise
from gan2gan_jax.noise.statistics import band_powers, clumping
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.noise.windows import WINDOW

MOST_PATCHES = 128
CHUNK = 8  # Windows that are drawn for at once.
EMPTY_BAND = 0.05  # Differences in a band with less than this share of the mean power do no harm.

Draw = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From windows' levels and rows to noise for them.


def drawing(model: NoiseModel, g1: Variables) -> Draw:
    def draw(level: np.ndarray, rows: np.ndarray) -> np.ndarray:
        chunks = np.resize(np.arange(len(level)), (-(-len(level) // CHUNK), CHUNK))
        drawn = [draw_noise(model.take(rows[at]), g1, jax.vmap(jax.random.key)(at), level[at]) for at in chunks]
        return np.concatenate(drawn)[: len(level)]

    return draw


@dataclass(frozen=True)
class Comparison:
    """Patches without their means, each pair in units of the two's joint strength."""

    real: np.ndarray
    generated: np.ndarray

    @classmethod
    def of(cls, survey: Survey, channel: int, draw: Draw) -> "Comparison":
        own = survey.channel == channel
        chosen = spread_out(
            np.flatnonzero(own & survey.is_judged if survey.is_judged[own].any() else own), MOST_PATCHES
        )
        # Drawn at a window's size, which is compiled anyway. Too few would look like a fixed pattern.
        chosen, side = np.resize(chosen, max(len(chosen), 4 * CHUNK)), min(survey.noise.shape[1], WINDOW)
        level = np.pad(
            survey.level[chosen, :side, :side], [(0, 0), (0, WINDOW - side), (0, WINDOW - side), (0, 0)], "edge"
        )
        pair = [own[:, :side, :side] for own in (survey.noise[chosen], draw(level, survey.row[chosen]))]
        real, generated = (own - own.mean(axis=(1, 2), keepdims=True) for own in pair)
        unit = np.hypot(rms(real), rms(generated)) / 2**0.5
        return cls(real / unit, generated / unit)

    def figures(self) -> dict[str, float]:
        real, generated = (band_powers(own).mean(axis=0) + EMPTY_BAND for own in (self.real, self.generated))
        return {
            "generated_std_ratio": float(self.generated.std() / (self.real.std() + 1e-10)),
            "generated_spectrum_error": float(np.exp(np.abs(np.log(generated / real)[1:]).max())),
            # A collapsed generator repeats one pattern, which is then all of the samples' mean.
            "generated_fixed_pattern": float(self.generated.mean(axis=0).var() / (self.generated.var() + 1e-20)),
            "generated_kurtosis_ratio": (excess_kurtosis(self.generated) + 3)
            / (excess_kurtosis(self.real) + 3 + 1e-10),
            "generated_clumping_error": clumping(self.generated) - clumping(self.real),
        }
