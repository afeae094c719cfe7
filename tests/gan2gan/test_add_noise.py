import jax
import numpy as np
import pytest
import small_steps
from pictures import SIGMA, scene

import denoise_jax as dj
from gan2gan_jax.noise.uniform import UniformNoise


def test_the_learned_noise_can_be_added_to_any_picture(grey_model, colour_model):
    clean = scene(5, (100, 150))
    noisy = grey_model.add_noise(clean)
    noise = noisy.astype(float) - clean
    assert noisy.dtype == clean.dtype and abs(noise.mean()) < 0.5 and noise.std() == pytest.approx(SIGMA, rel=0.1)
    np.testing.assert_allclose(grey_model.add_noise(clean / 255) * 255, noisy, atol=0.51)
    assert not np.array_equal(grey_model.add_noise(clean, seed=1), noisy)
    assert not np.array_equal(*grey_model.add_noise(np.stack([clean, clean])))
    flat = grey_model.add_noise(np.full((64, 64), 128, np.uint8))
    assert flat.std() == pytest.approx(SIGMA, rel=0.1)
    with pytest.raises(dj.UserError, match="gan2gan"):
        colour_model.add_noise(scene(5, colours=3))


def test_the_papers_g1_covers_a_picture_of_any_size_with_different_patches():
    _, state, _ = small_steps.make("round")
    noise = UniformNoise().draw(state.g1, jax.random.key(0)[None], np.zeros((1, 70, 130, 1), np.float32))[0]
    assert noise.shape == (70, 130, 1) and np.isfinite(noise).all()
    assert not np.array_equal(noise[:64, :64], noise[:64, 64:128])
