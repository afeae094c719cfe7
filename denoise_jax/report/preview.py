"""What a model does to the middle of a training example."""

import numpy as np

from denoise_jax.feed.dataset import Dataset, LoadedExample
from denoise_jax.images.pixels import centre, full_scale
from denoise_jax.inference.planes import PlaneInput, denoise_plane
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import takes_context
from denoise_jax.report.drawing import display_range, shades


def before_and_after(export: Export, data: Dataset, loaded: LoadedExample) -> tuple[np.ndarray, np.ndarray]:
    """In model units."""

    def noisy(own: LoadedExample) -> tuple[np.ndarray, np.ndarray]:
        return centre(data.noisy_pixels(own.index, own.pixels)), centre(own.valid)

    beside = data.neighbours(loaded) if takes_context(export.network) else []
    neighbours = [(PlaneInput.for_network(export.network, *noisy(own)) if own else None, step) for own, step in beside]
    pixels, valid = noisy(loaded)
    plane = PlaneInput.for_network(export.network, pixels, valid)
    result = denoise_plane(export, loaded.conversion, plane, neighbours, np.dtype(float))
    before, after = (loaded.conversion.to_model(own / full_scale(pixels.dtype), valid) for own in (pixels, result))
    return before, after


def preview(export: Export, data: Dataset, loaded: LoadedExample) -> dict[str, np.ndarray]:
    """Before, after and residual, by title, as RGB from 0 to 1."""
    before, after = before_and_after(export, data, loaded)
    black, white = display_range((before + after) / 2)
    spread = 3 * float((before - after).std())
    return {
        "Before": shades(before, black, white),
        "After": shades(after, black, white),
        "Residual (before - after)": shades(before - after, -spread, spread),
    }
