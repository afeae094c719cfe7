"""One step of each kind, on narrow networks with batch norm. Run as a script, it compares one device with four."""

import jax
import numpy as np

import denoise_jax as dj
from denoise_jax import devices
from denoise_jax.stage import compute_dtype
from gan2gan_jax import networks, noise2noise, wgan
from gan2gan_jax.fast_networks import Critic, FilterGenerator
from gan2gan_jax.paper_networks import BatchNormCritic, DnCNN, TransposedGenerator
from gan2gan_jax.strength import KNOTS
from msfn_jax import supervised

BATCH = 8
KINDS = ("wgan", "round", "msfn")


def random_like(tree, rng):
    """Compiling the initialisers would double these tests' time, and layers that start at zero hide the others."""
    return jax.tree.map(lambda like: rng.normal(0, 0.1, like.shape).astype(np.float32), tree)


def make(kind, microbatches=1, precision="float32", batch_norm=True):
    """A step, its state and a batch."""
    rng, key, dtype = np.random.default_rng(0), jax.random.key(0), compute_dtype(precision)
    config = dj.get_config("msfn_tiny" if kind == "msfn" else "gan2gan_paper" if batch_norm else "gan2gan_tiny")
    config.update(microbatches=microbatches, precision=precision)
    side = 16 if kind == "msfn" else config.wgan.crop
    noisy, other = rng.random((2, BATCH, side, side, 1), np.float32)
    if kind == "msfn":
        config.train.optimizer, config.model.width = "adam", 8
        stage = supervised.stage(supervised.DualModel.from_config(config), config, 1, None, {})
        state = jax.device_get(stage.init(key, {}))
        state["params"] = random_like(state["params"], rng)
        return stage.step, state, {"noisy": noisy, "clean": other, "is_paired": np.ones(BATCH, bool)}

    config.wgan.critic_updates, config.rounds.optimizer = 1, "adam"
    denoiser = DnCNN(3 if batch_norm else 2, 4, dtype=dtype)
    g1, critic = (
        (TransposedGenerator(1), BatchNormCritic((4,))) if batch_norm else (FilterGenerator(1, 1), Critic((4,), 1))
    )
    nets = networks.Networks(g1, denoiser.clone(sigmoid=True), denoiser, critic, denoiser, (1.0,))
    fitted = {"quantiles": np.linspace(-4, 4, 65, dtype="f4")[None, None], "filter": rng.random((1, 17, 17, 1, 1)) / 9}
    ones, far = np.ones((1, 1, KNOTS), np.float32), np.array([[[-1e6], [1e6]]], np.float32)
    tables = {"intensities": ones.cumsum(axis=-1), "curves": ones, "grains": np.ones((1, 4, 4, 1)), "bounds": far}
    tables["rows"] = np.zeros(1, int)
    gan = wgan.build(nets, config, 30)
    shapes = jax.eval_shape(lambda: gan.init(1, key, tables, None))
    state = {**jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes), "tables": tables}
    state |= {name: random_like(shapes[name], rng) for name in ("generators", "critics")}
    state["statistics"] = jax.tree.map(np.ones_like, state["statistics"])
    state["generators"]["g1"] = state["generators"]["g1"] if batch_norm else fitted
    batch = {"noisy": noisy, "example": np.zeros(BATCH, int), "channel": np.zeros(BATCH, int)}
    if kind == "wgan":
        return gan.step, state, {**batch, "noise": other - 0.5, "rooms": np.abs(far).repeat(BATCH, axis=0)}
    first = gan.export(state)
    params = first.variables["params"]
    frozen = {"teacher": first.variables, **first.extras, "steps": np.int32(30), "kept_residual": np.float32(0)}
    optimizer = noise2noise.make_optimizer(config.rounds, 30).init(params)
    state = {"params": params, "statistics": state["statistics"]["g2"], "optimizer": optimizer, "frozen": frozen}
    return noise2noise.Round(nets, nets.g2, config.rounds, microbatches).step, state, batch


def changes(step, state, batch, count=1):
    """The metrics, and what a step adds to each part of the state, which for an optimiser's part is the gradient."""
    start, key = devices.replicate((state, jax.random.key_data(jax.random.key(1))), count)
    split = next(devices.share_out(iter([batch]), count))
    after, metrics = jax.device_get(devices.parallel_step(step)(start, split, key, 1))
    assert all(leaf.dtype in (np.float32, np.int32) for leaf in jax.tree.leaves(after))
    added = {name: jax.tree.leaves(jax.tree.map(np.subtract, after[name], state[name])) for name in state}
    floats = {name: [x.ravel() for x in own if x.dtype.kind == "f"] for name, own in added.items()}
    return metrics, {name: np.concatenate(own) for name, own in floats.items() if own}


def assert_alike(one, other, tolerance):
    for name in one[0]:
        np.testing.assert_allclose(one[0][name], other[0][name], rtol=tolerance, atol=tolerance / 10, err_msg=name)
    for name, own in one[1].items():
        # Adam's first step is the gradient's sign, which rounding can flip where the gradient is next to zero.
        allowed = tolerance if "optimizer" in name or name == "statistics" else tolerance**0.5 * 3
        assert np.linalg.norm(own - other[1][name]) <= allowed * np.linalg.norm(own) + 1e-6, name
        assert own.any() or name in ("tables", "frozen")


if __name__ == "__main__":
    assert jax.device_count() == 4
    for kind, microbatches in (("wgan", 1), ("round", 2), ("msfn", 1)):
        made = make(kind, microbatches)
        assert_alike(changes(*made, count=1), changes(*made, count=4), 1e-3)
        print(kind)
