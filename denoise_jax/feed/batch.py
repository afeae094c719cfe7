"""What a data set feeds to a training step."""

import jax
from flax import struct


class Batch(struct.PyTreeNode):
    """Square crops in model units, N x side x side x colours, and where each came from."""

    noisy: jax.Array
    clean: jax.Array | None  # None where the data set has no clean images.
    example: jax.Array  # Indices into the data set's examples.
    channel: jax.Array  # Indices into the model's channels.
