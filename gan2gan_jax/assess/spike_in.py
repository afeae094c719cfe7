"""The spike-in test: spots of known strength are added to the user's own images, and measured in the result."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from denoise_jax.methods.assessment import Reading
from denoise_jax.methods.export import Export
from gan2gan_jax.assess.generator import Draw
from gan2gan_jax.noise.bands import PATCH
from gan2gan_jax.noise.statistics import rms, spread_out
from gan2gan_jax.noise.windows import CHUNK, WINDOW, Windows, denoise, patches_of

SPOT_WIDTH = 1.3  # Its standard deviation in pixels: a diffraction-limited spot, sampled as Nyquist asks.
STRENGTHS = (1, 2, 3, 4, 6, 10, 20)  # Its peak, in standard deviations of the noise around it.
SURVIVAL = 0.8
FALSE_SPOT = 2  # Pure noise must leave a peak of this strength to count as a spot.


def measure(export: Export, windows: Windows, estimate: np.ndarray, draw: Draw | None) -> dict[str, Any]:
    """One spot goes in the middle of each patch, in one plane alone. `estimate` is the denoiser's, without spots."""
    chosen = spread_out(np.arange(len(windows)), CHUNK)
    windows, estimate = windows[chosen], estimate[chosen]
    distance = np.hypot(*(np.indices((PATCH, PATCH)) - PATCH // 2))[..., None]
    spot, aperture = np.exp(-np.square(distance / SPOT_WIDTH) / 2), distance <= 3 * SPOT_WIDTH
    stds, count = rms(patches_of(windows.noisy - estimate)), WINDOW // PATCH
    spots = (stds * spot).reshape(-1, count, count, PATCH, PATCH, 1).swapaxes(2, 3).reshape(-1, WINDOW, WINDOW, 1)
    rows = []
    for strength in STRENGTHS:
        result = denoise(export, windows, windows.noisy + strength * spots)
        found = (patches_of(result - estimate) / (strength * stds))[windows.usable_patches].mean(axis=(0, 3))[..., None]
        kept = {"peak": found[PATCH // 2, PATCH // 2, 0], "integrated": found[aperture].sum() / spot[aperture].sum()}
        rows.append({"strength": strength, **{name: float(share) for name, share in kept.items()}})
    return {"spots": rows, "false_spots_per_megapixel": _false_spots(export, windows, estimate, draw) if draw else None}


def _false_spots(export: Export, windows: Windows, estimate: np.ndarray, draw: Draw) -> float:
    """In generated noise, on a flat field of each window's median brightness, without the help of neighbours."""
    level = np.broadcast_to(np.median(estimate, axis=(1, 2), keepdims=True), estimate.shape)
    noise = draw(level, windows.row)
    alone = replace(windows, context=windows.context and windows.context.replace(distance=0 * windows.context.distance))
    left = (denoise(export, alone, level + noise) - level) / rms(noise)
    return 1e6 * sum(ndimage.label(own.mean(axis=-1) > FALSE_SPOT)[1] for own in left) / (len(left) * WINDOW**2)


def readings(measured: dict[str, Any], suffix: str) -> list[Reading]:
    def survives(name: str) -> str:
        lost = [row["strength"] for row in measured["spots"] if row[name] < SURVIVAL]
        stronger = [strength for strength in STRENGTHS if strength > max(lost, default=0)]
        return f"from {stronger[0]} times the noise" if stronger else f"not even at {STRENGTHS[-1]} times the noise"

    faint = measured["spots"][STRENGTHS.index(2)]
    lines = [
        Reading(
            f"Spots keep {SURVIVAL:.0%}{suffix}",
            f"of their peak {survives('peak')}, and of their integrated intensity {survives('integrated')}",
            f"Spots of std {SPOT_WIDTH} pixels, added to single planes. Do not measure fainter ones on the result",
        ),
        Reading(
            f"A spot at twice the noise keeps{suffix}",
            f"{faint['peak']:.0%} of its peak and {faint['integrated']:.0%} of its integrated intensity",
        ),
    ]
    if (false := measured["false_spots_per_megapixel"]) is not None:
        note = f"Peaks above {FALSE_SPOT} times the noise that are left of generated noise on a flat field"
        lines.append(Reading(f"False spots in pure noise{suffix}", f"{false:.0f} a megapixel", note))
    return lines
