"""The default's noise model: g1's output, of unit strength, is fitted to each image's strength, grain and bounds."""

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.typing import ArrayLike
from ml_collections import ConfigDict
from scipy.fft import dct

from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import LoadedExample
from denoise_jax.nn.types import Params, Variables
from gan2gan_jax.networks.fast import FILTER_SIZE, NORMAL_SCORES, FilterGenerator, UNet
from gan2gan_jax.noise.bounds import FREE_HEADROOM, confine, confine_patches, cut_bias
from gan2gan_jax.noise.fitted_survey import FittedSurvey, survey_channel
from gan2gan_jax.noise.model import NoiseModel
from gan2gan_jax.noise.statistics import colouring_filter, cross_spectrum, whitened_quantiles

FEWEST_FREE_PATCHES = 8


class FittedNoise(NoiseModel):
    """Tables with a row for each surveyed example. The first rows, one for each channel, serve all other images."""

    intensities: jax.Array  # channels x colours x knots
    curves: jax.Array  # rows x colours x knots: the standard deviation at those intensities.
    grains: jax.Array  # rows x bands x bands x colours: gains on g1's spectrum.
    bounds: jax.Array  # rows x 2 x colours: the darkest and brightest values.
    clipped: jax.Array  # channels x 2: 1 where the bound is a clipping, whose bias is undone.
    rows: jax.Array  # Of each example; -1 if it was not surveyed.

    @classmethod
    def survey(cls, examples: Sequence[LoadedExample], config: ConfigDict) -> FittedSurvey:
        return survey_channel(examples, config)

    @classmethod
    def from_surveys(cls, surveys: Sequence[FittedSurvey], example_count: int) -> Self:
        curves = [np.median(survey.strength.curves, axis=0, keepdims=True) for survey in surveys]
        measured = [survey.clipping.bounds for survey in surveys]
        bounds = [np.stack([own[:, 0].min(axis=0), own[:, 1].max(axis=0)])[None] for own in measured]
        grains = [np.ones_like(survey.strength.grains[:1]) for survey in surveys]
        rows = np.full(example_count, -1, np.int32)
        for survey in surveys:
            examples = [example.index for example in survey.candidates.examples]
            rows[examples] = sum(len(table) for table in curves) + np.arange(len(examples))
            curves.append(survey.strength.curves)
            grains.append(survey.strength.grains)
        tables = (
            np.stack([survey.strength.intensities for survey in surveys], dtype=np.float32),
            np.concatenate(curves, dtype=np.float32),
            np.concatenate(grains, dtype=np.float32),
            np.concatenate(bounds + measured, dtype=np.float32),
            np.array([survey.clipping.undone for survey in surveys], np.float32),
            rows,
        )
        return cls(*jax.device_put(tables))

    @classmethod
    def g1_params(cls, surveys: Sequence[FittedSurvey]) -> Params:
        """With these, the filter generator already has the smooth patches' spectrum and distribution."""
        filters, quantiles = [], []
        for survey in surveys:
            filters.append(colouring_filter(cross_spectrum(survey.noise), FILTER_SIZE))
            free = survey.noise[survey.headrooms.min(axis=(1, 2)) >= FREE_HEADROOM]
            normal = np.tile(NORMAL_SCORES.astype(np.float32), (free.shape[-1], 1))
            is_known = len(free) >= FEWEST_FREE_PATCHES
            quantiles.append(whitened_quantiles(free, filters[-1], NORMAL_SCORES) if is_known else normal)
        return {"quantiles": np.stack(quantiles), "filter": np.stack(filters)}

    def strength(self, clean: jax.Array, batch: Batch) -> jax.Array:
        return self._std(clean, batch.channel, self._rows(batch))

    def scaled(self, noise: jax.Array, clean: jax.Array, batch: Batch) -> jax.Array:
        rows = self._rows(batch)
        std, below, above = self._std_and_headrooms(clean, batch.channel, rows)
        return std * confine(_regrain(noise, self.grains[rows]), below, above)

    def on_patches(self, noise: jax.Array, headrooms: jax.Array) -> jax.Array:
        return confine_patches(noise, headrooms)

    def clipping_bias(self, mean: jax.Array, batch: Batch) -> jax.Array:
        std, below, above = self._std_and_headrooms(mean, batch.channel, self._rows(batch))
        at_black, at_white = jnp.moveaxis(self.clipped[batch.channel], 1, 0)[:, :, None, None, None]
        return std * jnp.where(below < above, at_black * cut_bias(below), -at_white * cut_bias(above))

    def unclipping(self, denoiser: nn.Module, surveys: Sequence[FittedSurvey]) -> nn.Module | None:
        if not any(any(survey.clipping.undone) for survey in surveys):
            return None
        if not isinstance(denoiser, UNet):  # Only that one is held to the input's local means.
            return denoiser
        below, above = zip(*(survey.clipping.unbiased for survey in surveys), strict=True)
        return denoiser.clone(free_below=below, free_above=above)

    def sample(self, g1: Variables, clean: jax.Array, channel: int, key: jax.Array) -> jax.Array:
        (_, height, width, colours), channels = clean.shape, np.array([channel])
        latent = jax.random.normal(key, (1, height + FILTER_SIZE - 1, width + FILTER_SIZE - 1, colours))
        noise = jnp.asarray(FilterGenerator(colours, len(self.intensities)).apply(g1, latent, channels))
        std, below, above = self._std_and_headrooms(clean, channels, rows=channels)
        return std * confine(noise, below, above)

    def _rows(self, batch: Batch) -> jax.Array:
        rows = self.rows[batch.example]
        return jnp.where(rows < 0, batch.channel, rows)

    def _std(self, clean: jax.Array, channel: ArrayLike, rows: ArrayLike) -> jax.Array:
        knots, curves = self.intensities[channel], self.curves[rows]
        widths = jnp.maximum(jnp.diff(knots), 1e-9)
        # A sum of ramps, one whole plane at a time: several times faster than a search, or a sum over a last axis.
        planes, total = jnp.moveaxis(clean, -1, 1), curves[..., :1, None]
        for at in range(widths.shape[-1]):
            start, width, slope = (x[..., at, None, None] for x in (knots, widths, jnp.diff(curves) / widths))
            total = total + slope * jnp.clip(planes - start, 0, width)
        return jnp.moveaxis(total, 1, -1)

    def _std_and_headrooms(self, clean: jax.Array, channel: ArrayLike, rows: ArrayLike) -> tuple[jax.Array, ...]:
        std = self._std(clean, channel, rows)
        darkest, brightest = jnp.moveaxis(self.bounds[rows], 1, 0)[:, :, None, None]
        return std, (clean - darkest) / std, (brightest - clean) / std


def _regrain(noise: jax.Array, grains: jax.Array) -> jax.Array:
    """Multiply square patches' cosine spectra by coarse tables of gains."""
    basis = dct(np.eye(noise.shape[1], dtype=np.float32), axis=0, norm="ortho")
    spectrum = jnp.einsum("uy,vx,nyxc->nuvc", basis, basis, noise)
    excess = jax.image.resize(grains - 1, noise.shape, "linear")
    return noise + jnp.einsum("uy,vx,nuvc->nyxc", basis, basis, excess * spectrum)
