import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from pictures import noisy_scene, psnr, scene

import denoise_jax as dj
from denoise_jax.nn.layers import depth_to_space, space_to_depth
from denoise_jax.nn.losses import l1
from denoise_jax.overrides import override
from msfn_jax.losses import dual_loss, primal_loss
from msfn_jax.networks import FeedbackPass
from msfn_jax.pca import keep_principal_components
from msfn_jax.supervised import DualModel, MixedBatch

NOISY = np.random.default_rng(0).random((2, 12, 12, 3), np.float32)


def build(preset="msfn_tiny", **settings):
    """A config, its model, and parameters jittered so that no zero-initialised layer hides what lies before it."""
    config = dj.get_config(preset)
    for key, value in settings.items():
        override(config, key.replace("__", "."), str(value))
    model, rng = DualModel.from_config(config), np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), np.zeros((1, 16, 16, 3), np.float32))["params"]
    return config, model, jax.tree.map(lambda leaf: rng.normal(0, 0.05, leaf.shape).astype(np.float32), shapes)


def batch(noisy=NOISY, clean=NOISY / 2, is_paired=(True, True)):
    return MixedBatch(noisy, clean, np.zeros(2, int), np.array(is_paired))


def loss(model, config, params, batch):
    value, (_, terms) = model.loss(config.loss, params, {}, batch)
    return value, {"loss": value, **terms}


@pytest.mark.parametrize("remat", [False, True])
def test_the_scan_equals_a_python_loop(remat):
    _, model, params = build(
        model__passes=3, model__blocks=3, model__feedback_modules=2, model__cascade=False, model__remat=remat
    )
    own = params["denoiser"]
    shallow = nn.Conv(16, (3, 3)).apply({"params": own["stem_3x3"]}, space_to_depth(4 * NOISY - 2, 2))
    shallow = nn.Conv(16, (1, 1)).apply({"params": own["stem_1x1"]}, shallow)
    one_pass = jax.jit(FeedbackPass(3, 2, 4, 0.4, False, 12).apply)
    deep, looped = jnp.zeros((2, 6, 6, 32)), []
    for time in range(3):
        deep, correction = one_pass({"params": own["feedback"]}, deep, time == 0, shallow)
        looped.append(NOISY + depth_to_space(correction, 2) / 4)
    scanned = jax.jit(model.estimates)(params, NOISY)
    np.testing.assert_allclose(scanned, looped, atol=1e-5)
    assert np.abs(scanned[1] - scanned[0]).max() > 1e-3


def test_pca_agrees_with_numpys_svd():
    features = (np.random.default_rng(0).normal(size=(2, 9, 7, 8)) * np.arange(1, 9) + 3).astype(np.float32)
    for image, kept in zip(features, keep_principal_components(features, 3), strict=True):
        pixels = image.reshape(-1, 8)
        u, s, vt = np.linalg.svd(pixels - pixels.mean(axis=0), full_matrices=False)
        np.testing.assert_allclose(kept.reshape(-1, 8), u[:, :3] * s[:3] @ vt[:3] + pixels.mean(axis=0), atol=1e-3)


def test_gradients_are_finite_on_constant_images_and_dead_channels():
    config, model, params = build()
    gradient = jax.jit(jax.grad(lambda p, b: loss(model, config, p, b)[0]))
    for weights in (params, jax.tree.map(np.zeros_like, params)):
        for value in (0, 0.5):
            constant = np.full_like(NOISY, value)
            assert all(
                np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(weights, batch(constant, constant)))
            )


def test_losses_against_values_worked_by_hand():
    estimates = np.array([[1.0, 2.0], [3.0, 8.0]]).reshape(2, 2, 1, 1, 1)  # Two passes of two examples.
    zeros = np.zeros((2, 1, 1, 1))
    assert primal_loss(l1, estimates, zeros, np.array([True, True])) == pytest.approx(3.5)
    assert primal_loss(l1, estimates, zeros, np.array([True, False])) == pytest.approx(1.0)
    assert dual_loss(l1, estimates, zeros + 2) == pytest.approx(2.0)


def test_an_unpaired_example_contributes_no_primal_loss():
    config, model, params = build()
    evaluate = jax.jit(jax.grad(lambda p, b: loss(model, config, p, b), has_aux=True))
    other = NOISY / 2
    other[1] = 100
    mixed = evaluate(params, batch(is_paired=(True, False)))
    jax.tree.map(np.testing.assert_array_equal, mixed, evaluate(params, batch(clean=other, is_paired=(True, False))))
    assert mixed[1]["loss"] == pytest.approx(0.9 * mixed[1]["primal"] + 0.1 * mixed[1]["dual"])
    gradients, terms = evaluate(params, batch(is_paired=(False, False)))
    assert terms["primal"] == 0 and terms["dual"] > 0
    assert np.abs(gradients["denoiser"]["stem_3x3"]["kernel"]).max() > 0


def test_ablation_switches():
    config, model, params = build(model__feedback=False, dual__enabled=False)
    assert set(params) == {"denoiser"} and "sfm_0" not in params["denoiser"]["feedback"]
    assert jax.eval_shape(model.estimates, params, NOISY).shape == (1, *NOISY.shape)
    assert set(jax.eval_shape(lambda: loss(model, config, params, batch()))[1]) == {"loss", "primal"}


@pytest.mark.parametrize("feedback", [False, True])
def test_no_loop_is_left_to_slow_the_gradient_on_a_cpu(feedback):
    config, model, params = build(model__feedback=feedback)
    gradient = jax.jit(jax.grad(lambda p: loss(model, config, p, batch())[0]))
    assert "stablehlo.while" not in gradient.lower(params).as_text()


def test_local_attention_does_not_see_far_parts_of_a_picture():
    picture = np.random.default_rng(0).random((1, 16, 160, 3), np.float32)
    changed = np.concatenate([picture[:, :, :128], 1 - picture[:, :, 128:] / 9], axis=2)
    for is_local in (True, False):
        _, model, params = build(model__feedback=False, model__local_attention=is_local)
        before, after = (jax.jit(model.estimates)(params, x)[..., :32, :] for x in (picture, changed))
        assert np.array_equal(before, after) == is_local


def test_the_papers_network_has_the_size_its_description_gives():
    _, model, params = build("msfn_paper")
    block = (9 + 25 + 49) * 64 * 64 + 3 * 64 + (64 * 64 + 64) + (64 * 192 + 192)
    stem, head = (27 * 64 + 64) + (64 * 64 + 64), (9 * 64 * 64 + 64) + (9 * 64 * 3 + 3)
    sizes = {name: sum(leaf.size for leaf in jax.tree.leaves(own)) for name, own in params.items()}
    assert sizes["denoiser"] == stem + 30 * block + 4 * (5 * 64 * 64 + 64) + head
    assert sizes["degradation"] == 8 * ((27 * 64 + 64) + (9 * 64 * 64 + 64) + (64 * 3 + 3))
    assert jax.eval_shape(lambda: model.redegraded(params, model.estimates(params, NOISY))).shape == (4, *NOISY.shape)


def test_a_tiny_model_beats_its_input_and_logs_both_terms(colour_model, paired_run):
    noisy, clean = noisy_scene(9, colours=3), scene(9, colours=3)
    assert psnr(colour_model(noisy), clean) > psnr(noisy, clean) + 3
    assert {"primal", "dual"} < set(paired_run.metrics()[-1])


def test_msfn_u_starts_from_the_paired_model_whatever_its_size(paired_run, colour_model, colour_pairs, tmp_path):
    config = dj.get_config("msfn_unpaired")
    config.update(init_from=str(paired_run.path), effort=0.005)
    config.data.update(noisy=str(colour_pairs), clean=str(colour_pairs), unpaired=str(colour_pairs / "noisy"))
    tuned = dj.load(dj.train(config, tmp_path))
    moved = jax.tree.leaves(jax.tree.map(lambda a, b: np.abs(a - b).max(), tuned.variables, colour_model.variables))
    assert 0 < max(moved) < 2e-3
    assert tuned.scaling == colour_model.scaling


def test_a_pyramid_sees_further_than_a_cascade():
    def reach(**settings):
        _, model, params = build(model__feedback=False, **settings)
        # Without the attention, which sees everything.
        params = jax.tree.map_with_path(lambda path, leaf: leaf * ("select" not in jax.tree_util.keystr(path)), params)
        corner = jax.jit(jax.grad(lambda noisy: model.estimates(params, noisy)[-1, 0, 0, 0].sum()))
        return np.flatnonzero(corner(np.ones((1, 8, 48, 3), np.float32))[0, 0, :, 0]).max()

    assert reach() == 13 and reach(model__pyramid=True, model__projection=3) > 20
