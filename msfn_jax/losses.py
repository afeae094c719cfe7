"""The two terms of the dual loss (Eq. 6), whose distance is L1 in the paper.

Estimates and re-degraded images are passes x N x H x W x C. Both terms are means over the passes and the whole batch.
"""

import jax
import jax.numpy as jnp

from denoise_jax.nn.losses import Loss


def primal_loss(distance: Loss, estimates: jax.Array, clean: jax.Array, is_paired: jax.Array) -> jax.Array:
    """To the clean image. An unpaired example has lambda_1 = 0."""
    errors = jax.vmap(distance, (0, None))(estimates, clean)
    return jnp.where(is_paired, errors.mean(axis=(0, *range(2, errors.ndim))), 0).mean()


def dual_loss(distance: Loss, redegraded: jax.Array, noisy: jax.Array) -> jax.Array:
    """To the noisy image."""
    return jax.vmap(distance, (0, None))(redegraded, noisy).mean()
