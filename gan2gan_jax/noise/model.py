"""The noise model: how g1's output becomes the noise of a given image.

    noisy = clean + scaled(g1(latent), clean)

g1's weights are learned. A `NoiseModel` holds what is measured before training instead, as arrays that travel in the
training state. Images are NHWC in model units, and `batch` says which examples and channels they were cut from.
"""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import serialization, struct
from jax.typing import ArrayLike
from ml_collections import ConfigDict

from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import LoadedExample
from denoise_jax.nn.types import Params, Variables
from gan2gan_jax.networks.roles import Networks
from gan2gan_jax.noise.statistics import spread_out
from gan2gan_jax.noise.survey import Survey

COMPARED_PATCHES = 128
COMPARED_SIDE = 64


class NoiseModel(struct.PyTreeNode):
    """The interface. `UniformNoise` is the paper's model, and `FittedNoise` the default's."""

    @classmethod
    def survey(cls, examples: Sequence[LoadedExample], config: ConfigDict) -> Survey:
        """Measure one channel's examples."""
        raise NotImplementedError

    @classmethod
    def from_surveys(cls, surveys: Sequence[Any], example_count: int) -> Self:
        """From what `survey` gave for each channel."""
        raise NotImplementedError

    @classmethod
    def g1_params(cls, surveys: Sequence[Any]) -> Params | None:
        """What g1 starts from; None for random weights."""
        raise NotImplementedError

    def strength(self, clean: jax.Array, batch: Batch) -> jax.Array:
        """The factor on g1's output at each pixel."""
        raise NotImplementedError

    def scaled(self, noise: jax.Array, clean: jax.Array, batch: Batch) -> jax.Array:
        """g1's output as it would be on these clean images."""
        raise NotImplementedError

    def on_patches(self, noise: jax.Array, headrooms: Any) -> jax.Array:
        """g1's output as it would be among the survey's noise samples, given `Survey.headrooms_of` those."""
        raise NotImplementedError

    def clipping_bias(self, mean: jax.Array, batch: Batch) -> jax.Array:
        """How far clipping has moved the noisy pixels' mean from the true value."""
        raise NotImplementedError

    def unclipping(self, denoiser: nn.Module, surveys: Sequence[Any]) -> nn.Module | None:
        """The denoiser, freed to undo `clipping_bias`; None if there is no bias."""
        raise NotImplementedError

    def sample(self, g1: Variables, clean: jax.Array, channel: int, key: jax.Array) -> jax.Array:
        """Noise for one image of any size that was not surveyed."""
        raise NotImplementedError

    def as_extras(self, g1: Variables) -> dict[str, Any]:
        """What every stage's export holds beside its denoiser."""
        return {"g1": g1, "tables": serialization.to_state_dict(self)}

    @classmethod
    def from_extras(cls, extras: dict[str, Any]) -> Self:
        return cls(**{name: extras["tables"][name] for name in cls.__dataclass_fields__})


def draw_latent(networks: Networks, keys: jax.Array, side: int) -> jax.Array:
    return jax.vmap(lambda key: jax.random.normal(key, networks.g1.latent_shape(side)))(keys)


def generate(networks: Networks, g1: Variables, keys: jax.Array, side: int, channel: ArrayLike) -> jax.Array:
    """One sample of g1 in evaluation mode for each key."""
    return jnp.asarray(networks.g1.apply(g1, draw_latent(networks, keys, side), channel))


def real_and_generated(
    networks: Networks, model: NoiseModel, g1: Variables, survey: Survey, channel: int
) -> tuple[np.ndarray, np.ndarray]:
    """Noise from smooth patches, and g1's samples in evaluation mode as they would be on those patches."""
    chosen = np.resize(spread_out(np.arange(len(survey.noise)), COMPARED_PATCHES), COMPARED_PATCHES)
    real = survey.noise[chosen, :COMPARED_SIDE, :COMPARED_SIDE]

    def sample() -> jax.Array:
        keys = jax.random.split(jax.random.key(0), COMPARED_PATCHES)
        noise = generate(networks, jax.device_put(g1), keys, real.shape[1], np.full(COMPARED_PATCHES, channel))
        return model.on_patches(noise, survey.headrooms_of(chosen))

    return real, np.asarray(jax.jit(sample)())
