"""Telling the user, before training, what the survey found."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np

from denoise_jax.checks.noise import NoiseFigures
from denoise_jax.checks.patches import rms, spread_out
from denoise_jax.methods.assessment import NOISE, Reading
from gan2gan_jax.noise.statistics import correlation_length
from gan2gan_jax.noise.survey import Survey

log = logging.getLogger(__name__)

MOST_SAMPLES = 1000


def describe(survey: Survey) -> tuple[list[dict[str, Any]], list[Reading]]:
    """Each channel's figures, and lines about them, which are logged. Levels are in stored values."""
    channels, readings = [], []
    for channel in np.unique(survey.channel):
        samples = np.flatnonzero(survey.channel == channel)
        chosen = spread_out(samples, MOST_SAMPLES)
        noise = survey.span[chosen, None, None, None] * survey.noise[chosen]
        figures = NoiseFigures.of(noise, survey.level[chosen].mean(axis=(1, 2, 3)), survey.row[chosen])
        found = {
            **asdict(figures),
            "correlation_length": correlation_length(noise / rms(noise)),
            "smooth_patches": len(samples),
            "patch_size": noise.shape[1],
        }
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
        readings.append(Reading(title, str(figures), topic=NOISE))
        channels.append(found)
    return channels, readings
