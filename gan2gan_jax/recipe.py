"""GAN2GAN as stages: survey the noise, train the W-GAN, then the rounds. No clean image gets past this file."""

from dataclasses import replace

import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.errors import UserError
from denoise_jax.feed import examples, sources
from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.assessment import Assessment
from denoise_jax.methods.export import StoredModel
from denoise_jax.methods.plan import Plan, Section
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.networks import build_network, with_precision
from gan2gan_jax.assess import estimates, figures, findings
from gan2gan_jax.networks.fast import UNet
from gan2gan_jax.noise.model import real_and_generated
from gan2gan_jax.stages import rounds, wgan
from gan2gan_jax.variants import VARIANTS

MOST_TRIAL_SQUARES = 256


def plan(config: ConfigDict, noisy: sources.Source | None, initial: StoredModel | None) -> Plan:
    variant = VARIANTS[config.networks]
    data = Dataset(_noisy_examples(config, noisy), config, scaling=initial.scaling if initial else None)
    channels = range(len(data.scaling.channels))
    by_channel = [[own for own in data.sample if own.conversion.index == index] for index in channels]
    if not all(by_channel):
        raise UserError(
            f"The model in {config.init_from} has channels that these images lack. Train without init_from."
        )
    surveys = [variant.noise.survey(own, config) for own in by_channel]
    noise = variant.noise.from_surveys(surveys, len(data.examples))
    networks = variant.networks(config, data.scaling.colours, tuple(survey.std for survey in surveys))
    networks = replace(networks, denoiser=_denoiser(networks.denoiser, config, initial))
    stages: list[Stage] = [
        wgan.stage(networks, noise, config, data, surveys),
        *rounds.stages(networks, noise, config, data, surveys, initial.export.variables if initial else None),
    ]

    samples: list[tuple[np.ndarray, np.ndarray]] = []  # The report shows the ones that were judged.

    def draw_samples(results: Results) -> None:
        g1 = results[wgan.NAME].extras["g1"]
        samples[:] = [real_and_generated(networks, noise, g1, surveys[index], index) for index in channels]

    def assess(results: Results) -> Assessment:
        draw_samples(results)
        whites, squares = [data.white(own[0]) for own in by_channel], 32 * config.rounds.batch_size
        return estimates.assess(networks, noise, surveys, whites, min(MOST_TRIAL_SQUARES, squares), results, samples)

    def sections(results: Results) -> list[Section]:
        if not samples:
            draw_samples(results)
        return figures.sections(surveys, samples)

    found, readings = findings.describe(surveys)
    return Plan(stages, [data], {"noise_model": found}, readings, sections, assess)


def _denoiser(own: nn.Module, config: ConfigDict, initial: StoredModel | None) -> nn.Module:
    """The rounds' network: the variant's own, unless the config names another or a model to start from."""
    wanted = build_network(config.denoiser, config.precision) if config.denoiser else own
    if not initial:
        return wanted
    stored = with_precision(initial.export.network, config.precision)
    if type(stored) is not type(wanted):
        raise UserError("init_from holds a model of other networks. Use the preset and the denoiser that trained it.")
    return stored.clone(free_below=(), free_above=(), sigmoid=False) if isinstance(stored, UNet) else stored


def _noisy_examples(config: ConfigDict, noisy: sources.Source | None) -> list[examples.Example]:
    if noisy is not None:
        return examples.noisy_examples(noisy)
    if not config.data.clean:
        raise UserError("There is nothing to learn from. Give the noisy images with --config.data.noisy=FOLDER.")
    clean = examples.clean_examples(config.data.clean)
    return examples.with_fixed_noise(clean, examples.SyntheticNoise.for_examples(config.data.noise, clean), config.seed)
