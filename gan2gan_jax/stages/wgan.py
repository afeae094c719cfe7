"""The paper's step 2, the W-GAN. g1 learns the noise, g2 an estimate of the clean image, and g3 keeps g2 faithful."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from ml_collections import ConfigDict

from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import Dataset
from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.accumulation import map_over_microbatches
from denoise_jax.nn.networks import apply_training, jit_once
from denoise_jax.nn.parallel import mean_over_devices
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params
from gan2gan_jax.networks.paper import LATENT
from gan2gan_jax.networks.roles import Networks
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.noise.uniform import UniformNoise, draw_latent
from gan2gan_jax.stages import adversaries, losses, rounds

LAST_RATE_SHARE = 0.1  # Where the authors' schedule ends.


class WGANBatch(struct.PyTreeNode):
    images: Batch
    noise: jax.Array  # A noise sample for each image.


class WGANState(struct.PyTreeNode):
    generators: TrainState  # Its parameters and batch stats are keyed g1, g2 and g3,
    critics: TrainState  # and these f1 and f2.


class Fakes(struct.PyTreeNode):
    """The generators' outputs."""

    noise: jax.Array  # g1(latent), for f1.
    noisy: jax.Array  # g2(Z) + noise, for f2.
    restored: jax.Array  # g3(g2(Z)), for the cycle loss.


@dataclass(frozen=True)
class WGAN:
    """The pure functions of the stage."""

    networks: Networks
    config: ConfigDict
    generator_optimizer: optax.GradientTransformation
    critic_optimizer: optax.GradientTransformation

    def init(self, colours: int, key: jax.Array) -> WGANState:
        nets, side = self.networks, self.config.wgan.crop
        image, channel = jnp.zeros((1, side, side, colours)), jnp.zeros(1, jnp.int32)
        roles = {"g1": nets.g1, "g2": nets.g2, "g3": nets.g3, "f1": nets.critic, "f2": nets.critic}
        variables = {
            name: network.init(own, jnp.zeros((1, LATENT)) if name == "g1" else image, channel)
            for (name, network), own in zip(roles.items(), jax.random.split(key, len(roles)), strict=True)
        }

        def together(names: Sequence[str], optimizer: optax.GradientTransformation) -> TrainState:
            params = {name: variables[name]["params"] for name in names}
            batch_stats = {name: variables[name].get("batch_stats", {}) for name in names}
            return TrainState(params, batch_stats, optimizer.init(params))

        generators = together(("g1", "g2", "g3"), self.generator_optimizer)
        return WGANState(generators, together(("f1", "f2"), self.critic_optimizer))

    def generate(
        self, params: Params, batch_stats: BatchStats, inputs: tuple[WGANBatch, jax.Array]
    ) -> tuple[BatchStats, Fakes]:
        """From a batch and g1's latents."""
        (batch, latent), batch_stats = inputs, dict(batch_stats)
        images = batch.images

        def run(name: str, x: jax.Array) -> jax.Array:
            network = getattr(self.networks, name)
            output, batch_stats[name] = apply_training(network, params[name], batch_stats[name], x, images.channel)
            return output

        noise, clean = run("g1", latent), run("g2", images.noisy)
        fakes = Fakes(noise, clean + noise, run("g3", clean))
        return batch_stats, fakes

    def scores(
        self, params: Params, batch_stats: BatchStats, batch: WGANBatch, fakes: Fakes
    ) -> tuple[BatchStats, dict[str, list[jax.Array]]]:
        """Each critic's scores of the real samples and of the fake ones, which pass through it separately."""
        samples = {"f1": (batch.noise, fakes.noise), "f2": (batch.images.noisy, fakes.noisy)}
        scores: dict[str, list[jax.Array]] = {name: [] for name in samples}
        batch_stats = dict(batch_stats)
        for name, real_and_fake in samples.items():
            for x in real_and_fake:
                score, batch_stats[name] = apply_training(
                    self.networks.critic, params[name], batch_stats[name], x, batch.images.channel
                )
                scores[name].append(score)
        return batch_stats, scores

    def critic_loss(
        self, params: Params, batch_stats: BatchStats, inputs: tuple[WGANBatch, Fakes]
    ) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
        batch, fakes = inputs
        batch_stats, scores = self.scores(params, batch_stats, batch, fakes)
        value = -losses.wasserstein(*scores["f1"]) - losses.wasserstein(*scores["f2"])

        def score(name: str, x: jax.Array) -> jax.Array:
            return apply_training(self.networks.critic, params[name], batch_stats[name], x, batch.images.channel)[0]

        if penalty := self.config.wgan.critic_penalty:
            for name, samples in (("f1", fakes.noise), ("f2", fakes.noisy)):
                value += penalty * losses.gradient_penalty(partial(score, name), samples)
        return value, (batch_stats, {})

    def objective(self, fakes: Fakes, critics: TrainState, batch: WGANBatch) -> tuple[jax.Array, Metrics]:
        """The generators' loss (Eq. 6), and its terms."""
        settings = self.config.wgan

        def judge(no_carry: None, inputs: tuple[WGANBatch, Fakes]) -> tuple[None, dict[str, list[jax.Array]]]:
            return None, self.scores(critics.params, critics.batch_stats, *inputs)[1]

        _, scores = map_over_microbatches(judge, self.config.microbatches, None, (batch, fakes))
        noise_distance, image_distance = (losses.wasserstein(*scores[name]) for name in ("f1", "f2"))
        cycle = losses.cycle(batch.images.noisy, fakes.restored)
        weights = (settings.noise_weight, settings.image_weight, settings.cycle_weight)
        loss = losses.generator_objective(noise_distance, image_distance, cycle, weights)
        return loss, {"noise_distance": noise_distance, "image_distance": image_distance, "cycle": cycle}

    def update_critics(self, critics: TrainState, batch: WGANBatch, fakes: Fakes) -> TrainState:
        critics, _ = critics.descend(self.critic_optimizer, self.critic_loss, (batch, fakes), self.config.microbatches)
        return adversaries.clipped(critics, self.config.wgan.critic_clip)

    def step(self, state: WGANState, batch: WGANBatch, keys: jax.Array) -> tuple[WGANState, Metrics]:
        settings, generators, critics = self.config.wgan, state.generators, state.critics
        inputs = (batch, draw_latent(keys))

        def generate(params: Params) -> tuple[Fakes, BatchStats]:
            on_microbatch, count = partial(self.generate, params), self.config.microbatches
            batch_stats, fakes = map_over_microbatches(on_microbatch, count, generators.batch_stats, inputs)
            return fakes, batch_stats

        # The generators do not change while the critics learn, so one forward pass serves every update.
        fakes, pull_back, batch_stats = jax.vjp(generate, generators.params, has_aux=True)
        for _ in range(settings.critic_updates):  # Not a scan: on CPU that slows convolution gradients 25 times.
            critics = self.update_critics(critics, batch, fakes)

        (loss, terms), cotangents = jax.value_and_grad(self.objective, has_aux=True)(fakes, critics, batch)
        generators = generators.apply_gradients(self.generator_optimizer, pull_back(cotangents)[0], batch_stats)
        metrics = {
            "loss": loss,
            **terms,
            "real_noise_std": _std_over_devices(batch.noise),
            "generated_noise_std": _std_over_devices(fakes.noise),
            "generated_noise_mean": fakes.noise.mean(),
        }
        return state.replace(generators=generators, critics=critics), metrics

    def export(self, state: WGANState) -> Export:
        own = state.generators
        g1, g2 = ({"params": own.params[name], "batch_stats": own.batch_stats[name]} for name in ("g1", "g2"))
        return Export.of(self.networks.g2, g2, UniformNoise().as_extras(g1), networks=UniformNoise.name)


def _std_over_devices(values: jax.Array) -> jax.Array:
    mean, square = mean_over_devices((values.mean(), jnp.square(values).mean()))
    return jnp.sqrt(jnp.maximum(0, square - jnp.square(mean)))


def build(networks: Networks, config: ConfigDict, steps: int) -> WGAN:
    settings = config.wgan
    rates = {"noise": settings.noise_learning_rate, "image": settings.learning_rate}
    generator_optimizer = optax.partition(
        {name: adversaries.generator_adam(rate, steps, LAST_RATE_SHARE) for name, rate in rates.items()},
        {"g1": "noise", "g2": "image", "g3": "image"},
    )
    return WGAN(networks, config, generator_optimizer, adversaries.critic_rmsprop(settings.critic_learning_rate))


def stage(networks: Networks, config: ConfigDict, data: Dataset, survey: Survey) -> Stage[WGANState, WGANBatch]:
    settings, steps = config.wgan, adversaries.step_count(config, len(survey.noise))
    wgan = build(networks, config, steps)

    def init(key: jax.Array, results: Results) -> WGANState:
        return jit_once(partial(wgan.init, data.scaling.colours), key)

    def batches(start: int) -> Iterator[WGANBatch]:
        sampler = Sampler(survey.weight, settings.crop, config.seed, "noise", transpose=False)
        crops = data.batches(rounds.WGAN, start, settings.batch_size, settings.crop, transpose=False)
        for step, images in enumerate(crops, start):
            drawn = (sampler.draw(step * settings.batch_size + at) for at in host_share(settings.batch_size))
            noise = np.stack([crop.cut(survey.noise[at]) for at, crop, _ in drawn])
            yield WGANBatch(images, noise - noise.mean(axis=(1, 2), keepdims=True))

    return Stage(
        name=rounds.WGAN,
        steps=steps,
        batch_size=settings.batch_size,
        batch_size_key="wgan.batch_size",
        scaling=data.scaling,
        init=init,
        batches=batches,
        step=wgan.step,
        export=wgan.export,
        is_previewed=False,  # g2 is another network than the rounds', and nothing else would compile it.
    )
