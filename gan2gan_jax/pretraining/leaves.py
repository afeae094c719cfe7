"""Dead leaves: shapes of power-law sizes that hide each other, which gives the edges and scales of photographs."""

import string
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gan2gan_jax.pretraining.fields import SIDE, fractal, log_uniform, smooth

FINE = 2 * SIDE  # Shapes are drawn at twice the size, for smooth edges.
LETTERS = list(string.ascii_letters + string.digits + "  .:")


def draw(rng: np.random.Generator) -> np.ndarray:
    """SIDE x SIDE x 3, from 0 to 1."""
    count = int(log_uniform(rng, 6, 500))
    leaf = np.asarray(_label_leaves(rng, count))
    y, x = np.indices((SIDE, SIDE), np.float32).repeat(2, axis=1).repeat(2, axis=2)

    def per_leaf(values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32)[leaf]

    def some(share: float, low: float, high: float) -> np.ndarray:
        return per_leaf((rng.random(count + 1) < share) * log_uniform(rng, low, high, count + 1))

    def doubled(field: np.ndarray) -> np.ndarray:
        return field.repeat(2, axis=0).repeat(2, axis=1)

    shade = doubled(smooth(rng, rng.uniform(8, 30))) * per_leaf(rng.normal(0, 0.12, count + 1))
    for _ in range(2):
        texture = fractal(rng, rng.uniform(0.7, 1.8))
        texture = np.tanh(2 * texture) if rng.random() < 0.3 else texture
        shade += doubled(texture) * some(rng.uniform(0.1, 0.7), 0.02, 0.3)
    if rng.random() < 0.5:
        angle, pace = rng.uniform(0, np.pi, count + 1), 2 * np.pi / log_uniform(rng, 3, 24, count + 1)
        phase = per_leaf(pace * np.cos(angle)) * x + per_leaf(pace * np.sin(angle)) * y
        waves = np.sin(phase + rng.uniform(0, 3) * doubled(smooth(rng, 15)))
        shade += np.tanh(np.float32(rng.uniform(0.5, 3)) * waves) * some(0.3, 0.05, 0.5)
    tints = rng.normal(0, 0.25, 3) + rng.normal(0, log_uniform(rng, 0.03, 0.5), (count + 1, 3))
    colours = np.exp(tints + rng.normal(-1, log_uniform(rng, 0.15, 0.7), (count + 1, 1)))
    picture = per_leaf(colours) * np.exp(shade)[..., None]
    return np.tanh((picture[::2, ::2] + picture[1::2, ::2] + picture[::2, 1::2] + picture[1::2, 1::2]) / 3.5)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _label_leaves(rng: np.random.Generator, count: int) -> Image.Image:
    canvas = Image.new("I", (FINE, FINE))
    pen = ImageDraw.Draw(canvas)
    pen.fontmode = "1"  # Labels must not be blended.
    radii = np.minimum(FINE, FINE / np.sqrt(count) / 4 / np.sqrt(rng.random(count) + 1e-4))
    kinds = rng.choice(4, count, p=rng.dirichlet([1, 1, 0.6, 0.05]))
    upright = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.03)
    centres = FINE * (rng.random(count) + 1j * rng.random(count))
    for label, (radius, kind, centre) in enumerate(zip(radii, kinds, centres, strict=True), 1):
        turn = np.exp(1j * (upright if kind == 1 and rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)))
        if kind == 3:
            text, size = "".join(rng.choice(LETTERS, 10)), int(np.clip(radius, 16, 64))
            pen.text((centre.real, centre.imag), text, label, _font(size), anchor="mm")
            continue
        if kind == 0:  # A blob.
            angles = np.linspace(0, 2 * np.pi, 32)
            ripple = np.sin(rng.integers(2, 7) * angles) + 0.4 * rng.normal(size=32) * rng.random()
            outline = np.exp(1j * angles) * (1 + 0.3 * rng.random() * ripple)
        elif kind == 1:  # A box.
            outline = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
        else:  # A bent line.
            along = np.linspace(-2, 2, 12)
            outline = along + 1j * rng.normal(0, 0.15) * along**2
        points = centre + radius * turn * (outline.real + 1j * rng.uniform(0.2, 1) * outline.imag)
        corners = np.stack([points.real, points.imag], axis=-1).ravel().tolist()
        if kind == 2:
            pen.line(corners, label, int(rng.integers(1, 7)))
        else:
            pen.polygon(corners, label)
    return canvas
