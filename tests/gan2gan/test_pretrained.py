"""The shipped models."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from pictures import noisy_scene, psnr, save_all, scene
from scipy.ndimage import gaussian_filter, maximum_filter

import denoise_jax as dj
from denoise_jax.inference.model import Model
from denoise_jax.nn.tiling import TilePolicy
from denoise_jax.store import models
from gan2gan_jax.pretraining.method import SHIPPED

RNG = np.random.default_rng


@pytest.fixture(scope="module")
def pretrained():
    return dj.load("pretrained")


def test_they_fit_in_eight_megabytes():
    assert 10**6 < sum(path.stat().st_size for folder in SHIPPED.values() for path in folder.iterdir()) < 8 * 10**6


def test_one_command_takes_grey_and_colour_of_any_size(command, tmp_path):
    kinds = {"grey.png": ((100, 77), 1), "rgb.png": ((60, 128), 3), "dot.png": ((1, 1), 1)}
    source = save_all(tmp_path / "in", {name: noisy_scene(0, *kind) for name, kind in kinds.items()})
    assert command("denoise", source, tmp_path / "out", "--model=pretrained")[0] == 0
    for name in ("grey.png", "rgb.png"):
        assert psnr(dj.read_image(tmp_path / "out" / name), scene(0, *kinds[name])) > 35
    assert dj.read_image(tmp_path / "out/dot.png") == noisy_scene(0, (1, 1))
    assert not (tmp_path / "out_run").exists()


def test_a_folder_of_that_name_wins(paired_run, tmp_path, monkeypatch):
    shutil.copytree(paired_run.model("msfn"), tmp_path / "pretrained")
    monkeypatch.chdir(tmp_path)
    assert dj.load("pretrained").method == "msfn"


@pytest.mark.parametrize(("colours", "gain", "offset"), [(1, 1.45, 0), (1, 3e-7, 0), (1, 37, -20_000), (3, 0.013, 0)])
def test_the_result_follows_gain_and_offset(pretrained, colours, gain, offset):
    noisy = noisy_scene(0, colours=colours).astype(float)
    np.testing.assert_allclose((pretrained(gain * noisy + offset) - offset) / gain, pretrained(noisy), atol=0.02)


def test_tiles_leave_no_seams():
    stored, noisy = models.load(SHIPPED["grey"]), noisy_scene(0, (128, 640)).astype(float)
    policies = (replace(stored.export.tiles, size=256), TilePolicy(1024, 0))
    tiled, whole = (Model(replace(stored, export=replace(stored.export, tiles=own)))(noisy) for own in policies)
    by_column = np.sqrt(np.square(tiled - whole).mean(axis=0))
    assert 0 < by_column.max() < 0.05 * 15


def test_photon_counts_keep_their_means(pretrained):
    counts = RNG(0).poisson(np.repeat([0.3, 6.0], 64)[:, None], (128, 128)).astype(np.float32)
    result = pretrained(counts)
    for rows in (slice(48), slice(-48, None)):
        assert result[rows].mean() == pytest.approx(counts[rows].mean(), rel=0.03)
        assert result[rows].std() < counts[rows].std() / 4


@pytest.mark.parametrize("photons", [1, 3, 10])
def test_so_do_those_of_a_photograph(pretrained, photons):
    for clean in (skimage.data.camera()[100:228, 150:278], skimage.data.astronaut()[::4, ::4]):
        counts = RNG(0).poisson(clean / 255 * photons).astype(np.float32)
        assert pretrained(counts).mean() == pytest.approx(counts.mean(), rel=0.005)


def test_a_dim_background_keeps_its_light_beside_brighter_parts(pretrained):
    is_bright = np.arange(256) % 64 < 24
    counts = RNG(0).poisson(np.where(is_bright, 1.2, 0.05), (256, 256)).astype(np.float32)
    dim = ~maximum_filter(is_bright, 9)
    assert pretrained(counts)[:, dim].mean() == pytest.approx(counts[:, dim].mean(), rel=0.2)


def test_a_tone_curves_bias_is_undone(pretrained):
    """A Bayer sensor with shot noise, bilinear demosaicing and a power of 1/2.2."""
    clean, (y, x) = scene(0, colours=3) / 255 * 0.7, np.indices((128, 128))
    sites = np.stack([(y % 2 == 0) & (x % 2 == 0), (y + x) % 2 == 1, (y % 2 == 1) & (x % 2 == 1)], axis=-1)
    raw = sites * (clean**2.2 + RNG(0).normal(size=clean.shape) * 0.2 * clean**1.1)
    linear = np.where(
        sites, raw, gaussian_filter(raw, 0.5, axes=(0, 1)) / gaussian_filter(1.0 * sites, 0.5, axes=(0, 1))
    )
    noisy = np.rint(255 * linear.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    before, after = (np.mean(own - 255 * clean) for own in (noisy, pretrained(noisy)))
    assert before < -3 and abs(after) < abs(before) / 2


def test_clipping_is_undone(pretrained):
    clean = np.repeat([10.0, 128, 245, 70], 32)[:, None] * np.ones(128)
    noisy = np.rint(clean + RNG(0).normal(0, 25, clean.shape)).clip(0, 255).astype(np.uint8)
    result = pretrained(noisy)
    for rows in (slice(4, 24), slice(72, 88)):
        assert abs((result - clean)[rows].mean()) < abs((noisy - clean)[rows].mean()) / 2


def test_a_clean_photograph_comes_back_all_but_unchanged(pretrained):
    clean = skimage.data.camera()[128:384:2, 128:384:2]
    assert psnr(pretrained(clean), clean) > 40


def test_hot_pixels_are_removed_and_counted(pretrained, caplog):
    noisy, is_hot = RNG(0).poisson(30, (128, 128)).astype(np.uint16), RNG(1).random((128, 128)) < 0.001
    noisy[is_hot] += 900
    with caplog.at_level("INFO", "denoise_jax"):
        result = pretrained(noisy)
    assert np.abs(result[maximum_filter(is_hot, 9)] - 30.0).max() < 4
    assert f"Removed {is_hot.sum()} hot pixel(s)" in caplog.text
