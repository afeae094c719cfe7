"""Operations on NHWC arrays that have no parameters."""

import jax
import jax.numpy as jnp

from denoise_jax.nn.filters import Filter, box, eightfold, filtered, halve


def space_to_depth(x: jax.Array, factor: int) -> jax.Array:
    """Move each factor x factor block of an NHWC array into its channels."""
    n, h, w, c = x.shape
    blocks = x.reshape(n, h // factor, factor, w // factor, factor, c)
    return blocks.swapaxes(2, 3).reshape(n, h // factor, w // factor, factor * factor * c)


def depth_to_space(x: jax.Array, factor: int) -> jax.Array:
    """The inverse of `space_to_depth`."""
    n, h, w, c = x.shape
    blocks = x.reshape(n, h, w, factor, factor, c // factor**2)
    return blocks.swapaxes(2, 3).reshape(n, h * factor, w * factor, c // factor**2)


def box_mean(x: jax.Array, radius: int) -> jax.Array:
    """The mean over each pixel's square neighbourhood, repeating the edge."""
    for axis in (1, 2):
        padded = jnp.pad(x, [(radius, radius) if at == axis else (0, 0) for at in range(x.ndim)], mode="edge")
        shifts = [jax.lax.slice_in_dim(padded, at, at + x.shape[axis], axis=axis) for at in range(2 * radius + 1)]
        x = sum(shifts[1:], shifts[0]) / len(shifts)
    return x


def filtered_images(x: jax.Array, *filters: Filter) -> jax.Array:
    """`filtered`, on each colour."""
    return jnp.moveaxis(filtered(jnp.moveaxis(x, -1, 1), *filters), 1, -1)


def coarse_mean(x: jax.Array) -> jax.Array:
    """At an eighth of the resolution, a blur with a standard deviation of 10 pixels that reaches 28 at most."""
    return filtered_images(x, halve, halve, halve, box(1), box(1))


def full_resolution(coarse: jax.Array) -> jax.Array:
    """From an eighth of it, by linear interpolation."""
    return filtered_images(coarse, eightfold)


def local_mean(x: jax.Array) -> jax.Array:
    return full_resolution(coarse_mean(x))


def arcsinh(x: jax.Array) -> jax.Array:
    """XLA's own is not vectorised on CPU, and took a tenth of a step."""
    sign = jnp.where(x < 0, -1, 1)
    return sign * jnp.log(sign * x + jnp.sqrt(jnp.square(x) + 1))
