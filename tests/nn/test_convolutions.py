import jax
import numpy as np
import pytest
from flax import linen as nn

from denoise_jax.nn.convolutions import conv, halving_conv

LAYERS = {
    "wider": (conv(7), nn.Conv(7, (3, 3))),
    "narrower": (conv(2), nn.Conv(2, (3, 3))),
    "narrower_5x5": (conv(2, 5), nn.Conv(2, (5, 5))),
    "halving": (halving_conv(3), nn.Conv(3, (4, 4), strides=2, padding=1)),
}


@pytest.mark.parametrize(("backend", "cached_pixels"), [("cpu", 4096), ("cpu", 60), ("gpu", 4096)])
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients_are_those_of_flaxs_own(name, backend, cached_pixels, monkeypatch):
    monkeypatch.setattr("denoise_jax.nn.convolutions.CACHED_PIXELS", cached_pixels)
    monkeypatch.setattr("jax.default_backend", lambda: backend)
    rng = np.random.default_rng(0)
    images = rng.normal(size=(2, 8, 12, 5) if name == "halving" else (2, 6, 10, 5)).astype(np.float32)
    variables = jax.tree.map(
        lambda like: rng.normal(size=like.shape).astype(np.float32),
        jax.eval_shape(LAYERS[name][1].init, jax.random.key(0), images),
    )

    def everything(layer):
        output, pull_back = jax.vjp(layer.apply, variables, images)
        return jax.tree.leaves((output, pull_back(jax.numpy.sin(output))))

    with jax.default_matmul_precision("highest"):
        ours, expected = (jax.jit(everything, static_argnums=0)(layer) for layer in LAYERS[name])
    for one, other in zip(ours, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)
