"""The spike-in test on a run's windows, and the count of spots that pure noise leaves."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from denoise_jax.checks import spots
from denoise_jax.checks.patches import rms, spread_out
from denoise_jax.methods.assessment import SPOTS, Reading
from denoise_jax.methods.export import Export
from gan2gan_jax.assess.generator import Draw
from gan2gan_jax.noise.windows import WINDOW, Windows, denoise

MOST_WINDOWS = 8
FALSE_SPOT = 2  # Pure noise must leave a peak of this strength to count as a spot.


def measure(export: Export, windows: Windows, estimate: np.ndarray, draw: Draw | None) -> dict[str, Any]:
    """Each patch gets each strength in turn, in one plane alone. `estimate` is the denoiser's, without spots."""
    chosen = spread_out(np.arange(len(windows)), MOST_WINDOWS)
    windows, estimate = windows[chosen], estimate[chosen]
    test = partial(spots.spike_in, partial(denoise, export, windows), windows.noisy, estimate, windows.usable_patches)
    rows = spots.survival(np.concatenate([test(turn) for turn in range(len(spots.STRENGTHS))]))
    return {"spots": rows, "false_spots_per_megapixel": _false_spots(export, windows, estimate, draw) if draw else None}


def _false_spots(export: Export, windows: Windows, estimate: np.ndarray, draw: Draw) -> float:
    """In generated noise, on a flat field of each window's median brightness, without the help of neighbours."""
    level = np.broadcast_to(np.median(estimate, axis=(1, 2), keepdims=True), estimate.shape)
    noise = draw(level, windows.row)
    alone = replace(windows, context=windows.context and windows.context.replace(distance=0 * windows.context.distance))
    left = (denoise(export, alone, level + noise) - level) / rms(noise)
    return 1e6 * sum(ndimage.label(own.mean(axis=-1) > FALSE_SPOT)[1] for own in left) / (len(left) * WINDOW**2)


def readings(measured: dict[str, Any], suffix: str) -> list[Reading]:
    lines = spots.readings(measured["spots"], suffix)
    if (false := measured["false_spots_per_megapixel"]) is not None:
        note = f"Peaks above {FALSE_SPOT} times the noise that are left of generated noise on a flat field"
        lines.append(Reading(f"False spots in pure noise{suffix}", f"{false:.0f} a megapixel", note, SPOTS))
    return lines
