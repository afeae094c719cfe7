"""Spectra and distributions of noise patches (N x side x side x colours), for starting g1 and for judging it."""

from itertools import pairwise

import numpy as np
from scipy.fft import dctn
from scipy.special import ndtr


def spread_out(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def cross_spectrum(noise: np.ndarray) -> np.ndarray:
    """side x side x colours x colours, scaled so that its mean over frequencies is the noise's covariance."""
    side = noise.shape[1]
    taper = np.sin(np.pi * (np.arange(side) + 0.5) / side)
    window = np.outer(taper, taper)[..., None]
    centred = noise - (noise * window).sum(axis=(1, 2), keepdims=True) / window.sum()
    transform = np.fft.fft2(centred * window, axes=(1, 2))
    spectrum = np.einsum("nyxc,nyxd->yxcd", transform, transform.conj()) / (len(noise) * np.square(window).sum())
    # Taking away the mean emptied this one.
    spectrum[0, 0] = (spectrum[0, 1] + spectrum[0, -1] + spectrum[1, 0] + spectrum[-1, 0]) / 4
    return spectrum


def _matrix_power(spectrum: np.ndarray, exponent: float, floor: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(spectrum)
    return np.einsum("yxce,yxe,yxde->yxcd", vectors, np.maximum(values, floor) ** exponent, vectors.conj())


def colouring_filter(spectrum: np.ndarray, size: int) -> np.ndarray:
    """The size x size x outputs x inputs kernel that gives white noise this spectrum."""
    kernel = np.fft.ifft2(_matrix_power(spectrum, 0.5, 0), axes=(0, 1)).real
    return np.roll(kernel, (size // 2, size // 2), axis=(0, 1))[:size, :size].astype(np.float32)


def whitened_quantiles(noise: np.ndarray, kernel: np.ndarray, normal_scores: np.ndarray) -> np.ndarray:
    """colours x scores: what a normal draw must become to be distributed as the noise is before `kernel` colours it."""
    response = np.fft.fft2(kernel, noise.shape[1:3], axes=(0, 1))
    spectrum = np.einsum("yxce,yxde->yxcd", response, response.conj())
    floor = 0.01 * np.einsum("yxcc->yxc", spectrum).real.mean()
    transform = np.einsum("yxcd,nyxd->nyxc", _matrix_power(spectrum, -0.5, floor), np.fft.fft2(noise, axes=(1, 2)))
    margin = noise.shape[1] // 8  # The transform wraps around.
    white = np.fft.ifft2(transform, axes=(1, 2)).real[:, margin:-margin, margin:-margin].reshape(-1, noise.shape[-1])
    quantiles = np.quantile(white, ndtr(normal_scores), axis=0).T
    return (quantiles / (white.std(axis=0)[:, None] + 1e-12)).astype(np.float32)


def radial_spectrum(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in cycles per pixel, and the mean power at each."""
    side = noise.shape[1]
    power = np.einsum("yxcc->yxc", cross_spectrum(noise)).real.mean(axis=-1)
    frequencies = np.fft.fftfreq(side) * side
    ring = np.rint(np.hypot(*np.meshgrid(frequencies, frequencies))).astype(int).ravel()
    return np.arange(1, ring.max() + 1) / side, (np.bincount(ring, power.ravel()) / np.bincount(ring))[1:]


def band_powers(noise: np.ndarray) -> np.ndarray:
    """N x octaves: each patch's mean power in octaves of frequency, the lowest of which is widened to be steady."""
    side = noise.shape[1]
    power = np.square(dctn(noise, axes=(1, 2), norm="ortho")).mean(axis=-1)
    radius = np.hypot(*np.indices((side, side)))
    edges = [0, *(2**octave for octave in range(2, side.bit_length() - 1)), 2 * side]
    return np.stack([power[:, (radius > low) & (radius <= high)].mean(axis=1) for low, high in pairwise(edges)], -1)


def neighbour_correlation(noise: np.ndarray, distance: int = 1) -> float:
    """Between pixels of a row or a column, averaged over the two directions."""
    down, across = noise[:, distance:] * noise[:, :-distance], noise[:, :, distance:] * noise[:, :, :-distance]
    return float((down.mean() + across.mean()) / 2 / (np.square(noise).mean() + 1e-20))


def correlation_length(noise: np.ndarray) -> int:
    """The distance in pixels up to which the correlation stays above 0.05; 0 for white noise."""
    longest = noise.shape[1] // 2
    return next((at for at in range(longest) if neighbour_correlation(noise, at + 1) < 0.05), longest)
