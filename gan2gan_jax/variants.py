"""The published GAN2GAN and the default one: which networks and which noise model each has. Nothing else tells them
apart."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from denoise_jax.methods.export import Export
from denoise_jax.nn.layers import box_mean
from gan2gan_jax.networks import roles
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.noise.model import NoiseModel
from gan2gan_jax.noise.uniform import UniformNoise


@dataclass(frozen=True)
class Variant:
    # From the config, the number of colours, and each channel's noise level in model units.
    networks: Callable[[ConfigDict, int, tuple[float, ...]], roles.Networks]
    noise: type[NoiseModel]


# By the config's `networks`, which a stored model records.
VARIANTS = {"fast": Variant(roles.fast, FittedNoise), "paper": Variant(roles.paper, UniformNoise)}


def sample_noise(export: Export, clean: np.ndarray, channel: int, key: jax.Array) -> np.ndarray:
    """Noise for height x width x colours in model units, at the median strength of the training images."""
    extras = jax.device_put(export.extras)
    noise = VARIANTS[export.settings["networks"]].noise.from_extras(extras)
    return np.asarray(noise.sample(extras["g1"], box_mean(jnp.asarray(clean)[None], 1), channel, key))[0]
