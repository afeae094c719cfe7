"""MSFN's part of the report: each pass's estimate, and the re-degraded image."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from denoise_jax.feed.dataset import Dataset
from denoise_jax.images.pixels import centre
from denoise_jax.methods.plan import Section
from denoise_jax.methods.stage import Results
from denoise_jax.nn.types import Params
from denoise_jax.report.drawing import new_figure, show
from denoise_jax.report.shading import display_range
from msfn_jax import supervised
from msfn_jax.networks import MSFN

SHOWN_EXAMPLES = 2
SHOWN_SIDE = 128


def sections(model: supervised.DualModel, data: Dataset, results: Results) -> list[Section]:
    if not isinstance(model.denoiser, MSFN):
        return []
    params, parts = supervised.exported_params(results[supervised.NAME]), []

    @jax.jit
    def apply(params: Params, noisy: np.ndarray) -> tuple[jax.Array, jax.Array | None]:
        estimates = model.estimates(params, jnp.asarray(noisy))
        return estimates, model.redegraded(params, estimates)

    for example in data.showcase(SHOWN_EXAMPLES):
        noisy, clean = (
            example.conversion.to_model(centre(pixels, SHOWN_SIDE))
            for pixels in (data.noisy_pixels(example.index, example.pixels), example.pixels["clean"])
        )
        height, width = (side - side % model.denoiser.fold for side in noisy.shape[:2])
        noisy, clean = noisy[:height, :width], clean[:height, :width]
        estimates, redegraded = jax.device_get(apply(params, noisy[None]))
        stages = {"Noisy": noisy, **{f"Pass {at + 1}": estimate[0] for at, estimate in enumerate(estimates)}}
        panels = {f"{title}\nL1 {np.abs(image - clean).mean():.4f}": image for title, image in stages.items()}
        panels["Clean"] = clean
        if redegraded is not None:
            panels["Last pass, re-degraded"] = redegraded[-1, 0]
        figure, (row,) = new_figure(1, len(panels), aspect=1.3)
        for axes, (title, image) in zip(row, panels.items(), strict=True):
            show(axes, image, *display_range(clean), title)
        caption = "The estimate after each pass, with its distance from the clean image, on a training image."
        parts.append(Section(f"Coarse to fine: {Path(example.name).name}", caption, figure))
    return parts
