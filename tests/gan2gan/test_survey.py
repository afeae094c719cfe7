import jax
import numpy as np
import pytest
from pictures import noisy_scene, scene
from scipy.ndimage import gaussian_filter
from surveys import survey

import denoise_jax as dj
from denoise_jax.synthetic_noise import mixture
from gan2gan_jax.networks.fast import FilterGenerator
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.noise.rules import gcbd_score, is_noisy_throughout, wavelet_score
from gan2gan_jax.noise.statistics import neighbour_correlation

RNG = np.random.default_rng


def generated(found):
    generator = FilterGenerator(found.noise.shape[-1], 1)
    latent = jax.random.normal(jax.random.key(0), (64, *generator.latent_shape(32)))
    return np.asarray(generator.apply({"params": FittedNoise.g1_params([found])}, latent, np.zeros(64, int)))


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
    found, span = survey(*(noisy_scene(seed, (192, 192)) for seed in range(3)), rule=rule)
    assert found.std * span == pytest.approx(15, rel=0.06)


def test_borders_saturation_hot_pixels_missing_values_and_offset_leave_the_noise_model_alone():
    plain = noisy_scene(0, (256, 256)).astype(np.float32)
    spoilt = plain + 20_000
    spoilt[:40], spoilt[200:, 200:], spoilt[100:110, 100:110] = 0, 65_535, np.nan
    spoilt[tuple(RNG(0).integers(256, size=(2, 20)))] = 65_535
    (found, span), (found_spoilt, span_spoilt) = survey(plain), survey(spoilt)
    assert span_spoilt == pytest.approx(span, rel=0.15)
    assert found_spoilt.std * span_spoilt == pytest.approx(found.std * span, rel=0.06)
    assert np.abs(found_spoilt.noise).max() < 6


def test_strength_follows_intensity_and_picture():
    ramp = np.tile(np.linspace(20, 400, 384), (256, 1))
    found, span = survey(*((ramp + gain * np.sqrt(ramp) * RNG(gain).normal(size=ramp.shape)) for gain in (1, 2)))
    conversion = found.candidates.examples[0].conversion
    for owner, gain in enumerate((1, 2)):
        photons = np.array([[64.0], [324.0]])
        stds = found.strength.at((photons - conversion.offset) / span, np.full(2, owner)) * span
        np.testing.assert_allclose(stds, gain * np.sqrt(photons), rtol=0.15)


def test_the_generator_starts_with_the_noises_correlation_in_space_and_colour():
    noise = gaussian_filter(RNG(0).normal(size=(256, 256, 3)), 0.7, axes=(0, 1))
    noise[..., 1] += noise[..., 0]
    fake = generated(survey(scene(0, (256, 256), 3) + 30 * noise)[0])
    assert neighbour_correlation(fake) == pytest.approx(neighbour_correlation(noise[None]), abs=0.05)
    assert np.corrcoef(fake[..., 0].ravel(), fake[..., 1].ravel())[0, 1] == pytest.approx(0.5**0.5, abs=0.05)
    assert fake.std() == pytest.approx(1, abs=0.06)


def test_the_generator_starts_with_the_noises_tails_and_no_mean():
    fake = generated(survey(scene(0, (384, 384)) + mixture(RNG(0), (384, 384), 25))[0])
    assert np.mean(fake**4) / fake.var() ** 2 > 10
    assert abs(fake.mean()) < 0.02


def test_too_few_smooth_patches_name_the_cure():
    with pytest.raises(dj.UserError, match=r"Too few smooth patches.*Raise it"):
        survey(noisy_scene(0), threshold=1e-6)
    for too_little in (noisy_scene(0, (40, 40)), np.full((200, 200), 7, np.uint8)):
        with pytest.raises(dj.UserError, match=r"Too few smooth patches.*\d+x\d+ pixels"):
            survey(too_little)
