"""Which networks play GAN2GAN's parts."""

from dataclasses import dataclass

from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.stage import Export, Tree, compute_dtype, constructor_arguments
from denoise_jax.tiling import TilePolicy
from gan2gan_jax.fast_networks import Critic, FilterGenerator, Restorer, UNet
from gan2gan_jax.paper_networks import BatchNormCritic, DnCNN, TransposedGenerator

DENOISERS: dict[str, type[nn.Module]] = {"unet": UNet, "dncnn": DnCNN}
# The halo covers either denoiser's receptive field, so tiles change nothing.
TILES = TilePolicy(size=512, halo=64)


@dataclass(frozen=True)
class Networks:
    g1: FilterGenerator | TransposedGenerator
    g2: nn.Module
    g3: nn.Module
    critic: nn.Module
    denoiser: nn.Module
    # Per channel, the unit in which images are shown to f2 and errors are measured.
    units: tuple[float, ...]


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


def paper(config: ConfigDict, colours: int) -> Networks:
    dtype = compute_dtype(config.precision)
    denoiser, critic = DnCNN(17, dtype=dtype), BatchNormCritic(tuple(config.wgan.critic_widths), dtype)
    g2 = DnCNN(15, sigmoid=config.wgan.sigmoid, dtype=dtype)
    return Networks(TransposedGenerator(colours), g2, denoiser.clone(), critic, denoiser, (1.0,))


def rebuild(export: Export) -> nn.Module:
    return DENOISERS[export.network](**export.arguments)


def export(denoiser: nn.Module, variables: Tree, extras: Tree) -> Export:
    name = next(name for name, kind in DENOISERS.items() if isinstance(denoiser, kind))
    return Export(name, constructor_arguments(denoiser), TILES, variables, extras)


def apply_training(network: nn.Module, params: Tree, statistics: Tree, *inputs: Tree) -> tuple[Tree, Tree]:
    """The output in training mode, and the updated batch-norm statistics (empty for a network without any)."""
    variables = {"params": params, "batch_stats": statistics}
    output, updated = network.apply(variables, *inputs, train=True, mutable=["batch_stats"])
    return output, updated.get("batch_stats", {})
