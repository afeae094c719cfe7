"""What is measured before training: a channel's smooth patches, as samples of its noise."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict

from denoise_jax.feed.dataset import LoadedExample
from gan2gan_jax.noise import patches

AMPLE_CANDIDATES = 400
LARGE_PATCH_ALLOWANCE = 0.06  # How much higher than small patches' their threshold may be.


@dataclass(frozen=True)
class Survey:
    candidates: patches.Candidates
    threshold: float
    chosen: np.ndarray  # Indices into `candidates`.
    noise: np.ndarray  # The chosen patches less their means, in the units of g1's output.
    std: float  # The noise's typical standard deviation, in model units.

    def headrooms_of(self, samples: np.ndarray | int) -> np.ndarray | None:
        """For a noise model with bounds, how far the samples lie from them."""
        return None

    def candidate_stds(self) -> np.ndarray:
        """The noise's standard deviation in each candidate, in model units."""
        return np.full(len(self.candidates.scores), self.std)


def survey_patches(examples: Sequence[LoadedExample], settings: ConfigDict, smallest: int) -> Survey:
    """The paper's step 1. Patches are `settings.size` wide, or `smallest` where larger ones are scarce or rough."""
    candidates = _candidates(examples, settings, smallest)
    threshold = settings.threshold or patches.choose_threshold(candidates.scores, settings.share, settings.wanted)
    chosen = patches.select(candidates, threshold, settings.most)
    noise = candidates.values(chosen)
    noise -= noise.mean(axis=(1, 2), keepdims=True)
    return Survey(candidates, threshold, chosen, noise, float(noise.std()))


def _candidates(examples: Sequence[LoadedExample], settings: ConfigDict, smallest: int) -> patches.Candidates:
    """Large patches show noise that is correlated over long distances, so they are taken where pictures have them."""

    def find(side: int) -> tuple[patches.Candidates, float]:
        found = patches.find_candidates(examples, settings.rule, side, settings.stride, 4 * settings.wanted)
        return found, patches.choose_threshold(found.scores, settings.share, settings.wanted)

    small, small_threshold = find(smallest)
    if smallest < settings.size and len(small.scores) >= AMPLE_CANDIDATES:
        with suppress(patches.TooFewPatches):
            large, large_threshold = find(settings.size)
            if large_threshold <= small_threshold + LARGE_PATCH_ALLOWANCE:
                return large
    return small
