"""The default's step 1: noise samples from a teacher's residual on smooth patches, and a `FittedNoise` for them.

A residual r = z - E[x | z] is weaker than the noise n, because the teacher keeps some noise, and the noisy image z is
stronger, because it holds picture. Their product has neither fault: E[r z] = E[n z] = E[n n], for any noise of mean
zero, at any frequency. Every variance here is measured that way.
"""

import numpy as np
from scipy.fft import dctn, idctn
from scipy.special import ndtr

from denoise_jax import progress
from denoise_jax.checks.patches import PATCH, box_filter, patches_of
from denoise_jax.threads import map_on_cores
from gan2gan_jax.noise.bands import from_bands, to_bands
from gan2gan_jax.noise.fitted import KNOTS, NORMAL_SCORES, FittedNoise
from gan2gan_jax.noise.spectra import TINY, noise_powers
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.noise.windows import WINDOW, Windows, fill_patches

HELD_OUT_EVERY = 6  # Of the patches.
MOST_PIXELS = 100_000  # Of one example, for its distributions.
# Of the noise's power. A patch with less is hardly worse than a flat one, which may be unusually dark.
SLIGHT_DETAIL = 0.25
SHARPENINGS = 4  # Going to bands and back blurs a steep spectrum. So many corrections undo that.


def fit(windows: Windows, estimate: np.ndarray) -> Survey[FittedNoise]:
    """`estimate` is the teacher's, for each window."""
    usable = np.flatnonzero(windows.usable_patches)
    window = usable // (WINDOW // PATCH) ** 2
    row = windows.row[window]
    # An example's first patch is never held out, so that each has one to be fitted to.
    is_held_out = (np.arange(len(usable)) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1) & (np.diff(window, prepend=-1) == 0)
    is_fitted = fill_patches(np.isin(np.arange(len(windows.usable_patches)), usable[~is_held_out]))

    level, residual = box_filter(estimate, 3), windows.noisy - estimate
    std, tables = _fit_distributions(windows, level, residual, estimate - level, is_fitted)
    stds, detail = patches_of(std)[usable], patches_of(estimate)[usable]
    detail -= detail.mean(axis=(1, 2), keepdims=True)
    removed, kept = (_spectra(own / stds) for own in (patches_of(residual)[usable], detail))
    kept[..., 0, :2] = kept[..., 1, 0] = 0  # Shading.
    roughness = np.square(kept).mean(axis=(1, 2, 3)) / (np.square(removed).mean(axis=(1, 2, 3)) + TINY)
    weight = ~is_held_out / np.square(roughness + np.quantile(roughness, 0.1) + SLIGHT_DETAIL)
    weight /= weight.mean()
    powers = noise_powers(removed, removed + kept, usable, row, weight)
    restored = removed * from_bands(np.sqrt(powers.noise / powers.residual)).astype(np.float32)[row]
    mixing, variance = _fit_mixing(
        np.tensordot(powers.shares, to_bands(restored[:, :, None] * restored[:, None]), 1), powers.noise
    )
    tables["stds"] *= np.sqrt(variance)[..., None]
    channel = windows.channel[np.unique(windows.row, return_index=True)[1]]
    model = FittedNoise(mixing=mixing, channel=channel, **tables)  # type: ignore[arg-type]
    noise = idctn(np.moveaxis(restored, 1, -1), axes=(1, 2, 3), norm="ortho") * stds
    is_judged = is_held_out & (roughness <= np.median(roughness[is_held_out] if is_held_out.any() else 0))
    levels = patches_of(level)[usable]
    drawn = weight / np.bincount(row, weight)[row] ** 0.5  # Or the smoothest instrument would be all that g1 sees.
    return Survey(model, noise, levels, row, windows.channel[window], windows.span[window], drawn, is_judged)


def _spectra(patches: np.ndarray) -> np.ndarray:
    """N x colours x PATCH x PATCH. RGB becomes brightness and two colour differences, whose noise is unlike."""
    return dctn(np.moveaxis(patches, -1, 1), axes=(1, 2, 3), norm="ortho")


def _fit_distributions(
    windows: Windows, level: np.ndarray, residual: np.ndarray, fine_detail: np.ndarray, is_fitted: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The std of the noise's finest part at each pixel, and the model's tables for it, pixel by pixel."""
    fine = residual - box_filter(residual, 3)
    products, power = fine * (fine + fine_detail), box_filter(np.square(fine), 15).clip(TINY)
    # The identity is only as good as the teacher, which is best where it found least detail.
    flatness = np.square(np.square(power / (power + box_filter(np.square(fine_detail), 15).clip(0)))) + 1e-9
    std, rows = np.empty_like(level), range(windows.row.max() + 1)

    def fit_row(row: int) -> list[dict[str, np.ndarray]]:
        own, colours = np.flatnonzero(windows.row == row), []
        pixels = np.flatnonzero(is_fitted[own])
        pixels = pixels[:: 1 + len(pixels) // MOST_PIXELS]
        for colour in range(level.shape[-1]):
            columns = (windows.noisy, level, residual, products, flatness)
            found = _fit_colour(*(column[own, ..., colour].ravel()[pixels] for column in columns))
            std[own, ..., colour] = np.interp(level[own, ..., colour], found["knots"], found["stds"])
            colours.append(found)
        return colours

    by_row = zip(progress.track(rows, "survey", "plane"), map_on_cores(fit_row, rows), strict=True)
    fits = [found for _, colours in by_row for found in colours]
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


def _fit_mixing(covariance: np.ndarray, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A square root of rows x colours x colours x bands x bands that draws `powers`, in the image's own colours.

    It is scaled to unit variance, and each colour's variance is returned beside it.
    """
    values, vectors = np.linalg.eigh(covariance.transpose(0, 3, 4, 1, 2))
    root = np.einsum("ryxce,ryxe,ryxde->rcdyx", vectors, np.sqrt(values.clip(0)), vectors)
    for _ in range(SHARPENINGS):
        root *= np.sqrt(powers / (to_bands(np.square(from_bands(root)).sum(axis=2)) + TINY))[:, :, None]
    root = idctn(root, axes=(1,), norm="ortho")
    variance = np.square(from_bands(root)).sum(axis=2).mean(axis=(2, 3)) + TINY
    return (root / np.sqrt(variance)[..., None, None, None]).astype(np.float32), variance
