"""Random numbers and random fields that the picture generators share."""

from typing import Any

import numpy as np
from scipy import fft

SIDE = 160  # Of a generated picture.


def log_uniform(rng: np.random.Generator, low: float, high: float, size: int | None = None) -> Any:
    """A number, or an array of `size`."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _frequencies() -> tuple[np.ndarray, np.ndarray]:
    return fft.fftfreq(SIDE).astype(np.float32)[:, None], fft.rfftfreq(SIDE).astype(np.float32)


def _field(rng: np.random.Generator, gains: np.ndarray) -> np.ndarray:
    gains[0, 0] = 0
    field = fft.irfft2(gains * fft.rfft2(rng.standard_normal((SIDE, SIDE), np.float32)))
    return (field / field.std()).astype(np.float32)


def _stretched_radius(rng: np.random.Generator) -> np.ndarray:
    (fy, fx), angle = _frequencies(), rng.uniform(0, np.pi)
    stretch = log_uniform(rng, 1, 6) if rng.random() < 0.4 else 1
    return np.hypot(stretch * (fx * np.cos(angle) + fy * np.sin(angle)), fy * np.cos(angle) - fx * np.sin(angle))


def fractal(rng: np.random.Generator, slope: float) -> np.ndarray:
    """Unit variance, with amplitudes that fall as frequency to the power `slope`. Some have a direction."""
    return _field(rng, (_stretched_radius(rng) + log_uniform(rng, 0.005, 0.06)) ** -slope)


def smooth(rng: np.random.Generator, width: float) -> np.ndarray:
    """Unit variance, with features about `width` pixels in radius."""
    return _field(rng, np.exp(-2 * (np.pi * width * _stretched_radius(rng)) ** 2) + 1e-9)


def blurred(picture: np.ndarray, width: float) -> np.ndarray:
    fy, fx = _frequencies()
    return fft.irfft2(fft.rfft2(picture) * np.exp(-2 * (np.pi * width) ** 2 * (fy**2 + fx**2))).astype(np.float32)
