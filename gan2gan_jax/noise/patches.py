"""The paper's step 1: finding smooth patches by a rule. Less their means, they are the noise samples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict

from denoise_jax import progress
from denoise_jax.errors import UserError
from denoise_jax.feed.dataset import LoadedExample
from denoise_jax.images.pixels import blocks, to_unit
from gan2gan_jax.noise.rules import RULES, is_noisy_throughout, peakedness
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.noise.uniform import UniformNoise

FEWEST_PATCHES = 8
PREFERRED_FEWEST = 24
FEWEST_CANDIDATES = 36
MOST_CANDIDATES = 60_000
# In lambda, above the smoothest patch. That much picture raises white noise's standard deviation by under 2%.
MARGIN = 0.025
CHUNK_SAMPLES = 2**22
HOT_PIXEL = 8.0  # Standard deviations.


class TooFewPatches(UserError):
    """There is too little noise on flat ground to learn from."""


def scan(example: LoadedExample, side: int, stride: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The corners, and the values in model units, of a picture's usable squares on a grid, a few rows at a time."""
    pixels = example.pixels["noisy"][..., : example.conversion.colours]
    if min(pixels.shape[:2]) < side:
        return
    grid = blocks(pixels, side, stride)
    rows = max(1, CHUNK_SAMPLES // grid[0].size)
    for top in range(0, len(grid), rows):
        progress.check()
        part = grid[top : top + rows]
        values = (to_unit(part).reshape(-1, *part.shape[2:]) - example.conversion.offset) / example.conversion.span
        corners = (np.indices(part.shape[:2]).reshape(2, -1).T + np.array([top, 0])) * stride
        usable = blocks(example.valid[..., None], side, stride)[top : top + rows].all(axis=(2, 3, 4)).ravel()
        usable[usable] = is_noisy_throughout(values[usable]) if usable.any() else False
        yield corners[usable], values[usable].astype(np.float32)


def thinned_stride(examples: Sequence[LoadedExample], side: int, stride: int, most: int) -> int:
    """The stride, widened if need be so that the search takes under a minute however large the set is."""
    room = np.array([example.valid.shape for example in examples]) - side
    room, colours = room[(room >= 0).all(axis=1)], examples[0].conversion.colours
    while colours * (room // stride + 1).prod(axis=1).sum() > most and stride <= room.max():
        stride += 1
    return stride


@dataclass(frozen=True)
class Candidates:
    """Every square that could be a smooth patch, with its rule's score."""

    examples: Sequence[LoadedExample]
    side: int
    image_indices: np.ndarray  # Indices into `examples`.
    corners: np.ndarray
    scores: np.ndarray

    def values(self, chosen: np.ndarray) -> np.ndarray:
        cut = []
        for image_index, (y, x) in zip(self.image_indices[chosen], self.corners[chosen], strict=True):
            example = self.examples[image_index]
            cut.append(example.conversion.to_model(example.pixels["noisy"][y : y + self.side, x : x + self.side]))
        return np.stack(cut)


def find_candidates(examples: Sequence[LoadedExample], rule: str, side: int, stride: int, most: int) -> Candidates:
    stride = thinned_stride(examples, side, stride, max(MOST_CANDIDATES, most))
    found = [
        (np.full(len(corners), image_index), corners, RULES[rule](values), peakedness(values))
        for image_index, example in enumerate(progress.track(examples, "survey", "plane"))
        for corners, values in scan(example, side, stride)
        if len(corners)
    ]
    count = sum(len(image_indices) for image_indices, *_ in found)
    if count < FEWEST_CANDIDATES:
        needed = side + (math.isqrt(FEWEST_CANDIDATES) - 1) * stride
        raise TooFewPatches(
            f"Too few smooth patches to learn the noise from: {examples[0].name} and the other images hold {count} "
            f"squares of {side}x{side} noisy pixels, and {FEWEST_CANDIDATES} are needed (about {needed}x{needed} "
            "pixels that are not constant or saturated). Add images, or apply a trained model with --model."
        )
    image_indices, corners, scores, peaks = (np.concatenate(column) for column in zip(*found, strict=True))
    # Where most patches have such peaks, they are the noise.
    kept = peaks <= max(HOT_PIXEL, 1.5 * np.median(peaks))
    return Candidates(examples, side, image_indices[kept], corners[kept], scores[kept])


def choose_threshold(scores: np.ndarray, share: float, wanted: int, margin: float = math.inf) -> float:
    """No one lambda serves: noise that is spatially correlated scores ten times higher than white noise."""
    count = min(wanted, max(PREFERRED_FEWEST, round(share * len(scores))), len(scores))
    ranked = np.sort(scores)
    return float(np.clip(ranked[0] + margin, ranked[min(count, PREFERRED_FEWEST) - 1], ranked[count - 1]))


def select(candidates: Candidates, thresholds: float | np.ndarray, most: int) -> np.ndarray:
    """The indices of the candidates that pass, smoothest first."""
    passed = np.flatnonzero(candidates.scores <= thresholds)
    if len(passed) < FEWEST_PATCHES:
        enough = choose_threshold(candidates.scores, 0, PREFERRED_FEWEST)
        raise TooFewPatches(
            f"Too few smooth patches: {len(passed)} pass at patches.threshold={np.max(thresholds):g}, and "
            f"{FEWEST_PATCHES} are needed. Raise it to {enough:.2g} or more, or set it to 0 to have it chosen."
        )
    return passed[np.argsort(candidates.scores[passed], kind="stable")][:most]


def survey(examples: Sequence[LoadedExample], settings: ConfigDict) -> Survey:
    candidates = find_candidates(examples, settings.rule, settings.size, settings.stride, 4 * settings.wanted)
    margin = MARGIN if settings.rule == "wavelet" else math.inf
    threshold = settings.threshold or choose_threshold(candidates.scores, settings.share, settings.wanted, margin)
    values = candidates.values(select(candidates, threshold, settings.most))
    means, zeros = values.mean(axis=(1, 2), keepdims=True), np.zeros(len(values), np.int32)
    span = examples[0].conversion.stored_span(examples[0].pixels["noisy"].dtype)
    level = np.broadcast_to(means, values.shape)
    return Survey(UniformNoise(), values - means, level, zeros, zeros, zeros + span, zeros + 1.0, zeros == 0)
