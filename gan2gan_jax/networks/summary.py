"""What the prior reads from a whole image: its scale, and a code for its kind of noise."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct

from denoise_jax.nn.layers import arcsinh, box_mean
from gan2gan_jax.noise.bands import cosine_basis

CELL = 16
BAND_EDGES = (0, 1, 3, 6, 11, CELL)  # Along each axis of a cell's cosine spectrum. The first band holds stripes.
BANDS = (len(BAND_EDGES) - 1) ** 2 - 1
SUMMARY_WIDTH = 96
POOLING_HEADS = 4
# Brightness and two colour differences, as an orthonormal basis.
OPPONENT = cosine_basis(3)


class Summary(struct.PyTreeNode):
    """One row for each image. The first two are N x 1 x 1 x 1."""

    unit: jax.Array  # The geometric mean over cells of the fine contrast.
    black: jax.Array  # The value that brightness is measured from.
    code: jax.Array
    gain: jax.Array | None = None  # Of a fused image, at half the resolution: the local unit over the whole one.


def cells_of(images: jax.Array) -> jax.Array:
    """N x cells x colours x CELL x CELL."""
    n, height, width, colours = images.shape
    grid = images.reshape(n, height // CELL, CELL, width // CELL, CELL, colours)
    return grid.transpose(0, 1, 3, 5, 2, 4).reshape(n, -1, colours, CELL, CELL)


def band_powers(cells: jax.Array) -> jax.Array:
    """N x cells x (colours x BANDS): the mean power in each band of the cosine spectrum, without the mean's."""
    basis = cosine_basis(CELL)
    members = np.diff(np.arange(CELL)[:, None] < np.array(BAND_EDGES), axis=1).astype(np.float32)
    members /= members.sum(axis=0)
    cells -= cells.mean(axis=(-2, -1), keepdims=True)
    if cells.shape[2] == 3:
        cells = jnp.einsum("dc,nkcyx->nkdyx", OPPONENT, cells)
    powers = jnp.matmul(members.T, jnp.square(basis @ cells @ basis.T)) @ members
    return powers.reshape(*cells.shape[:3], -1)[..., 1:].reshape(*cells.shape[:2], -1)


class Summariser(nn.Module):
    """Describes each cell by its spectrum, tails and brightness, and pools the cells that show the noise best."""

    @nn.compact
    def __call__(self, images: jax.Array, jitter: jax.Array | float = 1.0) -> Summary:
        cells, fine = cells_of(images), cells_of(images - box_mean(images, 1))
        # A cell with a constant quarter lies on a border, a mask or a saturated area, which say nothing of the noise.
        quarters = cells.reshape(*cells.shape[:3], 2, CELL // 2, 2, CELL // 2)
        varies = (quarters.max(axis=(4, 6)) > quarters.min(axis=(4, 6))).any(axis=2)
        weights = varies.all(axis=(2, 3)) + 1e-4 * varies.any(axis=(2, 3)) + 1e-12
        weights /= weights.sum(axis=1, keepdims=True)
        contrast = jnp.sqrt(jnp.square(fine).mean(axis=(2, 3, 4)) + 1e-24)
        unit = jitter * jnp.exp((weights * jnp.log(contrast)).sum(axis=1))
        means = cells.mean(axis=(3, 4))
        # A camera's black is zero, and its tone curve's bias is measured from there. A detector's offset is arbitrary.
        darkest = jnp.where(weights >= weights.max(axis=1, keepdims=True), means[..., 0], jnp.inf).min(axis=1)
        black = darkest if images.shape[-1] == 1 else jnp.zeros_like(darkest)

        scale = unit[:, None, None]
        fine /= contrast[..., None, None, None]
        extremes = [(cells == pick(cells, axis=(3, 4), keepdims=True)).mean(axis=(3, 4)) for pick in (jnp.min, jnp.max)]
        features = [
            jnp.log(band_powers(cells / scale[..., None, None]) + 1e-3) / 3,
            arcsinh((means - black[:, None, None]) / scale / 8),
            4 * jnp.abs(fine).mean(axis=(3, 4)) - 3,
            arcsinh((fine**3).mean(axis=(3, 4))),
            jnp.log((fine**4).mean(axis=(3, 4)) + 1) - 1,
            *(jnp.log(CELL**2 * share) / 2 for share in extremes),  # Pixels piled up at a bound.
        ]
        x = nn.silu(nn.Dense(SUMMARY_WIDTH)(jnp.concatenate(features, axis=-1)))
        x = x + nn.Dense(SUMMARY_WIDTH)(nn.silu(nn.Dense(SUMMARY_WIDTH)(x)))
        # Bounded, so that a large image's one odd cell cannot outweigh the rest.
        attention = weights[..., None] * jnp.exp(2 * jnp.tanh(nn.Dense(POOLING_HEADS)(x) / 4))
        heads = x.reshape(*x.shape[:2], POOLING_HEADS, -1)
        pooled = jnp.einsum("nkh,nkhd->nhd", attention / attention.sum(axis=1, keepdims=True), heads)
        code = nn.Dense(SUMMARY_WIDTH)(nn.silu(nn.Dense(2 * SUMMARY_WIDTH)(pooled.reshape(len(x), -1))))
        return Summary(
            unit[:, None, None, None], black[:, None, None, None], nn.LayerNorm(use_bias=False, use_scale=False)(code)
        )
