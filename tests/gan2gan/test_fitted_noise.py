"""The default's noise model, fitted with the pretrained teacher to noise that is known."""

import jax
import numpy as np
import pytest
from pictures import scene
from scipy.ndimage import gaussian_filter

import denoise_jax as dj
from denoise_jax.checks.patches import excess_kurtosis, neighbour_correlation
from denoise_jax.images.arrays import open_array
from denoise_jax.synthetic_noise import mixture
from denoise_jax.training.devices import parallel_step, replicate
from gan2gan_jax import recipe
from gan2gan_jax.assess.generator import Comparison, drawing

RNG = np.random.default_rng
RAMP = np.tile(np.linspace(20, 400, 256), (256, 1))


def plan_for(*arrays, config=None):
    source = [("", [open_array(np.float32(array)) for array in arrays])]
    return recipe.plan(config or dj.get_config(), source, None)


def generated(plan, *levels):
    """In stored values: four samples on a flat field of each example's level."""
    model, (data,) = plan.assess.__self__.survey.model, plan.datasets
    conversion, rows = data.sample[0].conversion, np.arange(len(levels)).repeat(4)
    flat = np.stack([conversion.to_model(np.full((64, 64, conversion.colours), levels[row], "f4")) for row in rows])

    def draw(own, flat):
        noise = own.std(flat) * own.copula(jax.random.split(jax.random.key(0), len(rows)), flat)
        return own.recorded(flat + noise) - flat

    noise = np.asarray(jax.jit(draw)(model.take(rows), flat))
    return conversion.span * noise.reshape(len(levels), 4, *noise.shape[1:])


def test_each_instrument_in_a_folder_gets_its_own_strength_at_each_intensity_and_its_own_grain():
    coarse = gaussian_filter(RNG(3).normal(size=RAMP.shape), 0.7)
    plan = plan_for(RNG(1).poisson(RAMP), RAMP + 2 * RAMP**0.5 * coarse / coarse.std())
    for photons in (64, 324):
        fine_fake, coarse_fake = generated(plan, photons, photons)
        assert (fine_fake.std(), coarse_fake.std() / 2) == pytest.approx((photons**0.5,) * 2, rel=0.15)
    assert neighbour_correlation(fine_fake) == pytest.approx(0, abs=0.07)
    assert neighbour_correlation(coarse_fake) == pytest.approx(neighbour_correlation(coarse[None]), abs=0.07)


def test_colours_are_correlated_as_the_real_ones_are():
    noise = RNG(0).normal(0, 10, (256, 256, 3))
    noise[..., 1] += noise[..., 0]
    (fake,) = generated(plan_for(scene(0, (256, 256), 3) + noise), 128)
    assert np.corrcoef(fake[..., 0].ravel(), fake[..., 1].ravel())[0, 1] == pytest.approx(0.5**0.5, abs=0.1)
    np.testing.assert_allclose(fake.std(axis=(0, 1, 2)), [10, 200**0.5, 10], rtol=0.15)


def test_heavy_tails_are_kept_with_no_mean():
    (fake,) = generated(plan_for(scene(0, (256, 256)) + mixture(RNG(0), (256, 256), 25)), 128)
    assert excess_kurtosis(fake) > 8 and abs(fake.mean()) < 0.03 * fake.std()


def test_a_few_photons_come_as_whole_counts():
    (fake,) = generated(plan_for(RNG(0).poisson(RAMP / 200)), 0.5)
    counts = fake + 0.5
    np.testing.assert_allclose(counts, np.rint(counts), atol=1e-3)
    assert np.mean(counts < 0.5) == pytest.approx(np.exp(-0.5), abs=0.08)
    assert counts.mean() == pytest.approx(0.5, abs=0.08)


def test_stripes_are_part_of_the_noise():
    (fake,) = generated(plan_for(RAMP + RNG(0).normal(0, 10, RAMP.shape) + RNG(1).normal(0, 6, (256, 1))), 200)
    assert fake.mean(axis=2).std() == pytest.approx(6, rel=0.35) and fake.mean(axis=1).std() < 3


def test_borders_saturation_hot_pixels_missing_values_and_offset_leave_the_noise_model_alone():
    spoilt = 20_000.0 + scene(0, (384, 384)) + RNG(0).normal(0, 15, (384, 384))
    spoilt[:40], spoilt[300:, 300:], spoilt[100:110, 100:110] = 0, 65_535, np.nan
    spoilt[tuple(RNG(0).integers(384, size=(2, 20)))] = 65_535
    (found,) = plan_for(spoilt).findings["noise_model"]
    assert found["std"] == pytest.approx(15, rel=0.08) and found["excess_kurtosis"] < 0.5


def test_the_wgan_learns_that_noise_comes_in_clumps_which_no_fitted_statistic_holds():
    strength = np.exp(0.6 * RNG(1).normal(size=(128, 128))).repeat(2, axis=0).repeat(2, axis=1)
    noisy, config = np.float32(RAMP + 12 * strength * RNG(0).normal(size=RAMP.shape)), dj.get_config()
    config.wgan.update(steps=150, batch_size=8)
    plan = plan_for(noisy, config=config)
    (_, wgan, *_), survey = plan.stages, plan.assess.__self__.survey

    def clumping_error(state):
        draw = drawing(survey.model, wgan.export(state).extras["g1"])
        return abs(Comparison.of(survey, 0, draw).figures()["generated_clumping_error"])

    state = replicate(wgan.init(jax.random.key(0), {}), 1)
    before, step = clumping_error(state), parallel_step(wgan.step)
    for number, batch in zip(range(wgan.steps), wgan.batches(0), strict=False):
        state, _ = step(state, jax.tree.map(lambda rows: rows[None], batch), np.uint32([0, 1]), number)
    assert clumping_error(state) < 0.7 * before
