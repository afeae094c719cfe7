"""The planes beside an image in its stack, and moving them to where the image has its picture."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from denoise_jax.nn.filters import box, double, filtered, halve, halved, taps

ITERATIONS = (1, 2, 2, 2)  # At a half, a quarter, an eighth and a sixteenth of the resolution.
DAMPING = 0.03
# Fitting a flow to pure noise removes up to about this share of the difference. It is trusted fully at twice that.
CHANCE_GAIN = 0.2
AROUND = (halve, box(1), box(1))  # At half the resolution, the mean over about ten pixels.


class Context(struct.PyTreeNode):
    """Neighbours come in pairs: one before the image, and one as far after it."""

    planes: jax.Array  # N x neighbours x height x width x colours, in the image's units.
    distance: jax.Array  # N x neighbours, in planes. 0 marks one that is missing, as beyond a stack's end.
    is_depth: jax.Array  # N x neighbours: whether it lies along z, where optics let nothing change abruptly.


def resample(images: jax.Array, places: jax.Array) -> jax.Array:
    """NHWC images at `places`, N x ... x 2 of rows and columns, by quadratic interpolation. Whole places are exact."""
    n, height, width, colours = images.shape
    places = places.clip(0, jnp.array([height - 1, width - 1]))
    nearest = jnp.rint(places).astype(int)
    off = places - nearest
    weights = (off * (off - 1) / 2, 1 - off * off, off * (off + 1) / 2)
    padded = jnp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="edge").reshape(-1, colours)
    corner = (np.arange(n)[:, None, None] * (height + 2) + nearest[..., 0]) * (width + 2) + nearest[..., 1]
    terms = [
        weights[y][..., :1]
        * weights[x][..., 1:]
        * padded.at[corner + y * (width + 2) + x].get(mode="promise_in_bounds")
        for y, x in np.ndindex(3, 3)
    ]
    return sum(terms[1:], terms[0])


def _warp(images: jax.Array, flow: jax.Array) -> jax.Array:
    """A flow is 2 x N x height x width."""
    height, width = images.shape[1:3]
    return resample(images, jnp.stack([flow[0] + jnp.arange(height)[:, None], flow[1] + jnp.arange(width)], axis=-1))


def _refined(both: jax.Array, coarser: jax.Array, _: int, flow: jax.Array) -> jax.Array:
    """One step of Lucas and Kanade's method. Where the picture is faint, the flow stays near the `coarser` one."""
    fixed, moved = both[0], _warp(both[1, ..., None], flow)[..., 0]
    middle, error = jnp.pad((fixed + moved) / 2, [(0, 0), (1, 1), (1, 1)], mode="edge"), moved - fixed
    down, across = (middle[:, 2:, 1:-1] - middle[:, :-2, 1:-1]) / 2, (middle[:, 1:-1, 2:] - middle[:, 1:-1, :-2]) / 2
    wanted = down * flow[0] + across * flow[1] - error
    products = [down * down, down * across, across * across, down * wanted, across * wanted, error * error]
    yy, yx, xx, y, x, misfit = filtered(jnp.stack(products), *AROUND)
    damping = DAMPING * misfit + 1e-3 * (yy + xx) + 1e-8
    yy, xx, y, x = yy + damping, xx + damping, y + damping * coarser[0], x + damping * coarser[1]
    return filtered(jnp.stack([xx * y - yx * x, yy * x - yx * y]) / (yy * xx - yx * yx), double)


def optical_flow(fixed: jax.Array, moving: jax.Array) -> jax.Array:
    """For each pixel of `fixed`, how far down and across `moving` shows it. It is 0 where nothing clearly moved.

    Both are N x height x width, with sides that are multiples of 4, and their noise is not far below 0.01.
    """
    level, levels = jnp.stack([fixed, moving]), list[jax.Array]()
    while len(levels) < len(ITERATIONS) and not (level.shape[-2] % 4 or level.shape[-1] % 4):
        level = halved(level)
        smooth = filtered(level, taps(1, 4, 1))
        levels.append(smooth - filtered(smooth, box(3)))  # A change of brightness is no motion.
    flow = jnp.zeros_like(level)
    for at in reversed(range(len(levels))):
        flow = jax.lax.fori_loop(0, ITERATIONS[at], partial(_refined, levels[at], filtered(flow, halve)), flow)
        flow = 2 * filtered(flow, double) if at else flow
    fixed, moving = levels[0]
    errors = jnp.stack([moving, _warp(moving[..., None], flow)[..., 0]]) - fixed
    before, after = filtered(jnp.square(errors), *AROUND) + 1e-8
    trust = filtered(jnp.clip((1 - after / before) / CHANCE_GAIN - 1, 0, 1), double)
    return 2 * filtered(trust * flow, double)


def aligned(images: jax.Array, planes: jax.Array) -> jax.Array:
    """A `Context`'s planes, each moved onto its image."""
    moving = planes.reshape(-1, *images.shape[1:])
    flow = optical_flow(images.mean(axis=-1).repeat(planes.shape[1], axis=0), moving.mean(axis=-1))
    return _warp(moving, jax.lax.stop_gradient(flow)).reshape(planes.shape)
