"""MSFN's building blocks, named as in the paper (Hu et al., IJCAI 2021)."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from denoise_jax.nn.convolutions import conv


def leaky_relu(x: jax.Array) -> jax.Array:
    return nn.leaky_relu(x, 0.2)


class MultiScaleSelectiveBlock(nn.Module):
    """Eqs. 10-15, with a non-linearity on each branch and a scaled residual connection.

    With `cascade`, the 5x5 and 7x7 branches are one more 3x3 convolution on the branch before. They see the same
    pixels for a third of the arithmetic. With `pyramid` too, each has half the resolution of the one before.
    A `projection` above 0 is the size of a convolution that mixes what was selected, which is mostly positive.

    Features larger than `window`, if that is above 0, are averaged locally. A mean over a whole image is unlike any
    that training on small crops has shown.
    """

    residual_scale: float
    cascade: bool
    window: int
    dtype: DTypeLike = jnp.float32
    pyramid: bool = False
    projection: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, last = x.shape[-1], x
        branches: list[jax.Array] = []
        for size in (3, 5, 7):
            source, kernel = (last, 3) if self.cascade and branches else (x, size)
            if self.cascade and self.pyramid and branches:
                source = source.reshape(len(x), source.shape[1] // 2, 2, -1, 2, width).mean(axis=(2, 4))
            last = leaky_relu(conv(width, kernel, dtype=self.dtype, name=f"branch_{size}")(source))
            factor = x.shape[1] // last.shape[1]
            branches.append(last.repeat(factor, axis=1).repeat(factor, axis=2) if factor > 1 else last)
        # Eq. 13. A 1x1 convolution commutes with the average, so it runs on the averages instead of on every pixel.
        fused = leaky_relu(branches[0] + branches[1] + branches[2]).astype(jnp.float32)
        if 0 < self.window < max(x.shape[1:3]):
            cells = [-(-2 * side // self.window) for side in x.shape[1:3]]
            pooled = jax.image.resize(fused, (len(x), *cells, width), "linear")
        else:
            pooled = fused.mean(axis=(1, 2), keepdims=True)
        logits = nn.Dense(3 * width, name="select")(nn.Dense(width, name="squeeze")(pooled))
        attention = nn.softmax(jnp.stack(jnp.split(logits, 3, axis=-1)), axis=0)  # Eq. 14
        self.sow("intermediates", "attention", attention)
        if pooled.shape[1:3] != (1, 1):
            attention = jax.image.resize(attention, (3, *x.shape), "linear")
        selected = sum(weights * branch for weights, branch in zip(attention, branches, strict=True))  # Eq. 15
        if self.projection:
            selected = conv(width, self.projection, dtype=self.dtype, name="projection")(len(branches) * selected)
        return x + self.residual_scale * selected


class SelectiveFeedbackModule(nn.Module):
    """Eq. 9: fuse the principal components of the last pass's deep features into a shallow feature."""

    @nn.compact
    def __call__(self, shallow: jax.Array, feedback: jax.Array) -> jax.Array:
        # Written as shallow + W [shallow, feedback], which spans the same maps as the paper's 1x1 convolution but
        # starts as the identity, so that later passes begin as good as the first.
        fusion = nn.Conv(shallow.shape[-1], (1, 1), kernel_init=nn.initializers.zeros, name="fusion")
        return shallow + fusion(jnp.concatenate([shallow, feedback], axis=-1))


class DegradationBlock(nn.Module):
    """One block of Eq. 5: 3x3, LeakyReLU, 3x3, 1x1, from an image to an image."""

    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        hidden = conv(self.width, dtype=self.dtype)(leaky_relu(conv(self.width)(image)))
        return image + nn.Conv(image.shape[-1], (1, 1), kernel_init=nn.initializers.zeros)(hidden)
