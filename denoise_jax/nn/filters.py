"""Separable linear filters as matrix products, on arrays whose last two axes are rows and columns.

A long chain of filters written as sums of slices takes XLA ten times as long to compile, and twice as long to run.
"""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import correlate1d

Filter = Callable[[np.ndarray], np.ndarray]  # Along the first axis.


def filtered(planes: jax.Array, *filters: Filter) -> jax.Array:
    """With each filter applied down and across, in that order."""
    down, across = (
        reduce(lambda matrix, own: own(matrix), filters, np.eye(side, dtype=np.float32)) for side in planes.shape[-2:]
    )
    return jnp.matmul(down, planes) @ across.T


def taps(*weights: float) -> Filter:
    """A weighted mean, which repeats the edge."""
    return partial(correlate1d, weights=np.divide(weights, sum(weights)), axis=0, mode="nearest")


def box(radius: int) -> Filter:
    return taps(*[1] * (2 * radius + 1))


def halve(rows: np.ndarray) -> np.ndarray:
    return (rows[::2] + rows[1::2]) / 2


def double(rows: np.ndarray) -> np.ndarray:
    """By linear interpolation."""
    return taps(1, 2, 1)(rows.repeat(2, axis=0))
