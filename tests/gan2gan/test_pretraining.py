"""Generated pictures, simulated noise, and the preset that learns from them."""

from functools import partial

import jax
import numpy as np
import pytest
from pictures import noisy_scene, save_all, scene
from scipy import stats

import denoise_jax as dj
from denoise_jax.checks.patches import excess_kurtosis, neighbour_correlation
from gan2gan_jax.pretraining.cameras import COLOUR_BLOCKS, _demosaic, _quantised
from gan2gan_jax.pretraining.detectors import poisson
from gan2gan_jax.pretraining.pictures import Pictures
from gan2gan_jax.pretraining.simulation import any_noise, simulate


@pytest.mark.parametrize("colours", [1, 3])
def test_a_crop_depends_on_its_number_alone(colours):
    one, other = (Pictures([scene(0, (300, 400), 3)], colours, seed=0) for _ in range(2))
    crops = [one.crop(number, 48)[0] for number in range(12)]
    np.testing.assert_array_equal(other.crop(11, 48)[0], crops[-1])
    assert all(crop.shape == (48, 48, colours) and 0 <= crop.min() <= crop.max() <= 1.001 for crop in crops)
    assert len({crop.tobytes() for crop in crops}) == 12


@pytest.mark.parametrize("rate", [0.05, 1.5, 3.9, 4.1, 40])
def test_photon_counts_are_poisson(rate):
    counts = np.asarray(poisson(np.full(200_000, rate, "f4"), np.random.default_rng(0).standard_normal(200_000, "f4")))
    values = np.arange(80)
    np.testing.assert_allclose((counts[:, None] <= values).mean(axis=0), stats.poisson.cdf(values, rate), atol=0.01)


@pytest.mark.parametrize("guidance", [0.0, 1.0])
def test_demosaicing_is_exact_on_gradients(guidance):
    y, x = np.indices((12, 12))
    sites = np.stack([(y % 2 == 0) & (x % 2 == 0), (y + x) % 2 == 1, (y % 2 == 1) & (x % 2 == 1)])
    planes = np.float32([y + 2 * x, 30 - y, 5 + x])
    np.testing.assert_allclose(_demosaic(planes, sites, guidance)[:, 2:-2, 2:-2], planes[:, 2:-2, 2:-2], atol=1e-4)


@pytest.mark.parametrize("block", COLOUR_BLOCKS)
def test_subsampled_colours_keep_their_means_and_that_share_of_white_noise(block):
    planes = np.random.default_rng(0).normal(3, 1, (2, 64, 64)).astype("f4")
    coded = _quantised(planes, np.full((8, 8), 1e-3, "f4"), block)
    assert (coded.mean(), coded.var()) == pytest.approx((planes.mean(), 64 / np.prod(block)), abs=0.03)


def test_the_noise_is_of_every_kind_and_unbiased_unless_it_says_so():
    clean = np.broadcast_to(np.float32(scene(0, (48, 48), 3) / 255), (200, 48, 48, 3))
    keys = jax.random.split(jax.random.key(0), len(clean))
    pair = jax.device_get(jax.jit(partial(simulate, any_noise))(keys, clean, np.arange(200) % 2 == 0))
    noise = pair.noisy - pair.target
    stds, shifts = noise.std(axis=(1, 2, 3)), np.abs(noise.mean(axis=(1, 2, 3)))
    assert stds.min() < 0.003 and stds.max() > 0.2
    assert np.median((shifts / stds)[~pair.is_biased]) < 0.02 < np.median((shifts / stds)[pair.is_biased])
    kurtoses, correlations = (
        [measure(own[None]) for own in noise] for measure in (excess_kurtosis, neighbour_correlation)
    )
    assert max(kurtoses) > 10 and min(correlations) < 0.02 and max(correlations) > 0.7


def test_the_preset_makes_a_model_that_the_default_can_start_from(blind_config, tmp_path):
    config = dj.get_config("pretrain")
    config.update(kinds=("grey",), widths=(8, 8, 8), batch_size=2, crop=32, summary_crop=48)
    config.denoising.update(grey_steps=60, learning_rate=1e-2)
    config.debiasing.steps = 8
    config.fusing.update(steps=2, batch_size=1)
    config.data.clean = str(save_all(tmp_path / "photographs", {"a.png": scene(0, (200, 200), 3)}))
    run, noisy = dj.train(config, tmp_path / "run"), noisy_scene(0)
    assert run.stages == ["grey_denoising", "grey_debiasing", "grey"]
    first, second, third = (dj.load(run, stage).variables["params"] for stage in run.stages)

    def changed(old, new):
        return {
            name
            for name in new
            if name not in old or not jax.tree.all(jax.tree.map(np.array_equal, old[name], new[name]))
        }

    assert changed(first, second) == {"bias_estimator", "clipping_judge"} and changed(second, third) == {"fusion"}
    assert np.std(dj.load(run)(noisy) - 1.0 * scene(0)) < 0.9 * np.std(noisy - 1.0 * scene(0))

    config = blind_config()
    config.init_from, config.windows = str(run.path), 1
    np.testing.assert_equal(dj.load(dj.train(config, tmp_path / "adapted")).variables, dj.load(run).variables)
