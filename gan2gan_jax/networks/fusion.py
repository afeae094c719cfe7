"""The part of the prior that uses a stack: it averages an image with its neighbours, wherever they show the same.

    fused = image + sum over bands b and neighbours k of w_kb (neighbour_k - image)_b

The weights are learned from how much the planes differ, band by band and place by place. What the planes share,
a fixed pattern included, is left for the trunk, which denoises the fused image as it would any other.
"""

from functools import reduce

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct

from denoise_jax.nn.context import Context, aligned
from denoise_jax.nn.filters import box, double, filtered, halved
from denoise_jax.nn.layers import arcsinh
from gan2gan_jax.networks.summary import SUMMARY_WIDTH, Summary

BANDS = 5  # Of a Laplacian pyramid.
GRID_BAND = 2  # Weights are chosen at this band's resolution: for squares of 4 pixels a side.
WIDTH = 48
LEAST_CHANGE = 0.25  # In the image's units. Averaging independent noise changes it by over twice this.
NO_POWER = 1e-3  # In the image's units.


class Fused(struct.PyTreeNode):
    images: jax.Array
    gain: jax.Array  # At half the resolution: how strong their noise is here, against its usual strength.
    code: jax.Array  # What the differences between planes add to their summary's code.


def _pyramid(x: jax.Array) -> list[jax.Array]:
    """Without the mean, which each plane keeps. Each band is scaled so that white noise has a like power.

    Here and below, images are ... x colours x height x width.
    """
    bands = []
    for _ in range(BANDS - 1):
        coarser = halved(x)
        bands.append(x - filtered(coarser, double))
        x = 2 * coarser
    return [*bands, x - x.mean(axis=(-2, -1), keepdims=True)]


def _collapse(bands: list[jax.Array]) -> jax.Array:
    return bands[0] + filtered(_collapse(bands[1:]), double) / 2 if bands[1:] else bands[0]


def _resized(x: jax.Array, halvings: int) -> jax.Array:
    return halved(x, halvings) if halvings >= 0 else filtered(x, *[double] * -halvings)


def _over_neighbours(x: jax.Array) -> jax.Array:
    """The sum along the second axis. XLA's own reduction along an outer axis is far slower on a CPU."""
    return reduce(jnp.add, jnp.unstack(x, axis=1))


def _mean(share: jax.Array, x: jax.Array) -> jax.Array:
    """Over the neighbours, each with its `share`."""
    return jnp.einsum("nk,nk...->n...", share.reshape(x.shape[:2]), x)


def _powers(bands: list[jax.Array]) -> jax.Array:
    """On the grid and along a last axis, each band's log power over one square, 12 and 30 pixels, and the image."""
    own = jnp.stack([_resized(jnp.square(band).mean(axis=-3), GRID_BAND - at) for at, band in enumerate(bands)])
    near = filtered(own, box(1))
    logs = [jnp.log(power + NO_POWER) for power in ((3 * own + near) / 4, near, filtered(near, box(3)))]
    overall = jnp.broadcast_to(logs[1].mean(axis=(-2, -1), keepdims=True), own.shape)
    return jnp.moveaxis(jnp.concatenate([*logs, overall]), 0, -1)


def _evidence(own: jax.Array, differences: list[jax.Array], share: jax.Array) -> tuple[jax.Array, jax.Array]:
    """On the grid, features of each neighbour, and those that are common to all. `share` is 0 for a missing one."""
    of_each = _powers(differences)
    # A steady change cancels in a pair's mean, and an event of the image's own stands out best in the mean of all.
    of_pairs = _powers([(band[:, ::2] + band[:, 1::2]) / 2 for band in differences]).repeat(2, axis=1)
    of_all = _powers([_mean(share, band) for band in differences])
    # Whether a difference is noise shows against the least of them, and against the finest detail nearby.
    least = of_each.min(axis=1, where=share > 0, initial=30.0)
    noise = least[..., 2 * BANDS, None]
    brightness = arcsinh(filtered(halved(own.mean(axis=1), GRID_BAND), box(1))[..., None] / 4)
    each = jnp.concatenate([of_each - least[:, None], of_pairs - least[:, None]], axis=-1)
    common = [_powers(_pyramid(own)) - least, of_all - least, least - noise, noise, brightness]
    return 2 * jnp.tanh(each / 2), jnp.concatenate(common, axis=-1)


def _places(context: Context) -> jax.Array:
    """What is known of each neighbour without looking at it: first as it is, and then moved."""
    distance, is_depth = jnp.tile(context.distance, 2), jnp.tile(context.is_depth, 2)
    has_partner = (distance[:, ::2] * distance[:, 1::2] > 0).repeat(2, axis=1)
    is_moved = jnp.broadcast_to(jnp.arange(distance.shape[1]) >= context.distance.shape[1], distance.shape)
    share = (distance > 0) / jnp.maximum(1, (distance > 0).sum(axis=1, keepdims=True))
    return jnp.stack([1 / jnp.maximum(1, distance), has_partner, is_moved, is_depth, 2 * share], axis=-1)


class Fusion(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array, context: Context, summary: Summary) -> Fused:
        own = (images - summary.black) / summary.unit
        planes = (context.planes - summary.black[:, None]) / summary.unit[:, None]
        # Each is offered twice. Along z, what changes cancels in a pair's mean better than any flow undoes it.
        planes, places = jnp.concatenate([planes, aligned(own, planes)], axis=1), _places(context)
        own, planes, share = (
            jnp.moveaxis(own, -1, -3),
            jnp.moveaxis(planes, -1, -3),
            places[..., -1, None, None, None] / 2,
        )
        differences = _pyramid((share > 0) * (planes - own[:, None]))
        each, common = _evidence(own, differences, share)

        shared = nn.Dense(WIDTH)(common) + nn.Dense(WIDTH)(summary.code / 4)[:, None, None]
        x = nn.silu(nn.Dense(WIDTH)(each) + nn.Dense(WIDTH)(3 * places)[:, :, None, None] + shared[:, None])
        x = x + nn.silu(nn.Dense(WIDTH)(x) + nn.Dense(WIDTH)(_mean(share, x))[:, None])
        trust, sign = jnp.split(nn.Dense(2 * BANDS, kernel_init=nn.initializers.zeros)(x), 2, axis=-1)
        trust = (share > 0) * 2 * nn.sigmoid(trust - 2.7)
        # Where the picture changes smoothly, far planes undo the blur of near ones if they count negatively.
        weights = trust / (1 + _over_neighbours(trust)[:, None]) * (1 - 2 * nn.sigmoid(2 * sign - 3))

        by_band = (_resized(weights[:, :, None, :, :, at], at - GRID_BAND) for at in range(BANDS))
        change = _collapse([_over_neighbours(own * band) for own, band in zip(by_band, differences, strict=True)])
        change = jnp.moveaxis(change - change.mean(axis=(-2, -1), keepdims=True), 1, -1)
        features = jnp.concatenate([_mean(share, x), common], axis=-1) / 4
        log_gain, code = self._noise_left(weights, features, summary)
        # Planes that are all but equal were repeated or interpolated, and confirm nothing: the trunk then judges alone.
        is_new = jnp.clip(jnp.sqrt(jnp.square(change).mean(axis=(1, 2, 3)) + 1e-12) / LEAST_CHANGE - 1, 0, 1)
        gain = jnp.exp(is_new[:, None, None] * _resized(log_gain, 1 - GRID_BAND))[..., None]
        return Fused(images + summary.unit * change, gain, is_new[:, None] * code)

    def _noise_left(self, weights: jax.Array, features: jax.Array, summary: Summary) -> tuple[jax.Array, jax.Array]:
        """On the grid, the log of the fused image's `gain`; and its `code`."""
        by_plane = jnp.add(*jnp.split(weights, 2, axis=1))
        # The log of the share of independent noise's standard deviation that is left.
        left = jnp.log(jnp.square(1 - by_plane.sum(axis=1)) + jnp.square(by_plane).sum(axis=1)) / 2
        usual = left.mean(axis=(1, 2), keepdims=True)
        hidden = nn.silu(
            nn.Dense(WIDTH)(jnp.concatenate([left, jnp.broadcast_to(usual, left.shape), features], axis=-1))
        )
        used = -jnp.expm1(usual.mean(axis=-1, keepdims=True))  # 0 if no neighbour counts: the result is then 2-D's.
        log_gain = (left - usual).mean(axis=-1, keepdims=True)
        log_gain += used * jnp.tanh(nn.Dense(1, kernel_init=nn.initializers.zeros)(hidden))
        pooled = nn.silu(nn.Dense(WIDTH)(jnp.concatenate([hidden.mean(axis=(1, 2)), summary.code / 4], axis=-1)))
        code = used[:, 0, 0] * nn.Dense(SUMMARY_WIDTH, kernel_init=nn.initializers.zeros)(pooled)
        return log_gain[..., 0], code
