"""From a clean picture to a noisy stack whose planes drift, deform, come into focus, flicker and are cut."""

import jax
import jax.numpy as jnp
import numpy as np

from denoise_jax.nn.context import Context, resample
from gan2gan_jax.pretraining.detectors import defects, filtered, gaussian_gains, spots
from gan2gan_jax.pretraining.dice import Dice, PlaneDice
from gan2gan_jax.pretraining.simulation import Pair, noise_from

REACH = 3  # Planes on each side.
TIMES = np.arange(-REACH, REACH + 1)
PAIRS = np.stack([-TIMES[REACH + 1 :], TIMES[REACH + 1 :]], axis=1).ravel()  # In the order of a `Context`.


def _fields(dice: Dice, count: int, side: int, width: jax.Array) -> jax.Array:
    """Of unit variance, with features about `width` pixels in radius."""
    fields = filtered(dice.field((count, side, side)), gaussian_gains(side, width, width))
    return fields / jnp.sqrt(jnp.square(fields).mean())


def _lasting(fields: jax.Array, duration: jax.Array) -> jax.Array:
    """From independent fields, one for each plane, to ones that change over about `duration` planes."""
    mixing = jnp.exp(-jnp.square((TIMES[:, None] - TIMES) / duration) / 2)
    return jnp.tensordot(mixing / jnp.linalg.norm(mixing, axis=1, keepdims=True), fields, 1)


def _moving(dice: Dice, picture: jax.Array, side: int, speed: jax.Array) -> jax.Array:
    """Planes x side x side x colours from the middle of `picture`, which drifts, shakes and deforms."""
    shakes = dice.field((2, len(TIMES), 2)) * dice.uniform(0, 1.2)
    paths = speed * (TIMES[:, None] + shakes - shakes[:, REACH, None])
    drift = jnp.broadcast_to(dice.chance(0.6) * dice.field((2, 1, 1)), (2, side, side))
    strain = dice.log_uniform(0.03, 0.7) * _fields(dice, 2, side, dice.log_uniform(5, 25))
    # As a product, which XLA does not compute again inside each gather.
    places = (
        np.indices((side, side))
        + (len(picture) - side) // 2
        + jnp.einsum("ktc,kcyx->tcyx", paths, jnp.stack([drift, strain]))
    )
    return resample(picture[None], jnp.moveaxis(places, 1, -1).reshape(1, -1, side, 2)).reshape(
        len(TIMES), side, side, -1
    )


def _changing(dice: Dice, picture: jax.Array, is_specimen: jax.Array, is_volume: jax.Array, side: int) -> jax.Array:
    """Planes x side x side x colours, from 0 to 1."""
    count = len(TIMES)

    def field(width: jax.Array, duration: jax.Array) -> jax.Array:
        return _lasting(_fields(dice, count, side, width), duration)[..., None]

    # Where a few objects are bright, their noise is several times the background's.
    picture **= 1 + is_specimen * dice.chance(0.4) * dice.uniform(0, 2)
    speed = dice.chance(jnp.where(is_volume, 0.2, 0.7)) * dice.log_uniform(0.1, 5)
    front, back = (_moving(dice, own, side, speed) for own in (picture, jnp.rot90(picture)))
    # With a sharp border one layer hides the other. With a soft one structures fade in and out, as along z.
    border = field(dice.log_uniform(3, 16), dice.log_uniform(0.8, 8)) + dice.uniform(-0.5, 1)
    planes = front + dice.chance(0.45) * jax.nn.sigmoid(-dice.log_uniform(1, 12) * border) * (back - front)
    depth = (
        TIMES[:, None, None, None]
        - dice.uniform(0.5, 2.5) * _fields(dice, 1, side, dice.log_uniform(1.5, 10))[..., None]
    )
    in_focus = jnp.exp(-jnp.square(depth / dice.log_uniform(0.9, 4.5)) / 2)
    planes -= is_volume * (1 - in_focus) * (planes - picture.min())
    blur = (
        dice.chance(jnp.where(is_volume, 0.5, 0.05))
        * dice.log_uniform(0.1, 1)
        * jnp.abs(TIMES - dice.uniform(-3, 3))[:, None, None, None]
    )
    planes = jnp.moveaxis(filtered(jnp.moveaxis(planes, -1, 1), gaussian_gains(side, blur, blur)), 1, -1)
    texture = (
        dice.chance(0.5) * dice.log_uniform(0.03, 0.35) * field(dice.log_uniform(0.5, 3), dice.log_uniform(0.4, 2.5))
    )
    events = jax.nn.relu(field(dice.log_uniform(1.2, 6), dice.log_uniform(0.2, 1.5)) - dice.uniform(1.5, 2.8))
    fading = dice.chance(0.3) * (dice.uniform(-0.08, 0.08) * TIMES + dice.uniform(0, 0.05) * dice.field((count,)))
    planes = planes * jnp.exp(texture + fading[:, None, None, None])
    planes += dice.chance(0.3 * ~is_volume) * dice.log_uniform(0.3, 3) * events * (planes + planes.std())
    is_cut = dice.chance(0.08) & (dice.chance(0.4) & (TIMES != 0) | (dice.uniform(0, 2) < TIMES))
    planes = jnp.where(is_cut[:, None, None, None], planes[::-1, ::-1, ::-1], planes)
    return planes.clip(0) / jnp.maximum(1, planes.max())


def _resampling(dice: Dice) -> jax.Array:
    """Planes x planes. Some stacks have been given repeated or interpolated planes, or a running mean."""
    one = np.eye(len(TIMES), dtype=np.float32)
    before, after = one[np.maximum(0, TIMES + REACH - 1)], one[np.minimum(2 * REACH, TIMES + REACH + 1)]
    is_new = ((TIMES + dice.chance(0.5)) % 2 == 0)[:, None]
    kind = dice.choice((0.9, 0.04, 0.03, 0.03))
    changed = [jnp.where(is_new, before, one), jnp.where(is_new, (before + after) / 2, one), jnp.add(one, before) / 2]
    return jnp.select([kind == at for at in (1, 2, 3)], changed, one)


def noisy_stack(key: jax.Array, picture: jax.Array, is_specimen: jax.Array) -> Pair:
    """The middle plane's pair, of half the picture's side, with the others as its context."""
    own_key, noise_key = jax.random.split(key)
    dice, side = Dice(own_key), len(picture) // 2
    is_volume = dice.chance(jnp.where(is_specimen, 0.55, 0.2))
    is_depth = dice.chance(jnp.where(is_volume, 0.95, 0.1))  # Files mislabel their axes.
    fixed_share = dice.chance(0.2) * dice.log_uniform(0.02, 0.5)

    def record(number: jax.Array, clean: jax.Array) -> Pair:
        return noise_from(PlaneDice(noise_key, number, fixed_share), clean, is_specimen, has_spots=~is_volume)

    pairs = jax.vmap(record)(jnp.arange(len(TIMES)), _changing(dice, picture, is_specimen, is_volume, side))
    shape, std = (picture.shape[-1], side, side), (pairs.noisy - pairs.target).std()
    pattern = jnp.moveaxis(defects(dice, std, dice.field(shape), dice.field(shape)), 0, -1)
    # Events of one plane, in a stack that gives no other warning of them.
    when = jnp.rint(dice.normal() * 0.6) == TIMES
    flashes = (
        dice.chance(0.5 * ~is_volume)
        * std
        * dice.log_uniform(2, 10)
        * when[:, None, None, None]
        * spots(dice, side)[..., None]
    )
    mixing = _resampling(dice)
    noisy, target = (jnp.tensordot(mixing, own + flashes, 1) for own in (pairs.noisy + pattern, pairs.target))
    reach = jnp.minimum(REACH, 1 + dice.choice((1 / 5,) * 5))
    is_there = (np.abs(PAIRS) <= reach) & ~(dice.chance(0.25) & (dice.uniform(-1, 2).clip(0) < PAIRS))
    context = Context(noisy[REACH + PAIRS], jnp.where(is_there, np.abs(PAIRS), 0), jnp.full(len(PAIRS), is_depth))
    return Pair(noisy[REACH], target[REACH], pairs.is_biased[REACH], pairs.jitter[REACH], context)
