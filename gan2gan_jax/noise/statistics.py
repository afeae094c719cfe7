"""Spectra and distributions of noise patches (N x side x side x colours), for describing it and for judging g1."""

from itertools import pairwise

import numpy as np
from scipy.fft import dctn

from denoise_jax.checks.patches import neighbour_correlation


def radial_spectrum(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in cycles per pixel, and the mean power at each."""
    side = noise.shape[1]
    power = np.square(dctn(noise, axes=(1, 2), norm="ortho")).mean(axis=(0, 3)).ravel()
    ring = np.rint(np.hypot(*np.indices((side, side)))).astype(int).ravel()
    return np.arange(1, side) / side / 2, (np.bincount(ring, power) / np.bincount(ring).clip(1))[1:side]


def band_powers(noise: np.ndarray) -> np.ndarray:
    """N x octaves: each patch's mean power in octaves of frequency, the lowest of which is widened to be steady."""
    side = noise.shape[1]
    power = np.square(dctn(noise, axes=(1, 2), norm="ortho")).mean(axis=-1)
    radius = np.hypot(*np.indices((side, side)))
    edges = [0, *(2**octave for octave in range(2, side.bit_length() - 1)), 2 * side]
    return np.stack([power[:, (radius > low) & (radius <= high)].mean(axis=1) for low, high in pairwise(edges)], -1)


def correlation_length(noise: np.ndarray) -> int:
    """The distance in pixels up to which the correlation stays above 0.05; 0 for white noise."""
    longest = noise.shape[1] // 2
    return next((at for at in range(longest) if neighbour_correlation(noise, at + 1) < 0.05), longest)


def clumping(noise: np.ndarray) -> float:
    """The correlation between neighbours' magnitudes. JPEG's blocks and a blurred photon's flash raise it."""
    return neighbour_correlation(np.abs(noise) - np.abs(noise).mean())
