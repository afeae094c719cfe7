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
    settings, (g2_depth, g3_depth) = config.wgan, config.wgan.depths
    g2, g3 = DnCNN(g2_depth, settings.width, settings.sigmoid, dtype), DnCNN(g3_depth, settings.width, dtype=dtype)
    critic = BatchNormCritic(tuple(settings.critic_widths), dtype)
    return Networks(TransposedGenerator(colours), g2, g3, critic, DnCNN(17, dtype=dtype, pytorch_init=True))
