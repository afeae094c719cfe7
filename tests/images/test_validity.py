"""What counts as picture."""

import io

import numpy as np
import pytest
from pictures import noisy_scene, scene
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from denoise_jax.images.validity import fill_invalid, valid_pixels
from denoise_jax.synthetic_noise import mixture

RNG = np.random.default_rng
SHAPE = (200, 256)
Y, X = np.indices(SHAPE)


def text():
    ink = Image.new("1", SHAPE[::-1])
    ImageDraw.Draw(ink).text((10, 170), "t = 12.5 min; 10 um", 1, ImageFont.load_default_imagefont())
    return np.asarray(ink)


MARKS = {
    "text": text(),
    "one row": Y == 0,
    "wedge": Y < (X - 100) / 30,
    "round field": np.hypot(Y - 100, X - 128) > 98,
    "scale bar": (abs(Y - 180) < 2) & (abs(X - 200) < 10),
}


def invalid(pixels):
    return ~valid_pixels(np.atleast_3d(pixels))


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize(
    ("dtype", "offset", "value"), [("u1", 0, 255), ("u2", 2000, 0), ("i2", -1000, -3024), ("f4", 0, -3.4e38)]
)
def test_marks_are_found_exactly(mark, dtype, offset, value):
    pixels = (noisy_scene(0, SHAPE, sigma=8).astype(int) + offset).astype(dtype)
    pixels[MARKS[mark]] = value
    np.testing.assert_array_equal(invalid(pixels), MARKS[mark])


def test_coloured_text_and_scattered_no_data_values():
    pixels = noisy_scene(0, SHAPE, 3, sigma=8)
    pixels[MARKS["text"]] = (255, 255, 0)
    np.testing.assert_array_equal(invalid(pixels), MARKS["text"])
    missing = RNG(0).random(SHAPE) < 0.01
    np.testing.assert_array_equal(invalid(np.where(missing, -9999, noisy_scene(0, SHAPE).astype("f4"))), missing)


@pytest.mark.parametrize(
    "make",
    [
        lambda: RNG(0).poisson(0.005, SHAPE),
        lambda: RNG(0).poisson(np.where(X < 128, 0.02, 30)),
        lambda: RNG(0).poisson(0.3, SHAPE).clip(0, 1),
        lambda: np.rint(scene(0, SHAPE) + mixture(RNG(0), SHAPE, 25)),
        lambda: noisy_scene(0, SHAPE, sigma=0.4),
        lambda: noisy_scene(0, SHAPE, sigma=70),
        lambda: np.select(
            [RNG(0).random(SHAPE) < 0.05, RNG(1).random(SHAPE) < 0.05], [0, 255], 1.0 * noisy_scene(0, SHAPE, sigma=2)
        ),
    ],
    ids=["sparse", "sparse beside bright", "binary", "impulses", "faint", "clipped", "salt and pepper"],
)
def test_noise_that_repeats_one_value_is_picture(make):
    assert invalid(make().astype(np.uint8)).mean() < 0.002


def test_jpegs_flat_blocks_are_picture_and_grey_padding_is_not():
    Image.fromarray(noisy_scene(0, SHAPE, sigma=4)).save(compressed := io.BytesIO(), "JPEG", quality=60)
    pixels = np.asarray(Image.open(compressed))
    assert (ndimage.maximum_filter(pixels, 8) == ndimage.minimum_filter(pixels, 8)).any() and not invalid(pixels).any()
    np.testing.assert_array_equal(invalid(np.where(X < 20, 128, noisy_scene(0, SHAPE)))[:, :19], True)


def test_a_border_is_told_from_noise_that_is_clipped_at_its_value():
    pixels = RNG(0).normal(0, 10, SHAPE).clip(0).astype(np.uint8)
    pixels[:3] = 0
    assert invalid(pixels)[:3].all() and not invalid(pixels)[3:].any()


def test_masks_labels_and_empty_planes_hold_no_picture():
    blobs = ndimage.gaussian_filter(RNG(0).normal(size=SHAPE), 3) > 0.02
    speckly = 255 * (RNG(0).random(SHAPE) < 0.1)
    labels = ndimage.label(blobs)[0]
    for pixels in (blobs.astype("u1"), speckly.astype("u1"), labels.astype("i4"), labels.astype("f4"), 0 * labels):
        assert invalid(pixels).all()
    assert invalid(RNG(0).integers(256, size=(labels.max() + 1, 3), dtype="u1")[labels]).all()


def test_filling_continues_the_noise_and_forgets_what_was_there():
    pixels, valid = noisy_scene(0, SHAPE)[..., None], Y >= 40
    filled = fill_invalid(np.where(valid[..., None], pixels, 0), valid)
    np.testing.assert_array_equal(filled[24:], np.concatenate([pixels[56:40:-1], pixels[40:]]))
    assert np.ptp(filled[:24]) == 0


@pytest.mark.parametrize("top", range(236, 260, 5))
def test_text_is_found_across_the_edge_of_a_band(top, monkeypatch):
    monkeypatch.setattr("denoise_jax.images.bands.BAND_PIXELS", 1)  # Bands then have 256 rows.
    marks = np.roll(np.pad(text(), [(0, 100), (0, 0)]), top - 170, axis=0)
    np.testing.assert_array_equal(invalid(np.where(marks, 255, noisy_scene(0, marks.shape, sigma=8))), marks)
