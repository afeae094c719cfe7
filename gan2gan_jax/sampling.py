"""Drawing the learned noise for a whole picture, from a stored model."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from denoise_jax.layers import box_mean
from denoise_jax.stage import Tree
from gan2gan_jax import noise_model
from gan2gan_jax.fast_networks import FILTER_SIZE, FilterGenerator, UNet
from gan2gan_jax.paper_networks import LATENT, PATCH, TransposedGenerator


def sample_noise(denoiser: nn.Module, extras: Tree, clean: np.ndarray, channel: int, key: jax.Array) -> np.ndarray:
    """Noise for height x width x colours in model units, at the median strength of the training pictures."""
    (height, width, colours), extras, channels = clean.shape, jax.device_put(extras), np.array([channel])
    if isinstance(denoiser, UNet):
        latent = jax.random.normal(key, (1, height + FILTER_SIZE - 1, width + FILTER_SIZE - 1, colours))
        noise = FilterGenerator(colours, len(denoiser.noise_stds)).apply(extras["g1"], latent, channels)
    else:  # The paper's g1 makes patches of one size.
        rows, columns = -(-height // PATCH), -(-width // PATCH)
        patches = TransposedGenerator(colours).apply(extras["g1"], jax.random.normal(key, (rows * columns, LATENT)))
        grid = jnp.asarray(patches).reshape(rows, columns, PATCH, PATCH, colours).swapaxes(1, 2)
        noise = grid.reshape(1, rows * PATCH, columns * PATCH, colours)[:, :height, :width]
    brightness = box_mean(jnp.asarray(clean)[None], 1)
    return np.asarray(noise_model.typical(extras["tables"], jnp.asarray(noise), brightness, channels))[0]
