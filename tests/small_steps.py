"""One step of each kind, on narrow networks with batch norm. Run as a script, it compares one device with four."""

from functools import partial

import jax
import numpy as np
import optax
from flax import linen as nn

import denoise_jax as dj
from denoise_jax.feed.batch import Batch
from denoise_jax.images.scaling import LearnedScaling
from denoise_jax.nn.parallel import compute_dtype
from denoise_jax.nn.state import TrainState
from denoise_jax.training import devices
from gan2gan_jax.networks.paper import BatchNormCritic, DnCNN, TransposedGenerator
from gan2gan_jax.networks.roles import Networks
from gan2gan_jax.stages import rounds, wgan
from msfn_jax import supervised

BATCH = 8
KINDS = ("wgan", "round", "msfn")


class Plain(nn.Module):
    """A g1 or a critic without batch norm, for which microbatches change nothing."""

    generates: bool

    @nn.compact
    def __call__(self, x, channel=None, train=False):
        if self.generates:
            return nn.Dense(64 * 64)(x).reshape(-1, 64, 64, 1)
        return nn.tanh(nn.Conv(4, (4, 4), strides=4)(x)).mean(axis=(1, 2, 3))


def random_like(tree, rng):
    """Compiling the initialisers would double these tests' time, and layers that start at zero hide the others."""
    return jax.tree.map(lambda like: rng.normal(0, 0.1, like.shape).astype(np.float32), tree)


def make(kind, microbatches=1, precision="float32", batch_norm=True):
    """A step, its state and a batch."""
    rng, key, dtype = np.random.default_rng(0), jax.random.key(0), compute_dtype(precision)
    config = dj.get_config("msfn_tiny" if kind == "msfn" else "gan2gan_paper")
    config.update(microbatches=microbatches, precision=precision)
    side = 16 if kind == "msfn" else config.wgan.crop
    noisy, other = rng.random((2, BATCH, side, side, 1), np.float32)
    zeros = np.zeros(BATCH, int)
    if kind == "msfn":
        config.train.optimizer, config.model.width = "adam", 8
        model = supervised.DualModel.from_config(config)
        params = random_like(jax.eval_shape(model.init, key, noisy)["params"], rng)
        state = TrainState(params, {}, optax.adam(optax.constant_schedule(1.0)).init(params))
        step = supervised.stage(model, config, LearnedScaling(1, ()), None, None).step
        return step, state, supervised.MixedBatch(noisy, other, zeros, np.ones(BATCH, bool))

    config.wgan.critic_updates, config.rounds.optimizer = 1, "adam"
    denoiser = DnCNN(3 if batch_norm else 2, 4, dtype=dtype)
    g1, critic = (TransposedGenerator(1), BatchNormCritic((4,))) if batch_norm else (Plain(True), Plain(False))
    nets = Networks(
        g1 if kind == "wgan" else TransposedGenerator(1), denoiser.clone(sigmoid=True), denoiser, critic, denoiser
    )
    gan = wgan.build(nets, config, 30)
    shapes = jax.eval_shape(partial(gan.init, 1), key)

    def drawn(like):
        zero, one = (partial(jax.tree.map, lambda x, v=v: np.full(x.shape, v, x.dtype)) for v in (0, 1))
        return TrainState(random_like(like.params, rng), one(like.batch_stats), zero(like.opt_state))

    state = wgan.WGANState(drawn(shapes.generators), drawn(shapes.critics))
    batch = Batch(noisy, None, zeros, zeros)
    if kind == "wgan":
        return gan.step, state, wgan.WGANBatch(batch, other - 0.5)
    first = gan.export(state)
    frozen = (first.extras["g1"], np.int32(30), first.variables)
    params = first.variables["params"]
    opt_state = rounds.make_optimizer(config.rounds, 30).init(params)
    state = rounds.RoundState(params, first.variables["batch_stats"], opt_state, *frozen)
    return rounds.Round(denoiser, config, nets.g2).step, state, batch


def changes(step, state, batch, count=1):
    """The metrics, and what a step adds to each part of the state, which for an optimiser's part is the gradient."""
    start, key = devices.replicate((state, jax.random.key_data(jax.random.key(1))), count)
    split = next(devices.share_out(iter([batch]), count))
    after, metrics = jax.device_get(devices.parallel_step(step)(start, split, key, 1))
    assert all(leaf.dtype in (np.float32, np.int32) for leaf in jax.tree.leaves(after))
    trained = (
        [(state, after)]
        if isinstance(state, TrainState)
        else [(state.generators, after.generators), (state.critics, after.critics)]
    )
    added = {}
    for number, (old, new) in enumerate(trained):
        for name in ("params", "batch_stats", "opt_state"):
            leaves = jax.tree.leaves(jax.tree.map(np.subtract, getattr(new, name), getattr(old, name)))
            if floats := [x.ravel() for x in leaves if x.dtype.kind == "f"]:
                added[name, number] = np.concatenate(floats)
    return metrics, added


def assert_alike(one, other, tolerance):
    for name in one[0]:
        np.testing.assert_allclose(one[0][name], other[0][name], rtol=tolerance, atol=tolerance / 10, err_msg=name)
    for name, own in one[1].items():
        # Adam's first step is the gradient's sign, which rounding can flip where the gradient is next to zero.
        allowed = tolerance**0.5 * 3 if "params" in name else tolerance
        assert np.linalg.norm(own - other[1][name]) <= allowed * np.linalg.norm(own) + 1e-6, name
        assert own.any()


if __name__ == "__main__":
    assert jax.device_count() == 4
    for kind, microbatches in (("wgan", 1), ("round", 2), ("msfn", 1)):
        made = make(kind, microbatches)
        assert_alike(changes(*made, count=1), changes(*made, count=4), 1e-3)
        print(kind)
