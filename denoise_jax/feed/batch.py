"""What a data set feeds to a training step."""

from collections.abc import Sequence

import jax
import numpy as np
from flax import struct

from denoise_jax.images.scaling import Conversion
from denoise_jax.images.stacks import Step
from denoise_jax.nn.context import Context


class Batch(struct.PyTreeNode):
    """Square crops in model units, N x side x side x colours, and where each came from."""

    noisy: jax.Array
    clean: jax.Array | None  # None where the data set has no clean images.
    example: jax.Array  # Indices into the data set's examples.
    channel: jax.Array  # Indices into the model's channels.
    context: Context | None = None  # The same crops of the noisy planes beside them, if the data set was asked for it.


def context_of(
    noisy: np.ndarray, beside: Sequence[tuple[np.ndarray, np.ndarray, Step] | None], conversion: Conversion
) -> Context:
    """One row of a `Context` for `noisy`, from its neighbours' stored pixels, valid pixels and steps."""
    beside = [own if own and own[1].any() else None for own in beside]
    planes = [conversion.to_model(*own[:2]) if own else noisy for own in beside]
    steps = np.array([own[2] if own else Step() for own in beside], np.float32)
    return Context(np.stack(planes), np.abs(steps[:, 1]), steps[:, 2])  # type: ignore[arg-type]
