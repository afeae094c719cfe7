"""The prior: a blind denoiser that is pretrained once, and that the default preset adapts to the user's noise.

It works in units of the image's own fine contrast, so its result follows the input's gain exactly, and in grey its
offset too. Images are NHWC, with sides that are multiples of 16.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from denoise_jax.nn.context import Context
from denoise_jax.nn.convolutions import conv, pointwise
from denoise_jax.nn.layers import arcsinh, box_mean, depth_to_space, full_resolution, local_mean, space_to_depth
from denoise_jax.nn.tiling import TilePolicy
from gan2gan_jax.networks.bias import BiasEstimator, ClippingJudge, Moments
from gan2gan_jax.networks.fusion import Fusion
from gan2gan_jax.networks.summary import BANDS, Summariser, Summary


class ModulatedBlock(nn.Module):
    """A residual block whose hidden channels are scaled and shifted by the summary."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, code: jax.Array) -> jax.Array:
        width = x.shape[-1]
        modulation = nn.Dense(2 * width, kernel_init=nn.initializers.zeros)(code / 8)[:, None, None]
        hidden = conv(width, use_bias=False, dtype=self.dtype)(x) * (1 + modulation[..., :width])
        small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        return x + conv(width, kernel_init=small, dtype=self.dtype)(nn.silu(hidden + modulation[..., width:]))


class Trunk(nn.Module):
    """A U-Net at a half, a quarter and an eighth of the resolution. Its result has the input's local means."""

    widths: tuple[int, ...]
    dtype: DTypeLike

    @nn.compact
    def __call__(self, images: jax.Array, summary: Summary, train: bool = False) -> jax.Array:
        n, height, width, colours = images.shape
        unit = 2 * summary.unit
        blocks = space_to_depth((images - summary.black) / unit, 2).reshape(n, height // 2, width // 2, 4, colours)
        surroundings = box_mean(blocks.mean(axis=3), 2)
        gain = 1.0 if summary.gain is None else summary.gain
        detail = (blocks - surroundings[:, :, :, None]).reshape(n, height // 2, width // 2, -1) / gain
        # Edges can be thousands of units high.
        x = conv(self.widths[0])(jnp.concatenate([8 * arcsinh(detail / 8), arcsinh(surroundings / 4)], axis=-1))
        skips = []
        for coarser in self.widths[1:]:
            skips.append(ModulatedBlock(self.dtype)(x, summary.code))
            x = pointwise(coarser)(space_to_depth(skips[-1], 2))
        for _ in range(2):
            x = ModulatedBlock(self.dtype)(x, summary.code)
        for skip in reversed(skips):
            x = ModulatedBlock(self.dtype)(skip + depth_to_space(pointwise(4 * skip.shape[-1])(x), 2), summary.code)
        # Each pixel is shifted, and moved towards a guess as far as a gate says. Replacing an outlier while keeping its
        # neighbours exactly takes such a product, which convolutions imitate only slowly.
        shift, gate, guess = jnp.split(conv(12 * colours, kernel_init=nn.initializers.zeros)(x), 3, axis=-1)
        correction = unit * depth_to_space(gain * (shift + nn.sigmoid(4 * gate - 2.5) * (guess - detail)), 2)
        return images + correction - local_mean(correction)


def _first_step(images: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each colour's lowest value, and how far the next lies above it: in counts, one photon."""
    lowest = images.min(axis=(1, 2), keepdims=True)
    return lowest, jnp.min(images - lowest, axis=(1, 2), keepdims=True, where=images > lowest, initial=jnp.inf)


def _may_be_clipped(images: jax.Array, summary: Summary) -> jax.Array:
    """Whether values are fine against the noise, and pile up at white too. Photon counts must never be shifted."""
    at_white = (images == images.max(axis=(1, 2), keepdims=True)).mean(axis=(1, 2, 3))
    return (at_white > 1e-3) & (_first_step(images)[1] < summary.unit / 5).all(axis=(1, 2, 3))


def _light_owed(images: jax.Array, estimate: jax.Array) -> jax.Array:
    """Keeps the means of parts with under half a photon a pixel apart from those of brighter parts beside them.

    The trunk keeps only their joint mean, and a slight error in the bright part is a large share of the dim one.
    """
    lowest, photon = _first_step(images)
    dim = jnp.clip(2 - 4 * (estimate - lowest) / photon, 0, 1) * (local_mean(1.0 * (images == lowest)) > 0.25)
    owed, area = jnp.zeros_like(images), local_mean(jnp.square(dim)) + 0.02
    for _ in range(3):  # One pass spreads the light further than it was missing.
        owed += dim * local_mean(dim * (images - estimate - owed)) / area
    return owed - (1 - dim) * owed.mean(axis=(1, 2), keepdims=True) / (1.02 - dim.mean(axis=(1, 2), keepdims=True))


class Prior(nn.Module):
    widths: tuple[int, ...]
    colours: int
    dtype: DTypeLike = jnp.float32
    takes_context: bool = False

    # Each tile has a summary of its own, so neighbours never agree exactly, and are blended.
    tiles: ClassVar = TilePolicy(size=576, halo=16, blend=32, is_fitted=True)
    removes_hot_pixels: ClassVar = True
    is_scale_free: ClassVar = True

    def setup(self) -> None:
        self.summariser = Summariser()
        self.trunk = Trunk(self.widths, self.dtype)
        self.fusion = Fusion()
        self.bias_estimator = BiasEstimator()
        self.clipping_judge = ClippingJudge()
        self.diagnosis = nn.Dense(1 + self.colours * BANDS, kernel_init=nn.initializers.zeros)

    def __call__(
        self, images: jax.Array, channel: jax.Array | None = None, train: bool = False, context: Context | None = None
    ) -> jax.Array:
        estimate, summary, _ = self.keeping_means(images, context=context)
        shift, log_odds = self.bias(images, estimate, summary)
        is_camera = (self.colours == 3) & (self.diagnose(summary)[0] > 0)
        is_biased = (log_odds > 0) & (is_camera | _may_be_clipped(images, summary))
        return estimate + jnp.where(is_biased[:, None, None, None], shift, _light_owed(images, estimate))

    def keeping_means(
        self, images: jax.Array, jitter: jax.Array | float = 1.0, context: Context | None = None
    ) -> tuple[jax.Array, Summary, tuple[jax.Array, Summary] | None]:
        """The estimate, the images' summary, and with a context what the trunk was given in their place."""
        summary = self.summariser(images, jitter)
        if context is None:
            return self.trunk(images, summary), summary, None
        fused = self.fusion(images, context, summary)
        own = self.summariser(jax.lax.stop_gradient(fused.images))
        own = own.replace(code=own.code + fused.code, gain=fused.gain)
        return self.trunk(fused.images, own), summary, (fused.images, own)

    def bias(self, images: jax.Array, estimate: jax.Array, summary: Summary) -> tuple[jax.Array, jax.Array]:
        """What to add to `keeping_means`' estimate if the image is biased, and the log odds that it is."""
        moments = Moments.of(images, images - estimate, summary)
        shift = full_resolution(summary.unit * self.bias_estimator(moments))
        return shift, jax.lax.stop_gradient(self.diagnose(summary)[0]) + self.clipping_judge(moments, summary)

    def diagnose(self, summary: Summary) -> tuple[jax.Array, jax.Array]:
        """From the summary alone: the log odds of a bias, and the log of the noise's `band_powers` in units."""
        outputs = self.diagnosis(summary.code)
        return outputs[:, 0], outputs[:, 1:]
