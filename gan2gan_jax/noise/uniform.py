"""The paper's noise model: g1's output is the noise, whatever the image."""

import jax
import jax.numpy as jnp

from denoise_jax.nn.types import Variables
from gan2gan_jax.networks.paper import LATENT, PATCH, TransposedGenerator
from gan2gan_jax.noise.model import NoiseModel


def draw_latent(keys: jax.Array, patches: int = 1) -> jax.Array:
    return jax.vmap(lambda key: jax.random.normal(key, (patches, LATENT)))(keys).reshape(-1, LATENT)


class UniformNoise(NoiseModel):
    name = "paper"

    def draw(self, g1: Variables, keys: jax.Array, level: jax.Array) -> jax.Array:
        """g1 makes patches of one size, which are laid side by side."""
        count, height, width, colours = level.shape
        rows, columns = -(-height // PATCH), -(-width // PATCH)
        patches = jnp.asarray(TransposedGenerator(colours).apply(g1, draw_latent(keys, rows * columns)))
        grid = patches.reshape(count, rows, columns, PATCH, PATCH, colours).swapaxes(2, 3)
        return grid.reshape(count, rows * PATCH, columns * PATCH, colours)[:, :height, :width]
