"""Losses that a config can name.

A loss maps an estimate and its target, both N x height x width x colours, to errors whose first axis is N: one for
each pixel, or one for each image. The method averages and weights them.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

Loss = Callable[[jax.Array, jax.Array], jax.Array]


def l1(estimate: jax.Array, target: jax.Array) -> jax.Array:
    return jnp.abs(estimate - target)


def l2(estimate: jax.Array, target: jax.Array) -> jax.Array:
    return jnp.square(estimate - target)


def per_image(errors: jax.Array) -> jax.Array:
    return errors.mean(axis=tuple(range(1, errors.ndim)))
