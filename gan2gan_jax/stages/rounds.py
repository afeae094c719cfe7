"""Step 3: rounds of Noise2Noise on pairs made from the last stage's estimate and fresh generated noise (Eqs. 7-9)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.config import scaled_steps
from denoise_jax.feed.batch import Batch
from denoise_jax.images.scaling import Scaling
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.layers import box_mean
from denoise_jax.nn.losses import per_image
from denoise_jax.nn.networks import apply_training, init_network
from denoise_jax.nn.optimizers import muon
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params, Variables
from denoise_jax.registry import LOSSES
from gan2gan_jax.networks.prior import Prior, Trunk
from gan2gan_jax.noise.uniform import UniformNoise
from gan2gan_jax.stages.stand_ins import StandIns

WGAN = "wgan"  # The stage before the first round.


def round_name(number: int) -> str:
    return f"round_{number}" if number else WGAN


def make_optimizer(settings: ConfigDict, steps: int | jax.Array) -> optax.GradientTransformation:
    if settings.optimizer == "muon":
        return muon(settings.learning_rate, steps)
    # Halved after each third: every 10 of the paper's 30 epochs.
    return optax.adam(lambda count: settings.learning_rate * 0.5 ** (3 * count // steps))


class RoundState(TrainState):
    """The denoiser's state, and what a round leaves as it is. That is data, so that the rounds compile once."""

    g1: Variables
    steps: jax.Array
    teacher: Variables  # Empty unless the teacher works inside the step.


@dataclass(frozen=True, eq=False)
class Round:
    """The pure functions of a round. With a `teacher`, its batches are noisy crops, and without, their stand-ins."""

    denoiser: nn.Module
    config: ConfigDict
    teacher: nn.Module | None = None

    def teach(self, state: RoundState, batch: Batch) -> StandIns:
        """The paper's stand-ins: the teacher's estimates as they are."""
        assert self.teacher
        clean = jnp.asarray(self.teacher.apply(state.teacher, batch.noisy, batch.channel))
        return StandIns(clean, clean, UniformNoise(), batch.channel, jnp.ones(len(clean)))

    def make_pair(self, state: RoundState, batch: Any, keys: jax.Array) -> tuple[StandIns, jax.Array, jax.Array]:
        """The stand-ins, the inputs and their targets."""
        input_keys, target_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        own: StandIns = self.teach(state, batch) if self.teacher else batch

        def noisy(keys: jax.Array) -> jax.Array:
            alone = own.noise.recorded(own.clean + own.noise.draw_for_rounds(state.g1, keys, box_mean(own.estimate, 1)))
            return alone if own.left is None else own.clean + own.left * (alone - own.clean)

        return own, noisy(input_keys), noisy(target_keys) if self.config.rounds.target == "noisy" else own.clean

    def loss(self, params: Params, batch_stats: BatchStats, pair: Any) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
        stand_ins, noisy, target = pair
        result, batch_stats = apply_training(self.denoiser, params, batch_stats, noisy, stand_ins.given)
        errors = per_image(LOSSES[self.config.rounds.loss](result, target))
        return (stand_ins.weight * errors).mean(), (batch_stats, {})

    def step(self, state: RoundState, batch: Any, keys: jax.Array) -> tuple[RoundState, Metrics]:
        def loss(params: Params, batch_stats: BatchStats, inputs: Any) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
            return self.loss(params, batch_stats, self.make_pair(state, *inputs))

        optimizer = make_optimizer(self.config.rounds, state.steps)
        return state.descend(optimizer, loss, (batch, keys), self.config.microbatches)


def stages(
    denoiser: nn.Module,
    initial: Variables | None,
    batches: Callable[[int, Export, int], Iterator[Any]],
    config: ConfigDict,
    scaling: Scaling,
    g2: nn.Module | None = None,
    share: float = 1.0,
) -> list[Stage[RoundState, Any]]:
    """The first round starts from `initial`, or from scratch, and each later one from the round before.

    `batches` takes a round's number, its teacher and the first step. With `g2`, teachers work inside the step.
    Each round takes `share` of its steps.
    """
    settings = config.rounds
    # Of the prior only the trunk learns. It is given the real images' summaries, so the rest must stay as it is.
    is_prior = isinstance(denoiser, Prior) and not g2
    trained = Trunk(denoiser.widths, denoiser.dtype) if is_prior else denoiser
    later = Round(trained, config, denoiser if g2 else None)
    first = Round(trained, config, g2) if g2 else later

    def stage(number: int, steps: int) -> Stage[RoundState, Any]:
        teacher: Export
        whole: Variables

        def init(key: jax.Array, results: Results) -> RoundState:
            nonlocal teacher, whole
            teacher = results[round_name(number - 1)]
            start = initial if number == 1 else teacher.variables
            whole = start or init_network(denoiser, key, settings.crop, scaling.colours)
            return RoundState.create(
                {"params": whole["params"]["trunk"]} if is_prior else whole,
                make_optimizer(settings, steps),
                g1=teacher.extras["g1"],
                steps=np.int32(steps),
                teacher=teacher.variables if g2 else {},
            )

        def export(state: RoundState) -> Export:
            variables = state.variables
            if is_prior:
                # The teacher knows pictures better, and the pupil this noise. Between them lie most of the pupil's gain
                # and little of what it has wrongly learned from the stand-ins.
                start = whole["params"]["trunk"]
                trunk = jax.tree.map(lambda old, new: old + settings.blend * (new - old), start, state.params)
                variables = {"params": {**whole["params"], "trunk": trunk}}
            return Export.of(denoiser, variables, teacher.extras, **teacher.settings)

        return Stage(
            name=round_name(number),
            steps=steps,
            batch_size=settings.batch_size,
            batch_size_key="rounds.batch_size",
            scaling=scaling,
            init=init,
            batches=lambda start: batches(number, teacher, start),
            step=(first if number == 1 else later).step,
            export=export,
            resume=lambda state: state.replace(steps=np.int32(steps)),
        )

    return [
        stage(number, scaled_steps(config, math.ceil(share * steps))) for number, steps in enumerate(settings.steps, 1)
    ]
