"""GAN2GAN's part of the report: the noise's strength, and real against generated noise."""

import numpy as np

from denoise_jax.checks.patches import rms, spread_out
from denoise_jax.methods.plan import Section
from denoise_jax.methods.stage import Results
from denoise_jax.report.drawing import mosaic, new_figure, show
from gan2gan_jax.assess.assessor import Assessor
from gan2gan_jax.assess.generator import Comparison
from gan2gan_jax.noise.statistics import radial_spectrum
from gan2gan_jax.noise.survey import Survey


def sections(assessor: Assessor, results: Results) -> list[Section]:
    parts, comparisons = [], assessor.comparisons(results)
    for channel, comparison in comparisons.items():
        assert assessor.survey
        suffix = f", channel {channel + 1}" if len(comparisons) > 1 else ""
        parts += [_patches(assessor.survey, channel, suffix), _comparison(comparison, suffix)]
    return parts


def _patches(survey: Survey, channel: int, suffix: str) -> Section:
    figure, ((patches, strength),) = new_figure(1, 2, aspect=0.7)
    own = np.flatnonzero(survey.channel == channel)
    smoothest = survey.noise[own[np.argsort(-survey.weight[own], kind="stable")[:36]]]
    show(patches, mosaic(smoothest / rms(smoothest)), -3, 3, "Noise samples")
    own = spread_out(own, 2000)
    levels, stds = survey.level[own].mean(axis=(1, 2, 3)), survey.span[own] * rms(survey.noise[own]).ravel()
    strength.scatter(levels, stds, 6, survey.row[own] % 10, cmap="tab10", vmin=0, vmax=10)
    strength.set(title="Noise strength, one dot a patch", xlabel="intensity (0 dark, 1 bright)", ylim=(0, None))
    strength.set_ylabel("std, in stored values")
    return Section(f"Smooth patches{suffix}", "The samples should look like noise alone, with no edges.", figure)


def _comparison(comparison: Comparison, suffix: str) -> Section:
    real, generated = comparison.real, comparison.generated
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
        f"The generated noise has {generated.std() / std:.2f} times the real noise's standard deviation. "
        "The denoiser learns to remove this noise, so the two should match."
    )
    return Section(f"Real and generated noise{suffix}", caption, figure)
