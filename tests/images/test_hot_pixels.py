import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from denoise_jax.images import hot_pixels
from denoise_jax.images.validity import valid_pixels

RNG = np.random.default_rng


def without_hot_pixels(pixels):
    return hot_pixels.without_hot_pixels(pixels, valid_pixels(pixels, has_noise=False))


def background():
    return np.rint(RNG(0).normal(100, 4, (300, 200, 1))).astype(np.uint16)


def test_single_ones_pairs_and_those_at_edges_and_between_bands_go_and_nothing_else(monkeypatch):
    monkeypatch.setattr("denoise_jax.images.bands.BAND_PIXELS", 1)
    pixels, places = background(), ([0, 50, 50, 119, 120, 299, 200], [0, 70, 71, 30, 90, 100, 199])
    pixels[places] = [[900], [400], [65_535], [300], [250], [2000], [500]]
    repaired, count = without_hot_pixels(pixels)
    assert count == 7 == np.count_nonzero(repaired != pixels) and np.abs(repaired[places] - 100.0).max() < 4


@pytest.mark.parametrize("width", [0.5, 0.8, 1.3])
def test_spots_stay_however_bright(width):
    y, x = np.indices((300, 200))[..., None]
    centres = [(30 + 40 * at + at / 12, 100 + at / 12) for at in range(7)]
    spots = sum(np.exp(-((y - cy) ** 2 + (x - cx) ** 2) / (2 * width**2)) for cy, cx in centres)
    assert [without_hot_pixels(background() + peak * spots)[1] for peak in (50 / width**2, 500, 50_000)] == [0] * 3


def test_burnt_in_text_stays_with_its_dots():
    ink = Image.new("1", (200, 300))
    ImageDraw.Draw(ink).text((10, 40), "t = 12.5 min; i: j, 0.1 um", 1, ImageFont.load_default_imagefont())
    assert without_hot_pixels(np.where(np.asarray(ink)[..., None], 65_535, background()))[1] == 0


@pytest.mark.parametrize(("rate", "read_noise"), [(0.0005, 0), (0.03, 0), (0.03, 0.02)])
def test_single_photons_stay(rate, read_noise):
    counts = RNG(0).poisson(rate, (300, 200, 1)) + RNG(1).normal(0, read_noise, (300, 200, 1))
    assert without_hot_pixels(counts)[1] <= 0.005 * counts.sum()


def test_missing_values_stay():
    pixels = background().astype(np.float32)
    pixels[10, 10], pixels[40, 40], pixels[80, 80] = np.nan, np.inf, -3e38
    assert without_hot_pixels(pixels)[1] == 0
