"""Finding each picture's bounds, and whether noise was clipped at them.

Clipping moves the mean away from the truth, and should be undone. The zeros of photon counts look much the same but
leave the mean right. So a bound counts as a clipping only if the noise is symmetric and keeps its width up to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from denoise_jax.feed.dataset import LoadedExample
from gan2gan_jax.noise.bounds import FREE_HEADROOM, uncut
from gan2gan_jax.noise.strength import Strength

MOST_PIXELS = 2**18
OUTLYING_SHARE = 1e-4
PILE_UP = 2e-3  # This share of pixels at one extreme value is no chance.
MOST_SKEW = 0.15
NEAR_HEADROOM, FAR_HEADROOM = 1.2, 3.0
# Shot noise narrows to less than half between those headrooms. Noise that was there before a clipping keeps its width.
LEAST_WIDTH_KEPT = 0.75
BIASED_HEADROOM = 2.0  # With more, the bias is under a hundredth of the noise.
UNBOUNDED = 1e6


@dataclass(frozen=True)
class Clipping:
    """Pairs are for black, then white."""

    bounds: np.ndarray  # pictures x 2 x colours, in model units. Where noise meets no bound, too far out to matter.
    shares: tuple[float, float] = (0.0, 0.0)  # Of all pixels, those piled up at the bound.
    unbiased: tuple[float, float] = (-UNBOUNDED, UNBOUNDED)  # The intensities that no undone clipping reaches.

    @property
    def undone(self) -> tuple[bool, bool]:
        return self.unbiased[0] > -UNBOUNDED, self.unbiased[1] < UNBOUNDED


def measure_bounds(examples: Sequence[LoadedExample]) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, and the share of pixels that lies exactly on each, both pictures x 2 x colours."""
    bounds, shares = [], []
    for example in examples:
        pixels = example.pixels["noisy"]
        stride = 1 + int(np.sqrt(pixels.shape[0] * pixels.shape[1] / MOST_PIXELS))
        values = example.conversion.to_model(pixels[::stride, ::stride])
        bounds.append(np.quantile(values, [OUTLYING_SHARE, 1 - OUTLYING_SHARE], axis=(0, 1), method="nearest"))
        shares.append((values == bounds[-1][:, None, None]).mean(axis=(1, 2)))
    return np.stack(bounds), np.stack(shares)


def judge(
    bounds: np.ndarray, shares: np.ndarray, strength: Strength, noise: np.ndarray, headrooms: np.ndarray
) -> Clipping:
    """`noise` are the smooth patches in units of `strength`, and `headrooms` their distances from the bounds."""
    piled = shares >= PILE_UP
    free = noise[headrooms.min(axis=(1, 2)) >= FREE_HEADROOM]
    # Noise that went through a tone curve is skewed throughout, and the cut normal says nothing of its bias.
    is_symmetric = bool(free.size and abs(np.mean(free**3)) <= MOST_SKEW * np.mean(free**2) ** 1.5)

    def keeps_its_width(side: int) -> bool:
        ratios = []
        for image_index, colour in zip(*np.nonzero(piled[:, side]), strict=True):
            stds = strength.curves[image_index, colour]
            headroom = (1 - 2 * side) * (strength.intensities[colour] - bounds[image_index, side, colour]) / stds
            inside = np.flatnonzero(headroom > 0)
            if inside.size:
                near, far = (
                    inside[np.abs(headroom[inside] - wanted).argmin()] for wanted in (NEAR_HEADROOM, FAR_HEADROOM)
                )
                ratios.append(stds[near] * uncut(headroom[near])[1] / (stds[far] * uncut(headroom[far])[1]))
        return bool(ratios) and bool(np.median(ratios) >= LEAST_WIDTH_KEPT)

    def reach(side: int) -> float:
        """How far inwards the bias goes in the picture where it goes furthest."""
        inwards, reaches = 1 - 2 * side, []
        for image_index, colour in zip(*np.nonzero(piled[:, side]), strict=True):
            edge = bound = bounds[image_index, side, colour]
            for _ in range(3):
                std = np.interp(edge, strength.intensities[colour], strength.curves[image_index, colour])
                edge = bound + inwards * BIASED_HEADROOM * std
            reaches.append(inwards * edge)
        return float(inwards * max(reaches))

    black, white = (float(share) for share in np.where(piled, shares, 0).mean(axis=(0, 2)))
    undone = (is_symmetric and keeps_its_width(0), is_symmetric and keeps_its_width(1))
    unbiased = (reach(0) if undone[0] else -UNBOUNDED, reach(1) if undone[1] else UNBOUNDED)
    return Clipping(bounds, (black, white), unbiased)
