"""The pretrained denoiser on stacks: what it gains from neighbours, and what it must not take from them."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from pictures import psnr, save_all, texture
from scipy.ndimage import gaussian_filter, zoom

import denoise_jax as dj
from denoise_jax.images.arrays import open_array
from denoise_jax.images.image import places_of
from denoise_jax.inference import neighbours

RNG = np.random.default_rng
STILL = np.tile(texture(0), (7, 1, 1))


def noisy(clean, seed=0):
    # With the texture's own seed, the first plane's noise would be what the texture was made from.
    return np.float32(clean + RNG(1000 + seed).normal(0, 15, clean.shape))


@pytest.fixture(scope="module")
def both():
    """A time-lapse's results with three planes on each side, and plane by plane."""
    models = [dj.load("pretrained", context=context) for context in (3, 0)]
    return lambda movie: [model(movie, "TYX") for model in models]


def test_a_still_scene_gains_in_every_plane_the_first_and_last_included(both, caplog):
    with caplog.at_level(logging.INFO):
        result = dj.load("pretrained")(noisy(STILL), "TYX")
    assert "Context: 3 plane(s) along t on each side" in caplog.text
    alone = both(noisy(STILL))[1]
    gains = [psnr(own, STILL[0]) - psnr(other, STILL[0]) for own, other in zip(result, alone, strict=True)]
    assert min(gains) > 1.5 and gains[3] > max(gains[0], gains[-1])


def test_an_event_of_one_frame_keeps_its_peak_and_stays_out_of_the_next(both):
    centres = np.zeros((128, 128))
    centres[12::26, 12::26] = 120 * 2 * np.pi * 1.3**2
    clean = STILL.copy()
    clean[3] += gaussian_filter(centres, 1.3)
    found = (both(noisy(clean))[0] - STILL)[:, centres > 0].mean(axis=1) / 120
    assert found[3] > 0.85 and np.abs(found[[2, 4]]).max() < 0.05


@pytest.mark.parametrize("contrast", [60, 300])
def test_a_moving_object_leaves_no_trail_above_a_third_of_the_noise(both, contrast):
    y, x = np.indices((128, 128))
    discs = np.stack([np.hypot(y - 64, x - 20 - 14 * at) < 6 for at in range(7)])
    # A trail is a bias. One draw's noise would move its measure by a tenth of the noise.
    result, alone = np.mean([both(noisy(STILL + contrast * discs, seed)) for seed in range(4)], axis=0)[:, 3] - STILL[3]
    assert abs(result[discs[2] | discs[4]].mean()) < 5
    assert result[discs[3]].mean() == pytest.approx(alone[discs[3]].mean(), abs=5)


def test_a_drifting_scene_is_followed(both):
    clean = np.stack([texture(1, (160, 160))[2 * at : 2 * at + 128, 3 * at : 3 * at + 128] for at in range(7)])
    result, alone = both(noisy(clean))
    assert psnr(result, clean) > psnr(alone, clean) + 1.5


def test_a_bleaching_series_keeps_each_frames_mean(both):
    movie = noisy(STILL * 0.9 ** np.arange(7)[:, None, None])
    np.testing.assert_allclose(both(movie)[0].mean(axis=(1, 2)), movie.mean(axis=(1, 2)), atol=0.1)


def test_unrelated_neighbours_do_no_harm_even_when_forced(both):
    clean = np.stack([texture(seed) for seed in range(7)])
    result, alone = both(noisy(clean))
    assert psnr(result, clean) > psnr(alone, clean) - 0.15


@pytest.mark.parametrize("originals", [1, 2, 4])
def test_repeated_and_interpolated_frames_do_not_confirm_their_own_noise(both, originals):
    result, alone = both(zoom(noisy(STILL[:originals]), (7 / originals, 1, 1), order=1))
    assert psnr(result, STILL) > psnr(alone, STILL) - 0.3


def test_a_fixed_pattern_and_hot_pixels_go_too(both):
    pattern, stripes = RNG(5).normal(0, 8, (128, 128)), RNG(6).normal(0, 5, 128)
    pattern[10::30, 10::30] += 900
    result, alone = both(noisy(STILL + pattern + stripes))
    assert psnr(result, STILL) > psnr(alone, STILL) + 1
    assert np.abs(result - STILL)[:, 10::30, 10::30].max() < 25


def test_missing_values_and_an_empty_frame_stay_out_of_their_neighbours(both):
    movie = noisy(STILL)
    movie[2], movie[4, 40:70, 40:70] = 0, np.nan
    result, alone = both(movie)
    assert not result[2].any() and np.isnan(result).sum() == 900
    assert psnr(result[3], STILL[0]) > psnr(alone[3], STILL[0]) + 2


@pytest.mark.parametrize("axes", ["TCYX", "CTYX"])
def test_each_plane_is_decoded_once_and_only_a_few_are_held(axes, monkeypatch):
    reads, held, take = Counter(), [], neighbours.HeldPlanes.take
    movie = noisy(np.tile(STILL[:1, :40, :40], (14, 2, 1, 1)))
    opened = open_array(movie if axes == "TCYX" else movie.swapaxes(0, 1), axes)
    image = replace(opened, read=lambda position: (reads.update([position]), opened.read(position))[1])
    monkeypatch.setattr(
        neighbours.HeldPlanes, "take", lambda own, *rest: (held.append(len(own._held)), take(own, *rest))[1]
    )
    monkeypatch.setattr("denoise_jax.inference.plane_by_plane.PROFILED_PLANES", 1)
    with dj.load("pretrained", context=3).denoising(places_of([image]), {}) as denoised:
        for position in image.positions():
            denoised(image, position)
    assert set(reads.values()) == {1} and len(reads) == 28 and max(held) <= 2 * 7


def test_numbered_files_are_a_stack_only_if_the_user_says_so(command, refusal, both, tmp_path):
    movie = noisy(STILL)
    source = save_all(tmp_path / "in", {f"cell2_t{8 + at}.tif": plane for at, plane in enumerate(movie)})
    for name, flags, expected in zip(("stack", "single"), (["--sequence=t"], []), both(movie), strict=True):
        assert command("denoise", source, tmp_path / name, "--model=pretrained", *flags)[0] == 0
        written = np.stack([tifffile.imread(tmp_path / name / f"cell2_t{8 + at}.tif") for at in range(7)])
        assert psnr(written, expected) > 60
    again = ("denoise", source, tmp_path / "stack", "--model=pretrained", "--sequence=t")
    assert "7 were there already" in command(*again)[1]
    assert "did not come from this input and model" in refusal(*again, "--config.context=0")
    dj.write_image(source / "cell2_t15.tif", movie[0, :50])
    assert "cell2_t15.tif cannot be in a sequence" in refusal(*again)


def test_a_model_without_context_refuses_to_be_given_one(refusal, paired_run, colour_pairs, tmp_path):
    flags = (f"--model={paired_run.path}", "--config.context=2")
    assert "not trained to use" in refusal("denoise", colour_pairs / "noisy", tmp_path / "out", *flags)
    with pytest.raises(dj.UserError, match="0 to 8"):
        dj.load("pretrained", context=50)
