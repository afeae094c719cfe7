"""The learned noise: g1's output, scaled to the strength it has in a given picture at a given intensity."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from scipy.fft import dct

from denoise_jax.stage import Batch, Tree
from gan2gan_jax.bounds import FREE_ROOM, confine, confine_patches, cut_bias
from gan2gan_jax.fast_networks import FILTER_SIZE, NORMAL_SCORES
from gan2gan_jax.networks import Networks
from gan2gan_jax.noise_statistics import colouring_filter, cross_spectrum, spread_out, whitened_quantiles
from gan2gan_jax.survey import ChannelSurvey

FEWEST_FREE_PATCHES = 8
COMPARED_PATCHES = 128
COMPARED_SIDE = 64


def tables(surveys: Sequence[ChannelSurvey], example_count: int) -> dict[str, np.ndarray]:
    """Every picture's curves, grain and bounds. The first rows, one a channel, serve unsurveyed examples."""
    curves = [np.median(survey.strength.curves, axis=0, keepdims=True) for survey in surveys]
    measured = [survey.clipping.bounds for survey in surveys]
    bounds = [np.stack([own[:, 0].min(axis=0), own[:, 1].max(axis=0)])[None] for own in measured]
    grains = [np.ones_like(survey.strength.grains[:1]) for survey in surveys]
    rows = np.full(example_count, -1, np.int32)
    for survey in surveys:
        examples = [picture.example for picture in survey.candidates.pictures]
        rows[examples] = sum(len(table) for table in curves) + np.arange(len(examples))
        curves.append(survey.strength.curves)
        grains.append(survey.strength.grains)
    return {
        "intensities": np.stack([survey.strength.intensities for survey in surveys], dtype=np.float32),
        "curves": np.concatenate(curves, dtype=np.float32),
        "grains": np.concatenate(grains, dtype=np.float32),
        "bounds": np.concatenate(bounds + measured, dtype=np.float32),
        "clipped": np.array([survey.clipping.undone for survey in surveys], np.float32),
        "rows": rows,
    }


def _rows(tables: Tree, batch: Batch) -> jax.Array:
    rows = tables["rows"][batch["example"]]
    return jnp.where(rows < 0, batch["channel"], rows)


def strength(tables: Tree, clean: jax.Array, batch: Batch) -> jax.Array:
    """The noise's standard deviation at each pixel of NHWC images, cut from the batch's examples."""
    return _strength(tables, clean, batch["channel"], _rows(tables, batch))


def _strength(tables: Tree, clean: jax.Array, channel: ArrayLike, rows: ArrayLike) -> jax.Array:
    knots, curves = tables["intensities"][channel], tables["curves"][rows]
    widths = jnp.maximum(jnp.diff(knots), 1e-9)
    # A sum of ramps, one whole plane at a time: several times faster than a search, or a sum over a last axis.
    planes, total = jnp.moveaxis(clean, -1, 1), curves[..., :1, None]
    for at in range(widths.shape[-1]):
        start, width, slope = (x[..., at, None, None] for x in (knots, widths, jnp.diff(curves) / widths))
        total = total + slope * jnp.clip(planes - start, 0, width)
    return jnp.moveaxis(total, 1, -1)


def _regrain(noise: jax.Array, grains: jax.Array) -> jax.Array:
    """Multiply square patches' cosine spectra by coarse tables of gains."""
    basis = dct(np.eye(noise.shape[1], dtype=np.float32), axis=0, norm="ortho")
    spectrum = jnp.einsum("uy,vx,nyxc->nuvc", basis, basis, noise)
    excess = jax.image.resize(grains - 1, noise.shape, "linear")
    return noise + jnp.einsum("uy,vx,nuvc->nyxc", basis, basis, excess * spectrum)


def _std_and_rooms(tables: Tree, clean: jax.Array, channel: ArrayLike, rows: ArrayLike) -> tuple[jax.Array, ...]:
    std = _strength(tables, clean, channel, rows)
    darkest, brightest = jnp.moveaxis(tables["bounds"][rows], 1, 0)[:, :, None, None]
    return std, (clean - darkest) / std, (brightest - clean) / std


def scaled(tables: Tree, noise: jax.Array, clean: jax.Array, batch: Batch) -> jax.Array:
    """g1's output as it would be on these clean images: of their grain and strength, and within their bounds."""
    rows = _rows(tables, batch)
    std, below, above = _std_and_rooms(tables, clean, batch["channel"], rows)
    return std * confine(_regrain(noise, tables["grains"][rows]), below, above)


def typical(tables: Tree, noise: jax.Array, clean: jax.Array, channel: ArrayLike) -> jax.Array:
    """`scaled` for images of any shape that were not surveyed."""
    std, below, above = _std_and_rooms(tables, clean, channel, rows=channel)
    return std * confine(noise, below, above)


def clipping_bias(tables: Tree, mean: jax.Array, batch: Batch) -> jax.Array:
    """How far clipping has moved the noisy pixels' mean from the true value, at the bounds found to be clippings."""
    std, below, above = _std_and_rooms(tables, mean, batch["channel"], _rows(tables, batch))
    at_black, at_white = jnp.moveaxis(tables["clipped"][batch["channel"]], 1, 0)[:, :, None, None, None]
    return std * jnp.where(below < above, at_black * cut_bias(below), -at_white * cut_bias(above))


def draw_latent(networks: Networks, keys: jax.Array, side: int) -> jax.Array:
    return jax.vmap(lambda key: jax.random.normal(key, networks.g1.latent_shape(side)))(keys)


def generate(networks: Networks, g1: Tree, keys: jax.Array, side: int, channel: ArrayLike) -> jax.Array:
    """One sample of g1 in evaluation mode for each key."""
    return jnp.asarray(networks.g1.apply(g1, draw_latent(networks, keys, side), channel))


def real_and_generated(
    networks: Networks, g1: Tree, survey: ChannelSurvey, channel: int
) -> tuple[np.ndarray, np.ndarray]:
    """Noise from smooth patches, and g1's samples in evaluation mode with the same room to their bounds."""
    chosen = np.resize(spread_out(np.arange(len(survey.noise)), COMPARED_PATCHES), COMPARED_PATCHES)
    real = survey.noise[chosen, :COMPARED_SIDE, :COMPARED_SIDE]

    def sample() -> jax.Array:
        keys = jax.random.split(jax.random.key(0), COMPARED_PATCHES)
        noise = generate(networks, jax.device_put(g1), keys, real.shape[1], np.full(COMPARED_PATCHES, channel))
        return confine_patches(noise, survey.rooms[chosen])

    return real, np.asarray(jax.jit(sample)())


def fitted_generator(surveys: Sequence[ChannelSurvey]) -> dict[str, np.ndarray]:
    """Parameters with which the filter generator already has the smooth patches' spectrum and distribution."""
    filters, quantiles = [], []
    for survey in surveys:
        filters.append(colouring_filter(cross_spectrum(survey.noise), FILTER_SIZE))
        free = survey.noise[survey.rooms.min(axis=(1, 2)) >= FREE_ROOM]
        normal = np.tile(NORMAL_SCORES.astype(np.float32), (free.shape[-1], 1))
        is_known = len(free) >= FEWEST_FREE_PATCHES
        quantiles.append(whitened_quantiles(free, filters[-1], NORMAL_SCORES) if is_known else normal)
    return {"quantiles": np.stack(quantiles), "filter": np.stack(filters)}
