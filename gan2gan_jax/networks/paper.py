"""The published networks. Images are NHWC in [0, 1]; in the W-GAN, every weight starts from N(0, 0.02)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from denoise_jax.nn.convolutions import conv, halving_conv
from denoise_jax.nn.parallel import DEVICE_AXIS

LATENT = 128
PATCH = 64
WEIGHTS: dict[str, Any] = {"use_bias": False, "kernel_init": nn.initializers.normal(0.02)}
PYTORCH_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # Its default for convolutions.
Deconv = partial(nn.ConvTranspose, kernel_size=(4, 4))


def batch_norm(x: jax.Array, train: bool) -> jax.Array:
    """Statistics are float32, and shared by all devices. Flax's momentum of 0.9 is PyTorch's 0.1."""
    return nn.BatchNorm(use_running_average=not train, momentum=0.9, axis_name=DEVICE_AXIS, dtype=x.dtype)(x)


class TransposedGenerator(nn.Module):
    """g1: a latent vector becomes 64x64 pixels of noise."""

    colours: int

    @nn.compact
    def __call__(self, latent: jax.Array, channel: jax.Array | None = None, train: bool = False) -> jax.Array:
        x = nn.relu(batch_norm(Deconv(64, padding="VALID", **WEIGHTS)(latent[:, None, None]), train))
        for width in (32, 16, 8):
            x = nn.relu(batch_norm(Deconv(width, strides=(2, 2), padding="SAME", **WEIGHTS)(x), train))
        return nn.tanh(Deconv(self.colours, strides=(2, 2), padding="SAME", **WEIGHTS)(x))


class DnCNN(nn.Module):
    """The input less a residual. With 17 layers it is g3 and the denoiser; with 15 and the sigmoid it is g2."""

    depth: int
    width: int = 64
    sigmoid: bool = False
    dtype: DTypeLike = jnp.float32
    pytorch_init: bool = False  # As the authors' denoiser starts.

    @nn.compact
    def __call__(self, images: jax.Array, channel: jax.Array | None = None, train: bool = False) -> jax.Array:
        layer = partial(conv, use_bias=False, kernel_init=PYTORCH_INIT if self.pytorch_init else WEIGHTS["kernel_init"])
        x = nn.relu(layer(self.width)(images))
        for _ in range(self.depth - 2):
            x = nn.relu(batch_norm(layer(self.width, dtype=self.dtype)(x), train))
        result = images - layer(images.shape[-1])(x)
        return nn.sigmoid(result) if self.sigmoid else result


class BatchNormCritic(nn.Module):
    """f1 and f2: one score per image."""

    widths: tuple[int, ...]
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, channel: jax.Array | None = None, train: bool = False) -> jax.Array:
        for layer, width in enumerate(self.widths):
            convolution = halving_conv(width, dtype=self.dtype if layer else None, **WEIGHTS)
            x = nn.leaky_relu(batch_norm(convolution(x), train), 0.2)
        return nn.Conv(1, (4, 4), padding="VALID", **WEIGHTS)(x).mean(axis=(1, 2, 3))
