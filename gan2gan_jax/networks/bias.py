"""The parts of the prior that find and undo a bias. Both read the local moments of the noise that was removed."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct

from denoise_jax.nn.layers import arcsinh, coarse_mean
from gan2gan_jax.networks.summary import Summary


class Moments(struct.PyTreeNode):
    """For each colour, at an eighth of the resolution."""

    std: jax.Array  # In the summary's units.
    piled_up: jax.Array  # The share of pixels at the image's lowest or highest value.
    features: jax.Array  # Along a last axis. None depends on the scale.

    @classmethod
    def of(cls, images: jax.Array, residual: jax.Array, summary: Summary) -> "Moments":
        residual = jax.lax.stop_gradient(residual) / summary.unit
        std = jnp.sqrt(coarse_mean(jnp.square(residual)) + 1e-4)
        lowest, highest = (pick(images, axis=(1, 2, 3), keepdims=True) for pick in (jnp.min, jnp.max))
        # A power law's bias is proportional to the variance over the brightness, or over its distance from a bound.
        rooms = [coarse_mean(jnp.abs(images - bound)) / summary.unit for bound in (summary.black, lowest, highest)]
        piles = [coarse_mean(1.0 * (images == bound)) for bound in (lowest, highest)]
        features = [
            *(4 * std / (std + room) for room in rooms),
            *(3 * jnp.sqrt(pile) for pile in piles),
            arcsinh(coarse_mean(residual**3) / std**3),
            4 * coarse_mean(jnp.abs(residual)) / std - 3,
        ]
        return cls(std, piles[0] + piles[1], jnp.stack(features, axis=-1))


class BiasEstimator(nn.Module):
    """How far a tone curve and clipping have moved the local means, in the summary's units."""

    @nn.compact
    def __call__(self, moments: Moments) -> jax.Array:
        own = moments.features
        x = nn.silu(nn.Dense(32)(own) + nn.Dense(32)(own.mean(axis=-2, keepdims=True)))
        return moments.std * nn.Dense(1, kernel_init=nn.initializers.zeros)(nn.silu(nn.Dense(32)(x)))[..., 0] / 4


class ClippingJudge(nn.Module):
    """Evidence, in log odds, that pixels were piled up by clipping.

    Photon counts pile up at zero too, and their mean is right. But their noise narrows on the way there.
    """

    @nn.compact
    def __call__(self, moments: Moments, summary: Summary) -> jax.Array:
        log_std, everywhere = jnp.log(moments.std), (1, 2, 3)
        narrowing = 4 * (log_std - jnp.log(jnp.square(moments.std).mean(everywhere, keepdims=True)) / 2)
        x = nn.silu(nn.Dense(32)(jnp.concatenate([moments.features, narrowing[..., None]], axis=-1)))
        x, weights = nn.silu(nn.Dense(32)(x)), moments.piled_up[..., None] + 1e-4
        at_piles = (weights * x).sum(everywhere) / weights.sum(everywhere)
        pooled = jnp.concatenate([at_piles, x.mean(everywhere), summary.code / 8], axis=-1)
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(nn.silu(nn.Dense(32)(pooled)))[:, 0]
