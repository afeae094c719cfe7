"""The tf.data feeder: it makes crops on all cores, ahead of the steps that need them."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.tensorflow_setup import tf

LAST_STEP = 2**40


def batches(crop: Callable[[int], Batch], start: int, batch_size: int, share: range) -> Iterator[Batch]:
    """For each step from `start`, the crops at positions `share` of its batch. A crop depends on its number alone."""
    first, structure = jax.tree.flatten(crop(start * batch_size + share.start))
    failures: list[UserError] = []

    def load(number: np.int64) -> list[np.ndarray]:
        try:
            return jax.tree.leaves(crop(int(number)))
        except UserError as error:  # TensorFlow would log it, and bury the message in one of its own.
            failures.append(error)
            return first

    def load_tensors(position: tf.Tensor) -> tuple[tf.Tensor, ...]:
        number = position // len(share) * batch_size + share.start + position % len(share)
        # The project's own decoders: TensorFlow's cut 16-bit PNG to 8 bits, reject TIFF and ignore EXIF.
        values = tf.numpy_function(load, [number], [like.dtype for like in first], stateful=False)
        return tuple(tf.ensure_shape(value, like.shape) for like, value in zip(first, values, strict=True))

    dataset = (
        tf.data.Dataset.range(start * len(share), LAST_STEP)
        .map(tf.autograph.experimental.do_not_convert(load_tensors), tf.data.AUTOTUNE, deterministic=True)
        .batch(len(share), drop_remainder=True)
        .prefetch(2)
    )
    for leaves in dataset.as_numpy_iterator():
        if failures:
            raise failures[0]
        yield jax.tree.unflatten(structure, leaves)
