"""What is measured before training: each channel's smooth patches, as noise samples, and the noise's strength."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from ml_collections import ConfigDict

from denoise_jax.feed.dataset import Picture
from gan2gan_jax import clipping, patches
from gan2gan_jax.clipping import UNBOUNDED
from gan2gan_jax.noise_statistics import band_powers
from gan2gan_jax.strength import Strength, fit_strength, measure_blocks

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
AMPLE_CANDIDATES = 400
LARGE_PATCH_ALLOWANCE = 0.06  # How much higher than small patches' their threshold may be.


@dataclass(frozen=True)
class ChannelSurvey:
    candidates: patches.Candidates
    threshold: float
    chosen: np.ndarray  # Indices into `candidates`.
    noise: np.ndarray  # The chosen patches less their means, in units of `strength`.
    strength: Strength
    clipping: clipping.Clipping
    rooms: np.ndarray  # chosen x 2 x colours: how far each patch is from its picture's bounds, in units of `strength`.
    std: float  # The noise's typical standard deviation, in model units.


def survey_channel(pictures: Sequence[Picture], config: ConfigDict) -> ChannelSurvey:
    settings, is_fast = config.patches, config.networks == "fast"
    candidates = _candidates(pictures, settings, config.wgan.crop if is_fast else settings.size)
    threshold = settings.threshold or patches.choose_threshold(candidates.scores, settings.share, settings.wanted)
    chosen = patches.select(candidates, threshold, settings.most)
    values = candidates.values(chosen)
    if not is_fast:  # The paper's noise is the same everywhere.
        colours = values.shape[-1]
        uniform = Strength.uniform(len(pictures), colours)
        values -= values.mean(axis=(1, 2), keepdims=True)
        unbounded = clipping.Clipping(np.full((len(pictures), 2, colours), [[-UNBOUNDED], [UNBOUNDED]]))
        rooms = np.full((len(values), 2, colours), UNBOUNDED, np.float32)
        return ChannelSurvey(candidates, threshold, chosen, values, uniform, unbounded, rooms, float(values.std()))

    blocks = measure_blocks(pictures)
    strength = fit_strength(blocks, values)
    if not settings.threshold:
        threshold *= THRESHOLD_MARGIN
        chosen = patches.select(candidates, _thresholds(candidates, strength, threshold), settings.most)
        values = candidates.values(chosen)
        strength = fit_strength(blocks, values)
    means = values.mean(axis=(1, 2))
    local = strength.at(means, candidates.owners[chosen])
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
        local = strength.at(means, candidates.owners[chosen]) / scale
    std = float(np.median(np.sqrt(np.square(local[plain] * scale).mean(axis=-1))))
    bounds, shares = clipping.measure_bounds(pictures)
    rooms = np.abs(bounds[candidates.owners[chosen]] - means[:, None]) / (local * scale)[:, None]
    noise, rooms = (noise[plain] / scale).astype(np.float32), rooms[plain].astype(np.float32)
    clipped = clipping.judge(bounds, shares, strength, noise, rooms)
    return ChannelSurvey(candidates, threshold, chosen[plain], noise, strength, clipped, rooms, std)


def _measures_texture(strength: Strength, candidates: patches.Candidates, chosen: np.ndarray) -> bool:
    """Noise is everywhere. A strength that most pictures' quietest parts fall far short of is that of their texture."""
    quiet, fitted = np.median(strength.quiet), strength.at(candidates.means, candidates.owners)
    exceeds_patches = np.median(fitted) > TEXTURE_EXCESS * np.median(fitted[chosen])
    lacks_evidence = exceeds_patches and strength.plain.mean() < FEW_PLAIN_PICTURES
    return bool(quiet < (SUSPICIOUSLY_QUIET if lacks_evidence else TOO_QUIET))


def _lowered_to_quiet_parts(strength: Strength) -> Strength:
    """One level for all, that most pictures' quietest parts allow. The fitted curves and grains were the texture's."""
    level = np.quantile(np.median(strength.curves, axis=-1) * strength.quiet, QUIET_PICTURES, axis=0)
    curves = np.broadcast_to(level[:, None], strength.curves.shape)
    return replace(strength, curves=curves, grains=np.ones_like(strength.grains))


def _candidates(pictures: Sequence[Picture], settings: ConfigDict, smallest: int) -> patches.Candidates:
    """Large patches show noise that is correlated over long distances, so they are taken where pictures have them."""

    def find(side: int) -> tuple[patches.Candidates, float]:
        found = patches.find_candidates(pictures, settings.rule, side, settings.stride, 4 * settings.wanted)
        return found, patches.choose_threshold(found.scores, settings.share, settings.wanted)

    small, small_threshold = find(smallest)
    if smallest < settings.size and len(small.scores) >= AMPLE_CANDIDATES:
        with suppress(patches.TooFewPatches):
            large, large_threshold = find(settings.size)
            if large_threshold <= small_threshold + LARGE_PATCH_ALLOWANCE:
                return large
    return small


def _thresholds(candidates: patches.Candidates, strength: Strength, shared: float) -> np.ndarray:
    """Let each picture that is plain enough give its own smoothest patches, or the whitest camera would give all."""
    thresholds = np.full(len(candidates.pictures), shared)
    for owner in np.flatnonzero(strength.plain):
        if len(own := candidates.scores[candidates.owners == owner]):
            thresholds[owner] = max(shared, np.quantile(own, OWN_SHARE))
    return thresholds[candidates.owners]
