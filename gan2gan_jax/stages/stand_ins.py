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

from denoise_jax.checks.patches import box_filter
from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.methods.export import Export
from gan2gan_jax.networks.summary import Summary
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.noise.model import NoiseModel
from gan2gan_jax.noise.windows import Seen, Windows, denoise

HALF_BUSY = 0.05  # Detail with this fraction of the noise's variance counts as half way from flat to busy.


class StandIns(struct.PyTreeNode):
    clean: jax.Array
    estimate: jax.Array  # Without the residual, whose ups and downs would show in noise that followed them.
    noise: NoiseModel  # With a row for each.
    given: Summary | jax.Array  # The denoiser's second input: the real image's summary, or its channel.
    weight: jax.Array  # Of each one's error.
    left: jax.Array | None = None  # The share of its noise that is left once it is fused with its neighbours.


def with_texture(noisy: np.ndarray, estimate: np.ndarray, share: float) -> np.ndarray:
    """Give back up to `share` of the residual where the estimate has detail, and none where it is flat."""
    residual = noisy - estimate
    detail, noise = (
        box_filter(np.square(x).mean(-1, keepdims=True), 7).clip(0)
        for x in (estimate - box_filter(estimate, 5), residual)
    )
    return estimate + share * detail / (detail + HALF_BUSY * noise + 1e-20) * residual


def batches(
    windows: Windows,
    first: Seen,
    noise: FittedNoise,
    config: ConfigDict,
    number: int,
    teacher: Export,
    start: int,
) -> Iterator[StandIns]:
    """Round `number`'s, from step `start` on. `first` is the first teacher's, with summaries only for the prior."""
    settings, colours = config.rounds, windows.noisy.shape[-1]
    estimate = first.estimate if number == 1 else denoise(teacher, windows)
    noisy, summaries = first.fused or (windows.noisy, first.summary)
    maps = [with_texture(noisy, estimate, settings.kept_residual[:number][-1]), estimate]
    if first.fused:
        fused, alone = (
            box_filter(np.square(own - estimate).mean(-1, keepdims=True), 15).clip(1e-20)
            for own in (noisy, windows.noisy)
        )
        maps += [np.sqrt(fused / alone).clip(0, 1), np.asarray(first.fused[1].gain).repeat(2, axis=1).repeat(2, axis=2)]
        summaries = first.fused[1].replace(gain=None)
    whole = np.concatenate(maps, axis=-1)
    # PSNR counts relative error, so a noisy image must not drown out a quiet one. Nor must one with next to no noise
    # drown out the rest: its pairs still hold its rounding, and its example's noise.
    removed = np.square(noisy - estimate).mean(axis=(1, 2, 3), where=windows.usable[..., None])
    least = np.square(noise.step).mean(axis=1) / 4 + np.square(noise.stds).mean(axis=(1, 2)) / 10
    weights = 1 / np.maximum(removed, least[windows.row] + 1e-12)
    sampler = Sampler(windows.usable.sum(axis=(1, 2)), settings.crop, config.seed, f"round_{number}", transpose=True)
    for step in itertools.count(start):
        drawn = [sampler.draw(step * settings.batch_size + at) for at in host_share(settings.batch_size)]
        crops = np.stack([crop.cut(whole[at]) for at, crop, _ in drawn])
        clean, smooth, left, gain = jax.tree.map(
            np.asarray, np.split(crops, [colours, 2 * colours, 2 * colours + 1], -1)
        )
        chosen = np.array([at for at, _, _ in drawn])
        given = jax.tree.map(lambda rows, at=chosen: rows[at], summaries or windows.channel)
        given, left = (given.replace(gain=gain[:, ::2, ::2]), left) if first.fused else (given, None)
        yield StandIns(clean, smooth, noise.take(windows.row[chosen]), given, weights[chosen], left)
