"""The paper's noise model: g1's output is the noise, whatever the image."""

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import LoadedExample
from denoise_jax.nn.types import Variables
from gan2gan_jax.networks.paper import LATENT, PATCH, TransposedGenerator
from gan2gan_jax.noise.model import NoiseModel
from gan2gan_jax.noise.survey import Survey, survey_patches


class UniformNoise(NoiseModel):
    @classmethod
    def survey(cls, examples: Sequence[LoadedExample], config: ConfigDict) -> Survey:
        return survey_patches(examples, config.patches, config.patches.size)

    @classmethod
    def from_surveys(cls, surveys: Sequence[Survey], example_count: int) -> Self:
        return cls()

    @classmethod
    def g1_params(cls, surveys: Sequence[Survey]) -> None:
        return None

    def strength(self, clean: jax.Array, batch: Batch) -> jax.Array:
        return jnp.ones_like(clean)

    def scaled(self, noise: jax.Array, clean: jax.Array, batch: Batch) -> jax.Array:
        return noise

    def on_patches(self, noise: jax.Array, headrooms: None) -> jax.Array:
        return noise

    def clipping_bias(self, mean: jax.Array, batch: Batch) -> jax.Array:
        return jnp.zeros_like(mean)

    def unclipping(self, denoiser: nn.Module, surveys: Sequence[Survey]) -> None:
        return None

    def sample(self, g1: Variables, clean: jax.Array, channel: int, key: jax.Array) -> jax.Array:
        """g1 makes patches of one size, which are laid side by side."""
        _, height, width, colours = clean.shape
        rows, columns = -(-height // PATCH), -(-width // PATCH)
        patches = TransposedGenerator(colours).apply(g1, jax.random.normal(key, (rows * columns, LATENT)))
        grid = jnp.asarray(patches).reshape(rows, columns, PATCH, PATCH, colours).swapaxes(1, 2)
        return grid.reshape(1, rows * PATCH, columns * PATCH, colours)[:, :height, :width]
