"""Step 2: the W-GAN. g1 learns the noise, g2 a first estimate of the clean image, and g3 keeps g2 faithful."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from denoise_jax.accumulation import map_over_parts, mean_over_parts, recomputed
from denoise_jax.config import scaled_steps
from denoise_jax.feed.dataset import Dataset
from denoise_jax.feed.sampler import Sampler, host_share
from denoise_jax.stage import Batch, Export, Metrics, Results, Stage, Tree, jit_once, mean_over_devices
from gan2gan_jax import losses, noise_model
from gan2gan_jax.bounds import confine_patches
from gan2gan_jax.networks import Networks, apply_training, export
from gan2gan_jax.survey import ChannelSurvey

NAME = "wgan"


@dataclass(frozen=True)
class WGAN:
    """The pure functions of the stage. Parameters and batch-norm statistics are keyed g1, g2, g3, f1 and f2."""

    networks: Networks
    settings: ConfigDict
    generator_optimizer: optax.GradientTransformation
    critic_optimizer: optax.GradientTransformation
    microbatches: int

    def init(self, colours: int, key: jax.Array, tables: Tree, g1_params: Tree | None) -> Tree:
        nets, side = self.networks, self.settings.crop
        image, channel = jnp.zeros((1, side, side, colours)), jnp.zeros(1, jnp.int32)
        parts = {"g1": nets.g1, "g2": nets.g2, "g3": nets.g3, "f1": nets.critic, "f2": nets.critic}
        variables = {
            name: network.init(own, jnp.zeros((1, *nets.g1.latent_shape(side))) if name == "g1" else image, channel)
            for (name, network), own in zip(parts.items(), jax.random.split(key, len(parts)), strict=True)
        }
        generators = {name: variables[name]["params"] for name in ("g1", "g2", "g3")}
        generators["g1"] = g1_params or generators["g1"]
        critics = {name: variables[name]["params"] for name in ("f1", "f2")}
        return {
            "generators": generators,
            "critics": critics,
            "statistics": {name: own.get("batch_stats", {}) for name, own in variables.items()},
            "generator_optimizer": self.generator_optimizer.init(generators),
            "critic_optimizer": self.critic_optimizer.init(critics),
            "tables": tables,
        }

    def generate(self, generators: Tree, tables: Tree, statistics: Tree, batch: Batch) -> tuple[Tree, Tree]:
        """The generators' new statistics, and for each example the fakes for f1 and f2 and g3's restored image."""
        nets, channel, statistics = self.networks, batch["channel"], dict(statistics)

        def run(name: str, inputs: jax.Array) -> jax.Array:
            network = getattr(nets, name)
            output, statistics[name] = apply_training(network, generators[name], statistics[name], inputs, channel)
            return output

        noise, clean = run("g1", batch["latent"]), run("g2", batch["noisy"])
        noisy = clean + noise_model.scaled(tables, noise, jax.lax.stop_gradient(clean), batch)
        unit = self._unit(batch)
        fakes = {"f1": confine_patches(noise, batch["rooms"]), "f2": noisy / unit, "restored": run("g3", clean) / unit}
        return statistics, fakes

    def _unit(self, batch: Batch) -> jax.Array:
        return jnp.asarray(self.networks.units).take(batch["channel"], mode="clip")[:, None, None, None]

    def distances(self, critics: Tree, statistics: Tree, batch: Batch, fakes: Tree) -> tuple[Tree, Tree]:
        """L_n under "f1" and L_Z under "f2", with the critics' new statistics. Real and fake pass separately."""
        reals = {"f1": batch["noise"], "f2": batch["noisy"] / self._unit(batch)}
        distances, statistics = {}, dict(statistics)
        for name, params in critics.items():
            scores = []
            for samples in (reals[name], fakes[name]):
                score, statistics[name] = apply_training(
                    self.networks.critic, params, statistics[name], samples, batch["channel"]
                )
                scores.append(score)
            distances[name] = losses.wasserstein(*scores)
        return distances, statistics

    def critic_loss(self, critics: Tree, statistics: Tree, batch: Batch, fakes: Tree) -> tuple[jax.Array, Tree]:
        distances, statistics = self.distances(critics, statistics, batch, fakes)
        value = -distances["f1"] - distances["f2"]
        for name in critics if self.settings.critic_penalty else ():

            def score(x: jax.Array, name: str = name) -> jax.Array:
                return apply_training(self.networks.critic, critics[name], statistics[name], x, batch["channel"])[0]

            value += self.settings.critic_penalty * losses.gradient_penalty(score, fakes[name])
        return value, statistics

    def objective(self, fakes: Tree, state: Tree, batch: Batch) -> tuple[jax.Array, Metrics]:
        """The generators' loss (Eq. 6), and its terms."""
        settings = self.settings

        def judge(unused: None, part: tuple[Batch, Tree]) -> tuple[None, Tree]:
            return None, self.distances(state["critics"], state["statistics"], *part)[0]

        _, distances = mean_over_parts(recomputed(judge, self.microbatches), self.microbatches, None, (batch, fakes))
        cycle = losses.cycle(batch["noisy"] / self._unit(batch), fakes["restored"])
        weights = (settings.noise_weight, settings.image_weight, settings.cycle_weight)
        loss = losses.generator_objective(distances["f1"], distances["f2"], cycle, weights)
        return loss, {"noise_distance": distances["f1"], "image_distance": distances["f2"], "cycle": cycle}

    def update_critics(self, state: Tree, batch: Batch, fakes: Tree) -> Tree:
        def slopes(statistics: Tree, part: tuple[Batch, Tree]) -> tuple[Tree, Tree]:
            gradients, statistics = jax.grad(self.critic_loss, has_aux=True)(state["critics"], statistics, *part)
            return statistics, gradients

        statistics, gradients = mean_over_parts(slopes, self.microbatches, state["statistics"], (batch, fakes))
        updates, optimizer = self.critic_optimizer.update(mean_over_devices(gradients), state["critic_optimizer"])
        critics = optax.apply_updates(state["critics"], updates)
        if limit := self.settings.critic_clip:
            critics = jax.tree.map(lambda weight: weight.clip(-limit, limit), critics)
        return {**state, "critics": critics, "statistics": statistics, "critic_optimizer": optimizer}

    def step(self, state: Tree, batch: Batch, keys: jax.Array) -> tuple[Tree, Metrics]:
        settings = self.settings
        batch = {**batch, "latent": noise_model.draw_latent(self.networks, keys, settings.crop)}

        def generate(generators: Tree) -> tuple[Tree, Tree]:
            on_part = partial(self.generate, generators, state["tables"])
            statistics, fakes = map_over_parts(on_part, self.microbatches, state["statistics"], batch)
            return fakes, statistics

        # The generators do not change while the critics learn, so one forward pass serves every update.
        fakes, pull_back, statistics = jax.vjp(generate, state["generators"], has_aux=True)
        state = {**state, "statistics": statistics}
        for _ in range(settings.critic_updates):  # Not a scan: on CPU that slows convolution gradients 25 times.
            state = self.update_critics(state, batch, fakes)

        (loss, terms), slopes = jax.value_and_grad(self.objective, has_aux=True)(fakes, state, batch)
        gradients = mean_over_devices(pull_back(slopes)[0])
        updates, optimizer = self.generator_optimizer.update(gradients, state["generator_optimizer"])
        generators = optax.apply_updates(state["generators"], updates)
        metrics = {
            "loss": loss,
            **terms,
            "real_noise_std": _std_over_devices(batch["noise"]),
            "generated_noise_std": _std_over_devices(fakes["f1"]),
            "generated_noise_mean": fakes["f1"].mean(),
        }
        return {**state, "generators": generators, "generator_optimizer": optimizer}, metrics

    def export(self, state: Tree) -> Export:
        g1, g2 = ({"params": state["generators"][n], "batch_stats": state["statistics"][n]} for n in ("g1", "g2"))
        return export(self.networks.g2, g2, {"g1": g1, "tables": state["tables"]})


def _std_over_devices(values: jax.Array) -> jax.Array:
    mean, square = mean_over_devices((values.mean(), jnp.square(values).mean()))
    return jnp.sqrt(jnp.maximum(0, square - jnp.square(mean)))


def build(networks: Networks, config: ConfigDict, steps: int) -> WGAN:
    settings = config.wgan

    def adam(rate: float) -> optax.GradientTransformation:
        # Constant for the first third (10 of the paper's 30 epochs), then falling to zero.
        return optax.adam(optax.linear_schedule(rate, 0, steps - steps // 3, steps // 3), b1=0.5, b2=0.999)

    generator_optimizer = optax.partition(
        {"noise": adam(settings.noise_learning_rate), "image": adam(settings.learning_rate)},
        {"g1": "noise", "g2": "image", "g3": "image"},
    )
    # PyTorch's RMSprop. With Optax's defaults a clipped critic's steps are 10 to 100 times smaller.
    critic_optimizer = optax.rmsprop(settings.critic_learning_rate, decay=0.99, eps_in_sqrt=False)
    return WGAN(networks, settings, generator_optimizer, critic_optimizer, config.microbatches)


def stage(networks: Networks, config: ConfigDict, data: Dataset, surveys: Sequence[ChannelSurvey]) -> Stage:
    settings = config.wgan
    epoch = -(-sum(len(survey.noise) for survey in surveys) // settings.batch_size)
    steps = scaled_steps(config, settings.epochs * epoch or settings.steps)
    wgan = build(networks, config, steps)

    def init(key: jax.Array, results: Results) -> Tree:
        tables = noise_model.tables(surveys, len(data.examples))
        fitted = noise_model.fitted_generator(surveys) if config.networks == "fast" else None
        return jit_once(partial(wgan.init, data.scaling.colours), key, tables, fitted)

    def batches(start: int) -> Iterator[Batch]:
        samplers = [Sampler(np.ones(len(s.noise)), settings.crop, config.seed, "noise", False) for s in surveys]
        images = data.batches(NAME, start, settings.batch_size, settings.crop, transpose=False)
        for step, batch in enumerate(images, start):
            # Each image is joined by a noise sample of its own channel.
            crops = [
                (surveys[channel], samplers[channel].draw(step * settings.batch_size + position)[0])
                for position, channel in zip(host_share(settings.batch_size), batch["channel"], strict=True)
            ]
            noise = np.stack([crop.cut(survey.noise[crop.example]) for survey, crop in crops])
            yield {**batch, "noise": noise, "rooms": np.stack([survey.rooms[crop.example] for survey, crop in crops])}

    return Stage(NAME, steps, settings.batch_size, "wgan.batch_size", init, batches, wgan.step, wgan.export)
