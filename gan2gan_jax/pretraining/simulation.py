"""From a clean crop to a training pair."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct

from denoise_jax.nn.context import Context
from gan2gan_jax.pretraining.cameras import expose, lit, photograph
from gan2gan_jax.pretraining.detectors import detect
from gan2gan_jax.pretraining.dice import Dice

CAMERA_SHARES = {1: 0.09, 3: 0.8}  # Of the pictures that are not specimens, by number of colours.


class Pair(struct.PyTreeNode):
    noisy: jax.Array
    target: jax.Array
    is_biased: jax.Array  # Whether the noisy picture's local means are not to be trusted.
    jitter: jax.Array  # A crop's unit differs from its whole image's by some such factor.
    context: Context | None = None


Simulator = Callable[[jax.Array, jax.Array, jax.Array], Pair]  # From one key, crop and whether it is a specimen.


def simulate(simulator: Simulator, keys: jax.Array, clean: jax.Array, is_specimen: jax.Array) -> Pair:
    """`clean` is NHWC, square, and from 0 to 1. A CPU goes example by example, to skip the branches not taken."""
    together = None if jax.default_backend() == "cpu" else len(clean)
    return jax.lax.map(lambda example: simulator(*example), (keys, clean, is_specimen), batch_size=together)


def any_noise(key: jax.Array, clean: jax.Array, is_specimen: jax.Array) -> Pair:
    return noise_from(Dice(key), clean, is_specimen)


def noise_from(
    dice: Dice,
    clean: jax.Array,
    is_specimen: jax.Array,
    clipping_share: float = 0.75,
    has_spots: jax.Array | bool = True,
) -> Pair:
    """`clipping_share` of the cameras' sensors cut their noise off at black."""
    planes = jnp.moveaxis(clean, -1, 0)
    noisy, target, is_biased = jax.lax.cond(
        ~is_specimen & dice.chance(CAMERA_SHARES[len(planes)]),
        lambda: photograph(dice, planes, dice.field(planes.shape), clipping_share),
        lambda: detect(dice, planes, is_specimen, has_spots, dice.field(planes.shape), dice.field(planes.shape)),
    )
    pair = jnp.stack([noisy, target])
    noisy, target = jnp.moveaxis(jnp.where(dice.chance(0.35), pair.swapaxes(2, 3), pair), 1, -1)
    return Pair(noisy, target, is_biased, jnp.exp(0.25 * dice.normal()))


def often_biasing_noise(key: jax.Array, clean: jax.Array, is_specimen: jax.Array) -> Pair:
    """No sensor here clips its own noise. The picture does not show the lift that this gives, so it is not undone."""
    coin_key, key = jax.random.split(key)
    return jax.lax.cond(
        ~is_specimen & jax.random.bernoulli(coin_key),
        lambda: _biasing_noise(key, clean),
        lambda: noise_from(Dice(key), clean, is_specimen, clipping_share=0.0),
    )


def _biasing_noise(key: jax.Array, clean: jax.Array) -> Pair:
    """Noise that went through a tone curve, or was clipped at black and white."""
    dice = Dice(key)
    planes = lit(dice, jnp.moveaxis(clean, -1, 0))
    normal, std = dice.field(planes.shape), dice.log_uniform(0.03, 0.3)
    stretched = (planes * dice.uniform(1, 1.6) - dice.uniform(0, 0.2)).clip(0, 1)
    pair = jnp.stack([(stretched + 0.8 * std * normal).clip(0, 1), stretched])
    is_biased = ((pair[0] == 0) | (pair[0] == 1)).mean() > 0.01
    if len(planes) == 3:
        is_camera = dice.chance(CAMERA_SHARES[3])
        pair, is_biased = (
            jnp.where(is_camera, jnp.stack(expose(dice, planes, normal, std, 0.0)), pair),
            is_biased | is_camera,
        )
    noisy, target = jnp.moveaxis(pair, 1, -1)
    return Pair(jnp.rint(255 * noisy) / 255, target, is_biased, jnp.exp(0.25 * dice.normal()))
