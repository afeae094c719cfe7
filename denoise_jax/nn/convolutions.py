"""Flax convolutions that are arranged for CPUs, where some of XLA's own gradients are several times too slow.

Other devices get the stock convolution. The parameters are the same, and the results differ by rounding only.
JAX cannot differentiate a custom gradient in forward mode.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

NHWC = ("NHWC", "HWIO", "NHWC")
# Beyond so many pixels in a batch, or half of that in an image, XLA's kernel gradient slows up to seven times.
CACHED_PIXELS = 4096
# B, G and A of F(2, 2) (Lavin and Gray 2016): three inputs d and two taps g give the outputs A @ ((B @ d) * (G @ g)).
WINOGRAD = ([[1, -1, 0], [0, 1, 0], [0, -1, 1]], [[1, 0], [1, 1], [0, 1]], [[1, 1, 0], [0, 1, 1]])


def _same(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=NHWC)


def _kernel_gradient_as_product(size: int, x: jax.Array, cotangent: jax.Array) -> jax.Array:
    """Of one image: its copies that are shifted down, times the cotangent's that are shifted across."""
    (height, width, channels), margin = x.shape, (size // 2, size // 2)
    x, cotangent = jnp.pad(x, [margin, (0, 0), (0, 0)]), jnp.pad(cotangent, [(0, 0), margin, (0, 0)])
    down = jnp.concatenate([x[y : y + height] for y in range(size)], axis=-1)
    across = jnp.concatenate([cotangent[:, left : left + width] for left in reversed(range(size))], axis=-1)
    product = down.reshape(height * width, -1).T @ across.reshape(height * width, -1)
    return product.reshape(size, channels, size, -1).swapaxes(1, 2)


def _kernel_gradient(x: jax.Array, kernel: jax.Array, cotangent: jax.Array) -> jax.Array:
    if max(len(x), 2) * x.shape[1] * x.shape[2] > CACHED_PIXELS:

        def add_image(total: jax.Array, own: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            return total + _kernel_gradient_as_product(len(kernel), *own), None

        return jax.lax.scan(add_image, jnp.zeros_like(kernel), (x, cotangent))[0]
    # XLA vectorises over the cotangent's channels only, so where they are fewer the two arrays change places.
    if kernel.shape[3] < kernel.shape[2]:
        return _kernel_gradient(cotangent, kernel.mT, x)[::-1, ::-1].mT
    return jax.linear_transpose(partial(_same, x), kernel)(cotangent)[0]


def _same_gradients(inputs: tuple[jax.Array, jax.Array], cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return _same(cotangent, kernel[::-1, ::-1].mT), _kernel_gradient(x, kernel, cotangent)


_same_on_cpu = jax.custom_vjp(_same)
_same_on_cpu.defvjp(lambda x, kernel: (_same(x, kernel), (x, kernel)), _same_gradients)


def _halving_on_cpu(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """On blocks of 2x2 pixels the kernel is 2x2, for which Winograd's F(2x2, 2x2) takes 9 products in place of 16."""
    n, height, width, channels = x.shape
    inputs, taps, outputs = (np.kron(own, own).astype(x.dtype) for own in WINOGRAD)
    down, across = height // 4, width // 4
    padded = jnp.pad(x, [(0, 0), (1, 3), (1, 3), (0, 0)]).reshape(n, down + 1, 2, 2, across + 1, 2, 2 * channels)
    blocks = padded.transpose(2, 5, 0, 1, 4, 3, 6)
    windows = [blocks[y % 2, at % 2, :, y // 2 :, at // 2 :][:, :down, :across] for y, at in np.ndindex(3, 3)]
    mixed = (inputs @ jnp.stack(windows).reshape(9, -1)).reshape(9, -1, 4 * channels)
    mixed_taps = taps @ kernel.reshape(2, 2, 2, 2 * channels, -1).swapaxes(1, 2).reshape(4, -1)
    result = outputs @ (mixed @ mixed_taps.reshape(9, 4 * channels, -1)).reshape(9, -1)
    return result.reshape(2, 2, n, down, across, -1).transpose(2, 3, 0, 4, 1, 5).reshape(n, 2 * down, 2 * across, -1)


def _choose(on_cpu: Callable[..., jax.Array], x: jax.Array, kernel: jax.Array, *rest: Any, **options: Any) -> jax.Array:
    if jax.default_backend() == "cpu":
        return on_cpu(x, kernel)
    return jax.lax.conv_general_dilated(x, kernel, *rest, **options)


def conv(width: int, size: int = 3, **options: Any) -> nn.Conv:
    """Keeps the image's size. `size` is odd."""
    return nn.Conv(width, (size, size), conv_general_dilated=partial(_choose, _same_on_cpu), **options)


def even_conv(width: int, **options: Any) -> nn.Conv:
    """3x3, with a kernel that is the same when mirrored either way."""

    def convolve(x: jax.Array, kernel: jax.Array, *rest: Any, **others: Any) -> jax.Array:
        kernel += kernel[::-1]
        return _choose(_same_on_cpu, x, (kernel + kernel[:, ::-1]) / 2, *rest, **others)

    return nn.Conv(width, (3, 3), conv_general_dilated=convolve, **options)


def halving_conv(width: int, **options: Any) -> nn.Conv:
    """4x4 with a stride of 2, for images whose sides are multiples of 4."""
    return nn.Conv(width, (4, 4), strides=2, conv_general_dilated=partial(_choose, _halving_on_cpu), **options)


def pointwise(width: int) -> nn.Conv:
    """1x1, as a matrix product, whose gradient on a CPU is several times faster than a convolution's."""
    return nn.Conv(width, (1, 1), conv_general_dilated=lambda x, kernel, *_, **__: x @ kernel[0, 0])
