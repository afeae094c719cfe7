"""Samples of noise, as a few figures and in plain words."""

from dataclasses import dataclass

import numpy as np

from denoise_jax.checks.patches import excess_kurtosis, neighbour_correlation, rms

# These choose words, and nothing else.
GROWING, BLOTCHY, SPIKY = 1.3, 0.15, 2.0


@dataclass(frozen=True)
class NoiseFigures:
    """Standard deviations are in stored values."""

    std: float
    std_dark: float
    std_bright: float
    std_quietest_picture: float
    std_noisiest_picture: float
    neighbour_correlation: float
    excess_kurtosis: float

    @classmethod
    def of(cls, noise: np.ndarray, level: np.ndarray, plane: np.ndarray) -> "NoiseFigures":
        """From patches of noise, and for each its brightness and the number of its plane."""
        stds, plane = rms(noise).ravel(), np.unique(plane, return_inverse=True)[1]
        by_brightness, twentieth = stds[np.argsort(level)], 1 + len(stds) // 20
        by_plane, standard = np.bincount(plane, stds) / np.bincount(plane), noise / rms(noise)
        levels = np.median(by_plane), by_brightness[:twentieth].mean(), by_brightness[-twentieth:].mean()
        strengths = map(float, (*levels, by_plane.min(), by_plane.max()))
        return cls(*strengths, neighbour_correlation(standard), excess_kurtosis(standard))  # type: ignore[call-arg]

    def __str__(self) -> str:
        sentences = [f"It moves a pixel by about {self.std:.3g} in the files' own values (standard deviation)."]
        if self.std_bright > GROWING * self.std_dark:
            sentences.append(
                f"It grows with brightness, from {self.std_dark:.3g} to {self.std_bright:.3g}, as photon noise does."
            )
        if self.std_noisiest_picture > GROWING**2 * self.std_quietest_picture:
            sentences.append(
                f"It differs between planes, from {self.std_quietest_picture:.3g} to {self.std_noisiest_picture:.3g}."
            )
        is_blotchy = self.neighbour_correlation > BLOTCHY
        sentences.append(
            "Neighbouring pixels share it, in blotches or streaks." if is_blotchy else "It is fine-grained."
        )
        if self.excess_kurtosis > SPIKY:
            sentences.append("A few pixels are off by much more than the rest.")
        return " ".join(sentences)
