"""Which networks play GAN2GAN's parts."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.errors import UserError
from denoise_jax.nn.parallel import compute_dtype
from gan2gan_jax.networks.fast import Critic, FilterGenerator, Restorer, UNet
from gan2gan_jax.networks.paper import BatchNormCritic, DnCNN, TransposedGenerator


@dataclass(frozen=True)
class Networks:
    g1: FilterGenerator | TransposedGenerator
    g2: nn.Module
    g3: nn.Module
    critic: nn.Module
    denoiser: nn.Module
    # Per channel, the unit in which images are shown to f2 and errors are measured.
    units: tuple[float, ...]

    def unit_of(self, channel: jax.Array) -> jax.Array:
        return jnp.asarray(self.units).take(channel, mode="clip")


def fast(config: ConfigDict, colours: int, noise_stds: tuple[float, ...]) -> Networks:
    denoiser = UNet(tuple(config.rounds.widths), noise_stds, dtype=compute_dtype(config.precision))
    return Networks(
        FilterGenerator(colours, len(noise_stds)),
        denoiser.clone(sigmoid=config.wgan.sigmoid),
        Restorer(config.rounds.widths[0], noise_stds),
        Critic(tuple(config.wgan.critic_widths), len(noise_stds)),
        denoiser,
        noise_stds,
    )


def paper(config: ConfigDict, colours: int, noise_stds: tuple[float, ...]) -> Networks:
    if len(noise_stds) > 1:
        raise UserError("The paper's networks model one kind of noise. Split the channels, or use the gan2gan preset.")
    dtype = compute_dtype(config.precision)
    denoiser, critic = DnCNN(17, dtype=dtype), BatchNormCritic(tuple(config.wgan.critic_widths), dtype)
    g2 = DnCNN(15, sigmoid=config.wgan.sigmoid, dtype=dtype)
    return Networks(TransposedGenerator(colours), g2, denoiser.clone(), critic, denoiser, (1.0,))
