"""Step 3: rounds of Noise2Noise on pairs made from the last stage's estimate and fresh generated noise (Eqs. 7-9)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.accumulation import mean_over_parts
from denoise_jax.config import scaled_steps
from denoise_jax.feed.dataset import Dataset
from denoise_jax.layers import box_mean
from denoise_jax.optimizers import muon
from denoise_jax.stage import Batch, Export, Metrics, Results, Stage, Tree, jit_once, mean_over_devices
from gan2gan_jax import noise_model, teaching, wgan
from gan2gan_jax.clipping import Clipping
from gan2gan_jax.networks import Networks, apply_training, export


def round_name(number: int) -> str:
    return f"round_{number}"


def make_optimizer(settings: ConfigDict, steps: int | jax.Array) -> optax.GradientTransformation:
    if settings.optimizer == "muon":
        return muon(settings.learning_rate, steps)
    # Halved after each third: every 10 of the paper's 30 epochs.
    return optax.adam(lambda count: settings.learning_rate * 0.5 ** (3 * count // steps))


@dataclass(frozen=True, eq=False)
class Round:
    """The pure functions of a round. What differs between rounds is in the state, so they compile once."""

    networks: Networks
    teacher: nn.Module
    settings: ConfigDict
    microbatches: int = 1
    undoes_clipping: bool = False

    def make_pair(self, frozen: Tree, batch: Batch, keys: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """An input, its target, and the noise's strength. Teacher and g1 run in evaluation mode."""
        channel, side = batch["channel"], batch["noisy"].shape[1]
        turn_keys, input_keys, target_keys = jax.vmap(lambda key: jax.random.split(key, 3), out_axes=1)(keys)
        generate = partial(noise_model.generate, self.networks, frozen["g1"], side=side, channel=channel)
        noise, tables = generate(input_keys), frozen["tables"]
        clean = jnp.asarray(self.teacher.apply(frozen["teacher"], batch["noisy"], channel))
        # Early estimates are still noisy, and noise that followed their ups and downs would give those away.
        brightness = box_mean(clean, 1)
        strength = noise_model.strength(tables, brightness, batch)
        if any(self.settings.kept_residual):
            clean = teaching.restore_edges(batch["noisy"], clean, strength, noise)
            clean = teaching.restore_texture(batch["noisy"], clean, strength, frozen["kept_residual"])
        # Transposed only now: real noise can differ along rows and columns, and the teacher knows it one way round.
        turned = jax.vmap(jax.random.bernoulli)(turn_keys)[:, None, None, None]
        clean, brightness = (jnp.where(turned, x.swapaxes(1, 2), x) for x in (clean, brightness))
        target = clean
        if self.settings.target == "noisy":
            target += noise_model.scaled(tables, generate(target_keys), brightness, batch)
        if self.undoes_clipping:
            target -= noise_model.clipping_bias(tables, brightness, batch)
        return clean + noise_model.scaled(tables, noise, brightness, batch), target, strength

    def loss(
        self, params: Tree, statistics: Tree, frozen: Tree, batch: Batch, keys: jax.Array
    ) -> tuple[jax.Array, Tree]:
        noisy, target, strength = self.make_pair(frozen, batch, keys)
        # PSNR counts relative error, so a noisy picture must not drown out a quiet one.
        unit = jnp.asarray(self.networks.units).take(batch["channel"], mode="clip")
        weights = 1 / (unit * jnp.maximum(strength.mean(axis=(1, 2, 3)), unit / 4))
        result, statistics = apply_training(self.networks.denoiser, params, statistics, noisy, batch["channel"])
        return (weights * jnp.square(result - target).mean(axis=(1, 2, 3))).mean(), statistics

    def step(self, state: Tree, batch: Batch, keys: jax.Array) -> tuple[Tree, Metrics]:
        def slopes(statistics: Tree, part: tuple[Batch, jax.Array]) -> tuple[Tree, Tree]:
            differentiate = jax.value_and_grad(self.loss, has_aux=True)
            (value, statistics), gradients = differentiate(state["params"], statistics, state["frozen"], *part)
            return statistics, (value, gradients)

        statistics, (value, gradients) = mean_over_parts(slopes, self.microbatches, state["statistics"], (batch, keys))
        optimizer = make_optimizer(self.settings, state["frozen"]["steps"])
        updates, optimizer_state = optimizer.update(mean_over_devices(gradients), state["optimizer"], state["params"])
        params = optax.apply_updates(state["params"], updates)
        return {**state, "params": params, "statistics": statistics, "optimizer": optimizer_state}, {"loss": value}

    def export(self, state: Tree) -> Export:
        variables = {"params": state["params"], "batch_stats": state["statistics"]}
        return export(self.networks.denoiser, variables, {name: state["frozen"][name] for name in ("g1", "tables")})


def stages(
    networks: Networks, config: ConfigDict, data: Dataset, initial: Tree | None, clippings: Sequence[Clipping]
) -> list[Stage]:
    """The first round starts from `initial`, or from scratch, and each later one from the round before."""
    settings = config.rounds
    first, later = (Round(networks, own, settings, config.microbatches) for own in (networks.g2, networks.denoiser))

    def stage(number: int, steps: int) -> Stage:
        name = round_name(number)
        previous, functions = (wgan.NAME, first) if number == 1 else (round_name(number - 1), later)
        # Only the last may leave the noisy pixels' mean: the noise model is a function of it, so teachers keep it.
        if number == len(settings.steps) and any(any(clipping.undone) for clipping in clippings):
            below, above = zip(*(clipping.unbiased for clipping in clippings), strict=True)
            free = replace(networks, denoiser=networks.denoiser.clone(free_below=below, free_above=above))
            functions = replace(functions, networks=free, undoes_clipping=True)

        def init(key: jax.Array, results: Results) -> Tree:
            variables = initial if number == 1 else results[previous].variables
            if variables is None:
                image = jnp.zeros((1, settings.crop, settings.crop, data.scaling.colours))
                variables = jit_once(networks.denoiser.init, key, image, jnp.zeros(1, jnp.int32))
            schedule = {
                "steps": np.int32(steps),
                "kept_residual": np.float32(settings.kept_residual[:number][-1]),
            }
            return {
                "params": variables["params"],
                "statistics": variables.get("batch_stats", {}),
                "optimizer": jit_once(make_optimizer(settings, steps).init, variables["params"]),
                "frozen": {"teacher": results[previous].variables, **results[wgan.NAME].extras, **schedule},
            }

        def batches(start: int) -> Iterator[Batch]:
            return data.batches(name, start, settings.batch_size, settings.crop, transpose=False)

        step = functions.step
        return Stage(name, steps, settings.batch_size, "rounds.batch_size", init, batches, step, functions.export)

    return [stage(number, scaled_steps(config, steps)) for number, steps in enumerate(settings.steps, 1)]
