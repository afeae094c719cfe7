"""Separable linear filters as matrix products, on arrays whose last two axes are rows and columns.

A long chain of filters written as sums of slices takes XLA ten times as long to compile, and twice as long to run.
"""

from collections.abc import Callable
from functools import cache, lru_cache, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Along the first axis, of a NumPy array. It is JAX's only in an export, where a side is a symbol.
Filter = Callable[[Any], Any]


def filtered(planes: jax.Array, *filters: Filter) -> jax.Array:
    """With each filter applied down and across, in that order."""
    down, across = (
        _matrix(side, filters) if isinstance(side, int) else _applied(filters, jnp.eye(side))
        for side in planes.shape[-2:]
    )
    return jnp.matmul(down, planes) @ across.T


def halved(planes: jax.Array, times: int = 1) -> jax.Array:
    """As `filtered` with `halve`, whose matrices cost more than these sums on a tile at its full size."""
    for _ in range(times):
        rows = planes[..., ::2, :] + planes[..., 1::2, :]
        planes = (rows[..., ::2] + rows[..., 1::2]) / 4
    return planes


@lru_cache(maxsize=128)
def _matrix(side: int, filters: tuple[Filter, ...]) -> np.ndarray:
    return _applied(filters, np.eye(side, dtype=np.float32))


def _applied(filters: tuple[Filter, ...], rows: Any) -> Any:
    return reduce(lambda matrix, own: own(matrix), filters, rows)


@cache
def taps(*weights: float) -> Filter:
    """A weighted mean, which repeats the edge."""

    def mean(rows: Any) -> Any:
        radius, count = len(weights) // 2, rows.shape[0]
        padded = rows.__array_namespace__().concat([rows[:1]] * radius + [rows] + [rows[-1:]] * radius)
        return sum(weight * padded[at : at + count] for at, weight in enumerate(weights)) / sum(weights)

    return mean


def box(radius: int) -> Filter:
    return taps(*[1] * (2 * radius + 1))


def halve(rows: Any) -> Any:
    return (rows[::2] + rows[1::2]) / 2


def double(rows: Any) -> Any:
    """By linear interpolation."""
    return taps(1, 2, 1)(rows.repeat(2, axis=0))


def eightfold(rows: Any) -> Any:
    """By linear interpolation."""
    return taps(1, *[2] * 7, 1)(rows.repeat(8, axis=0))
