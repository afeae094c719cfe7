"""What a model does to the middle of a training example."""

import numpy as np

from denoise_jax.feed.dataset import Dataset, LoadedExample
from denoise_jax.images.pixels import full_scale
from denoise_jax.inference.planes import denoise_plane
from denoise_jax.methods.export import Export
from denoise_jax.report.drawing import centre, display_range, shades


def preview(export: Export, data: Dataset, loaded: LoadedExample) -> dict[str, np.ndarray]:
    """Before, after and residual, by title, as RGB from 0 to 1."""
    noisy, valid = centre(data.noisy_pixels(loaded.index, loaded.pixels)), centre(loaded.valid)
    result, _ = denoise_plane(export, loaded.conversion, noisy, valid, np.dtype(float))
    before, after = (loaded.conversion.to_model(own / full_scale(noisy.dtype), valid) for own in (noisy, result))
    black, white = display_range((before + after) / 2)
    spread = 3 * float((before - after).std())
    return {
        "Before": shades(before, black, white),
        "After": shades(after, black, white),
        "Residual (before - after)": shades(before - after, -spread, spread),
    }
