"""The report's first answers, from trials of the model: what noise it removed, and how faint a spot survives."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from denoise_jax.checks import spots
from denoise_jax.checks.noise import NoiseFigures
from denoise_jax.checks.patches import patches_of, usable_patches
from denoise_jax.images.image import Channel
from denoise_jax.inference.trials import Trial
from denoise_jax.methods.assessment import NOISE, SPOTS, Reading
from denoise_jax.report.pictures import channel_name

WANTED_SPOTS, FEWEST_SPOTS = 24, 4  # Of each strength.


def findings(trials: Sequence[Trial], skipped: Collection[str] = ()) -> list[Reading]:
    """Without the `skipped` topics."""
    channels: dict[Channel, list[Trial]] = defaultdict(list)
    for trial in trials:
        if (_usable(trial) & _changed(trial)).any():
            channels[trial.plane.channel].append(trial)
    readings = []
    for _, own in sorted(channels.items()):
        suffix = f", {channel_name(own[0].plane)}" if len(channels) > 1 else ""
        if NOISE not in skipped:
            readings.append(Reading(f"Noise that was removed{suffix}", str(_noise(own)), topic=NOISE))
        if SPOTS not in skipped and len(measured := _spots(own)) >= FEWEST_SPOTS * len(spots.STRENGTHS):
            readings += spots.readings(spots.survival(measured), suffix)
    return readings


def _usable(trial: Trial) -> np.ndarray:
    return usable_patches(trial.noisy.valid[None])


def _filled(trial: Trial, pixels: np.ndarray) -> np.ndarray:
    """As a batch of one, with no NaN in it."""
    return np.where(trial.noisy.valid[..., None], pixels, 0)[None]


def _removed(trial: Trial) -> np.ndarray:
    return patches_of(_filled(trial, trial.noisy.pixels) - _filled(trial, trial.result))


def _changed(trial: Trial) -> np.ndarray:
    return np.count_nonzero(_removed(trial), axis=(1, 2, 3)) > 0


def _noise(trials: Sequence[Trial]) -> NoiseFigures:
    samples = []
    for number, trial in enumerate(trials):
        levels, chosen = patches_of(_filled(trial, trial.result)).mean(axis=(1, 2, 3)), _usable(trial) & _changed(trial)
        noise = np.broadcast_to(_removed(trial)[chosen], (chosen.sum(), *_removed(trial).shape[1:3], 3))
        samples.append((noise, levels[chosen], np.full(chosen.sum(), number)))
    return NoiseFigures.of(*map(np.concatenate, zip(*samples, strict=True)))


def _spots(trials: Sequence[Trial]) -> np.ndarray:
    """Each trial is run once at least. Small ones are run again, with other strengths in each patch."""
    measured = np.empty((0, 3))
    for turn in range(len(spots.STRENGTHS)):
        for number, trial in enumerate(trials):

            def denoise(images: np.ndarray, trial: Trial = trial) -> np.ndarray:
                return _filled(trial, trial.denoise(images[0]))

            noisy, estimate = (_filled(trial, own) for own in (trial.noisy.pixels, trial.result))
            found = spots.spike_in(denoise, noisy, estimate, _usable(trial) & _changed(trial), turn + number)
            measured = np.concatenate([measured, found])
        if len(measured) >= WANTED_SPOTS * len(spots.STRENGTHS):
            break
    return measured
