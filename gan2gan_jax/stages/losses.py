"""The W-GAN's objective (Eqs. 3-6 of the paper)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def wasserstein(real_scores: jax.Array, fake_scores: jax.Array) -> jax.Array:
    """L_n for noise (Eq. 3) and L_Z for images (Eq. 4). Critics raise it, and generators lower it."""
    return real_scores.mean() - fake_scores.mean()


def cycle(noisy: jax.Array, restored: jax.Array) -> jax.Array:
    """L_cyc (Eq. 5), per pixel."""
    return jnp.abs(noisy - restored).mean()


def generator_objective(
    noise_loss: jax.Array, image_loss: jax.Array, cycle_loss: jax.Array, weights: tuple[float, float, float]
) -> jax.Array:
    """Eq. 6."""
    return weights[0] * noise_loss + weights[1] * image_loss + weights[2] * cycle_loss


def gradient_penalty(critic: Callable[[jax.Array], jax.Array], samples: jax.Array) -> jax.Array:
    """The critic's squared gradient at the samples.

    Being centred on zero, it lets the critic fall flat as the two distributions meet, so the generators settle.
    """
    gradients = jax.grad(lambda x: critic(x).sum())(samples)
    return jnp.square(gradients).sum(axis=(1, 2, 3)).mean()
