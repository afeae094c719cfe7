"""A simulated camera: sensor, demosaicing, colour matrix, tone curve, noise reduction, sharpening and JPEG.

Pictures are colours x side x side, from 0 to 1 as they are displayed.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from gan2gan_jax.noise.bands import cosine_basis
from gan2gan_jax.pretraining.detectors import filtered, gaussian_gains
from gan2gan_jax.pretraining.dice import Dice

YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32)
JPEG_BLOCK = 8
COLOUR_BLOCKS = ((8, 8), (8, 16), (16, 16))  # 4:4:4, 4:2:2 and 4:2:0.


def _mixed(matrix: jax.Array | np.ndarray, planes: jax.Array) -> jax.Array:
    if len(planes) == 1:
        return planes
    red, green, blue = (planes[at] * matrix[:, at, None, None] for at in range(3))
    return red + green + blue


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """XLA's own is not vectorised on CPU."""
    return jnp.exp(exponent * jnp.log(base))


def _neighbours(plane: jax.Array, distance: int, axis: int) -> jax.Array:
    """The sum of the two pixels that far away. Mirroring keeps the mosaic's phase."""
    padded = jnp.pad(plane, [(distance, distance) if at == axis else (0, 0) for at in range(2)], mode="reflect")
    side = plane.shape[axis]
    return jnp.add(*(jax.lax.slice_in_dim(padded, at, at + side, axis=axis) for at in (0, 2 * distance)))


def _demosaic(planes: jax.Array, sites: jax.Array, guidance: jax.Array) -> jax.Array:
    """Bilinear at a `guidance` of 0. At 1, each colour's detail guides the others', as in Malvar et al. (2004)."""
    raw = (planes * sites).sum(axis=0)
    near, far = ([_neighbours(raw, distance, axis) for axis in (0, 1)] for distance in (1, 2))
    corners, curvature = _neighbours(near[0], 1, 1), raw - (far[0] + far[1]) / 4
    green = jnp.where(sites[1], raw, (near[0] + near[1]) / 4 + guidance * curvature / 2)
    opposite = corners / 4 + guidance * 3 * curvature / 4
    along = [near[at] / 2 + guidance * (5 * raw - corners - far[at] + far[1 - at] / 2) / 8 for at in (0, 1)]

    def colour(own: jax.Array) -> jax.Array:
        at_green = jnp.where(own.any(axis=1, keepdims=True), along[1], along[0])
        return jnp.where(own, raw, jnp.where(sites[1], at_green, opposite))

    return jnp.stack([colour(sites[0]), green, colour(sites[2])])


def expose(
    dice: Dice, clean: jax.Array, normal: jax.Array, std: jax.Array, clipping_share: float
) -> tuple[jax.Array, jax.Array]:
    """The developed picture with and without the sensor's noise, which is about `std` after the tone curve.

    `clipping_share` of the sensors cut their noise off at black and at their full well.
    """
    power, toe = dice.uniform(2.0, 2.6), dice.uniform(0.02, 0.08)

    def tone(linear: jax.Array) -> jax.Array:
        knee = _power(toe / (power - 1) * power / (1 + toe), power)  # Where sRGB's straight part meets its curve.
        curve = (1 + toe) * _power(jnp.maximum(linear, knee), 1 / power) - toe
        return (curve * jnp.minimum(1, linear / knee)).clip(0, 1)

    def linearise(shown: jax.Array) -> jax.Array:
        knee = toe / (power - 1)
        return _power((jnp.maximum(shown, knee) + toe) / (1 + toe), power) * jnp.minimum(1, shown / knee)

    # A sensor's colours overlap, and the matrix that parts them again amplifies the noise.
    overlap = dice.uniform(0.15, 1.1) * jnp.array(
        [
            [0, dice.uniform(0.2, 0.4), dice.uniform(0.0, 0.1)],
            [dice.uniform(0.05, 0.17), 0, dice.uniform(0.08, 0.25)],
            [dice.uniform(0.0, 0.06), dice.uniform(0.2, 0.4), 0],
        ]
    )
    to_sensor = overlap + jnp.diag(1 - overlap.sum(axis=1))
    cofactors = jnp.cross(jnp.roll(to_sensor, -1, 0), jnp.roll(to_sensor, -2, 0))
    to_display = cofactors.T / (to_sensor[0] * cofactors[0]).sum()
    balance = jnp.stack([dice.uniform(1.2, 2.5), 1.0, dice.uniform(1.2, 2.6)])[: len(clean), None, None]
    raw = _mixed(to_sensor, linearise(clean)) / balance
    typical = clean.mean().clip(0.1, 0.6)
    variance = jnp.square((linearise(typical + 0.01) - linearise(typical)) * 100 * std) / 3
    read_share, is_clipped = dice.log_uniform(0.02, 0.9), dice.chance(clipping_share)
    noisy = raw + normal * jnp.sqrt(variance * (read_share + (1 - read_share) * raw / linearise(typical)))
    noisy, raw = (jnp.where(is_clipped, own.clip(0, 1), own) for own in (noisy, raw))
    y, x = (index + dice.choice((0.5, 0.5)) for index in np.indices(clean.shape[1:]))
    sites = jnp.stack([(y % 2 == 0) & (x % 2 == 0), (y + x) % 2 == 1, (y % 2 == 1) & (x % 2 == 1)])
    has_mosaic, guidance = dice.chance(0.92), dice.chance(0.87) * jnp.minimum(1, dice.uniform(0.6, 1.5))

    def develop(planes: jax.Array) -> jax.Array:
        planes *= balance
        if len(planes) == 3:
            planes = jnp.where(has_mosaic, _demosaic(planes, sites, guidance), planes)
        return tone(_mixed(to_display, planes))

    return develop(noisy), develop(raw)


def _process(dice: Dice, noise: jax.Array, clean: jax.Array) -> tuple[jax.Array, jax.Array]:
    """What a camera's own smoothing and sharpening leave of the noise, and of the picture.

    Colour is blurred in both, and its noise becomes blotches. Flat parts are smoothed most, so edges keep more grain.
    """
    side, planes = noise.shape[-1], _mixed(YCBCR, noise)

    def blur(low: float, high: float) -> jax.Array:
        width = dice.log_uniform(low, high)
        return gaussian_gains(side, width, width)

    left, slow = dice.log_uniform(0.02, 1), dice.chance(0.6) * dice.uniform(0, 0.7)
    luma = (left + (1 - left) * blur(0.5, 2)) * (1 - slow + slow * blur(1.5, 5))
    luma *= 1 + dice.uniform(0, 1.5) * (1 - blur(0.7, 2))
    left = dice.log_uniform(0.02, 0.6)
    chroma = dice.log_uniform(0.3, 2) * (left + (1 - left) * blur(1, 5)) * blur(0.5, 1.5)
    reduced = filtered(planes, jnp.stack([luma, chroma, chroma][: len(noise)]))

    # Mirrored, or the blur would bring in the opposite edge.
    picture, width = jnp.pad(_mixed(YCBCR, clean), [(0, 0), (8, 8), (8, 8)], "reflect"), dice.log_uniform(0.7, 2.5)
    widths = jnp.stack([dice.uniform(0, 1), width, width][: len(noise)])[:, None, None]
    picture = filtered(picture, gaussian_gains(side + 16, widths, widths))[:, 8:-8, 8:-8]
    edges = jnp.add(*(jnp.abs(_neighbours(picture[0], 2, axis) - 2 * picture[0]) for axis in (0, 1)))
    edges = filtered(edges, blur(0.5, 3)).clip(0)
    spared = dice.chance(0.7) * edges / (edges + dice.log_uniform(1, 6) * reduced[0].std() + 1e-6)
    reduced *= 1 + spared * jnp.stack([dice.uniform(0, 2), *[dice.uniform(0, 3)] * 2][: len(noise)])[:, None, None]
    return _mixed(np.linalg.inv(YCBCR), reduced), _mixed(np.linalg.inv(YCBCR), picture).clip(0, 1)


def _quantised(planes: jax.Array, steps: jax.Array, block: tuple[int, int]) -> jax.Array:
    """A block that is larger than JPEG's is subsampled, by dropping the frequencies that have no step."""
    (height, width), side = block, planes.shape[-1]
    down, across = (cosine_basis(length)[:JPEG_BLOCK] for length in block)
    blocks = planes.reshape(-1, side // height, height, side // width, width).swapaxes(2, 3)
    steps *= (height * width) ** 0.5 / JPEG_BLOCK
    return (down.T @ (steps * jnp.rint(down @ blocks @ across.T / steps)) @ across).swapaxes(2, 3).reshape(planes.shape)


def _jpeg(dice: Dice, picture: jax.Array, step: jax.Array) -> jax.Array:
    """Quantise 8x8 cosine spectra, more coarsely at high frequencies and in colour, on a grid of any phase."""
    phase = jnp.stack([dice.choice((1 / JPEG_BLOCK,) * JPEG_BLOCK) for _ in range(2)])
    planes = jnp.roll(_mixed(YCBCR, picture), phase, (1, 2))
    squared_radius = np.square(np.indices((JPEG_BLOCK, JPEG_BLOCK), np.float32)).sum(axis=0)
    coded = _quantised(planes[:1], step * np.minimum(1 + squared_radius / 8, 8), COLOUR_BLOCKS[0])
    if len(picture) == 3:
        steps = step * np.minimum(1.5 + squared_radius / 2, 8)
        subsamplings = [partial(_quantised, planes[1:], steps, block) for block in COLOUR_BLOCKS]
        coded = jnp.concatenate([coded, jax.lax.switch(dice.choice((0.25, 0.3, 0.45)), subsamplings)])
    return _mixed(np.linalg.inv(YCBCR), jnp.roll(coded, -phase, (1, 2)))


def lit(dice: Dice, clean: jax.Array) -> jax.Array:
    """Noisy photographs are often darker and duller than good ones. Some have blown highlights, with no noise."""
    blown = jnp.clip(dice.uniform(0.6, 1.2) / (clean.mean() + 1e-3), 1, 4)
    clean *= jnp.stack([1, dice.uniform(0.2, 1), blown])[dice.choice((0.4, 0.46, 0.14))]
    return clean + dice.chance(0.35) * dice.uniform(0.3, 0.95) * (clean.mean((1, 2), keepdims=True) - clean)


def photograph(
    dice: Dice, clean: jax.Array, normal: jax.Array, clipping_share: float
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The noisy 8-bit picture, what the camera would make of a noiseless exposure, and whether their means differ."""
    clean = lit(dice, clean)
    is_processed = dice.chance(0.5 if len(clean) == 3 else 0.8)
    std = dice.log_uniform(jnp.where(is_processed, 0.008, 0.015), jnp.where(is_processed, 0.11, 0.3))
    std *= jnp.where(dice.chance(0.07), dice.log_uniform(0.02, 0.5), 1)
    noisy, target = expose(dice, clean, normal, std, clipping_share)
    # Cameras reduce noise before the tone curve, which leaves little of its bias.
    noise, smooth = _process(dice, noisy - target - (noisy - target).mean(axis=(1, 2), keepdims=True), target)
    step = jnp.clip(noise.std() * dice.log_uniform(0.1, 1.2), 0.5 / 255, 8 / 255)
    step = jnp.maximum(step, dice.chance(0.5) * dice.log_uniform(0.7, 3) / 255)  # A quality that the user chose.
    processed = jnp.where(dice.chance(0.75), _jpeg(dice, smooth + noise, step), smooth + noise)
    target = jnp.where(is_processed, smooth, target)
    # In grey, a tone curve cannot be told from a linear detector's own skew.
    is_biased = ~is_processed & (len(clean) == 3)
    return jnp.rint(255 * jnp.where(is_processed, processed, noisy).clip(0, 1)) / 255, target, is_biased
