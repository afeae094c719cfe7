"""Scoring a model against clean references."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.evaluation.metrics import PROTOCOL, score
from denoise_jax.feed.pair_scales import reference_gain
from denoise_jax.feed.sources import Pair
from denoise_jax.images.image import Image, PixelSource, places_of, planes_of
from denoise_jax.images.pixels import full_scale
from denoise_jax.inference.model import Model
from denoise_jax.inference.number_types import result_types

SCORES = ("psnr", "ssim", "input_psnr", "input_ssim")


def evaluate(model: Model, pairs: Sequence[Pair]) -> dict[str, Any]:
    """One row per plane, and the means."""
    rows: list[dict[str, Any]] = []
    gains, images = [reference_gain(*pair) for pair in pairs], [image for noisy, _ in pairs for image in noisy]
    with model.denoising(places_of(images), dict(zip(images, result_types(images, "auto"), strict=True))) as denoised:
        for (noisy, clean), gain in zip(pairs, gains, strict=True):
            references = planes_of(clean)
            for number, (name, before, after) in enumerate(_before_and_after(noisy, denoised)):
                reference, scale = references[number].read(), gain * full_scale(before.dtype)
                of_result, of_input = (score(np.divide(own, scale, dtype=float), reference) for own in (after, before))
                scores = dict(zip(SCORES, (*of_result, *of_input), strict=True))
                rows.append({"name": name if len(references) == 1 else f"{name}[{number}]", **scores})
    if not rows:
        raise UserError("There is nothing to evaluate. Give at least one pair of grey or RGB images.")
    measured = {key: [row[key] for row in rows if row[key] is not None] for key in SCORES}
    means = {key: fmean(values) if values else None for key, values in measured.items()}
    return {**means, "images": rows, "protocol": PROTOCOL}


def _before_and_after(images: Sequence[Image], denoised: PixelSource) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For each plane, with its name."""
    for image in images:
        for position in image.positions():
            before, after = image.read(position), denoised(image, position)
            for samples in image.plane_samples:
                yield image.name, before[..., samples], after[..., samples]
