"""An endless supply of clean crops. Each depends on the seed and its number alone, so pretraining resumes exactly."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image
from scipy import ndimage

from gan2gan_jax.pretraining import leaves, specimens
from gan2gan_jax.pretraining.fields import SIDE, log_uniform

CROPS_PER_PICTURE = 16
PICTURES_IN_USE = 400  # Crops come from this many of the newest pictures, so that a batch's are unrelated.
# Photographs are shrunk to a longer side in this range, which also removes their own noise and compression.
PHOTOGRAPH_SIDES = (320, 1400)
# The shares of photographs, dead leaves and specimens, by number of colours.
SHARES = {1: (0.42, 0.2, 0.38), 3: (0.55, 0.35, 0.1)}
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Pictures:
    """Without `photographs`, 8-bit RGB arrays, dead leaves take their share."""

    def __init__(self, photographs: Sequence[np.ndarray], colours: int, seed: int) -> None:
        self._photographs = [_pyramid(Image.fromarray(pixels)) for pixels in photographs]
        self._colours, self._seed = colours, seed
        self.picture = lru_cache(2 * PICTURES_IN_USE)(self._draw)

    def crop(self, number: int, side: int) -> tuple[np.ndarray, bool]:
        """side x side x colours from 0 to 1, and whether it shows a specimen."""
        rng = np.random.default_rng((self._seed, self._colours, 0, number))
        picture, is_specimen = self.picture(number // CROPS_PER_PICTURE + int(rng.integers(PICTURES_IN_USE)))
        y, x = rng.integers(SIDE - side + 1, size=2)
        crop = np.rot90(picture[y : y + side, x : x + side][:: rng.choice([-1, 1])], int(rng.integers(4)))
        if is_specimen or rng.random() < 0.4:
            crop = crop[..., rng.permutation(3)]
        if self._colours == 1:
            crop = crop[..., :1] if is_specimen else crop @ LUMA[:, None]
        if not is_specimen:
            if rng.random() < (0.15 if self._colours == 1 else 0.5):  # Sensors have more pixels than lenses resolve.
                crop = ndimage.gaussian_filter(crop, float(log_uniform(rng, 0.5, 3)), axes=(0, 1))
            crop = crop ** np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.08, self._colours))
        if rng.random() < (0.12 if is_specimen else 0.05):  # Bright field, and electron micrographs.
            crop = 1 - crop
        return crop.astype(np.float32), is_specimen

    def _draw(self, number: int) -> tuple[np.ndarray, bool]:
        """SIDE x SIDE x 3, and whether it shows a specimen."""
        rng = np.random.default_rng((self._seed, self._colours, 1, number))
        kind = rng.choice(3, p=SHARES[self._colours])
        if kind == 0 and self._photographs:
            # Most of a photograph is sky or out of focus, which teaches little.
            views = [self._view(rng) for _ in range(2)]
            return max(views, key=lambda view: np.abs(np.diff(view, axis=0)).mean()), False
        return (specimens.draw(rng), True) if kind == 2 else (leaves.draw(rng), False)

    def _view(self, rng: np.random.Generator) -> np.ndarray:
        levels = self._photographs[rng.integers(len(self._photographs))]
        level = levels[rng.integers(len(levels))]
        reach = min(*level.size, round(SIDE * rng.uniform(1.42, 2.3)))
        left, top = (int(rng.integers(side - reach + 1)) for side in level.size)
        view = level.crop((left, top, left + reach, top + reach))
        margin = 0.0
        if rng.random() < 0.3:
            view, margin = view.rotate(rng.uniform(0, 90), Image.Resampling.BICUBIC), 0.147 * reach
        box = (margin, margin, reach - margin, reach - margin)
        return np.asarray(view.resize((SIDE, SIDE), Image.Resampling.LANCZOS, box), np.float32) / 255


def _pyramid(photograph: Image.Image) -> list[Image.Image]:
    """At 1.8 times the sizes in `PHOTOGRAPH_SIDES`, since a view is shrunk again; never enlarged."""
    factors = {min(1.0, 1.8 * side / max(photograph.size)) for side in np.geomspace(*PHOTOGRAPH_SIDES, 4)}
    sizes = [(round(factor * photograph.width), round(factor * photograph.height)) for factor in sorted(factors)]
    return [photograph.resize(size, Image.Resampling.LANCZOS) for size in sizes]
