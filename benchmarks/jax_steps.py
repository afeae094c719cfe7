"""Timing the product's own training steps, fed by its own feeder, and making cases for the twin to check."""

import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sets
from measuring import milliseconds, peak_gibibytes
from ml_collections import ConfigDict

import denoise_jax as dj
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.cores import split_cpu
from denoise_jax.nn.parallel import DEVICE_AXIS
from denoise_jax.nn.types import Params
from denoise_jax.overrides import override
from denoise_jax.registry import METHODS
from denoise_jax.training import devices
from gan2gan_jax.networks import roles
from gan2gan_jax.networks.prior import Trunk
from gan2gan_jax.noise.uniform import draw_latent
from gan2gan_jax.stages import rounds, wgan
from msfn_jax.pca import eigenvectors
from msfn_jax.supervised import DualModel

# For each size and workload, a preset and changes to it. A CPU takes ten seconds over the W-GAN's full batch.
PRESETS: dict[str, dict[str, tuple[str, dict[str, str]]]] = {
    "tiny": {
        "denoiser": ("gan2gan_tiny", {}),
        "wgan": ("gan2gan_paper", {"wgan.batch_size": "2", "wgan.critic_widths": "4,4,4", "wgan.critic_updates": "1"}),
        "msfn": ("msfn_tiny", {}),
    },
    "cpu": {"denoiser": ("gan2gan", {}), "wgan": ("gan2gan_paper", {"wgan.batch_size": "8"}), "msfn": ("msfn", {})},
    "gpu": {
        "denoiser": ("gan2gan", {}),
        "wgan": ("gan2gan_paper", {}),
        "msfn": ("msfn_paper", {"model.remat": "false", "train.batch_size": "8"}),
    },
}
CHECKED_EXAMPLES = 2


def _prepare(workload: str, size: str, settings: dict[str, str]) -> tuple[ConfigDict, Stage, Any, Results]:
    """The config, the stage, its first state, and the results of the stages before it, untrained."""
    preset, changes = PRESETS[size][workload]
    config = dj.get_config(preset)
    for key, text in {**changes, **settings, "data.feeder": "memory"}.items():
        override(config, key, text)
    with tempfile.TemporaryDirectory() as folder:
        config.data.clean = str(sets.write_samples(Path(folder), is_grey=workload != "msfn"))
        plan = METHODS[config.method].plan(config, None, None)
    results: dict[str, Export] = {}
    for stage in plan.stages[: 3 if workload == "denoiser" else 1]:
        state = jax.device_get(stage.init(jax.random.key(0), results))
        results[stage.name] = stage.export(state)
    return config, stage, state, results


def measure(
    workload: str, size: str, settings: dict[str, str], seconds: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures, and the case."""
    split_cpu()
    devices.serial_lapack()  # Until this process ends.
    config, stage, first_state, results = _prepare(workload, size, settings)
    count = devices.count_for(stage, 1)
    state, key = devices.replicate((first_state, jax.random.key_data(jax.random.key(0))), count)
    step, batches = devices.parallel_step(stage.step), devices.share_out(stage.batches(0), count)
    held = next(batches)

    def advance(batch: Any) -> None:
        nonlocal state
        state, _ = step(state, batch, key, 1)

    def wait() -> None:
        jax.block_until_ready(state)

    start = time.perf_counter()
    advance(held)
    wait()
    compiled = time.perf_counter()
    times = milliseconds({"fed": lambda: advance(next(batches)), "held": lambda: advance(held)}, wait, seconds)
    before = time.perf_counter()
    advance(held)
    dispatch = time.perf_counter() - before
    wait()
    memory = jax.local_devices()[0].memory_stats()
    figures = {
        "ms": times["fed"],
        "first step, s": compiled - start,
        "peak GiB": memory["peak_bytes_in_use"] / 2**30 if memory else peak_gibibytes(),
        "waiting for data, %": max(0.0, 100 * (1 - times["held"] / times["fed"])),
        "dispatch, ms": 1000 * dispatch,
    }
    if workload == "msfn":
        figures["eigh, %"] = 100 * _eigh_milliseconds(config, count, seconds / 4) / times["fed"]
    return figures, make_case(workload, config, stage, first_state, results)


def _eigh_milliseconds(config: ConfigDict, devices: int, seconds: float) -> float:
    width = config.model.width * config.model.feedback_modules
    features = jax.random.normal(jax.random.key(0), (config.train.batch_size // devices, width, 4 * width))
    covariances, eigh = features @ features.mT, jax.jit(eigenvectors)
    jax.block_until_ready(eigh(covariances))
    each = milliseconds({"eigh": lambda: jax.block_until_ready(eigh(covariances))}, lambda: None, seconds)["eigh"]
    return each * (config.model.passes - 1)


def matrix_product_rate(precision: str, side: int, seconds: float) -> tuple[str, float]:
    """The devices, and their GFLOP/s."""
    matrix = jax.random.normal(jax.random.key(0), (side, side), precision)  # A GPU is faster on constant values.
    square = jax.jit(lambda x: jnp.matmul(x, x, precision="highest"))
    square(matrix).block_until_ready()
    each = milliseconds({"product": lambda: square(matrix).block_until_ready()}, lambda: None, seconds)["product"]
    return devices.describe(), 2 * side**3 / each / 1e6


def make_case(workload: str, config: ConfigDict, stage: Stage, state: Any, results: Results) -> dict[str, Any]:
    """Weights and a batch, with the loss and gradient that the product's code gives for the batch's first examples."""
    # In float32, rounding flips enough of the W-GAN's thirty layers of ReLUs to move its gradient by several percent.
    exact = config.precision = "float64" if workload == "wgan" else "float32"
    rng, batch = np.random.default_rng(0), next(stage.batches(0))
    keys = jax.random.split(jax.random.key(0), stage.batch_size)
    params = {**state.generators.params, **state.critics.params} if workload == "wgan" else state.params
    # Layers that start at zero would hide those before them.
    params = jax.tree.map(lambda x: x + np.float32(rng.normal(0, 0.01, x.shape)), params)
    state = jax.device_put(state)
    # `inputs` are what the product's loss takes, and `named` the same for the twin.
    inputs: Any = batch
    if workload == "msfn":
        model, settings = (
            DualModel.from_config(config),
            {**config.model, **config.loss, "optimizer": config.train.optimizer},
        )
        named = {"noisy": batch.noisy, "clean": batch.clean}
    elif workload == "wgan":
        gan, settings = wgan.build(roles.paper(config, 1), config, 1), config.wgan.to_dict()
        inputs = (batch, draw_latent(keys))
        named = {"noisy": batch.images.noisy, "noise": batch.noise, "latent": inputs[1]}
    else:
        own = rounds.Round(Trunk(results[rounds.WGAN].arguments["widths"], "float32"), config)
        settings, inputs = {"optimizer": config.rounds.optimizer}, jax.jit(own.make_pair)(state, batch, keys)
        summary = {name: getattr(batch.given, name) for name in ("unit", "black", "code")}
        named = {"noisy": inputs[1], "target": inputs[2], "weight": batch.weight, **summary}

    def loss(params: Params, inputs: Any) -> jax.Array:
        if workload == "msfn":
            return model.loss(config.loss, params, {}, inputs)[0]
        if workload == "denoiser":
            return own.loss(params, {}, inputs)[0]
        _, fakes = gan.generate(params, state.generators.batch_stats, inputs)
        return gan.objective(fakes, state.critics.replace(params=params), inputs[0])[0]

    on_one_device = jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0), axis_name=DEVICE_AXIS))
    first = jax.tree.map(lambda x: np.asarray(x)[:CHECKED_EXAMPLES], (inputs, named))
    exact_params, (inputs, checked) = jax.tree.map(
        lambda x: x.astype(exact) if x.dtype.kind == "f" else x, (params, first)
    )
    with jax.default_matmul_precision("highest"), jax.enable_x64(exact == "float64"):
        outputs = on_one_device(exact_params, jax.tree.map(lambda x: x[None], inputs))
    value, gradients = jax.tree.map(lambda x: np.asarray(x)[0], outputs)
    case = {"workload": workload, "backend": jax.default_backend(), "settings": settings, "params": params}
    case |= {"batch": jax.tree.map(np.asarray, named), "checked": (exact_params, checked)}
    return {**case, "loss": float(value), "gradients": gradients}
