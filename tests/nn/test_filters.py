import numpy as np
import pytest

from denoise_jax.nn.filters import filtered, halve, halved


@pytest.mark.parametrize("times", [0, 1, 2])
def test_halving_by_sums_equals_halving_by_matrices(times):
    planes = np.random.default_rng(0).normal(size=(2, 3, 8, 12)).astype(np.float32)
    np.testing.assert_allclose(halved(planes, times), filtered(planes, *[halve] * times), atol=1e-6)
