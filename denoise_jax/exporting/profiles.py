"""`scaling.measure` inside a graph, for a plane whose pixels are all valid."""

import jax
import jax.numpy as jnp

from denoise_jax.images.scaling import MEASURED_BLOCKS, NOISE_BLOCK, NOISE_BLOCKS, Profile, haar_energies


def measure(plane: jax.Array) -> Profile:
    """Without the graininess, which only words a remark."""
    cells, is_whole = _blocks(plane, 3, MEASURED_BLOCKS)
    medians = jnp.sort(cells.reshape(cells.shape[0], 9, -1), axis=1, stable=False)[:, 4]
    dark, bright = _percentiles(medians.ravel(), is_whole.repeat(plane.shape[-1]), jnp.array([0.01, 99.99]))
    squares, is_whole = _blocks(plane, NOISE_BLOCK, NOISE_BLOCKS)
    fine, _ = haar_energies(squares)
    noise = jnp.sqrt(_percentiles(fine, is_whole & (fine > 0), jnp.array(25.0)))
    return Profile(dark, bright, noise, 1.0)  # type: ignore[arg-type]


def _blocks(plane: jax.Array, side: int, most: int) -> tuple[jax.Array, jax.Array]:
    """As many as could fit, and which of them lie inside at the stride that this size gets."""
    height, width, colours = plane.shape
    stride = jnp.maximum(side, jnp.ceil(jnp.sqrt(jnp.float32(height) * jnp.float32(width) / most))).astype(int)
    tops, lefts = (stride * jnp.arange(length // side + 1) for length in (height, width))
    for axis, starts in ((1, lefts), (0, tops)):
        plane = jnp.take(plane, starts[:, None] + jnp.arange(side), axis, mode="clip")
    is_whole = (tops + side <= height)[:, None] & (lefts + side <= width)
    return plane.swapaxes(1, 2).reshape(-1, side, side, colours), is_whole.ravel()


def _percentiles(values: jax.Array, counted: jax.Array, percents: jax.Array) -> jax.Array:
    """0 if none is counted."""
    ranked, last = jnp.sort(jnp.where(counted, values, jnp.inf), stable=False), counted.sum() - 1
    place = percents / 100 * last
    below, above = (jnp.take(ranked, own(place).astype(int), mode="clip") for own in (jnp.floor, jnp.ceil))
    return jnp.where(last >= 0, below + (above - below) * (place - jnp.floor(place)), 0)
