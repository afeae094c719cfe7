"""What a model does to the middle of a training picture."""

import numpy as np

from denoise_jax.feed.dataset import Dataset, Picture
from denoise_jax.predictor import Model
from denoise_jax.report.drawing import centre, display_range, shades


def preview(model: Model, data: Dataset, picture: Picture) -> dict[str, np.ndarray]:
    """Before, after and residual, by title, as RGB from 0 to 1."""
    noisy = centre(data.noisy_pixels(picture.example, picture.pixels))
    result = np.empty(noisy.shape, np.float64 if noisy.dtype.kind == "f" else noisy.dtype)
    model.denoise_plane(noisy, picture.conversion, result)
    before, after = picture.conversion.to_model(noisy), picture.conversion.to_model(result)
    black, white = display_range((before + after) / 2)
    spread = 3 * float((before - after).std())
    return {
        "Before": shades(before, black, white),
        "After": shades(after, black, white),
        "Residual (before - after)": shades(before - after, -spread, spread),
    }
