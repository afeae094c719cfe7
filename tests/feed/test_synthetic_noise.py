import numpy as np
import pytest
from pictures import save_all, scene

import denoise_jax as dj
from denoise_jax.feed import examples
from denoise_jax.synthetic_noise import KINDS


@pytest.mark.parametrize(
    ("kind", "level", "variance"),
    [
        ("gaussian", 25, 25**2),
        ("mixture", 25, 0.1 * 25**2 / 3 + 0.2 * 1 + 0.7 * 0.1**2),
        ("mixture", 50, 0.1 * 50**2 / 3 + 0.2 * 25**2 + 0.7 * 15**2),
        ("correlated", 25, (0.7**2 + 0.3**2) * 25**2),
    ],
)
def test_variance_follows_the_definition(kind, level, variance):
    noise = KINDS[kind](np.random.default_rng(0), (600, 600, 1), level)
    assert noise.shape == (600, 600, 1)
    assert noise.var() == pytest.approx(variance, rel=0.03)


def test_correlated_noise_has_the_neighbour_covariance_of_its_filter():
    noise = KINDS["correlated"](np.random.default_rng(0), (800, 800), 1.0)
    tap = 0.3 / np.sqrt(255)
    assert (noise[:, 1:] * noise[:, :-1]).mean() == pytest.approx(2 * 0.7 * tap + 238 * tap**2, rel=0.08)


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 4095), ("uint16", 65535), ("float32", 1)])
def test_blind_synthetic_sets_have_one_fixed_realisation_and_no_clean_image(tmp_path, dtype, white):
    clean = (scene(0) / 255 * white).astype(dtype)
    listed = examples.clean_examples(str(save_all(tmp_path, {"a.tif": clean, "b.tif": clean})))
    noise = examples.SyntheticNoise.for_examples(dj.get_config().data.noise, listed)
    first, second = examples.with_fixed_noise(listed, noise, seed=0)
    assert first.clean is None
    np.testing.assert_array_equal(first.noisy.read(), first.noisy.read())
    difference = (first.noisy.read() - second.noisy.read()) * (1 if white == 1 else np.iinfo(dtype).max)
    assert difference.std() / np.sqrt(2) == pytest.approx(25 / 255 * white, rel=0.03)
