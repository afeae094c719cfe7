"""Telling the user, before training, what the survey found."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from gan2gan_jax.noise_statistics import correlation_length, neighbour_correlation
from gan2gan_jax.survey import ChannelSurvey
from gan2gan_jax.verdict import LITTLE_NOISE

log = logging.getLogger(__name__)


def describe(surveys: Sequence[ChannelSurvey]) -> list[dict[str, Any]]:
    """Log and return each channel's figures. Levels are in the values that its first picture stores."""
    channels = [_figures(survey) for survey in surveys]
    for number, (survey, found) in enumerate(zip(surveys, channels, strict=True), 1):
        piles = [
            f"{share:.1%} of pixels at {side} ({'its bias will be undone' if undone else 'their mean will be kept'})"
            for side, share, undone in zip(
                ("black", "white"), survey.clipping.shares, survey.clipping.undone, strict=True
            )
            if share >= 0.0005
        ]
        lines = (
            f"Noise in channel {number}" if len(surveys) > 1 else "Noise",
            f"level: std {found['std']:.3g}{', which is little' if survey.std < LITTLE_NOISE else ''}; "
            f"{found['std_quietest_picture']:.3g} to {found['std_noisiest_picture']:.3g} across pictures",
            f"intensity: std {found['std_dark']:.3g} in dark parts, {found['std_bright']:.3g} in bright parts",
            f"correlation: {found['neighbour_correlation']:.2f} between neighbours, "
            f"length {found['correlation_length']} pixel(s)",
            f"clipping: {', '.join(piles) or 'none'}",
            f"smooth patches: {found['smooth_patches']} of {found['candidate_patches']}, {found['patch_size']} pixels "
            f"wide, at threshold {found['threshold']:.3f}",
        )
        log.info("%s", "\n  ".join(lines))
    return channels


def _figures(survey: ChannelSurvey) -> dict[str, Any]:
    picture, candidates = survey.candidates.pictures[0], survey.candidates
    span = picture.conversion.stored_span(picture.pixels["noisy"].dtype)
    # The paper's strength is 1 everywhere, and its noise samples carry the level.
    stds = span * survey.noise.std() * survey.strength.at(candidates.means, candidates.owners).mean(axis=-1)
    by_brightness = stds[np.argsort(candidates.means.mean(axis=-1))]
    by_picture = np.bincount(candidates.owners, stds)[np.unique(candidates.owners)]
    by_picture /= np.unique(candidates.owners, return_counts=True)[1]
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
        "share_at_black": survey.clipping.shares[0],
        "share_at_white": survey.clipping.shares[1],
        "undoes_black_clipping": survey.clipping.undone[0],
        "undoes_white_clipping": survey.clipping.undone[1],
        "smooth_patches": len(survey.chosen),
        "candidate_patches": len(candidates.scores),
        "patch_size": candidates.side,
        "threshold": survey.threshold,
    }
