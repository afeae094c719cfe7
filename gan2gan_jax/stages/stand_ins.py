"""Stand-ins for the clean images, which the default's rounds add generated noise to.

A teacher's estimate is smoother than the truth, and a denoiser taught on it alone learns to smooth more. So it is
given back some of its residual beside the detail it kept.
"""

import itertools
from collections.abc import Iterator

import jax
import numpy as np
from flax import struct
from ml_collections import ConfigDict

from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.methods.export import Export
from gan2gan_jax.networks.summary import Summary
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.noise.model import NoiseModel
from gan2gan_jax.noise.windows import Windows, box, denoise

HALF_BUSY = 0.05  # Detail with this fraction of the noise's variance counts as half way from flat to busy.


class StandIns(struct.PyTreeNode):
    clean: jax.Array
    estimate: jax.Array  # Without the residual, whose ups and downs would show in noise that followed them.
    noise: NoiseModel  # With a row for each.
    context: Summary | jax.Array  # The denoiser's second input: the real image's summary, or its channel.
    weight: jax.Array  # Of each one's error.


def with_texture(noisy: np.ndarray, estimate: np.ndarray, share: float) -> np.ndarray:
    """Give back up to `share` of the residual where the estimate has detail, and none where it is flat."""
    residual = noisy - estimate
    detail, noise = (
        box(np.square(x).mean(-1, keepdims=True), 7).clip(0) for x in (estimate - box(estimate, 5), residual)
    )
    return estimate + share * detail / (detail + HALF_BUSY * noise + 1e-20) * residual


def batches(
    windows: Windows,
    first_estimate: np.ndarray,
    noise: FittedNoise,
    summaries: Summary | None,
    config: ConfigDict,
    number: int,
    teacher: Export,
    start: int,
) -> Iterator[StandIns]:
    """Round `number`'s, from step `start` on."""
    settings = config.rounds
    estimate = first_estimate if number == 1 else denoise(teacher, windows.noisy, windows.channel)[0]
    textured = with_texture(windows.noisy, estimate, settings.kept_residual[:number][-1])
    whole = np.stack([textured, estimate], axis=-2).reshape(*estimate.shape[:3], -1)
    # PSNR counts relative error, so a noisy image must not drown out a quiet one. Nor must one with next to no noise
    # drown out the rest: its pairs still hold its rounding, and its example's noise.
    removed = np.square(windows.noisy - estimate).mean(axis=(1, 2, 3), where=windows.usable[..., None])
    least = np.square(noise.step).mean(axis=1) / 4 + np.square(noise.stds).mean(axis=(1, 2)) / 10
    weights = 1 / np.maximum(removed, least[windows.row] + 1e-12)
    sampler = Sampler(windows.usable.sum(axis=(1, 2)), settings.crop, config.seed, f"round_{number}", transpose=True)
    for step in itertools.count(start):
        drawn = [sampler.draw(step * settings.batch_size + at) for at in host_share(settings.batch_size)]
        crops = [crop.cut(whole[at]) for at, crop, _ in drawn]
        chosen = np.array([at for at, _, _ in drawn])
        context = jax.tree.map(lambda rows, at=chosen: rows[at], summaries or windows.channel)
        clean, smooth = jax.tree.map(np.asarray, np.split(np.stack(crops), 2, axis=-1))
        yield StandIns(clean, smooth, noise.take(windows.row[chosen]), context, weights[chosen])
