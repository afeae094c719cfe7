"""From a teacher's estimate to a stand-in for the clean image.

An estimate is smoother than the truth, so a denoiser taught on it smooths more, and each round more than the last.
What the teacher lost is in its residual, and some of that is given back.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from denoise_jax.nn.layers import box_mean

HALF_BUSY = 0.05  # Detail with this fraction of the noise's variance counts as half way from flat to busy.
FLAT_SHARE = 0.1
# Pictures' detail has at least 1/2.5 of its power in the coarser octave. Noise that a teacher left has far less.
COARSE_DETAIL = 2.5
SIGNIFICANT_POWER = 2.5


def _local_power(x: jax.Array) -> jax.Array:
    return box_mean(jnp.square(x).mean(axis=-1, keepdims=True), 3)


def restore_edges(noisy: jax.Array, estimate: jax.Array, strength: jax.Array, noise: jax.Array) -> jax.Array:
    """Give back the smoothed residual where it is far stronger than that of `noise`, a sample of unit strength."""
    smoothed = box_mean(noisy - estimate, 1)
    power = _local_power(smoothed / strength) + 1e-12
    expected = jnp.square(box_mean(noise, 1)).mean(axis=(1, 2, 3), keepdims=True)
    return estimate + smoothed * jnp.maximum(0, 1 - SIGNIFICANT_POWER * expected / power)


def restore_texture(noisy: jax.Array, estimate: jax.Array, strength: jax.Array, share: ArrayLike) -> jax.Array:
    """Give back up to `share` of the residual beside the detail that was kept, and next to none where all is flat."""
    near = box_mean(estimate, 1)
    fine, coarse = estimate - box_mean(estimate, 2), near - box_mean(near, 2)
    activity = jnp.minimum(_local_power(fine / strength), COARSE_DETAIL * _local_power(coarse / strength))
    return estimate + share * (FLAT_SHARE + (1 - FLAT_SHARE) * activity / (activity + HALF_BUSY)) * (noisy - estimate)
