"""Results that are right whatever the number type, the scale and what else the image holds."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from pictures import noisy_scene, psnr, save_all, scene
from PIL import Image
from scipy import ndimage

import denoise_jax as dj
from denoise_jax.evaluation.metrics import score
from denoise_jax.feed import examples, sources
from denoise_jax.feed.dataset import Dataset
from denoise_jax.images.arrays import open_array

RNG = np.random.default_rng
RELEASED = Path(__file__).parents[1] / "released"
PHOTONS = (scene(0) - 50.0) / 80
COUNTS = RNG(0).poisson(PHOTONS).astype(np.uint16)
LABELS = ndimage.label(scene(1) > 120)[0].astype(np.uint16)


@pytest.fixture(scope="module")
def pretrained():
    return dj.load("pretrained")


def dataset(*arrays, axes=None, **options):
    source = [("", [open_array(array, axes) for array in arrays])]
    return Dataset(examples.noisy_examples(source), dj.get_config(), **options)


def test_a_few_photons_come_back_as_floats_and_ordinary_images_as_they_were(pretrained):
    result, ordinary, labels = pretrained([COUNTS, noisy_scene(0), LABELS])
    assert (result.dtype, ordinary.dtype, labels.dtype) == ("float32", "float32", "uint16")
    assert result.mean() == pytest.approx(COUNTS.mean(), rel=0.01) and np.std(result - PHOTONS) < 0.2
    np.testing.assert_array_equal(pretrained(noisy_scene(0)), np.rint(ordinary).astype("u1"), strict=True)
    np.testing.assert_array_equal(pretrained(COUNTS, dtype="same"), np.rint(result.clip(0)).astype("u2"), strict=True)
    np.testing.assert_array_equal(pretrained(noisy_scene(0), dtype="float32"), ordinary, strict=True)
    assert pretrained(COUNTS + 100).dtype == "float32"
    assert pretrained((np.indices((64, 64), "u1") // 3).sum(axis=0, dtype="u1") % 2).dtype == "uint8"


def test_floats_are_written_as_tiff_with_their_metadata_and_masks_keep_their_type(command, pretrained, tmp_path):
    source, output = save_all(tmp_path / "in", {"labels.png": LABELS}), tmp_path / "out"
    Image.fromarray(COUNTS).save(source / "plain.png", dpi=(254, 254))
    stack = np.stack([COUNTS, COUNTS])
    tifffile.imwrite(source / "ij.tif", stack, imagej=True, metadata={"axes": "ZYX", "spacing": 0.3, "unit": "um"})
    tifffile.imwrite(source / "a.ome.tif", stack, compression="lzw", predictor=True, metadata={"axes": "TYX"})
    tifffile.imwrite(source / "packed.tif", COUNTS, bitspersample=12)
    tifffile.imwrite(source / "lut.tif", COUNTS.astype("u1"), colormap=np.uint16([257 * np.arange(256)] * 3))
    status, _, errors = command("denoise", source, output, "--model=pretrained")
    assert status == 0 and "Results are float32" in errors and "labels.png: a mask" in errors
    for name in ("plain.tif", "ij.tif", "a.ome.tif", "packed.tif", "lut.tif"):
        result = tifffile.imread(output / name)
        assert result.dtype == "float32" and np.abs(result - pretrained(COUNTS)).max() < 1e-3
    assert dj.read_image(output / "ij.tif").calibration.spacing["Z"] == (0.3, "um")
    assert dj.read_image(output / "plain.tif").calibration.spacing["X"] == (pytest.approx(1 / 254), "in")
    assert b'Type="float"' in (output / "a.ome.tif").read_bytes()
    np.testing.assert_array_equal(dj.read_image(output / "labels.png"), LABELS, strict=True)
    assert command("denoise", source, output, "--model=pretrained", "--dtype=same", "--overwrite")[0] == 0
    assert sorted(path.name for path in output.glob("plain.*")) == ["plain.png"]
    assert "one.tif" in command("denoise", source / "plain.png", tmp_path / "one.png", "--model=pretrained")[1]


@pytest.mark.parametrize("model", ["pretrained", RELEASED / "finished_run"], ids=["prior", "format 1"])
@pytest.mark.parametrize(("dtype", "value"), [("u2", 0), ("u2", 65535), ("f4", -9999), ("f4", -3.4e38)])
def test_what_is_not_picture_stays_and_changes_nothing_else(model, dtype, value):
    model, noisy, marked = dj.load(model), noisy_scene(3).astype(dtype), np.zeros((128, 128), bool)
    marked[:2], marked[60:63], marked[100:110, 20:40:3] = True, True, value != 0
    result = model(np.where(marked, value, noisy).astype(dtype))
    assert (result[marked] == np.array(value, dtype)).all()
    assert psnr(result[~marked], scene(3)[~marked]) > psnr(model(noisy)[~marked], scene(3)[~marked]) - 0.6


def test_nor_does_it_reach_the_scaling_or_the_batches():
    plain = noisy_scene(0, (192, 192)).astype(np.uint16)
    marked = plain.copy()
    marked[:3], marked[100:110, 20:40:3] = 0, 65535
    data, (expected,) = dataset(marked, LABELS, 0 * plain), dataset(plain).scaling.channels
    assert len(data.sample) == 1 and data.scaling.channels[0].span == pytest.approx(expected.span, rel=0.03)
    assert np.abs(next(data.batches("any", 0, 16, 96, False)).noisy - 0.5).max() < 1.2


def test_empty_channels_and_colours_stay_empty_and_a_grey_mask_may_lie_among_rgb_images(pretrained, colour_model):
    rgb = noisy_scene(0, colours=3) * np.uint8([1, 1, 0])
    result = pretrained(rgb)
    assert not result[..., 2].any() and psnr(result[..., :2], scene(0, colours=3)[..., :2]) > 32
    assert len(dataset(np.stack([noisy_scene(0), 0 * scene(0)]), axes="CYX").scaling.channels) == 1
    assert dataset(noisy_scene(0, colours=3), LABELS).scaling.colours == 3
    np.testing.assert_array_equal(colour_model(LABELS), LABELS)


@pytest.mark.parametrize(("name", "image"), [("finished_run", "grey"), ("msfn_model", "rgb")])
@pytest.mark.parametrize(("gain", "offset"), [(1.45, 0), (0.7, 0), (1.1, 0), (37, 0), (1, 0.4), (0.02, -3)])
def test_a_model_that_knows_one_scale_is_as_good_at_any_gain_and_offset(name, image, gain, offset):
    model, noisy = dj.load(RELEASED / name), dj.read_image(RELEASED / f"images/{image}.png") / 255
    assert psnr(255 * (model(gain * noisy + offset) - offset) / gain, 255 * model(noisy)) > 48


def test_starting_from_a_model_of_one_channel_gives_each_of_three_its_own_scale():
    scaling = dj.load(RELEASED / "finished_run").scaling
    data = dataset(
        np.float32([gain * noisy_scene(0).astype(float) for gain in (1, 7, 300)]), axes="CYX", scaling=scaling
    )
    assert [loaded.conversion.index for loaded in data.sample] == [0, 1, 2]
    first, *others = (loaded.conversion.to_model(loaded.pixels["noisy"]) for loaded in data.sample)
    np.testing.assert_allclose(others, [first, first], atol=1e-4)


def test_a_pair_in_two_number_types_is_put_on_one_scale_or_refused(pretrained, tmp_path):
    noisy, clean = noisy_scene(0).astype(np.uint16) * 10, scene(0).astype(np.float32) * 10
    expected = dj.evaluate(pretrained, [(noisy.astype(np.float32), clean)])
    assert dj.evaluate(pretrained, [(noisy, clean)])["psnr"] == pytest.approx(expected["psnr"], abs=0.05)
    save_all(tmp_path, {"noisy/a.tif": noisy, "clean/a.tif": clean})
    (pair,) = examples.paired_examples(sources.open_source(str(tmp_path), "noisy"), str(tmp_path))
    np.testing.assert_allclose(pair.clean.read()[..., 0], clean / 65535, rtol=1e-6)
    with pytest.raises(dj.UserError, match="different scales"):
        dj.evaluate(pretrained, [(noisy, clean / 2550)])


@pytest.mark.parametrize(("dtype", "low", "high", "peak"), [("i2", -1000, -300, 700), ("f4", -0.9, -0.2, 1)])
def test_a_score_is_not_flattered_by_clipping(dtype, low, high, peak):
    reference = np.linspace(low, high, 4096).reshape(64, 64, 1).astype(dtype)
    result = (reference + peak / 10 * (-1) ** np.arange(64)[:, None]).astype(dtype)
    assert score(result, reference)[0] == pytest.approx(20, abs=0.01)


def test_beads_on_a_background_of_zeros_keep_their_light():
    y, x = np.indices((128, 128)) % 32 - 16
    beads = np.random.default_rng(0).poisson(40 * np.exp(-(y**2 + x**2) / 18) * (np.hypot(y, x) < 7)).astype(np.uint16)
    noisy = 9 * np.where(np.hypot(y, x) < 7, beads + 1, 0).astype(np.uint16)
    result = dj.load("pretrained")(noisy, dtype="float32")
    assert np.abs(result - noisy)[noisy > 0].mean() > 10 and not result[noisy == 0].any()
    assert result.sum() == pytest.approx(noisy.sum(), rel=0.002)
