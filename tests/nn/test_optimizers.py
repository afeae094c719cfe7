import jax
import numpy as np
import optax

from denoise_jax.nn.optimizers import muon


def test_muon_orthogonalises_as_optaxs_does_even_a_gradient_of_low_rank():
    rng = np.random.default_rng(0)
    gradients = {name: rng.normal(size=(3, 3, 8, 16)).astype(np.float32) for name in "ab"}
    gradients |= {"wide": gradients["a"][:1, :1], "rank_one": np.ones((3, 3, 8, 16), np.float32), "bias": np.ones(3)}
    layouts = {name: optax.contrib.MuonDimensionNumbers((0, 1, 2), 3) for name in gradients} | {"bias": None}
    theirs = optax.contrib.muon(1.0, weight_decay=0.1, muon_weight_dimension_numbers=layouts, consistent_rms=0.2)
    ours, expected = (
        jax.jit(own.update)(gradients, own.init(gradients), gradients)[0] for own in (muon(1.0, 10, 0.1), theirs)
    )
    for name in gradients:
        np.testing.assert_allclose(ours[name], expected[name], atol=0.01, err_msg=name)
