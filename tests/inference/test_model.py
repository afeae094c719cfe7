import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pictures import noisy_scene, psnr, scene

import denoise_jax as dj
from denoise_jax.images.pixels import to_dtype
from denoise_jax.inference.model import Model
from denoise_jax.nn.networks import apply_network
from denoise_jax.store import models
from denoise_jax.store.lookup import find_model


def with_tiles(run, size):
    stored = models.load(find_model(run))
    return Model(replace(stored, export=replace(stored.export, tiles=replace(stored.export.tiles, size=size))))


def test_a_purely_local_network_gives_the_untiled_result():
    run, noisy = Path(__file__).parents[1] / "released/finished_run", (noisy_scene(0, (643, 840)) / 255).astype("f4")
    np.testing.assert_allclose(with_tiles(run, 256)(noisy), with_tiles(run, 1024)(noisy), atol=2e-6)


def test_msfn_tiled_is_close_to_untiled_and_has_no_seam(paired_run, colour_model):
    noisy, clean = noisy_scene(0, (643, 840), 3) / 255, scene(0, (643, 840), 3)
    tiled, whole = 255 * colour_model(noisy), 255 * with_tiles(paired_run, 1024)(noisy)
    assert psnr(tiled, clean) == pytest.approx(psnr(whole, clean), abs=0.05)
    for axis in (0, 1):
        assert np.abs(np.diff((tiled - whole).mean(axis=(axis, 2)))).max() < 0.1


def test_many_sizes_share_one_compilation(blind_run):
    model = dj.load(blind_run)
    apply_network.clear_cache()
    for shape in [(65, 1), (13, 70), (1, 100), (97, 128), (64, 93)]:
        result = model(noisy_scene(0, shape))
        assert (result.shape, result.dtype) == (shape, np.uint8)
    assert apply_network._cache_size() == 1


def test_a_large_picture_needs_little_more_memory_than_its_result():
    grey_model = dj.load(Path(__file__).parents[1] / "released/finished_run")
    noisy = np.tile(noisy_scene(0, (512, 512)).astype(np.uint16) * 257, (16, 2))
    grey_model(noisy[:600, :600])
    tracemalloc.start()
    grey_model(noisy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * noisy.nbytes + 30 * 2**20


@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), (">u2", 65535), ("float32", 1), ("float64", 1)])
def test_every_number_type_gives_the_same_result(grey_model, dtype, white):
    noisy = noisy_scene(7)
    result = grey_model(to_dtype(noisy / 255 * white, np.dtype(dtype)))
    assert result.dtype == dtype
    assert np.abs(result / white * 255 - grey_model(noisy)).max() <= 0.51


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("uint16", 16, 0),
        ("uint16", 1, 0),
        ("float32", 1, 0),
        ("int32", 4, -500),
        ("int8", 1, -128),
        ("uint16", 1, 30_000),
    ],
)
def test_another_intensity_scale_is_denoised_as_well_and_returned_on_that_scale(grey_model, dtype, gain, offset):
    noisy, clean = noisy_scene(7), scene(7)
    result = grey_model((noisy.astype(int) * gain + offset).astype(dtype))
    assert result.dtype == dtype
    assert psnr((result.astype(float) - offset) / gain, clean) > psnr(grey_model(noisy), clean) - 0.7


def test_integers_are_rounded_and_clipped_and_floats_are_not(grey_model):
    assert list(to_dtype(np.array([-3.0, 0.5001, 254.4, 300]), np.dtype("uint8"))) == [0, 1, 254, 255]
    assert to_dtype(np.array([1e30]), np.dtype("int64"))[0] > 0
    assert grey_model((noisy_scene(7) / 255 - 0.4).astype(np.float32)).min() < 0


def test_missing_values_stay_and_do_not_spread(grey_model):
    noisy = (noisy_scene(7) / 255).astype(np.float32)
    holed = noisy.copy()
    holed[5, 5], holed[60, 60], holed[90:100, :20] = np.inf, -np.inf, np.nan
    result, finite = grey_model(holed), np.isfinite(holed)
    np.testing.assert_array_equal(result[~finite], holed[~finite])
    assert np.abs(result - grey_model(noisy))[finite].max() < 0.15
    assert np.isnan(grey_model(np.full((20, 20), np.nan))).all()


def test_constant_areas_come_back_unchanged(grey_model):
    noisy = noisy_scene(7)
    noisy[:20], noisy[90:, 90:] = 0, 255
    result = grey_model(noisy)
    assert (result[:20] == 0).all() and (result[90:, 90:] == 255).all()
    assert psnr(result[30:80], scene(7)[30:80]) > psnr(noisy[30:80], scene(7)[30:80]) + 3
    for value in (0, 77, 255):
        assert (grey_model(np.full((30, 9), value, np.uint8)) == value).all()


def test_stacks_alpha_and_grey_saved_as_rgb(grey_model, colour_model):
    noisy = noisy_scene(7)
    expected = grey_model(noisy)
    np.testing.assert_array_equal(grey_model(np.stack([noisy] * 3))[2], expected)
    np.testing.assert_array_equal(grey_model(np.dstack([noisy] * 3)), np.dstack([expected] * 3))
    rgb = noisy_scene(7, colours=3)
    np.testing.assert_array_equal(colour_model(np.dstack([rgb, noisy])), np.dstack([colour_model(rgb), noisy]))
    with pytest.raises(dj.UserError, match="trained on RGB"):
        colour_model(noisy)
    with pytest.raises(dj.UserError, match="rows and columns"):
        grey_model(np.zeros(5))
    with pytest.raises(dj.UserError, match="read_image"):
        grey_model("noisy.tif")


def test_a_grey_and_an_rgb_model_together_take_either_kind(blind_run, paired_run, grey_model, colour_model):
    both = Model(*(models.load(find_model(run)) for run in (blind_run, paired_run)))
    grey, rgb = noisy_scene(7), noisy_scene(7, colours=3)
    expected = [grey_model(grey), colour_model(rgb), np.dstack([grey_model(grey)] * 3)]
    np.testing.assert_equal(both([grey, rgb, np.dstack([grey] * 3)]), expected)
