"""Pictures like a microscope's or a scanner's: filaments, spots, cells, membranes and layers, seen through optics."""

import numpy as np

from gan2gan_jax.pretraining.fields import SIDE, blurred, fractal, log_uniform, smooth


def draw(rng: np.random.Generator) -> np.ndarray:
    """SIDE x SIDE x 3, from 0 to 1: one structure in each colour, with some of the others mixed in."""
    optics = float(log_uniform(rng, 0.6, 2.4))
    layers = []
    for kind in rng.choice(len(STRUCTURES), 3, p=(0.3, 0.25, 0.27, 0.1, 0.08)):
        sharp = blurred(STRUCTURES[kind](rng).astype(np.float32), optics).clip(0)
        hazy = sharp + (rng.random() < 0.6) * log_uniform(rng, 0.1, 3) * blurred(sharp, rng.uniform(3, 14))
        layers.append(hazy / (hazy.max() + 1e-6))
    mixing = np.eye(3) + (rng.random((3, 3)) < 0.4) * log_uniform(rng, 0.05, 1, 9).reshape(3, 3)
    picture = np.stack(layers, axis=-1) @ mixing
    return (picture / (picture.max(axis=(0, 1)) + 1e-6)).clip(0).astype(np.float32)


def _deposit(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Share each point's weight among its four nearest pixels. Points are complex, and wrap around."""
    picture = np.zeros(SIDE**2)
    for dy, dx in np.ndindex(2, 2):
        y, x = np.floor(points.imag) + dy, np.floor(points.real) + dx
        shares = weights * (1 - np.abs(points.imag - y)) * (1 - np.abs(points.real - x))
        picture += np.bincount((y % SIDE * SIDE + x % SIDE).astype(int).ravel(), shares.ravel(), SIDE**2)
    return picture.reshape(SIDE, SIDE)


def _places(rng: np.random.Generator, count: int) -> np.ndarray:
    return SIDE * (rng.random(count) + 1j * rng.random(count))


def _territory(rng: np.random.Generator) -> np.ndarray:
    """1 inside cells and 0 between them."""
    outline = smooth(rng, log_uniform(rng, 4, 25)) + rng.uniform(0, 0.15) * fractal(rng, 1.5)
    return (log_uniform(rng, 2, 30) * (outline - rng.uniform(-0.8, 1.2))).clip(0, 1)


def _perhaps_confined(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    return picture * _territory(rng) if rng.random() < 0.5 else picture


def _filaments(rng: np.random.Generator) -> np.ndarray:
    length = int(log_uniform(rng, 8, 200))
    count = int(log_uniform(rng, 300, 20_000)) // length + 1
    bends = rng.normal(0, log_uniform(rng, 0.01, 0.25), (count, length)).cumsum(axis=1)
    headings = rng.uniform(0, np.pi) + rng.normal(0, log_uniform(rng, 0.1, 4), (count, 1)) + bends
    paths = _places(rng, count)[:, None] + np.exp(1j * headings).cumsum(axis=1)
    labelling = np.exp(rng.normal(0, 0.6, (count, 1)) + rng.normal(0, rng.uniform(0, 0.7), (count, length)))
    return _perhaps_confined(rng, _deposit(paths, labelling))


def _spots(rng: np.random.Generator) -> np.ndarray:
    def scatter(count: int) -> np.ndarray:
        return _deposit(_places(rng, count), np.exp(rng.normal(0, rng.uniform(0.1, 0.9), count)))

    count = int(log_uniform(rng, 8, 600))
    vesicles = (rng.random() < 0.4) * 4 * blurred(scatter(count // 3 + 1), rng.uniform(1, 3))
    return _perhaps_confined(rng, scatter(count) + vesicles)


def _cells(rng: np.random.Generator) -> np.ndarray:
    texture = log_uniform(rng, 0.05, 0.7) * fractal(rng, rng.uniform(0.5, 1.6))
    nucleoli = rng.normal(0, 0.7) * (4 * (smooth(rng, rng.uniform(1.5, 5)) - 1.5)).clip(0, 1)
    return _territory(rng) * np.exp(texture + nucleoli + 0.3 * smooth(rng, 20))


def _membranes(rng: np.random.Generator) -> np.ndarray:
    field = smooth(rng, log_uniform(rng, 2.5, 14))
    distance = (field - rng.uniform(0, 1)) / (np.hypot(*np.gradient(field)) + 1e-3)
    walls = np.exp(-np.square(distance / rng.uniform(0.6, 2)) + 0.4 * fractal(rng, 1.3))
    return walls + rng.uniform(0, 0.5) * (distance > 0)


def _strata(rng: np.random.Generator) -> np.ndarray:
    depth = np.arange(SIDE)[:, None] + log_uniform(rng, 1, 12) * smooth(rng, 25) + 0.5 * smooth(rng, 4)
    boundaries = np.sort(rng.uniform(0, SIDE, rng.integers(3, 16)))
    levels = rng.random(len(boundaries) + 1)[np.searchsorted(boundaries, depth)]
    return levels * np.exp(log_uniform(rng, 0.02, 0.3) * fractal(rng, 1.0))


STRUCTURES = (_filaments, _spots, _cells, _membranes, _strata)
