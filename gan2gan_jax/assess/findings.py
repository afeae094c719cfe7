"""Telling the user, before training, what the survey found."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from denoise_jax.methods.assessment import Reading
from gan2gan_jax.assess.verdict import LITTLE_NOISE
from gan2gan_jax.noise.fitted_survey import FittedSurvey
from gan2gan_jax.noise.statistics import correlation_length, neighbour_correlation
from gan2gan_jax.noise.survey import Survey

log = logging.getLogger(__name__)


def describe(surveys: Sequence[Survey]) -> tuple[list[dict[str, Any]], list[Reading]]:
    """Each channel's figures, and lines about them, which are logged. Levels are in stored values."""
    channels, readings = [_figures(survey) for survey in surveys], []
    for number, (survey, found) in enumerate(zip(surveys, channels, strict=True), 1):
        piles = [
            f"{share:.1%} of pixels at {side} "
            f"({'its bias will be undone' if found[f'undoes_{side}_clipping'] else 'their mean will be kept'})"
            for side in ("black", "white")
            if (share := found[f"share_at_{side}"]) >= 0.0005
        ]
        lines = {
            "level": f"std {found['std']:.3g}{', which is little' if survey.std < LITTLE_NOISE else ''}; "
            f"{found['std_quietest_picture']:.3g} to {found['std_noisiest_picture']:.3g} across planes",
            "intensity": f"std {found['std_dark']:.3g} in dark parts, {found['std_bright']:.3g} in bright parts",
            "correlation": f"{found['neighbour_correlation']:.2f} between neighbours, "
            f"length {found['correlation_length']} pixel(s)",
            "clipping": ", ".join(piles) or "none",
            "smooth patches": f"{found['smooth_patches']} of {found['candidate_patches']}, {found['patch_size']} "
            f"pixels wide, at threshold {found['threshold']:.3f}",
        }
        title = f"Noise in channel {number}" if len(surveys) > 1 else "Noise"
        log.info("%s", "\n  ".join([title, *(f"{topic}: {text}" for topic, text in lines.items())]))
        readings += [Reading(f"{title}, {topic}", text) for topic, text in lines.items()]
    return channels, readings


def _figures(survey: Survey) -> dict[str, Any]:
    example, candidates = survey.candidates.examples[0], survey.candidates
    span = example.conversion.stored_span(example.pixels["noisy"].dtype)
    stds = span * survey.candidate_stds()
    shares, undone = (0.0, 0.0), (False, False)
    if isinstance(survey, FittedSurvey):
        shares, undone = survey.clipping.shares, survey.clipping.undone
    by_brightness = stds[np.argsort(candidates.means.mean(axis=-1))]
    by_picture = np.bincount(candidates.image_indices, stds)[np.unique(candidates.image_indices)]
    by_picture /= np.unique(candidates.image_indices, return_counts=True)[1]
    twentieth = 1 + len(stds) // 20
    return {
        "std": float(np.median(by_picture)),
        "std_dark": float(by_brightness[:twentieth].mean()),
        "std_bright": float(by_brightness[-twentieth:].mean()),
        "std_quietest_picture": float(by_picture.min()),
        "std_noisiest_picture": float(by_picture.max()),
        "neighbour_correlation": neighbour_correlation(survey.noise),
        "correlation_length": correlation_length(survey.noise),
        "excess_kurtosis": float(np.mean(survey.noise**4) / np.mean(survey.noise**2) ** 2 - 3),
        "share_at_black": shares[0],
        "share_at_white": shares[1],
        "undoes_black_clipping": undone[0],
        "undoes_white_clipping": undone[1],
        "smooth_patches": len(survey.chosen),
        "candidate_patches": len(candidates.scores),
        "patch_size": candidates.side,
        "threshold": survey.threshold,
    }
