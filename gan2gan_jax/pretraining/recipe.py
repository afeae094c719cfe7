"""Pretraining as stages. For grey and for RGB, the prior learns to denoise, to undo a bias, and to use a stack."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax import struct
from ml_collections import ConfigDict
from skimage.util import img_as_ubyte

from denoise_jax import progress
from denoise_jax.config import scaled_steps
from denoise_jax.errors import UserError
from denoise_jax.feed import examples
from denoise_jax.feed.sampler import host_share
from denoise_jax.images.scaling import OwnScaling
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.methods.plan import Plan
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.layers import local_mean
from denoise_jax.nn.networks import init_network
from denoise_jax.nn.optimizers import muon
from denoise_jax.nn.parallel import compute_dtype
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params
from gan2gan_jax.networks.prior import Prior
from gan2gan_jax.networks.summary import Summary, band_powers, cells_of
from gan2gan_jax.pretraining.fields import SIDE
from gan2gan_jax.pretraining.method import COLOURS
from gan2gan_jax.pretraining.pictures import Pictures
from gan2gan_jax.pretraining.simulation import Pair, Simulator, any_noise, often_biasing_noise, simulate
from gan2gan_jax.pretraining.stacks import noisy_stack

# In squared units. Without it, flat and noiseless examples, whose error can fall without end, would take over.
ERROR_FLOOR = 0.01
FUSED_ERROR_FLOOR = 0.005
DIAGNOSIS_WEIGHT = 0.05
FALSE_BIAS_WEIGHT = 4.0  # Moving means that were right is worse than leaving ones that were not.
GRADIENT_LIMIT = 5.0
STACK_SIDE = 64
FUSION = "fusion"


class CleanBatch(struct.PyTreeNode):
    clean: jax.Array
    is_specimen: jax.Array


def _in_units(values: jax.Array, summary: Summary) -> jax.Array:
    return values / jnp.maximum(summary.unit, 1e-4)


def _log_error(estimate: jax.Array, pair: Pair, summary: Summary, floor: float = ERROR_FLOOR) -> jax.Array:
    """Like PSNR, it counts a quiet example as much as a noisy one."""
    return jnp.log(jnp.square(_in_units(estimate - pair.target, summary)).mean(axis=(1, 2, 3)) + floor).mean()


def denoising_loss(side: int, prior: Prior, whole: Pair) -> tuple[jax.Array, Metrics]:
    """The trunk, which costs most, gets a corner of `side` pixels. The summary has more to go by, as it has in use.

    Having to name the noise's spectrum as well gives the summary something to learn from the first step on.
    """
    summary = prior.summariser(whole.noisy, whole.jitter)
    pair = whole.replace(noisy=whole.noisy[:, :side, :side], target=whole.target[:, :side, :side])
    estimate = prior.trunk(pair.noisy, summary)
    estimate += pair.is_biased[:, None, None, None] * prior.bias(pair.noisy, estimate, summary)[0]
    log_odds, log_powers = prior.diagnose(summary)
    powers = band_powers(cells_of(_in_units(whole.noisy - whole.target, summary))).mean(axis=1)
    terms = {
        "log_error": _log_error(estimate, pair, summary),
        "bias_diagnosis": optax.sigmoid_binary_cross_entropy(log_odds, pair.is_biased).mean(),
        "spectrum_diagnosis": optax.huber_loss(log_powers, jnp.log(powers + ERROR_FLOOR)).mean(),
    }
    return terms["log_error"] + DIAGNOSIS_WEIGHT * (terms["bias_diagnosis"] + terms["spectrum_diagnosis"]), terms


def debiasing_loss(prior: Prior, pair: Pair) -> tuple[jax.Array, Metrics]:
    """Only the bias estimator and the clipping judge learn. Among all kinds of noise, strong biases are too rare."""
    estimate, summary, _ = jax.lax.stop_gradient(prior.keeping_means(pair.noisy, pair.jitter))
    shift, log_odds = prior.bias(pair.noisy, estimate, summary)
    weights = jnp.where(pair.is_biased, 1, FALSE_BIAS_WEIGHT)
    terms = {
        "log_error": _log_error(estimate + pair.is_biased[:, None, None, None] * shift, pair, summary),
        "bias_diagnosis": (weights * optax.sigmoid_binary_cross_entropy(log_odds, pair.is_biased)).mean(),
    }
    return terms["log_error"] + terms["bias_diagnosis"], terms


def fusing_loss(prior: Prior, pair: Pair) -> tuple[jax.Array, Metrics]:
    """A bias in the local means is not the fusion's to undo."""
    estimate, summary, _ = prior.keeping_means(pair.noisy, pair.jitter, pair.context)
    error = _log_error(
        estimate - pair.is_biased[:, None, None, None] * local_mean(estimate - pair.target),
        pair,
        summary,
        FUSED_ERROR_FLOOR,
    )
    return error, {"log_error": error}


@dataclass(frozen=True)
class Lesson:
    name: str
    steps: int
    simulator: Simulator
    loss: Callable[[Prior, Pair], tuple[jax.Array, Metrics]]
    optimizer: optax.GradientTransformation
    batch_size: int
    side: int  # Of the clean crops.
    part: str = ""  # The one module that learns. The others are held still.


def _stage(
    lesson: Lesson, prior: Prior, earlier: Callable[[Results], Params], pictures: Pictures, config: ConfigDict
) -> Stage[TrainState, CleanBatch]:
    held: Params = {}

    def init(key: jax.Array, results: Results) -> TrainState:
        params = earlier(results)
        if not params or (lesson.part and lesson.part not in params):
            params = {**init_network(prior, key, 32, prior.colours)["params"], **params}
        # The fusion was fitted to the trunk, and no longer serves once that has changed.
        params = {name: own for name, own in params.items() if name != FUSION or prior.takes_context}
        held.update({name: own for name, own in params.items() if lesson.part not in ("", name)})
        return TrainState.create({"params": {name: params[name] for name in params.keys() - held}}, lesson.optimizer)

    def batches(start: int) -> Iterator[CleanBatch]:
        for step in itertools.count(start):
            crops = [pictures.crop(step * lesson.batch_size + at, lesson.side) for at in host_share(lesson.batch_size)]
            yield CleanBatch(*jax.tree.map(lambda *rows: np.stack(rows), *crops))

    def loss(params: Params, batch_stats: BatchStats, pair: Pair) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
        value, terms = nn.apply(lesson.loss, prior)({"params": {**held, **params}}, pair)
        return value, (batch_stats, dict(terms))

    def step(state: TrainState, batch: CleanBatch, keys: jax.Array) -> tuple[TrainState, Metrics]:
        pair = simulate(lesson.simulator, keys, batch.clean, batch.is_specimen)
        return state.descend(lesson.optimizer, loss, pair, config.microbatches)

    return Stage(
        name=lesson.name,
        steps=lesson.steps,
        batch_size=lesson.batch_size,
        batch_size_key="fusing.batch_size" if lesson.part else "batch_size",
        scaling=OwnScaling(prior.colours),
        init=init,
        batches=batches,
        step=step,
        export=lambda state: Export.of(prior, {"params": {**held, **state.params}}),
    )


def _lessons(kind: str, config: ConfigDict) -> list[Lesson]:
    """Those that have steps."""
    first, second, third = config.denoising, config.debiasing, config.fusing
    steps = [scaled_steps(config, own) for own in (first[f"{kind}_steps"], second.steps, third.steps)]
    clipping = optax.clip_by_global_norm(GRADIENT_LIMIT)
    optimizers = (
        optax.chain(clipping, muon(first.learning_rate, steps[0], first.weight_decay)),
        optax.adam(optax.linear_schedule(second.learning_rate, 0, steps[1])),
        optax.chain(optax.clip_by_global_norm(1.0), muon(third.learning_rate, steps[2])),
    )
    denoising = partial(denoising_loss, config.crop)
    wide, narrow = ((config.batch_size, side) for side in (config.summary_crop, config.crop))
    stacks = third.batch_size, 2 * STACK_SIDE, FUSION
    lessons = [
        Lesson(f"{kind}_denoising", steps[0], any_noise, denoising, optimizers[0], *wide),
        Lesson(f"{kind}_debiasing", steps[1], often_biasing_noise, debiasing_loss, optimizers[1], *narrow),
        Lesson(kind, steps[2], noisy_stack, fusing_loss, optimizers[2], *stacks),
    ]
    return [lesson for lesson in lessons if lesson.steps]


def _read_photographs(listed: Sequence[examples.Example]) -> list[np.ndarray]:
    photographs = []
    for example in progress.track(listed, "load", "plane"):
        plane = example.lead
        if plane.dtype not in (np.uint8, np.uint16) or min(plane.height, plane.width) < SIDE:
            raise UserError(f"{plane.name} is no 8- or 16-bit photograph of {SIDE} pixels a side or more. Remove it.")
        photographs.append(np.broadcast_to(img_as_ubyte(plane.read()), (plane.height, plane.width, 3)))
    return photographs


def _params_after(initial: Export | None, stage: str, results: Results) -> Params:
    """A part that no stage has touched yet is the initial model's."""
    exports = filter(None, (initial, results.get(stage)))
    return {name: own for export in exports for name, own in export.variables["params"].items()}


def plan(config: ConfigDict, initial: StoredModel | None) -> Plan:
    if initial and [COLOURS[kind] for kind in config.kinds] != [initial.scaling.colours]:
        raise UserError(f"The model in {config.init_from} is for {initial.scaling} images. Set kinds to that one kind.")
    listed = examples.clean_examples(config.data.clean) if config.data.clean else []
    pictures = partial(Pictures, _read_photographs(listed), seed=config.seed)
    start, stages = initial.export if initial else None, []
    widths = start.arguments["widths"] if start else tuple(config.widths)
    for kind in config.kinds:
        own, follows = pictures(COLOURS[kind]), ""
        for lesson in _lessons(kind, config):
            prior = Prior(widths, COLOURS[kind], compute_dtype(config.precision), takes_context=bool(lesson.part))
            stages.append(_stage(lesson, prior, partial(_params_after, start, follows), own, config))
            follows = lesson.name
    return Plan(stages, findings={"photographs": len(listed)}, fingerprint=examples.fingerprint(listed))
