"""The learned part of the default's g1, and its critic.

Both see NHWC noise in units of its standard deviation, and beside it the signal as `FittedNoise.headroom` gives it.
"""

import jax
import jax.numpy as jnp
from flax import linen as nn

from denoise_jax.nn.convolutions import even_conv
from denoise_jax.nn.filters import box
from denoise_jax.nn.layers import arcsinh, filtered_images
from gan2gan_jax.noise.bands import cosine_basis, hats

WIDTH = 16


def _fine(noise: jax.Array) -> jax.Array:
    """All that either network sees. Shown the coarse part, g1 leaves traces of it, which a denoiser then reads."""
    return noise - filtered_images(noise, box(1), box(1))


def _inputs(noise: jax.Array, headroom: jax.Array) -> jax.Array:
    """With the magnitudes at hand, how strong values cluster is a linear matter."""
    return jnp.concatenate([4 * arcsinh(noise / 4), 2 * jnp.log(jnp.square(noise) + 0.5), headroom], axis=-1)


def _with_spectrum_of(model: jax.Array, noise: jax.Array) -> jax.Array:
    """`noise` with `model`'s mean, and its power in each band of brightness and of the colour differences."""
    (down, rows), (across, columns) = ((cosine_basis(side), hats(side)) for side in noise.shape[1:3])
    noise, colours = noise + (model - noise).mean(axis=(1, 2), keepdims=True), cosine_basis(noise.shape[-1])
    wanted, spectrum = (down @ jnp.moveaxis(own @ colours.T, -1, 1) @ across.T for own in (model, noise))
    gains = jnp.sqrt(jnp.divide(*(rows.T @ jnp.square(own) @ columns + 1e-6 for own in (wanted, spectrum))))
    return jnp.moveaxis(down.T @ (rows @ gains @ columns.T * spectrum) @ across, 1, -1) @ colours


class Refiner(nn.Module):
    """It starts as the identity, on noise that has the fitted spectrum and distribution already.

    It cannot change the spectrum. A critic hardly sees the low frequencies, on which a denoiser depends most. Nor
    can it favour one diagonal, which a cosine spectrum would not show.
    """

    @nn.compact
    def __call__(self, noise: jax.Array, headroom: jax.Array) -> jax.Array:
        fine = _fine(noise)
        hidden = nn.silu(even_conv(WIDTH)(_inputs(fine, headroom)))
        gain, shift = jnp.split(even_conv(2 * noise.shape[-1], kernel_init=nn.initializers.zeros)(hidden), 2, axis=-1)
        return _with_spectrum_of(noise, noise + gain * fine + shift)


class Critic(nn.Module):
    """f1. It has no batch norm, which would hide a difference in scale between real and generated noise."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, noise: jax.Array, headroom: jax.Array) -> jax.Array:
        x = _inputs(_fine(noise), headroom)
        for width in self.widths:
            x = nn.leaky_relu(nn.Conv(width, (4, 4), strides=2)(x), 0.2)
        return nn.Dense(1, use_bias=False)(x).sum(axis=(1, 2, 3))
