"""The default's survey: beside the smooth patches, the noise's strength, grain and bounds in each image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from ml_collections import ConfigDict

from denoise_jax.feed.dataset import LoadedExample
from gan2gan_jax.noise import clipping, patches
from gan2gan_jax.noise.statistics import band_powers
from gan2gan_jax.noise.strength import Strength, fit_strength, measure_blocks
from gan2gan_jax.noise.survey import Survey, survey_patches

# A patch with this much more variance than its fellows, after allowing for strength, passed the rule as fine texture.
TEXTURE_EXCESS = 1.5
# And one with this much more power in some octave holds shading or soft detail.
BAND_EXCESS = 2.5
# The best few of many patches of correlated noise are whiter than that noise is. A wider threshold offsets this.
THRESHOLD_MARGIN = 1.08
OWN_SHARE = 0.02
# The strength in a typical picture's quietest parts, over the fitted one, is 0.8 for raw noise and 0.5 after JPEG.
TOO_QUIET, SUSPICIOUSLY_QUIET = 1 / 3, 2 / 3
FEW_PLAIN_PICTURES = 0.05
QUIET_PICTURES = 0.35


@dataclass(frozen=True)
class FittedSurvey(Survey):
    """Its noise samples are in units of `strength`."""

    strength: Strength
    clipping: clipping.Clipping
    headrooms: np.ndarray  # chosen x 2 x colours: how far each patch is from its image's bounds, in those units.

    def headrooms_of(self, samples: np.ndarray | int) -> np.ndarray:
        return self.headrooms[samples]

    def candidate_stds(self) -> np.ndarray:
        return self.noise.std() * self.strength.at(self.candidates.means, self.candidates.image_indices).mean(axis=-1)


def survey_channel(examples: Sequence[LoadedExample], config: ConfigDict) -> FittedSurvey:
    settings = config.patches
    first = survey_patches(examples, settings, config.wgan.crop)
    candidates, threshold, chosen = first.candidates, first.threshold, first.chosen
    values = candidates.values(chosen)
    blocks = measure_blocks(examples)
    strength = fit_strength(blocks, values)
    if not settings.threshold:
        threshold *= THRESHOLD_MARGIN
        chosen = patches.select(candidates, _thresholds(candidates, strength, threshold), settings.most)
        values = candidates.values(chosen)
        strength = fit_strength(blocks, values)
    means = values.mean(axis=(1, 2))
    local = strength.at(means, candidates.image_indices[chosen])
    noise = (values - means[:, None, None]) / local[:, None, None]
    variances, bands = noise.var(axis=(1, 2)).mean(axis=-1), band_powers(noise)
    plain = variances <= TEXTURE_EXCESS * np.median(variances)
    for _ in range(2):
        excess = (bands / np.median(bands[plain], axis=0)).max(axis=1)
        plain &= excess <= max(BAND_EXCESS, np.median(excess[plain]))
    # From here on a strength is a standard deviation, and the noise samples have unit variance.
    scale = np.maximum(noise[plain].std(axis=(0, 1, 2)), 1e-6)
    strength = replace(strength, curves=strength.curves * scale[:, None])
    if _measures_texture(strength, candidates, chosen[plain]):
        strength = _lowered_to_quiet_parts(strength)
        local = strength.at(means, candidates.image_indices[chosen]) / scale
    std = float(np.median(np.sqrt(np.square(local[plain] * scale).mean(axis=-1))))
    bounds, shares = clipping.measure_bounds(examples)
    headrooms = np.abs(bounds[candidates.image_indices[chosen]] - means[:, None]) / (local * scale)[:, None]
    noise, headrooms = (noise[plain] / scale).astype(np.float32), headrooms[plain].astype(np.float32)
    clipped = clipping.judge(bounds, shares, strength, noise, headrooms)
    return FittedSurvey(candidates, threshold, chosen[plain], noise, std, strength, clipped, headrooms)


def _measures_texture(strength: Strength, candidates: patches.Candidates, chosen: np.ndarray) -> bool:
    """Noise is everywhere. A strength that most pictures' quietest parts fall far short of is that of their texture."""
    quiet, fitted = np.median(strength.quiet), strength.at(candidates.means, candidates.image_indices)
    exceeds_patches = np.median(fitted) > TEXTURE_EXCESS * np.median(fitted[chosen])
    lacks_evidence = exceeds_patches and strength.plain.mean() < FEW_PLAIN_PICTURES
    return bool(quiet < (SUSPICIOUSLY_QUIET if lacks_evidence else TOO_QUIET))


def _lowered_to_quiet_parts(strength: Strength) -> Strength:
    """One level for all, that most pictures' quietest parts allow. The fitted curves and grains were the texture's."""
    level = np.quantile(np.median(strength.curves, axis=-1) * strength.quiet, QUIET_PICTURES, axis=0)
    curves = np.broadcast_to(level[:, None], strength.curves.shape)
    return replace(strength, curves=curves, grains=np.ones_like(strength.grains))


def _thresholds(candidates: patches.Candidates, strength: Strength, shared: float) -> np.ndarray:
    """Let each picture that is plain enough give its own smoothest patches, or the whitest camera would give all."""
    thresholds = np.full(len(candidates.examples), shared)
    for image_index in np.flatnonzero(strength.plain):
        if len(own := candidates.scores[candidates.image_indices == image_index]):
            thresholds[image_index] = max(shared, np.quantile(own, OWN_SHARE))
    return thresholds[candidates.image_indices]
