"""The tests' own images."""

import numpy as np
from scipy.ndimage import gaussian_filter

import denoise_jax as dj

SIGMA = 15


def scene(seed, shape=(128, 128), colours=1):
    """Flat rectangles with soft edges, as uint8 well clear of black and white."""
    rng = np.random.default_rng(seed)
    picture = np.zeros((*shape, colours)) + rng.uniform(60, 190, colours)
    for _ in range(4):
        y, x = (rng.integers(side) for side in shape)
        picture[y : y + shape[0] // 2, x : x + shape[1] // 2] = rng.uniform(60, 190, colours)
    picture = np.rint(gaussian_filter(picture, 1.5, axes=(0, 1))).astype(np.uint8)
    return picture[..., 0] if colours == 1 else picture


def texture(seed, shape=(128, 128)):
    """Floats with detail everywhere, from about 40 to 210."""
    rng = np.random.default_rng(seed)
    fields = [gaussian_filter(rng.normal(size=shape), width) for width in (1.5, 5)]
    return 125 + sum(18 * field / field.std() for field in fields)


def noisy_scene(seed, shape=(128, 128), colours=1, sigma=SIGMA):
    clean = scene(seed, shape, colours)
    return (
        np.rint(clean + np.random.default_rng(seed + 1000).normal(0, sigma, clean.shape)).clip(0, 255).astype(np.uint8)
    )


def psnr(result, reference):
    return 10 * np.log10(255**2 / np.mean((np.asarray(result, float) - reference) ** 2 + 1e-12))


def save_all(folder, images):
    for name, image in images.items():
        dj.write_image(folder / name, image)
    return folder
