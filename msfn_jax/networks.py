"""The multi-scale selective feedback network and its degradation model."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from denoise_jax.nn.context import Context, aligned
from denoise_jax.nn.convolutions import conv
from denoise_jax.nn.layers import depth_to_space, space_to_depth
from denoise_jax.nn.tiling import TilePolicy
from msfn_jax.blocks import DegradationBlock, MultiScaleSelectiveBlock, SelectiveFeedbackModule, leaky_relu
from msfn_jax.pca import keep_principal_components

GATE_WIDTH = 8


class FeedbackPass(nn.Module):
    """One time step (Eqs. 2, 3, 8 and 9): from the last pass's deep features to its own, and a correction."""

    blocks: int
    feedback_modules: int
    pca_reduction: int
    residual_scale: float
    cascade: bool
    outputs: int
    window: int = 0
    dtype: DTypeLike = jnp.float32
    pyramid: bool = False
    projection: int = 0

    @nn.compact
    def __call__(self, deep: jax.Array, is_first: jax.Array, shallow: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.feedback_modules:
            components = max(1, deep.shape[-1] // self.pca_reduction)
            feedback = jax.lax.cond(is_first, lambda x: x, lambda x: keep_principal_components(x, components), deep)
        x, features = shallow, []
        for index in range(self.blocks):
            if index < self.feedback_modules:
                x = jnp.where(is_first, x, SelectiveFeedbackModule(name=f"sfm_{index}")(x, feedback))
            settings = (self.residual_scale, self.cascade, self.window, self.dtype, self.pyramid, self.projection)
            x = MultiScaleSelectiveBlock(*settings, name=f"msb_{index}")(x)
            features.append(x)
        if self.feedback_modules:
            deep = jnp.concatenate(features[-self.feedback_modules :], axis=-1)
            self.sow("intermediates", "deep_features", deep)
        hidden = leaky_relu(conv(x.shape[-1], dtype=self.dtype, name="head")(x))
        return deep, conv(self.outputs, kernel_init=nn.initializers.zeros, name="output")(hidden)


class ContextStem(nn.Module):
    """Not in the paper: features of the mean of the neighbours' differences from the image, each behind a gate."""

    width: int
    fold: int

    @nn.compact
    def __call__(self, noisy: jax.Array, context: Context) -> jax.Array:
        differences = (aligned(noisy, context.planes) - noisy[:, None]).reshape(-1, *noisy.shape[1:])
        folded = space_to_depth(4 * differences, self.fold)
        gates = conv(folded.shape[-1], name="gates")(leaky_relu(conv(GATE_WIDTH, name="change")(jnp.abs(folded))))
        is_there = (context.distance > 0)[..., None, None, None]
        gates, folded = (own.reshape(len(noisy), -1, *own.shape[1:]) for own in (nn.sigmoid(gates), folded))
        total = 1 + (is_there * gates).sum(axis=1)
        features = jnp.concatenate([(is_there * gates * folded).sum(axis=1) / total, jnp.log(total) / 2], axis=-1)
        return conv(self.width, use_bias=False, name="features")(features)


class MSFN(nn.Module):
    """Maps noisy NHWC images to clean ones. `estimates` gives every pass's result, coarse to fine.

    `fold` above 1 runs the network on space-to-depth blocks. With no feedback modules all passes would be equal, so
    one is run.
    """

    width: int
    blocks: int
    passes: int
    feedback_modules: int
    pca_reduction: int
    residual_scale: float
    cascade: bool
    fold: int
    remat: bool
    window: int = 0  # In pixels of the image, over which attention averages; 0 for all of it.
    dtype: DTypeLike = jnp.float32
    takes_context: bool = False
    pyramid: bool = False
    projection: int = 0

    # Attention and PCA look at a whole tile, so neighbouring tiles never agree exactly and are blended.
    tiles: ClassVar[TilePolicy] = TilePolicy(size=608, halo=24, blend=48, is_fitted=True)

    def __call__(
        self, noisy: jax.Array, channel: jax.Array | None = None, train: bool = False, context: Context | None = None
    ) -> jax.Array:
        return self.estimates(noisy, context)[-1]

    @nn.compact
    def estimates(self, noisy: jax.Array, context: Context | None = None) -> jax.Array:
        folded = space_to_depth(
            4 * noisy - 2, self.fold
        )  # Images in [0, 1] become roughly zero-mean with unit variance.
        shallow = conv(self.width, name="stem_3x3")(folded)
        shallow = nn.Conv(self.width, (1, 1), name="stem_1x1")(shallow)  # Eq. 1
        if context:
            shallow += ContextStem(self.width, self.fold, name="context_stem")(noisy, context)
        passes = self.passes if self.feedback_modules else 1
        loop = nn.scan(
            nn.remat(FeedbackPass) if self.remat else FeedbackPass,
            variable_broadcast="params",
            variable_axes={"intermediates": 0},
            split_rngs={"params": False},
            in_axes=(0, nn.broadcast),
            # On CPU a convolution's weight gradient is up to 70 times slower inside a loop, which an `unroll` of 1
            # would leave even around a single pass.
            unroll=max(passes, 2) if jax.default_backend() == "cpu" else 1,
        )(
            self.blocks,
            self.feedback_modules,
            self.pca_reduction,
            self.residual_scale,
            self.cascade,
            folded.shape[-1],
            self.window // self.fold,
            self.dtype,
            self.pyramid,
            self.projection,
            name="feedback",  # Unnamed, its parameters would be renamed by `remat`.
        )
        no_features = jnp.zeros((*shallow.shape[:-1], self.feedback_modules * self.width), shallow.dtype)
        _, corrections = loop(no_features, jnp.arange(passes) == 0, shallow)
        return noisy + jnp.stack([depth_to_space(correction, self.fold) for correction in corrections]) / 4  # Eq. 3


class DegradationModel(nn.Module):
    """Eqs. 4 and 5: maps a clean estimate back to the noisy image."""

    width: int
    blocks: int
    fold: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, estimate: jax.Array) -> jax.Array:
        x = space_to_depth(estimate, self.fold)
        for index in range(self.blocks):
            x = DegradationBlock(self.width, self.dtype, name=f"db_{index}")(x)
        return depth_to_space(x, self.fold)
