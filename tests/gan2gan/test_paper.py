from functools import partial

import jax
import numpy as np
import pytest
from pictures import SIGMA, noisy_scene

import denoise_jax as dj
from denoise_jax.feed.batch import Batch
from denoise_jax.images.arrays import open_array
from denoise_jax.nn.networks import jit_once
from denoise_jax.nn.parallel import DEVICE_AXIS
from gan2gan_jax import recipe
from gan2gan_jax.networks import roles
from gan2gan_jax.networks.paper import BatchNormCritic, DnCNN, TransposedGenerator
from gan2gan_jax.stages import losses, rounds, wgan

PAPER = roles.paper(dj.get_config("gan2gan_paper"), 1)
IMAGE = np.zeros((1, 64, 64, 1), np.float32)


def dncnn_size(depth):
    return 9 * 64 + (depth - 2) * (9 * 64 * 64 + 2 * 64) + 9 * 64


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("g1", 16 * (128 * 64 + 64 * 32 + 32 * 16 + 16 * 8 + 8) + 2 * (64 + 32 + 16 + 8)),
        ("g2", dncnn_size(15)),
        ("g3", dncnn_size(17)),
        ("denoiser", dncnn_size(17)),
        ("critic", 16 * (128 + 128 * 256 + 256 * 512 + 512) + 2 * (128 + 256 + 512)),
    ],
)
def test_parameter_counts(name, count):
    inputs = np.zeros((1, 128), np.float32) if name == "g1" else IMAGE
    output, variables = jax.eval_shape(getattr(PAPER, name).init_with_output, jax.random.key(0), inputs)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == count
    assert output.shape == ((1,) if name == "critic" else IMAGE.shape)


def test_losses_against_values_worked_by_hand():
    noise = losses.wasserstein(np.array([1.0, 3.0]), np.array([0.5, -1.5]))
    cycle = losses.cycle(np.array([0.2, 0.8]), np.array([0.3, 0.5]))
    assert (noise, cycle) == pytest.approx((2.5, 0.2))
    assert losses.generator_objective(noise, -0.25, cycle, (5, 1, 10)) == pytest.approx(12.5 - 0.25 + 2)
    assert losses.gradient_penalty(lambda x: 3 * x.sum(axis=(1, 2, 3)), np.ones((2, 2, 2, 1))) == pytest.approx(36)


def test_the_preset_has_the_published_schedule():
    config = dj.get_config("gan2gan_paper")
    assert config.data.feeder == "tfdata"
    config.data.feeder = "memory"
    plan = recipe.plan(config, [("", [open_array(noisy_scene(0, (480, 480)))])], None)
    assert [(stage.name, stage.steps, stage.batch_size) for stage in plan.stages] == [
        ("wgan", 30 * (10_000 // 64), 64),
        *((f"round_{number}", 30 * (20_500 // 128), 128) for number in (1, 2, 3)),
    ]
    first = next(plan.stages[0].batches(0))
    assert first.images.noisy.shape == first.noise.shape == (64, 64, 64, 1)
    # Values are divided by 255, each crop loses its own mean, and the samples hold no picture.
    assert (plan.previewed.scaling.channels[0].offset, plan.previewed.scaling.channels[0].span) == (0, 1)
    assert np.abs(first.noise.mean(axis=(1, 2))).max() < 1e-6
    assert 255 * first.noise.std() == pytest.approx(SIGMA, rel=0.03)

    # Under a constant gradient, Adam's step is its learning rate.
    optimizer, weight, rates = rounds.make_optimizer(config.rounds, 6), np.zeros(()), []
    state = optimizer.init(weight)
    for _ in range(6):
        update, state = optimizer.update(np.ones(()), state)
        rates.append(-update)
    np.testing.assert_allclose(rates, [1e-3, 1e-3, 5e-4, 5e-4, 2.5e-4, 2.5e-4], rtol=1e-3)
    # PyTorch's first RMSprop step is lr g / sqrt(0.01 g^2), however small g is.
    critic = wgan.build(PAPER, config, 30).critic_optimizer
    assert critic.update(np.float32(1e-5), critic.init(weight))[0] == pytest.approx(-5e-4, rel=0.02)


def test_a_step_of_the_papers_wgan_has_the_objective_of_its_equations_and_clips_the_critics():
    """Narrowed, for speed. The expected values come from the networks alone, not from the training code."""
    config = dj.get_config("gan2gan_paper")
    config.wgan.critic_updates = 2
    nets = roles.Networks(
        TransposedGenerator(1), DnCNN(3, 4, sigmoid=True), DnCNN(3, 4), BatchNormCritic((4, 4, 4)), DnCNN(3, 4)
    )
    gan = wgan.build(nets, config, 30)
    state = jit_once(partial(gan.init, 1), jax.random.key(0))
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(1), 4)
    noisy, noise = rng.random((4, 64, 64, 1), np.float32), rng.normal(0, 0.1, (4, 64, 64, 1)).astype(np.float32)
    batch = wgan.WGANBatch(Batch(noisy, None, np.zeros(4, int), np.zeros(4, int)), noise)

    def on_one_device(function):
        mapped = jax.vmap(lambda _: function(), axis_name=DEVICE_AXIS)
        return jax.tree.map(lambda leaf: leaf[0], jax.jit(mapped)(np.zeros(1)))

    after, metrics = on_one_device(lambda: gan.step(state, batch, keys))

    def run(network, name, x):
        params = {**state.generators.params, **after.critics.params}[name]
        variables = {
            "params": params,
            "batch_stats": {**state.generators.batch_stats, **state.critics.batch_stats}[name],
        }
        return network.apply(variables, x, train=True, mutable=True)[0]

    def by_the_equations():
        fake_noise = run(nets.g1, "g1", jax.vmap(lambda key: jax.random.normal(key, (128,)))(keys))
        clean = run(nets.g2, "g2", noisy)
        l_n = run(nets.critic, "f1", noise).mean() - run(nets.critic, "f1", fake_noise).mean()
        l_z = run(nets.critic, "f2", noisy).mean() - run(nets.critic, "f2", clean + fake_noise).mean()
        return l_n, l_z, abs(noisy - run(nets.g3, "g3", clean)).mean(), clean

    l_n, l_z, l_cyc, clean = on_one_device(by_the_equations)
    measured = [metrics[name] for name in ("noise_distance", "image_distance", "cycle", "loss")]
    np.testing.assert_allclose(measured, [l_n, l_z, l_cyc, 5 * l_n + l_z + 10 * l_cyc], rtol=2e-3, atol=1e-8)
    assert clean.min() > 0 and clean.max() < 1
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(after.critics.params)) == pytest.approx(0.02)
    for name in ("g1", "g2", "g3"):
        moved = jax.tree.map(
            lambda a, b: np.abs(a - b).max(), state.generators.params[name], after.generators.params[name]
        )
        assert max(jax.tree.leaves(moved)) == pytest.approx(4e-4, rel=0.02)


def test_the_preset_runs_through_and_an_untrained_generator_fails_the_run(tmp_path, monkeypatch):
    narrow = roles.Networks(
        TransposedGenerator(1), DnCNN(3, 4, sigmoid=True), DnCNN(3, 4), BatchNormCritic((4,)), DnCNN(3, 4)
    )
    monkeypatch.setattr(roles, "paper", lambda config, colours: narrow)
    config = dj.get_config("gan2gan_paper")
    config.data.feeder = "memory"
    config.wgan.update(epochs=0, steps=2, batch_size=2, critic_updates=1)
    config.rounds.update(steps=(2,), batch_size=2)
    with pytest.raises(dj.UserError, match=r"Training failed\. The noise generator collapsed"):
        dj.denoise(noisy_scene(0, (256, 256)), config, tmp_path)
    assert (
        dj.Run(tmp_path).stages == ["wgan", "round_1"] and "Real and generated" in dj.Run(tmp_path).report.read_text()
    )
