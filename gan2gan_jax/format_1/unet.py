"""The denoiser of format-1 models. `noise_stds` holds each channel's typical noise level, its unit of work."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from denoise_jax.nn.convolutions import conv
from denoise_jax.nn.layers import arcsinh, box_mean, depth_to_space, local_mean, space_to_depth

SIGMOID_MARGIN = 0.25


def _per_image(per_channel: tuple[float, ...], channel: jax.Array) -> jax.Array:
    return jnp.asarray(per_channel)[channel][:, None, None, None]


def detail_and_brightness(images: jax.Array, unit: jax.Array) -> jax.Array:
    """At half resolution: each 2x2 block's departure from its surroundings, in noise units, and their brightness."""
    n, height, width, colours = images.shape
    cells = space_to_depth(images, 2).reshape(n, height // 2, width // 2, 4, colours)
    surroundings = box_mean(cells.mean(axis=3), 2)
    detail = (cells - surroundings[:, :, :, None]).reshape(n, height // 2, width // 2, -1) / (2 * unit)
    # Edges and hot pixels can be thousands of noise units high.
    return jnp.concatenate([8 * arcsinh(detail / 8), 2 * surroundings.clip(-1, 2) - 1], axis=-1)


class ResidualBlock(nn.Module):
    """Each fluorescence channel has its own gains in the branch, so that one network can treat them differently."""

    channels: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, channel: jax.Array) -> jax.Array:
        width = x.shape[-1]
        hidden = conv(width, dtype=self.dtype)(x)
        if self.channels > 1:
            hidden *= self.param("gains", nn.initializers.ones, (self.channels, width))[channel][:, None, None]
        small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        return x + conv(width, kernel_init=small, dtype=self.dtype)(nn.silu(hidden))


class UNet(nn.Module):
    """The denoiser, and with the sigmoid g2. It works at a half and a quarter of the resolution.

    It keeps the input's local means, or a slight misfit of the noise's skew would shift the brightness round after
    round. `free_below` and `free_above`, one a channel, are the intensities beyond which it may undo a clipping.
    """

    widths: tuple[int, ...]
    noise_stds: tuple[float, ...]
    sigmoid: bool = False
    free_below: tuple[float, ...] = ()
    free_above: tuple[float, ...] = ()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, channel: jax.Array, train: bool = False) -> jax.Array:
        (fine, coarse), channels = self.widths, len(self.noise_stds)
        unit = _per_image(self.noise_stds, channel)
        inputs, samples = detail_and_brightness(images, unit), 4 * images.shape[-1]
        skip = ResidualBlock(channels, self.dtype)(conv(fine)(inputs), channel)
        x = nn.Conv(coarse, (1, 1))(space_to_depth(skip, 2))
        for _ in range(2):
            x = ResidualBlock(channels, self.dtype)(x, channel)
        x = ResidualBlock(channels, self.dtype)(skip + depth_to_space(nn.Conv(4 * fine, (1, 1))(x), 2), channel)
        # Each pixel is shifted, and moved towards a guess as far as a gate says. Replacing an outlier while keeping its
        # neighbours exactly takes such a product, which convolutions and ReLUs imitate only slowly.
        shift, gate, guess = jnp.split(conv(3 * samples, kernel_init=nn.initializers.zeros)(x), 3, axis=-1)
        correction = 2 * unit * depth_to_space(shift + nn.sigmoid(4 * gate - 2.5) * (guess - inputs[..., :samples]), 2)
        if self.free_below:
            low, high = (_per_image(limits, channel) for limits in (self.free_below, self.free_above))
            estimate = jax.lax.stop_gradient(images + correction)
            kept = jnp.clip(jnp.minimum(estimate - low, high - estimate) / unit + 1, 0, 1)
            correction -= kept * local_mean(kept * correction) / (local_mean(jnp.square(kept)) + 0.02)
        else:
            correction -= local_mean(correction)
        if not self.sigmoid:
            return images + correction
        # The correction is added to the logit, so this too starts near the identity. The sigmoid reaches beyond [0, 1]
        # because cutting off the noise of dark pixels would brighten them.
        span = 1 + 2 * SIGMOID_MARGIN
        logit = jax.scipy.special.logit(jnp.clip((images + SIGMOID_MARGIN) / span, 0.01, 0.99))
        return span * nn.sigmoid(logit + 4 * correction / span) - SIGMOID_MARGIN
