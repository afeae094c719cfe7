"""GAN2GAN's part of the report: the smooth patches, and real against generated noise."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from denoise_jax.methods.plan import Section
from denoise_jax.report.drawing import mosaic, new_figure, show
from gan2gan_jax.noise.fitted_survey import FittedSurvey
from gan2gan_jax.noise.statistics import radial_spectrum, spread_out
from gan2gan_jax.noise.survey import Survey


def sections(surveys: Sequence[Survey], samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Section]:
    """`samples` are each channel's real and generated noise."""
    parts = []
    for channel, survey in enumerate(surveys):
        suffix = f", channel {channel + 1}" if len(surveys) > 1 else ""
        parts += [_patches(survey, suffix), _comparison(*samples[channel], suffix)]
    return parts


def _patches(survey: Survey, suffix: str) -> Section:
    figure, ((patches, scores, *more),) = new_figure(1, 3 if isinstance(survey, FittedSurvey) else 2)
    show(patches, mosaic(survey.candidates.values(spread_out(survey.chosen, 36))), 0, 1, "Chosen patches")
    candidates = survey.candidates.scores
    scores.hist(candidates, 60, range=(0, np.percentile(candidates, 99)), color="C7")
    scores.axvline(survey.threshold, color="C3", label="threshold")
    scores.set(title="Score of every candidate", xlabel="score (lower is smoother)", ylabel="patches")
    scores.legend()
    if isinstance(survey, FittedSurvey):
        _plot_strength(more[0], survey)
    caption = (
        f"{len(survey.chosen):,} of {len(candidates):,} patches were taken to hold noise alone. "
        "They should look flat, with no edges or texture."
    )
    return Section(f"Smooth patches{suffix}", caption, figure)


def _plot_strength(axes: Axes, survey: FittedSurvey) -> None:
    for curves in spread_out(survey.strength.curves, 40):
        for colour, (knots, curve) in enumerate(zip(survey.strength.intensities, curves, strict=True)):
            axes.plot(knots, curve, color="C0" if len(curves) == 1 else ("C3", "C2", "C0")[colour], alpha=0.5)
    axes.set(title="Noise strength, one line a plane", xlabel="intensity (0 dark, 1 bright)", ylim=(0, None))


def _comparison(real: np.ndarray, generated: np.ndarray, suffix: str) -> Section:
    figure, ((real_axes, generated_axes, histogram, spectrum),) = new_figure(1, 4)
    std = real.std()
    for label, noise, axes in (("Real", real, real_axes), ("Generated", generated, generated_axes)):
        show(axes, mosaic(spread_out(noise, 9)), -3 * std, 3 * std, label)
        histogram.hist(noise.ravel() / std, 81, range=(-6, 6), density=True, histtype="step", log=True, label=label)
        spectrum.semilogy(*radial_spectrum(noise / std), label=label)
    histogram.set(title="Histogram", xlabel="value / real std")
    lowest, highest = spectrum.get_ylim()
    spectrum.set(title="Power spectrum", xlabel="cycles per pixel", ylim=(min(lowest, 0.3), max(highest, 3)))
    spectrum.legend()
    caption = (
        f"The generated noise has {generated.std() / std:.2f} times the real noise's standard deviation, and a mean of "
        f"{generated.mean() / std:+.3f} of it. The denoiser learns to remove this noise, so the two should match."
    )
    return Section(f"Real and generated noise{suffix}", caption, figure)
