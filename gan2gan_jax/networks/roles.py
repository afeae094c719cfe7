"""Which networks play the paper's parts."""

from dataclasses import dataclass

from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.nn.parallel import compute_dtype
from gan2gan_jax.networks.paper import BatchNormCritic, DnCNN, TransposedGenerator


@dataclass(frozen=True)
class Networks:
    g1: TransposedGenerator
    g2: nn.Module
    g3: nn.Module
    critic: nn.Module
    denoiser: nn.Module


def paper(config: ConfigDict, colours: int) -> Networks:
    dtype = compute_dtype(config.precision)
    denoiser, critic = DnCNN(17, dtype=dtype), BatchNormCritic(tuple(config.wgan.critic_widths), dtype)
    g2 = DnCNN(15, sigmoid=config.wgan.sigmoid, dtype=dtype)
    return Networks(TransposedGenerator(colours), g2, denoiser.clone(), critic, denoiser)
