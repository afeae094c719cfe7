"""The noise model: what, besides g1's weights, it takes to draw noise for a given image.

Images are NHWC in model units. Their `level` is the intensity that the noise depends on: the clean image's 3x3 mean.
"""

from dataclasses import fields
from typing import Any, ClassVar, Self

import jax
import numpy as np
from flax import serialization, struct

from denoise_jax.nn.types import Variables


class NoiseModel(struct.PyTreeNode):
    """The interface. `UniformNoise` is the paper's model, and `FittedNoise` the default's.

    Each array has a row for each surveyed example. To draw noise for a batch, first `take` its examples' rows.
    """

    name: ClassVar[str]  # What a stored model calls it.

    def take(self, rows: np.ndarray) -> Self:
        return jax.tree.map(lambda table: table[rows], self)

    def draw(self, g1: Variables, keys: jax.Array, level: jax.Array) -> jax.Array:
        """Noise of `level`'s shape, with a key and a row for each image."""
        raise NotImplementedError

    def draw_for_rounds(self, g1: Variables, keys: jax.Array, level: jax.Array) -> jax.Array:
        return self.draw(g1, keys, level)

    def recorded(self, noisy: jax.Array) -> jax.Array:
        """As the detector would have stored these values."""
        return noisy

    def typical(self, channel: int) -> Self:
        """One row, for an image that was not surveyed."""
        return self

    def as_extras(self, g1: Variables) -> dict[str, Any]:
        """What a stage's export holds beside its denoiser."""
        return {"g1": g1, "tables": serialization.to_state_dict(self)}

    @classmethod
    def from_extras(cls, extras: dict[str, Any]) -> Self:
        return cls(**{own.name: extras["tables"][own.name] for own in fields(cls)})


@jax.jit
def draw_noise(model: NoiseModel, g1: Variables, keys: jax.Array, level: jax.Array) -> jax.Array:
    """`model.draw`, compiled."""
    return model.draw(g1, keys, level)
