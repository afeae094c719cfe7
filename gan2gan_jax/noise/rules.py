"""Tests of whether a patch holds noise alone. Patches are N x side x side x colours, and lower scores are smoother."""

import numpy as np
import pywt

GCBD_MU = 0.1
GCBD_GAMMA = 0.25
GCBD_SUB_PATCHES = 4  # Along each side.
TINY = 1e-20


def wavelet_score(patches: np.ndarray) -> np.ndarray:
    """The smallest lambda at which a patch passes Eq. 2: mean |s_k - m| <= lambda m, over the Haar bands' stds s_k."""
    approximation, details = pywt.dwt2(patches, "haar", axes=(1, 2))
    stds = np.stack([band.std(axis=(1, 2)) for band in (approximation, *details)])
    mean = stds.mean(axis=0)
    return (np.abs(stds - mean).mean(axis=0) / (mean + TINY)).mean(axis=-1)


def gcbd_score(patches: np.ndarray) -> np.ndarray:
    """At most 1 if every sub-patch's mean is within mu, and its variance within gamma, of the patch's (Eq. 1)."""
    parts = _sub_patches(patches, patches.shape[1] // GCBD_SUB_PATCHES)
    mean, variance = patches.mean(axis=(1, 2))[:, None, None], patches.var(axis=(1, 2))[:, None, None]
    mean_gap = np.abs(parts.mean(axis=(2, 4)) - mean) / (GCBD_MU * np.abs(mean) + TINY)
    variance_gap = np.abs(parts.var(axis=(2, 4)) - variance) / (GCBD_GAMMA * variance + TINY)
    return np.maximum(mean_gap, variance_gap).max(axis=(1, 2, 3))


RULES = {"wavelet": wavelet_score, "gcbd": gcbd_score}


def is_noisy_throughout(patches: np.ndarray) -> np.ndarray:
    """False where a patch has missing values or a constant part. Constant patches would pass the rules as 0 <= 0."""
    along_rows = (patches[:, :, 1:] != patches[:, :, :-1]).any(axis=-1)
    along_columns = (patches[:, 1:] != patches[:, :-1]).any(axis=-1)
    parts = _sub_patches(patches, 8)
    parts_vary = (parts != parts[:, :, :1, :, :1]).any(axis=(2, 4, 5)).all(axis=(1, 2))
    lines_vary = along_rows.any(axis=2).all(axis=1) & along_columns.any(axis=1).all(axis=1)
    return parts_vary & lines_vary & np.isfinite(patches).all(axis=(1, 2, 3))


def peakedness(patches: np.ndarray) -> np.ndarray:
    """The largest deviation in standard deviations. A hot pixel has a flat spectrum, so the wavelet rule likes it."""
    deviation = np.abs(patches - patches.mean(axis=(1, 2), keepdims=True))
    return deviation.max(axis=(1, 2, 3)) / (np.sqrt(np.square(deviation).mean(axis=(1, 2, 3))) + TINY)


def _sub_patches(patches: np.ndarray, side: int) -> np.ndarray:
    count, size, _, colours = patches.shape
    return patches.reshape(count, size // side, side, size // side, side, colours)
