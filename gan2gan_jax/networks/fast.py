"""The default preset's networks, shaped for minutes on a CPU.

They take NHWC images in model units and each image's fluorescence channel. `noise_stds` holds each channel's typical
noise level: working in those units makes faint noise on a bright picture as easy to learn as strong noise.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike

from denoise_jax.nn.convolutions import conv
from denoise_jax.nn.layers import box_mean, depth_to_space, space_to_depth

FILTER_SIZE = 17
NORMAL_SCORES = np.linspace(-4, 4, 65)
SIGMOID_MARGIN = 0.25


class FilterGenerator(nn.Module):
    """g1: white noise with a learned distribution, through a learned filter across pixels and colours.

    Its output is stationary, has zero mean by construction, and is in units of the noise's local strength.
    """

    colours: int
    channels: int

    @nn.nowrap
    def latent_shape(self, side: int) -> tuple[int, ...]:
        return (side + FILTER_SIZE - 1, side + FILTER_SIZE - 1, self.colours)

    @nn.compact
    def __call__(self, latent: jax.Array, channel: jax.Array, train: bool = False) -> jax.Array:
        # Both are set from the smooth patches before training.
        quantiles = self.param("quantiles", nn.initializers.zeros, (self.channels, self.colours, len(NORMAL_SCORES)))
        kernel = self.param(
            "filter", nn.initializers.zeros, (self.channels, FILTER_SIZE, FILTER_SIZE, self.colours, self.colours)
        )
        white = jax.vmap(jax.vmap(_reshape_normal, (-1, 0), -1))(latent, quantiles[channel])
        size = latent.shape[1:3]
        response = jnp.fft.rfft2(kernel, size, axes=(1, 2))[channel]
        coloured = (response * jnp.fft.rfft2(white, axes=(1, 2))[..., None, :]).sum(axis=-1)
        # The first rows and columns have wrapped around.
        return jnp.fft.irfft2(coloured, size, axes=(1, 2))[:, FILTER_SIZE - 1 :, FILTER_SIZE - 1 :]


def _reshape_normal(normal: jax.Array, quantiles: jax.Array) -> jax.Array:
    """Map normal draws through a table of quantiles, then to zero mean and unit variance."""

    def look_up(scores: jax.Array | np.ndarray) -> jax.Array:
        last = len(NORMAL_SCORES) - 1
        place = jnp.clip((scores - NORMAL_SCORES[0]) / np.ptp(NORMAL_SCORES) * last, 0, last)
        below = jnp.minimum(place.astype(jnp.int32), last - 1)
        return quantiles[below] + (place - below) * jnp.diff(quantiles)[below]

    grid = np.linspace(-5, 5, 401)
    density = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum()
    mean = (density * look_up(grid)).sum()
    return (look_up(normal) - mean) / jnp.sqrt((density * jnp.square(look_up(grid) - mean)).sum() + 1e-12)


def _per_image(per_channel: tuple[float, ...], channel: jax.Array) -> jax.Array:
    return jnp.asarray(per_channel)[channel][:, None, None, None]


def _arcsinh(x: jax.Array) -> jax.Array:
    """XLA's own is not vectorised on CPU, and took a tenth of a step."""
    sign = jnp.where(x < 0, -1, 1)
    return sign * jnp.log(sign * x + jnp.sqrt(jnp.square(x) + 1))


def detail_and_brightness(images: jax.Array, unit: jax.Array) -> jax.Array:
    """At half resolution: each 2x2 block's departure from its surroundings, in noise units, and their brightness."""
    n, height, width, colours = images.shape
    cells = space_to_depth(images, 2).reshape(n, height // 2, width // 2, 4, colours)
    surroundings = box_mean(cells.mean(axis=3), 2)
    detail = (cells - surroundings[:, :, :, None]).reshape(n, height // 2, width // 2, -1) / (2 * unit)
    # Edges and hot pixels can be thousands of noise units high.
    return jnp.concatenate([8 * _arcsinh(detail / 8), 2 * surroundings.clip(-1, 2) - 1], axis=-1)


def local_mean(images: jax.Array) -> jax.Array:
    """A blur with a standard deviation of 10 pixels that reaches 28 at most, done at an eighth of the resolution."""
    n, height, width, colours = images.shape
    cells = images.reshape(n, height // 8, 8, width // 8, 8, colours).mean(axis=(2, 4))
    return jax.image.resize(box_mean(box_mean(cells, 1), 1), images.shape, "linear")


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


class Restorer(nn.Module):
    """g3: three layers, which is enough to amplify what g2 has left of the noise."""

    width: int
    noise_stds: tuple[float, ...]

    @nn.compact
    def __call__(self, images: jax.Array, channel: jax.Array, train: bool = False) -> jax.Array:
        unit = _per_image(self.noise_stds, channel)
        x = conv(self.width)(detail_and_brightness(images, unit))
        x = x + conv(self.width)(nn.relu(x))
        return images + 2 * unit * depth_to_space(conv(4 * images.shape[-1], kernel_init=nn.initializers.zeros)(x), 2)


class Critic(nn.Module):
    """f1 and f2. It has no batch norm, which would hide a difference in scale between real and generated noise."""

    widths: tuple[int, ...]
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array, channel: jax.Array, train: bool = False) -> jax.Array:
        x -= x.mean(axis=(1, 2), keepdims=True)  # Real noise samples have lost their means.
        for width in self.widths:
            offset = self.param(f"offset_{width}_{x.shape[1]}", nn.initializers.zeros, (self.channels, width))
            x = nn.leaky_relu(
                nn.Conv(width, (4, 4), strides=2, use_bias=False)(x) + offset[channel][:, None, None], 0.2
            )
        return nn.Conv(1, (1, 1), use_bias=False)(x).sum(axis=(1, 2, 3))
