"""Cosine spectra as a few numbers: piecewise linear along each axis, between frequencies that lie closer when low."""

import numpy as np

from denoise_jax.checks.patches import PATCH

# In half cycles a patch. The first holds what is constant along that axis: stripes.
CENTRES = np.array([0, 1, 2, 4, 6, 9, 13, 18, 24, PATCH - 1])


def cosine_basis(side: int) -> np.ndarray:
    """The orthonormal cosine transform as a matrix."""
    frequency, place = np.ogrid[:side, :side]
    return (np.sqrt((2 - (frequency == 0)) / side) * np.cos(np.pi * frequency * (place + 0.5) / side)).astype(
        np.float32
    )


def hats(side: int) -> np.ndarray:
    """side x bands: each band's share in each frequency of a cosine transform of that length."""
    frequencies = np.arange(side) * PATCH / side
    return np.stack([np.interp(frequencies, CENTRES, own) for own in np.eye(len(CENTRES))], axis=1, dtype=np.float32)


def to_bands(spectra: np.ndarray) -> np.ndarray:
    """From ... x PATCH x PATCH to ... x bands x bands, by weighted means."""
    weights = hats(PATCH) / hats(PATCH).sum(axis=0)
    return weights.T @ spectra @ weights


def from_bands(bands: np.ndarray) -> np.ndarray:
    return hats(PATCH) @ bands @ hats(PATCH).T
