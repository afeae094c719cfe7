"""A pyramid's level, averaged anew from the denoised one under it: its own noise is not what the model knows."""

from typing import Any

import numpy as np

from denoise_jax import progress
from denoise_jax.images.chunks import chunk_shape, regions
from denoise_jax.images.pixels import to_dtype


def shrink(finer: Any, coarser: Any) -> None:
    """Fill `coarser` chunk by chunk. They are arrays with the same axes, in memory or not."""
    edges = [_edges(*sizes) for sizes in zip(finer.shape, coarser.shape, strict=True)]
    for region in regions(coarser.shape, chunk_shape(coarser)):
        progress.check()
        own = [along[part.start : part.stop + 1] for along, part in zip(edges, region, strict=True)]
        means = finer[tuple(slice(along[0], along[-1]) for along in own)]
        for axis, along in enumerate(own):
            sums = np.add.reduceat(means, along[:-1] - along[0], axis, dtype=float)
            means = sums / np.diff(along).reshape(-1, *[1] * (len(own) - 1 - axis))
        coarser[region] = to_dtype(means, coarser.dtype)


def _edges(fine: int, coarse: int) -> np.ndarray:
    """Of the coarse pixels. Writers that shrink by a whole factor either drop an incomplete last block or keep it."""
    factor = round(fine / coarse)
    if factor and coarse in (fine // factor, -(-fine // factor)):
        return np.minimum(np.arange(coarse + 1) * factor, fine)
    return np.arange(coarse + 1) * fine // coarse
