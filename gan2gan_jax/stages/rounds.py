"""Step 3: rounds of Noise2Noise on pairs made from the last stage's estimate and fresh generated noise (Eqs. 7-9)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.config import scaled_steps
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.layers import box_mean
from denoise_jax.nn.losses import per_image
from denoise_jax.nn.networks import apply_training, init_network
from denoise_jax.nn.optimizers import muon
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params, Variables
from denoise_jax.registry import LOSSES
from gan2gan_jax.networks.roles import Networks
from gan2gan_jax.noise.model import NoiseModel, generate
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.stages import teaching, wgan


def round_name(number: int) -> str:
    return f"round_{number}"


def make_optimizer(settings: ConfigDict, steps: int | jax.Array) -> optax.GradientTransformation:
    if settings.optimizer == "muon":
        return muon(settings.learning_rate, steps)
    # Halved after each third: every 10 of the paper's 30 epochs.
    return optax.adam(lambda count: settings.learning_rate * 0.5 ** (3 * count // steps))


class RoundState(TrainState):
    """The denoiser's state, and what a round leaves as it is. That is data, so that the rounds compile once."""

    teacher: Variables
    g1: Variables
    noise: NoiseModel
    steps: jax.Array
    kept_residual: jax.Array


@dataclass(frozen=True, eq=False)
class Round:
    """The pure functions of a round."""

    networks: Networks
    teacher: nn.Module
    config: ConfigDict
    undoes_clipping: bool = False

    def make_pair(self, state: RoundState, batch: Batch, keys: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """An input, its target, and the noise's strength. Teacher and g1 run in evaluation mode."""
        settings, model = self.config.rounds, state.noise
        turn_keys, input_keys, target_keys = jax.vmap(lambda key: jax.random.split(key, 3), out_axes=1)(keys)
        draw = partial(generate, self.networks, state.g1, side=batch.noisy.shape[1], channel=batch.channel)
        noise = draw(input_keys)
        clean = jnp.asarray(self.teacher.apply(state.teacher, batch.noisy, batch.channel))
        # Early estimates are still noisy, and noise that followed their ups and downs would give those away.
        brightness = box_mean(clean, 1)
        strength = model.strength(brightness, batch)
        if any(settings.kept_residual):
            clean = teaching.restore_edges(batch.noisy, clean, strength, noise)
            clean = teaching.restore_texture(batch.noisy, clean, strength, state.kept_residual)
        # Transposed only now: real noise can differ along rows and columns, and the teacher knows it one way round.
        turned = jax.vmap(jax.random.bernoulli)(turn_keys)[:, None, None, None]
        clean, brightness = (jnp.where(turned, x.swapaxes(1, 2), x) for x in (clean, brightness))
        target = clean
        if settings.target == "noisy":
            target += model.scaled(draw(target_keys), brightness, batch)
        if self.undoes_clipping:
            target -= model.clipping_bias(brightness, batch)
        return clean + model.scaled(noise, brightness, batch), target, strength

    def loss(
        self, state: RoundState, params: Params, batch_stats: BatchStats, inputs: tuple[Batch, jax.Array]
    ) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
        batch, keys = inputs
        noisy, target, strength = self.make_pair(state, batch, keys)
        # PSNR counts relative error, so a noisy image must not drown out a quiet one.
        unit = self.networks.unit_of(batch.channel)
        weights = 1 / (unit * jnp.maximum(per_image(strength), unit / 4))
        result, batch_stats = apply_training(self.networks.denoiser, params, batch_stats, noisy, batch.channel)
        return (weights * per_image(LOSSES[self.config.rounds.loss](result, target))).mean(), (batch_stats, {})

    def step(self, state: RoundState, batch: Batch, keys: jax.Array) -> tuple[RoundState, Metrics]:
        optimizer = make_optimizer(self.config.rounds, state.steps)
        return state.descend(optimizer, partial(self.loss, state), (batch, keys), self.config.microbatches)

    def export(self, state: RoundState) -> Export:
        extras = state.noise.as_extras(state.g1)
        return Export.of(self.networks.denoiser, state.variables, extras, networks=self.config.networks)


def stages(
    networks: Networks,
    noise: NoiseModel,
    config: ConfigDict,
    data: Dataset,
    surveys: Sequence[Survey],
    initial: Variables | None,
) -> list[Stage[RoundState, Batch]]:
    """The first round starts from `initial`, or from scratch, and each later one from the round before."""
    settings = config.rounds
    first, later = (Round(networks, teacher, config) for teacher in (networks.g2, networks.denoiser))

    def stage(number: int, steps: int) -> Stage[RoundState, Batch]:
        name = round_name(number)
        previous, functions = (wgan.NAME, first) if number == 1 else (round_name(number - 1), later)
        # Only the last may leave the noisy pixels' mean: the noise model is a function of it, so teachers keep it.
        if number == len(settings.steps) and (free := noise.unclipping(networks.denoiser, surveys)) is not None:
            functions = replace(functions, networks=replace(networks, denoiser=free), undoes_clipping=True)

        def init(key: jax.Array, results: Results) -> RoundState:
            variables, extras = initial if number == 1 else results[previous].variables, results[wgan.NAME].extras
            return RoundState.create(
                variables or init_network(networks.denoiser, key, settings.crop, data.scaling.colours),
                make_optimizer(settings, steps),
                teacher=results[previous].variables,
                g1=extras["g1"],
                noise=noise.from_extras(extras),
                steps=np.int32(steps),
                kept_residual=np.float32(settings.kept_residual[:number][-1]),
            )

        return Stage(
            name=name,
            steps=steps,
            batch_size=settings.batch_size,
            batch_size_key="rounds.batch_size",
            scaling=data.scaling,
            init=init,
            batches=lambda start: data.batches(name, start, settings.batch_size, settings.crop, transpose=False),
            step=functions.step,
            export=functions.export,
        )

    return [stage(number, scaled_steps(config, steps)) for number, steps in enumerate(settings.steps, 1)]
