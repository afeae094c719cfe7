"""Telling the user, before training, what the survey found."""

import logging
from typing import Any

import numpy as np

from denoise_jax.methods.assessment import Reading
from gan2gan_jax.noise.statistics import correlation_length, excess_kurtosis, neighbour_correlation, rms, spread_out
from gan2gan_jax.noise.survey import Survey

log = logging.getLogger(__name__)

MOST_SAMPLES = 1000


def describe(survey: Survey) -> tuple[list[dict[str, Any]], list[Reading]]:
    """Each channel's figures, and lines about them, which are logged. Levels are in stored values."""
    channels, readings = [], []
    for channel in np.unique(survey.channel):
        found = _figures(survey, np.flatnonzero(survey.channel == channel))
        lines = {
            "level": f"std {found['std']:.3g}; {found['std_quietest_picture']:.3g} to "
            f"{found['std_noisiest_picture']:.3g} across planes",
            "intensity": f"std {found['std_dark']:.3g} in dark parts, {found['std_bright']:.3g} in bright parts",
            "correlation": f"{found['neighbour_correlation']:.2f} between neighbours, "
            f"length {found['correlation_length']} pixel(s)",
            "tails": f"excess kurtosis {found['excess_kurtosis']:.1f}",
            "samples": f"{found['smooth_patches']} patches, {found['patch_size']} pixels wide",
        }
        title = f"Noise in channel {channel + 1}" if survey.channel.any() else "Noise"
        log.info("%s", "\n  ".join([title, *(f"{topic}: {text}" for topic, text in lines.items())]))
        readings += [Reading(f"{title}, {topic}", text) for topic, text in lines.items()]
        channels.append(found)
    return channels, readings


def _figures(survey: Survey, samples: np.ndarray) -> dict[str, Any]:
    chosen = spread_out(samples, MOST_SAMPLES)
    noise, rows = survey.noise[chosen], np.unique(survey.row[chosen], return_inverse=True)[1]
    stds = survey.span[chosen] * rms(noise).ravel()
    by_brightness = stds[np.argsort(survey.level[chosen].mean(axis=(1, 2, 3)))]
    by_example, twentieth = np.bincount(rows, stds) / np.bincount(rows), 1 + len(stds) // 20
    noise = noise / rms(noise)
    return {
        "std": float(np.median(by_example)),
        "std_dark": float(by_brightness[:twentieth].mean()),
        "std_bright": float(by_brightness[-twentieth:].mean()),
        "std_quietest_picture": float(by_example.min()),
        "std_noisiest_picture": float(by_example.max()),
        "neighbour_correlation": neighbour_correlation(noise),
        "correlation_length": correlation_length(noise),
        "excess_kurtosis": excess_kurtosis(noise),
        "smooth_patches": len(samples),
        "patch_size": noise.shape[1],
    }
