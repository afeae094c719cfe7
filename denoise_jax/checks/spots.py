"""The spike-in test: spots of known strength are added to the user's own images, and measured in the result."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from denoise_jax.checks.patches import PATCH, from_patches, patches_of, rms
from denoise_jax.methods.assessment import SPOTS, Reading

SPOT_WIDTH = 1.3  # Its standard deviation in pixels: a diffraction-limited spot, sampled as Nyquist asks.
STRENGTHS = (1, 2, 3, 4, 6, 10, 20)  # Its peak, in standard deviations of the noise around it.
SURVIVAL = 0.8

Survival = Sequence[Mapping[str, float]]  # For each "strength", the share that is kept of "peak" and "integrated".


def spike_in(
    denoise: Callable[[np.ndarray], np.ndarray], noisy: np.ndarray, estimate: np.ndarray, usable: np.ndarray, turn: int
) -> np.ndarray:
    """One spot goes in the middle of each usable patch. Gives a row for each: its strength, and the shares it keeps.

    `estimate` is the result without spots. Strengths take turns from patch to patch, starting with number `turn`.
    """
    distance = np.hypot(*(np.indices((PATCH, PATCH)) - PATCH // 2))
    spot, aperture = np.exp(-np.square(distance / SPOT_WIDTH) / 2), distance <= 3 * SPOT_WIDTH
    strengths = np.take(STRENGTHS, turn + np.cumsum(usable), mode="wrap")
    peaks = strengths[:, None, None, None] * rms(patches_of(noisy - estimate))
    result = denoise(noisy + from_patches(usable[:, None, None, None] * peaks * spot[..., None], noisy.shape))
    found = (patches_of(result - estimate) / peaks).mean(axis=-1)
    kept = found[:, PATCH // 2, PATCH // 2], found[:, aperture].sum(axis=1) / spot[aperture].sum()
    return np.stack([strengths, *kept], axis=1)[usable]


def survival(spots: np.ndarray) -> Survival:
    """From rows of `spike_in` that hold every strength."""
    means = {strength: spots[spots[:, 0] == strength].mean(axis=0).tolist() for strength in STRENGTHS}
    return [{"strength": strength, "peak": own[1], "integrated": own[2]} for strength, own in means.items()]


def readings(rows: Survival, suffix: str) -> list[Reading]:
    def survives(name: str) -> str:
        lost = [row["strength"] for row in rows if row[name] < SURVIVAL]
        stronger = [strength for strength in STRENGTHS if strength > max(lost, default=0)]
        return f"from {stronger[0]} times the noise" if stronger else f"not even at {STRENGTHS[-1]} times the noise"

    faint = rows[STRENGTHS.index(2)]
    return [
        Reading(
            f"Spots keep {SURVIVAL:.0%}{suffix}",
            f"of their peak {survives('peak')}, and of their integrated intensity {survives('integrated')}",
            f"Spots of std {SPOT_WIDTH} pixels, added to single planes. Do not measure fainter ones on the result",
            SPOTS,
        ),
        Reading(
            f"A spot at twice the noise keeps{suffix}",
            f"{faint['peak']:.0%} of its peak and {faint['integrated']:.0%} of its integrated intensity",
            topic=SPOTS,
        ),
    ]
