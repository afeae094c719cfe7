"""Drawing the learned noise for a whole plane, from a stored model."""

import jax
import numpy as np

from denoise_jax.checks.patches import box_filter
from denoise_jax.errors import UserError
from denoise_jax.methods.export import Export
from gan2gan_jax.format_1 import noise as format_1
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.noise.model import draw_noise
from gan2gan_jax.noise.uniform import UniformNoise

MODELS = {model.name: model for model in (UniformNoise, FittedNoise)}


def sample_noise(export: Export, clean: np.ndarray, channel: int, key: jax.Array) -> np.ndarray:
    """Noise for height x width x colours in model units, at the median strength of the training images."""
    if "g1" not in export.extras:
        raise UserError(
            "This model is the pretrained one, which has learned no noise. Pass stage='wgan' if it has one."
        )
    level, name = box_filter(clean[None], 3), export.settings["networks"]
    if name == "fast":
        return format_1.sample(export.extras, level[0], channel, key)
    model = MODELS[name].from_extras(export.extras).typical(channel)
    return np.asarray(draw_noise(model, export.extras["g1"], key[None], level))[0]
