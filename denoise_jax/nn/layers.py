"""Operations on NHWC arrays that have no parameters."""

import jax
import jax.numpy as jnp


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


def coarse_mean(x: jax.Array) -> jax.Array:
    """At an eighth of the resolution, a blur with a standard deviation of 10 pixels that reaches 28 at most."""
    n, h, w, c = x.shape
    return box_mean(box_mean(x.reshape(n, h // 8, 8, w // 8, 8, c).mean(axis=(2, 4)), 1), 1)


def local_mean(x: jax.Array) -> jax.Array:
    """`coarse_mean` at full resolution."""
    return jax.image.resize(coarse_mean(x), x.shape, "linear")


def arcsinh(x: jax.Array) -> jax.Array:
    """XLA's own is not vectorised on CPU, and took a tenth of a step."""
    sign = jnp.where(x < 0, -1, 1)
    return sign * jnp.log(sign * x + jnp.sqrt(jnp.square(x) + 1))
