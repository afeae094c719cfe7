"""The default's noise model, a Gaussian copula for each example that g1 refines. docs/gan2gan.md has the equations."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from denoise_jax.nn.layers import arcsinh
from denoise_jax.nn.types import Variables
from gan2gan_jax.networks.refiner import Refiner
from gan2gan_jax.noise.bands import cosine_basis, hats
from gan2gan_jax.noise.model import NoiseModel

KNOTS = 8
NORMAL_SCORES = np.linspace(-4, 4, 65)


class FittedNoise(NoiseModel):
    name = "fitted"

    knots: jax.Array  # rows x colours x KNOTS: levels, in rising order.
    stds: jax.Array  # The noise's standard deviation at each.
    quantiles: jax.Array  # ... x NORMAL_SCORES: its distribution at each, with mean 0 and variance 1.
    mixing: jax.Array  # rows x colours x colours x bands x bands: the square root of its cross-spectrum.
    lowest: jax.Array  # rows x colours: the range of the stored values,
    highest: jax.Array
    step: jax.Array  # and the least difference between two.
    channel: jax.Array  # rows

    def draw(self, g1: Variables, keys: jax.Array, level: jax.Array) -> jax.Array:
        return self._draw(g1, keys, level, True)

    def draw_for_rounds(self, g1: Variables, keys: jax.Array, level: jax.Array) -> jax.Array:
        """Half of the images go without g1. A denoiser would come to rely on its quirks, which real noise lacks."""
        coins, keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        return self._draw(g1, keys, level, jax.vmap(jax.random.bernoulli)(coins)[:, None, None, None])

    def _draw(self, g1: Variables, keys: jax.Array, level: jax.Array, is_refined: jax.Array | bool) -> jax.Array:
        fitted = self.copula(keys, level)
        refined = jnp.asarray(Refiner().apply(g1, fitted, self.headroom(level)))
        return self.std(level) * jnp.where(is_refined, refined, fitted)

    def copula(self, keys: jax.Array, level: jax.Array) -> jax.Array:
        """Noise of unit variance with the fitted spectrum and distribution."""
        count, height, width, colours = level.shape
        white = jax.vmap(lambda key: jax.random.normal(key, (1, colours, height, width)))(keys)
        spectrum = (hats(height) @ self.mixing @ hats(width).T * white).sum(axis=2)
        down, across = cosine_basis(height), cosine_basis(width)
        normal = down.T @ spectrum @ across
        last = len(NORMAL_SCORES) - 1
        place = ((normal - NORMAL_SCORES[0]) * (last / np.ptp(NORMAL_SCORES))).clip(0, last - 1e-3)
        nearest_knot = jnp.rint(sum(self._ramps(level))).astype(int)
        index = (nearest_knot * len(NORMAL_SCORES) + place.astype(int)).reshape(count, colours, -1)
        below, above = (
            jnp.take_along_axis(self.quantiles.reshape(count, colours, -1), at, 2, mode="clip").reshape(normal.shape)
            for at in (index, index + 1)
        )
        return jnp.moveaxis(below + (above - below) * (place % 1), 1, -1)

    def std(self, level: jax.Array) -> jax.Array:
        stds, knots = (jnp.moveaxis(table, -1, 0)[..., None, None] for table in (self.stds, self.knots))
        between = stds[0] + sum(ramp * (stds[at + 1] - stds[at]) for at, ramp in enumerate(self._ramps(level)))
        # Beyond the last knot, the variance keeps rising as shot noise does.
        slope = jnp.maximum(0, stds[-1] ** 2 - stds[0] ** 2) / (knots[-1] - knots[0] + stds[-1])
        beyond = jnp.maximum(0, jnp.moveaxis(level, -1, 1) - knots[-1])
        return jnp.moveaxis(jnp.sqrt(jnp.square(between) + slope * beyond), 1, -1)

    def headroom(self, level: jax.Array) -> jax.Array:
        """How far the signal lies above the lowest value, in standard deviations on a logarithmic scale.

        It is one number for each image. Shown the signal's detail, g1 learns to put some of it into the noise, as the
        teacher did into its residual, and the denoiser then learns to remove it.
        """
        each = arcsinh((level - self.lowest[:, None, None]) / self.std(level) / 4) - 1
        return jnp.broadcast_to(each.mean(axis=(1, 2), keepdims=True), level.shape)

    def _ramps(self, level: jax.Array) -> list[jax.Array]:
        """N x colours x height x width for each pair of knots, from 0 to 1. Several times faster than a search."""
        planes, knots = jnp.moveaxis(level, -1, 1), jnp.moveaxis(self.knots, -1, 0)[..., None, None]
        return [((planes - knots[at]) / (knots[at + 1] - knots[at] + 1e-12)).clip(0, 1) for at in range(KNOTS - 1)]

    def recorded(self, noisy: jax.Array) -> jax.Array:
        lowest, highest, step = (table[:, None, None] for table in (self.lowest, self.highest, self.step))
        return jnp.clip(lowest + step * jnp.rint((noisy - lowest) / step), lowest, highest)

    def typical(self, channel: int) -> Self:
        """The channel's example of median strength. A channel that had no noise to survey borrows from the others."""
        rows = np.flatnonzero(np.asarray(self.channel) == channel)
        rows = rows if rows.size else np.arange(len(self.channel))
        return self.take(rows[np.argsort(np.asarray(self.stds)[rows].mean(axis=(1, 2)))][[len(rows) // 2]])
