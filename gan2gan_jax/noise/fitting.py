"""The default's step 1: noise samples from a teacher's residual on smooth patches, and a `FittedNoise` for them.

A residual r = z - E[x | z] is weaker than the noise n, because the teacher keeps some noise, and the noisy image z is
stronger, because it holds picture. Their product has neither fault: E[r z] = E[n z] = E[n n], for any noise of mean
zero, at any frequency. Every variance here is measured that way.
"""

import numpy as np
from scipy.fft import dctn, idctn
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from denoise_jax import progress
from gan2gan_jax.noise.bands import PATCH, from_bands, to_bands
from gan2gan_jax.noise.fitted import KNOTS, NORMAL_SCORES, FittedNoise
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.noise.windows import WINDOW, Windows, box, fill_patches, patches_of

HELD_OUT_EVERY = 6  # Of the patches.
MOST_PIXELS = 100_000  # Of one example, for its distributions.
# The smoothest patches are taken for pure noise. That is safe only where there are many to choose from.
SMOOTHEST_SHARE = 0.01
AMPLE_PATCHES = 20
FLAT_SHARE = 0.9  # Of their fine detail, the teacher must have removed this much.
FINE_BANDS = 4  # From this band on, spectra tell instruments apart,
LIKE_SPECTRA = 0.25  # and those whose logarithms differ by about this much are alike.
TINY = 1e-20


def fit(windows: Windows, estimate: np.ndarray) -> Survey[FittedNoise]:
    """`estimate` is the teacher's, for each window."""
    usable = np.flatnonzero(windows.usable_patches)
    window = usable // (WINDOW // PATCH) ** 2
    row = windows.row[window]
    # An example's first patch is never held out, so that each has one to be fitted to.
    is_held_out = (np.arange(len(usable)) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1) & (np.diff(window, prepend=-1) == 0)
    is_fitted = fill_patches(np.isin(np.arange(len(windows.usable_patches)), usable[~is_held_out]))

    level, residual = box(estimate, 3), windows.noisy - estimate
    std, tables = _fit_distributions(windows, level, residual, estimate - level, is_fitted)
    stds, detail = patches_of(std)[usable], patches_of(estimate)[usable]
    detail -= detail.mean(axis=(1, 2), keepdims=True)
    removed, kept = (_spectra(own / stds) for own in (patches_of(residual)[usable], detail))
    kept[..., 0, :2] = kept[..., 1, 0] = 0  # Shading.
    roughness = np.square(kept).mean(axis=(1, 2, 3)) / (np.square(removed).mean(axis=(1, 2, 3)) + TINY)
    weight = ~is_held_out / np.square(roughness + np.quantile(roughness, 0.1) + 1e-9)
    weight /= weight.mean()
    powers = [to_bands(own.mean(axis=1)) for own in (removed**2, removed * (removed + kept), (removed + kept) ** 2)]
    # Each example averages its own patches and, in case those are rough, one patch's worth of those with like noise.
    own_weight = weight * (row == np.arange(row.max() + 1)[:, None])
    likeness = _likeness(np.tensordot(own_weight, np.maximum(powers[0], powers[1]), 1))
    borrowed = likeness[:, row] * weight
    shares = own_weight + borrowed / likeness[:, row].sum(axis=1, keepdims=True)
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)

    # Judged by its surroundings too, a patch is not chosen because its own noise happens to be weak.
    around = np.full(len(windows.usable_patches), np.median(roughness))
    around[usable] = roughness
    around = box(around.reshape(len(windows), WINDOW // PATCH, -1), 3).ravel()[usable]
    by_smoothness = np.flatnonzero(~is_held_out)[np.argsort(around[~is_held_out])]
    restored = removed * _restoring_gains(powers, shares, likeness[:, row], by_smoothness)[row, None]
    mixing, variance = _fit_mixing(np.tensordot(shares, to_bands(restored[:, :, None] * restored[:, None]), 1))
    tables["stds"] *= np.sqrt(variance)[..., None]
    channel = windows.channel[np.unique(windows.row, return_index=True)[1]]
    model = FittedNoise(mixing=mixing, channel=channel, **tables)  # type: ignore[arg-type]
    noise = np.moveaxis(idctn(restored, axes=(2, 3), norm="ortho"), 1, -1) * stds
    is_judged = is_held_out & (roughness <= np.median(roughness[is_held_out] if is_held_out.any() else 0))
    levels = patches_of(level)[usable]
    drawn = weight / np.bincount(row, weight)[row] ** 0.5  # Or the smoothest instrument would be all that g1 sees.
    return Survey(model, noise, levels, row, windows.channel[window], windows.span[window], drawn, is_judged)


def _spectra(patches: np.ndarray) -> np.ndarray:
    """N x colours x PATCH x PATCH."""
    return dctn(np.moveaxis(patches, -1, 1), axes=(2, 3), norm="ortho")


def _fit_distributions(
    windows: Windows, level: np.ndarray, residual: np.ndarray, fine_detail: np.ndarray, is_fitted: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The std of the noise's finest part at each pixel, and the model's tables for it, pixel by pixel."""
    fine = residual - box(residual, 3)
    products, power = fine * (fine + fine_detail), box(np.square(fine), 15).clip(TINY)
    # The identity is only as good as the teacher, which is best where it found least detail.
    flatness = np.square(np.square(power / (power + box(np.square(fine_detail), 15).clip(0)))) + 1e-9
    std, fits = np.empty_like(level), []
    for row in progress.track(range(windows.row.max() + 1), "survey", "plane"):
        own = np.flatnonzero(windows.row == row)
        pixels = np.flatnonzero(is_fitted[own])
        pixels = pixels[:: 1 + len(pixels) // MOST_PIXELS]
        for colour in range(level.shape[-1]):
            columns = (windows.noisy, level, residual, products, flatness)
            fits.append(_fit_colour(*(column[own, ..., colour].ravel()[pixels] for column in columns)))
            std[own, ..., colour] = np.interp(level[own, ..., colour], fits[-1]["knots"], fits[-1]["stds"])
    tables = {name: np.array([own[name] for own in fits], np.float32) for name in fits[0]}
    return std, {name: table.reshape(-1, level.shape[-1], *table.shape[1:]) for name, table in tables.items()}


def _fit_colour(
    noisy: np.ndarray, level: np.ndarray, residual: np.ndarray, products: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    # Bins half way between equally full and equally wide, so that a bright minority gets some of its own.
    edges = np.quantile(level, np.linspace(0.002, 0.998, KNOTS + 1))
    edges = edges[0] + np.sqrt((edges - edges[0]) * np.linspace(0, edges[-1] - edges[0], KNOTS + 1))
    bins = np.unique(np.searchsorted(edges[1:-1], level), return_inverse=True)[1]
    knots, variances = (np.bincount(bins, weights * own) / np.bincount(bins, weights) for own in (level, products))
    stds = np.sqrt(np.maximum(variances, 1e-4 * np.average(np.abs(products), weights=weights) + TINY))
    standard = residual / np.interp(level, knots, stds)
    quantiles = np.stack(
        [
            np.quantile(standard[own], ndtr(NORMAL_SCORES), weights=weights[own], method="inverted_cdf")
            for own in bins == np.arange(len(knots))[:, None]
        ]
    )
    density = np.exp(-np.square(NORMAL_SCORES) / 2)
    quantiles -= np.average(quantiles, 1, density, keepdims=True)
    quantiles /= np.sqrt(np.average(np.square(quantiles), 1, density, keepdims=True) + TINY)
    values, repeated = np.unique(noisy), np.sort(np.resize(np.arange(len(knots)), KNOTS))
    step = np.maximum(np.diff(values).min(initial=1.0), 1e-5 * np.ptp(values))
    tables = {"knots": knots[repeated], "stds": stds[repeated], "quantiles": quantiles[repeated]}
    return {**tables, "lowest": values[0], "highest": values[-1], "step": step}


def _likeness(spectra: np.ndarray) -> np.ndarray:
    """Examples x examples, from 0 to 1: whether their noise has the same grain, at whatever strength."""
    shapes = np.log(spectra[:, FINE_BANDS:, FINE_BANDS:] + TINY).reshape(len(spectra), -1)
    shapes -= shapes.mean(axis=1, keepdims=True)
    return np.exp(-cdist(shapes, shapes, "sqeuclidean") / shapes.shape[1] / (2 * LIKE_SPECTRA**2))


def _restoring_gains(
    powers: list[np.ndarray], shares: np.ndarray, likeness: np.ndarray, by_smoothness: np.ndarray
) -> np.ndarray:
    """For each example, the gains that give the residual's spectra the noise's power.

    `powers` are each patch's r r, r z and z z by band. `shares` and `likeness` are examples x patches.
    """
    residual, cross, total = (np.tensordot(shares, own, 1) + TINY for own in powers)
    cross = np.maximum(cross, residual)
    # A teacher may take coarse noise for picture. That shows on the smoothest patches of examples with like noise.
    votes = likeness[:, by_smoothness]
    votes *= np.cumsum(votes, axis=1) <= SMOOTHEST_SHARE * votes.sum(axis=1, keepdims=True)
    # Even the smoothest may hold texture. The teacher then keeps some of their fine detail too.
    fine_cross, fine_total = (own[by_smoothness, FINE_BANDS:, FINE_BANDS:].sum(axis=(1, 2)) for own in powers[1:])
    votes *= fine_cross > FLAT_SHARE * fine_total
    supply = votes.sum(axis=1, keepdims=True)
    floor = np.tensordot(votes / (supply + TINY), powers[2][by_smoothness], 1)
    trust = np.minimum(1, supply / AMPLE_PATCHES)[..., None]
    noise = cross * np.maximum(1, np.minimum(floor, total) / cross) ** trust
    noise[:, :2, :2] = np.maximum(noise[:, :2, :2], noise[:, 1:2, 1:2])  # Shading has hidden these.
    return from_bands(np.sqrt(noise / residual)).astype(np.float32)


def _fit_mixing(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From rows x colours x colours x bands x bands: its square root for unit variance, and each colour's variance."""
    variance = np.einsum("rccyx->rc", from_bands(covariance)) / PATCH**2 + TINY
    correlation = covariance / (np.sqrt(variance)[:, :, None] * np.sqrt(variance)[:, None])[..., None, None]
    values, vectors = np.linalg.eigh(correlation.transpose(0, 3, 4, 1, 2))
    root = np.einsum("ryxce,ryxe,ryxde->rcdyx", vectors, np.sqrt(values.clip(0)), vectors)
    drawn = np.square(from_bands(root)).sum(axis=2).mean(axis=(2, 3))
    return (root / np.sqrt(drawn + TINY)[..., None, None, None]).astype(np.float32), variance
