"""The paper's step 1."""

import numpy as np
import pytest
from pictures import noisy_scene

import denoise_jax as dj
from denoise_jax.feed import examples
from denoise_jax.feed.dataset import Dataset
from denoise_jax.images.arrays import open_array
from gan2gan_jax.noise import patches
from gan2gan_jax.noise.rules import gcbd_score, is_noisy_throughout, wavelet_score

RNG = np.random.default_rng


def survey(*arrays, **settings):
    config = dj.get_config("gan2gan_paper")
    config.patches.update(size=32, stride=16, **settings)
    data = Dataset(examples.noisy_examples([("", [open_array(array) for array in arrays])]), config)
    return patches.survey(data.sample, config.patches)


def test_wavelet_score_is_the_rule_worked_by_hand():
    patch = RNG(0).normal(size=(8, 8)).cumsum(axis=0)
    a, b, c, d = patch[::2, ::2], patch[::2, 1::2], patch[1::2, ::2], patch[1::2, 1::2]
    stds = np.array([band.std() for band in (a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d)])
    assert wavelet_score(patch[None, ..., None])[0] == pytest.approx(np.abs(stds - stds.mean()).mean() / stds.mean())


def test_both_rules_reject_an_edge_but_only_the_wavelet_rule_rejects_stripes():
    flat = 0.5 + RNG(0).normal(0, 0.02, (128, 128))
    patches = np.stack([flat, flat + 0.2 * (np.arange(128) > 60), flat + 0.2 * (np.arange(128) % 2)])[..., None]
    patches[2, :, :, 0] = flat + 0.1 * np.sin(np.arange(128) * 2 * np.pi / 8)
    assert list(gcbd_score(patches) <= 1) == [True, False, True]
    assert list(wavelet_score(patches) <= 0.1) == [True, False, False]


def test_constant_partly_saturated_and_missing_patches_are_not_candidates():
    patches = RNG(0).normal(size=(4, 32, 32, 1))
    patches[1], patches[2, :, :2], patches[3, 5, 5] = 1, 1, np.nan
    assert list(is_noisy_throughout(patches)) == [True, False, False, False]


@pytest.mark.parametrize("rule", ["wavelet", "gcbd"])
def test_the_noise_level_is_found_without_a_lambda(rule):
    found = survey(*(noisy_scene(seed, (192, 192)) for seed in range(3)), rule=rule)
    assert found.noise.std() * found.span[0] == pytest.approx(15, rel=0.06)


def test_too_few_smooth_patches_name_the_cure():
    with pytest.raises(dj.UserError, match=r"Too few smooth patches.*Raise it"):
        survey(noisy_scene(0), threshold=1e-6)
    with pytest.raises(dj.UserError, match=r"Too few smooth patches.*\d+x\d+ pixels"):
        survey(noisy_scene(0, (40, 40)))
