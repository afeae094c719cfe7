"""The noise's power in each band, from two witnesses that err in opposite ways.

The product of residual and image is right if the teacher is, but a teacher takes some coarse noise for picture. The
smoothest patches hold all of the noise, but where nothing is flat they hold picture too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from denoise_jax.checks.patches import PATCH, box_filter
from gan2gan_jax.noise.bands import to_bands
from gan2gan_jax.noise.windows import WINDOW

FINE = np.s_[..., 4:, 4:]  # In these bands a teacher is seldom wrong, and spectra tell instruments apart.
LIKE_SPECTRA = 0.25  # Those whose logarithms differ by about this much are alike.
BORROWED_PATCHES = 32
SMOOTHEST_PATCHES = 24
# They are taken for pure noise only if they are no more than this share of those to choose from,
SMOOTHEST_SHARE = 0.03
FLAT_SHARE = 0.9  # and if the teacher removed this much of their fine detail.
TINY = 1e-20

FREQUENCY = np.hypot(*np.indices((PATCH, PATCH)))
HALVES = [np.add(*np.indices((PATCH, PATCH))) % 2 == half for half in (0, 1)]


@dataclass(frozen=True)
class Powers:
    noise: np.ndarray  # Examples x colours x bands x bands.
    residual: np.ndarray
    shares: np.ndarray  # Examples x patches: how much each patch counts.


def noise_powers(
    removed: np.ndarray, noisy: np.ndarray, places: np.ndarray, row: np.ndarray, weight: np.ndarray
) -> Powers:
    """From patches' spectra, their `places` in the order of `patches_of`, their examples and their weights."""
    squares, products = to_bands(np.square(removed)), to_bands(removed * noisy)
    # Each example averages its own patches and, in case those are rough or few, some of those with like noise.
    own_weight = weight * (row == np.arange(row.max() + 1)[:, None])
    likeness = _likeness(np.tensordot(own_weight, np.maximum(squares, products).mean(axis=1), 1))[:, row]
    supply = (likeness * weight).sum(axis=1, keepdims=True)
    borrowed, smoothness = likeness * weight / supply, np.minimum(1, supply / likeness.sum(axis=1, keepdims=True))
    shares = own_weight + BORROWED_PATCHES * smoothness * borrowed
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    residual = np.tensordot(shares, squares, 1) + TINY
    taught = np.maximum(np.tensordot(shares, products, 1), residual)

    fine = products[FINE].mean(axis=(1, 2, 3)).clip(TINY)
    is_flat = fine > FLAT_SHARE * to_bands(np.square(noisy))[FINE].mean(axis=(1, 2, 3))
    unit = taught[FINE].mean(axis=(1, 2, 3), keepdims=True)
    powers = np.square(noisy) / unit[row]
    weakness = np.minimum(1, fine / unit.ravel()[row])  # A patch is not smooth for having less noise, as in a shadow.
    roughness = [_roughness(powers / weakness[:, None, None, None], half, places) for half in HALVES]
    floor, trust = _floor(powers, roughness, likeness * (weight > 0), is_flat)
    shortfall = floor / (np.tensordot(borrowed, (taught / unit)[row], 1) + TINY)
    noise = taught * np.maximum(1, shortfall) ** trust[:, None, None, None]
    noise[..., :2, :2] = np.maximum(noise[..., :2, :2], noise[..., 1:2, 1:2])  # Shading has hidden these.
    return Powers(noise, residual, shares)


def _likeness(spectra: np.ndarray) -> np.ndarray:
    """Examples x examples, from 0 to 1: whether their noise has the same grain, at whatever strength."""
    shapes = np.log(spectra[FINE] + TINY).reshape(len(spectra), -1)
    shapes -= shapes.mean(axis=1, keepdims=True)
    return np.exp(-cdist(shapes, shapes, "sqeuclidean") / shapes.shape[1] / (2 * LIKE_SPECTRA**2))


def _floor(
    powers: np.ndarray, roughness: list[np.ndarray], likeness: np.ndarray, is_flat: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each example, the mean spectrum of the smoothest patches like it, and how far to trust that, from 0 to 1.

    Patches are chosen by half of their frequencies and measured on the other half, and then the other way round.
    Otherwise those would be chosen whose noise happens to be weak.
    """
    sums, counts, supply = 0.0, 0.0, 0.0
    for order, measures in zip(np.argsort(roughness), HALVES[::-1], strict=True):
        votes = likeness[:, order]
        votes *= (np.cumsum(votes, axis=1) <= SMOOTHEST_PATCHES) & is_flat[order]
        sums += np.tensordot(votes, to_bands(powers[order] * measures), 1)
        counts += votes.sum(axis=1)[:, None, None, None] * to_bands(1.0 * measures)
        supply += votes.sum(axis=1) / SMOOTHEST_PATCHES / 2  # type: ignore[assignment]
    choice = np.minimum(1, SMOOTHEST_SHARE * likeness.sum(axis=1) / SMOOTHEST_PATCHES)
    return sums / (counts + TINY), np.minimum(1, 2 * supply) * choice  # type: ignore[return-value]


def _roughness(powers: np.ndarray, frequencies: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How much more coarse power than usual each patch has at those `frequencies`, and those around it at all."""
    coarse = np.where((FREQUENCY > 1) & (FREQUENCY < PATCH / 2.5), 1 / (FREQUENCY + 2), 0)
    smooth = np.argsort((powers * coarse).sum(axis=(1, 2, 3)))[: 1 + len(powers) // 4]
    relative = (powers / (powers[smooth].mean(axis=0) + TINY)).mean(axis=1)
    own, whole = (
        np.log(np.tensordot(relative, kept / kept.sum(), 2) + TINY) for kept in (coarse * frequencies, coarse)
    )
    side = WINDOW // PATCH
    grid = np.full((places.max() // side**2 + 1) * side**2, np.median(whole))
    grid[places] = whole
    padded = np.pad(grid.reshape(-1, side, side), [(0, 0), (1, 1), (1, 1)], mode="reflect")
    around = (9 * box_filter(padded, 3)[:, 1:-1, 1:-1].ravel()[places] - whole) / 8
    return own + around
