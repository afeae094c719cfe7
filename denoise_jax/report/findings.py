"""The report's first answers, from trials of the model: what noise it removed, and how faint a spot survives."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from denoise_jax.checks import spots
from denoise_jax.checks.noise import NoiseFigures
from denoise_jax.checks.patches import patches_of, usable_patches
from denoise_jax.images.image import Channel
from denoise_jax.inference.trials import Trial
from denoise_jax.methods.assessment import NOISE, SPOTS, Reading
from denoise_jax.report.pictures import channel_name
from denoise_jax.threads import map_on_cores

WANTED_SPOTS, FEWEST_SPOTS = 24, 4  # Of each strength.


@dataclass(frozen=True)
class _Sample:
    """A trial in batches of one, with no NaN in them."""

    trial: Trial
    noisy: np.ndarray
    result: np.ndarray
    removed: np.ndarray  # Patch by patch,
    chosen: np.ndarray  # and which of those are usable and were changed.

    @classmethod
    def of(cls, trial: Trial) -> "_Sample":
        noisy, result = (_filled(trial, own) for own in (trial.noisy.pixels, trial.result))
        removed = patches_of(noisy - result)
        return cls(trial, noisy, result, removed, usable_patches(trial.noisy.valid[None]) & removed.any(axis=(1, 2, 3)))

    def denoise(self, images: np.ndarray) -> np.ndarray:
        return _filled(self.trial, self.trial.denoise(images[0]))


def findings(trials: Sequence[Trial], skipped: Collection[str] = ()) -> list[Reading]:
    """Without the `skipped` topics."""
    channels: dict[Channel, list[_Sample]] = defaultdict(list)
    for sample in map_on_cores(_Sample.of, trials):
        if sample.chosen.any():
            channels[sample.trial.plane.channel].append(sample)
    readings = []
    for _, own in sorted(channels.items()):
        suffix = f", {channel_name(own[0].trial.plane)}" if len(channels) > 1 else ""
        if NOISE not in skipped:
            readings.append(Reading(f"Noise that was removed{suffix}", str(_noise(own)), topic=NOISE))
        if SPOTS not in skipped and len(measured := _spots(own)) >= FEWEST_SPOTS * len(spots.STRENGTHS):
            readings += spots.readings(spots.survival(measured), suffix)
    return readings


def _filled(trial: Trial, pixels: np.ndarray) -> np.ndarray:
    return np.where(trial.noisy.valid[..., None], pixels, 0)[None]


def _noise(samples: Sequence[_Sample]) -> NoiseFigures:
    parts = []
    for number, own in enumerate(samples):
        noise, levels = own.removed[own.chosen], patches_of(own.result).mean(axis=(1, 2, 3))[own.chosen]
        parts.append((np.broadcast_to(noise, (*noise.shape[:3], 3)), levels, np.full(len(noise), number)))
    return NoiseFigures.of(*map(np.concatenate, zip(*parts, strict=True)))


def _spots(samples: Sequence[_Sample]) -> np.ndarray:
    """Each is run once at least. Small ones are run again, with other strengths in each patch."""

    def test(own: _Sample, turn: int) -> np.ndarray:
        return spots.spike_in(own.denoise, own.noisy, own.result, own.chosen, turn)

    measured = np.empty((0, 3))
    for turn in range(len(spots.STRENGTHS)):
        measured = np.concatenate([measured, *map_on_cores(test, samples, count(turn))])
        if len(measured) >= WANTED_SPOTS * len(spots.STRENGTHS):
            break
    return measured
