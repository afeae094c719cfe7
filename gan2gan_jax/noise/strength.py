"""How strong the noise is at each intensity and in each picture, and how its grain differs between pictures.

Smooth patches rarely reach the bright parts of a picture, so this is fitted on small blocks from all over, and only
at the frequencies where the noise most outweighs the picture.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn

from denoise_jax.feed.dataset import LoadedExample
from gan2gan_jax.noise.patches import scan, thinned_stride

BLOCK = 16
MOST_BLOCKS = 120_000
KNOTS = 14
GRAIN_BANDS = 4  # Along each axis of the spectrum.
GRAIN_LIMIT = 2.0
# A block's busyness is its energy where pictures are strong, over what noise would give. Up to this it is plain.
NOISE_LIKE = 1.3
FEWEST_BLOCKS = 8
# A picture with this share of plain blocks has a level of its own; in any other, texture may be posing as noise.
PLAIN_SHARE = 0.2
# Blocks are even if their busyness is moderate, and its median within this factor of its first decile. Noise of
# another grain is like that, and texture seldom. It counts only where plain pictures differ this much in level.
EVEN_BUSYNESS = 3.0
EVEN_SCATTER = 1.5
VARIED_LEVELS = 1.4
# The quantile of the trusted levels that a textured picture may reach. Where they are alike, their spread is texture.
VARIED_CEILING, ALIKE_CEILING = 0.75, 0.25
# Texture only ever adds energy, so the fit follows a quantile below the median.
QUANTILE = 0.4
FIT_PASSES = 4
QUIET_QUANTILE = 0.05


@dataclass(frozen=True)
class Strength:
    """Piecewise linear curves of the standard deviation against intensity."""

    intensities: np.ndarray  # colours x knots
    curves: np.ndarray  # pictures x colours x knots
    grains: np.ndarray  # pictures x bands x bands x colours: gains on the smooth patches' spectrum that keep its sum.
    plain: np.ndarray  # pictures: whether enough of each looks like noise alone.
    quiet: np.ndarray  # pictures x colours: the strength in each one's quietest blocks, over what its curve says.

    def at(self, intensity: np.ndarray, image_indices: np.ndarray) -> np.ndarray:
        """The std for N x colours intensities in the pictures `image_indices`."""
        knots = np.arange(KNOTS)
        places = np.stack([np.interp(x, xs, knots) for x, xs in zip(intensity.T, self.intensities, strict=True)], -1)
        return (self.curves[image_indices] * np.maximum(0, 1 - np.abs(places[..., None] - knots))).sum(axis=-1)


@dataclass(frozen=True)
class Blocks:
    examples: int
    image_indices: np.ndarray
    means: np.ndarray  # N x colours
    power: np.ndarray  # N x frequencies x colours


def _power(values: np.ndarray) -> np.ndarray:
    """N x frequencies x colours, without the mean."""
    return np.square(dctn(values, axes=(1, 2), norm="ortho")).reshape(len(values), BLOCK**2, values.shape[-1])[:, 1:]


def _shape_of_spectrum(power: np.ndarray) -> np.ndarray:
    return (power / (power.mean(axis=1, keepdims=True) + 1e-20)).mean(axis=0) + 1e-9


def measure_blocks(examples: Sequence[LoadedExample]) -> Blocks:
    stride = thinned_stride(examples, BLOCK // 2, MOST_BLOCKS)
    found = [
        (np.full(len(values), image_index), values.mean(axis=(1, 2)), _power(values))
        for image_index, example in enumerate(examples)
        for _, values in scan(example, BLOCK, stride)
    ]
    return Blocks(len(examples), *(np.concatenate(column) for column in zip(*found, strict=True)))


def fit_strength(blocks: Blocks, smooth: np.ndarray) -> Strength:
    """`smooth` are smooth patches, which show the shape of the noise's spectrum."""
    count, side, _, colours = smooth.shape
    parts = smooth.reshape(count, side // BLOCK, BLOCK, side // BLOCK, BLOCK, colours).swapaxes(2, 3)
    spectra = _shape_of_spectrum(_power(parts.reshape(-1, BLOCK, BLOCK, colours)))
    excess = _shape_of_spectrum(blocks.power) / spectra
    fits = []
    for colour, noise in enumerate(spectra.T):
        power = blocks.power[..., colour]
        # Frequencies where the noise has next to no power hold rounding errors, which follow another law.
        live = np.flatnonzero(noise >= min(0.1, np.sort(noise)[-32]))
        ranked = live[np.argsort(excess[live, colour])]
        energy, structure = (
            (power[:, band] / noise[band]).mean(axis=1) + 1e-20
            for band in (ranked[: len(ranked) // 2], ranked[-len(ranked) // 4 :])
        )
        knots, curves, plain, even = _fit_colour(blocks, blocks.means[:, colour], energy, structure / energy)
        grains, gains = _fit_grains(
            blocks.image_indices[even], blocks.examples, power[even] / energy[even, None], noise
        )
        quiet = _quiet_shares(blocks.image_indices, blocks.means[:, colour], np.sqrt(energy), knots, curves)
        fits.append((knots, curves * gains[:, None], grains, plain, quiet))
    knots, curves, grains, plain, quiet = (np.stack(column) for column in zip(*fits, strict=True))
    return Strength(knots, curves.swapaxes(0, 1), np.moveaxis(grains, 0, -1), plain.mean(axis=0) > 0.5, quiet.T)


def _quiet_shares(
    image_indices: np.ndarray, means: np.ndarray, stds: np.ndarray, knots: np.ndarray, curves: np.ndarray
) -> np.ndarray:
    shares = np.ones(len(curves))
    for own in np.split(np.arange(len(image_indices)), np.flatnonzero(np.diff(image_indices)) + 1):
        image_index = image_indices[own[0]]
        shares[image_index] = np.quantile(stds[own] / np.interp(means[own], knots, curves[image_index]), QUIET_QUANTILE)
    return shares


def _fit_grains(
    image_indices: np.ndarray, examples: int, power: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each picture's gains on the spectrum `noise`, split into a part that keeps the variance and one gain overall."""

    def in_bands(spectra: np.ndarray) -> np.ndarray:
        shape = (len(spectra), GRAIN_BANDS, BLOCK // GRAIN_BANDS, GRAIN_BANDS, BLOCK // GRAIN_BANDS)
        return np.pad(spectra, ((0, 0), (1, 0))).reshape(shape).sum(axis=(2, 4))

    shared, own = in_bands(noise[None]), in_bands(power)
    ratios = np.ones((examples, GRAIN_BANDS, GRAIN_BANDS))
    for image_index in np.unique(image_indices):
        ratios[image_index] = (np.median(own[image_indices == image_index], axis=0) / shared[0]).clip(
            GRAIN_LIMIT**-2, GRAIN_LIMIT**2
        )
    variances = (ratios * shared).sum(axis=(1, 2)) / shared.sum()
    return np.sqrt(ratios / variances[:, None, None]), np.sqrt(variances)


def _bin_intensities(means: np.ndarray) -> np.ndarray:
    """Bins half way between equally full and equally wide, so that a bright minority gets some of its own."""
    fractions = np.linspace(0, 1, KNOTS)[1:-1]
    darkest, brightest = means.min(), np.sort(means)[-min(len(means), 4 * FEWEST_BLOCKS)]
    edges = darkest + np.sqrt((np.quantile(means, fractions) - darkest) * fractions * (brightest - darkest))
    return np.unique(np.searchsorted(edges, means), return_inverse=True)[1]


def _fit_colour(blocks: Blocks, means: np.ndarray, energy: np.ndarray, busyness: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit log std = level[picture] + curve[intensity], then let each picture depart from it where it has evidence.

    Returns the knots, the curves, which pictures are plain, and which blocks show their picture's own grain.
    """
    image_indices, log_std, bins = blocks.image_indices, np.log(energy) / 2, _bin_intensities(means)
    knots = np.array([np.median(means[bins == at]) for at in range(bins.max() + 1)])
    is_plain = busyness <= NOISE_LIKE
    needed = np.maximum(FEWEST_BLOCKS, PLAIN_SHARE * np.bincount(image_indices, minlength=blocks.examples))
    plain = np.bincount(image_indices, is_plain, blocks.examples) >= needed

    # Each picture and bin is measured on its plain blocks, or failing those on its least busy ones.
    measured, typical, plain_counts, counts = (np.zeros((blocks.examples, len(knots))) for _ in range(4))
    even = np.zeros(measured.shape, bool)
    cells = image_indices * len(knots) + bins
    order = np.lexsort((busyness, cells))
    for own in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        cell = image_indices[own[0]], bins[own[0]]
        counts[cell], plain_counts[cell], typical[cell] = len(own), is_plain[own].sum(), np.median(log_std[own])
        measured[cell] = np.median(log_std[own[: max(int(plain_counts[cell]), 1 + len(own) // 10)]])
        decile, median = busyness[own[[len(own) // 10, len(own) // 2]]]
        even[cell] = len(own) >= 2 * FEWEST_BLOCKS and median <= min(EVEN_BUSYNESS, EVEN_SCATTER * decile)

    levels = _fit_levels(measured, plain_counts, counts, plain, VARIED_CEILING)[0][plain]
    are_varied = plain.any() and np.ptp(np.quantile(levels, [0.1, 0.9])) > np.log(VARIED_LEVELS)
    even &= are_varied
    measured, plain_counts = np.where(even, typical, measured), np.where(even, counts, plain_counts)
    trusted = plain_counts.sum(axis=1) >= needed
    level, curve, ceiling = _fit_levels(
        measured, plain_counts, counts, trusted, VARIED_CEILING if are_varied else ALIKE_CEILING
    )
    fitted = level[:, None] + curve
    departure = np.where(trusted[:, None] | even, measured, np.minimum(measured, ceiling + curve)) - fitted
    stds = np.exp(fitted + _evidence(plain_counts) * departure)
    return *_extend(knots, stds, np.exp(2 * curve)), plain, even[image_indices, bins]


def _evidence(plain_counts: np.ndarray) -> np.ndarray:
    return plain_counts / (plain_counts + FEWEST_BLOCKS)


def _fit_levels(
    measured: np.ndarray, plain_counts: np.ndarray, counts: np.ndarray, trusted: np.ndarray, ceiling_quantile: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Split a pictures x bins table into levels and a curve. No untrusted picture's level may pass the ceiling."""
    weights = _evidence(plain_counts) + 0.05 * np.minimum(1, counts / FEWEST_BLOCKS)

    def quantile(values: np.ndarray, axis: int) -> np.ndarray:
        return np.quantile(values, QUANTILE, axis=axis, weights=weights + 1e-9, method="inverted_cdf")

    level = np.zeros(len(measured))
    for _ in range(FIT_PASSES):
        curve = quantile(measured - level[:, None], axis=0)
        level = np.where(counts.any(axis=1), quantile(measured - curve, axis=1), 0)
        ceiling = np.quantile(level[trusted], ceiling_quantile) if trusted.any() else np.median(level)
        level = np.where(trusted, level, np.minimum(level, ceiling))
    return level, curve, float(ceiling)


def _extend(knots: np.ndarray, stds: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill up to KNOTS points. Spots brighter than any block's mean follow shot noise, if the upper half does."""
    upper = slice(len(knots) // 2, None)
    slope = max(0, np.polyfit(knots[upper], variance[upper], 1)[0]) if len(knots) >= 6 else 0
    beyond = np.linspace(knots[-1], max(1, knots[-1]) + 0.1, KNOTS - len(knots) + 1)[1:]
    growth = np.sqrt(1 + slope * (beyond - knots[-1]) / variance[-1])
    return np.append(knots, beyond), np.concatenate([stds, stds[:, -1:] * growth], axis=1)
