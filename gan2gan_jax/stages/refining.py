"""The default's step 2: a W-GAN in which g1 learns what the fitted statistics miss.

g2 is the teacher, and is held still: a few hundred adversarial steps can only make a pretrained denoiser worse. With
Z = g2(Z) + noise, the paper's two critics then see the same thing, so one is shown the noise beside its signal.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from ml_collections import ConfigDict

from denoise_jax.checks.patches import PATCH
from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.images.scaling import Scaling
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.networks import jit_once
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params
from gan2gan_jax.networks.refiner import Critic, Refiner
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.stages import adversaries, losses
from gan2gan_jax.stages.rounds import WGAN

Outcome = tuple[jax.Array, tuple[BatchStats, Metrics]]


class Samples(struct.PyTreeNode):
    noise: jax.Array
    level: jax.Array
    model: FittedNoise


class RefiningState(struct.PyTreeNode):
    g1: TrainState
    critic: TrainState


def stage(
    survey: Survey[FittedNoise], g2: Export, config: ConfigDict, scaling: Scaling
) -> Stage[RefiningState, Samples]:
    settings, steps = config.wgan, adversaries.step_count(config, len(survey.noise))
    g1, critic = Refiner(), Critic(tuple(settings.critic_widths))
    g1_optimizer = adversaries.generator_adam(settings.noise_learning_rate, steps)
    critic_optimizer = adversaries.critic_rmsprop(settings.critic_learning_rate)

    def init(key: jax.Array, results: Results) -> RefiningState:
        def both(key: jax.Array) -> RefiningState:
            blank, states = jnp.zeros((1, PATCH, PATCH, scaling.colours)), []
            for network, optimizer, own in zip(
                (g1, critic), (g1_optimizer, critic_optimizer), jax.random.split(key), strict=True
            ):
                params = network.init(own, blank, blank)["params"]
                states.append(TrainState(params, {}, optimizer.init(params)))
            return RefiningState(*states)

        return jit_once(both, key)

    def batches(start: int) -> Iterator[Samples]:
        sampler = Sampler(survey.weight, PATCH, config.seed, "noise", transpose=False)
        for step in itertools.count(start):
            drawn = [sampler.draw(step * settings.batch_size + own) for own in host_share(settings.batch_size)]
            noise, level = (
                np.stack([crop.cut(own[at]) for at, crop, _ in drawn]) for own in (survey.noise, survey.level)
            )
            yield Samples(noise, level, survey.model.take(survey.row[[at for at, _, _ in drawn]]))  # type: ignore[arg-type]

    def run(network: Any, params: Params, noise: jax.Array, headroom: jax.Array) -> jax.Array:
        return jnp.asarray(network.apply({"params": params}, noise, headroom))

    def critic_loss(params: Params, no_stats: BatchStats, inputs: Any) -> Outcome:
        real, fake, headroom = inputs
        distance = losses.wasserstein(run(critic, params, real, headroom), run(critic, params, fake, headroom))
        penalty = losses.gradient_penalty(lambda noise: run(critic, params, noise, headroom), fake)
        return settings.critic_penalty * penalty - distance, (no_stats, {"noise_distance": distance})

    def step(state: RefiningState, batch: Samples, keys: jax.Array) -> tuple[RefiningState, Metrics]:
        real, headroom = batch.noise / batch.model.std(batch.level), batch.model.headroom(batch.level)
        fitted, judge = batch.model.copula(keys, batch.level), state.critic
        fake = run(g1, state.g1.params, fitted, headroom)
        for _ in range(settings.critic_updates):
            judge, judged = judge.descend(critic_optimizer, critic_loss, (real, fake, headroom), config.microbatches)
            judge = adversaries.clipped(judge, settings.critic_clip)

        def g1_loss(params: Params, no_stats: BatchStats, inputs: Any) -> Outcome:
            scores = run(critic, judge.params, run(g1, params, *inputs), inputs[1])
            return -settings.noise_weight * scores.mean(), (no_stats, {})

        refined, _ = state.g1.descend(g1_optimizer, g1_loss, (fitted, headroom), config.microbatches)
        metrics = {"loss": judged["noise_distance"], "changed_variance": jnp.square(fake - fitted).mean()}
        return RefiningState(refined, judge), metrics

    def export(state: RefiningState) -> Export:
        extras = survey.model.as_extras({"params": state.g1.params})
        return replace(g2, extras=extras, settings={**g2.settings, "networks": survey.model.name})

    return Stage(
        name=WGAN,
        steps=steps,
        batch_size=settings.batch_size,
        batch_size_key="wgan.batch_size",
        scaling=scaling,
        init=init,
        batches=batches,
        step=step,
        export=export,
        is_previewed=False,
        is_validated=False,
    )
