"""GAN2GAN as stages: survey the noise, train the W-GAN, then the rounds. No clean image gets past this file."""

from dataclasses import replace
from functools import partial

from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.errors import UserError
from denoise_jax.feed import examples, sources
from denoise_jax.feed.dataset import Dataset
from denoise_jax.model_folder import StoredModel
from denoise_jax.plan import Plan
from gan2gan_jax import assessment, figures, findings, networks, noise2noise, wgan
from gan2gan_jax.fast_networks import UNet
from gan2gan_jax.survey import survey_channel

MOST_TRIAL_SQUARES = 256


def plan(config: ConfigDict, noisy: sources.Keyed | None, initial: StoredModel | None) -> Plan:
    data = Dataset(_noisy_examples(config, noisy), config, scaling=initial.scaling if initial else None)
    scales, colours = data.scaling.channels, data.scaling.colours
    by_channel = [[p for p in data.sample if p.conversion.index == index] for index in range(len(scales))]
    if not all(by_channel):
        raise UserError(
            f"The model in {config.init_from} has channels that these images lack. Train without init_from."
        )
    surveys = [survey_channel(pictures, config) for pictures in by_channel]

    if config.networks == "fast":
        nets = networks.fast(config, colours, tuple(survey.std for survey in surveys))
    elif len(scales) > 1:
        raise UserError("The paper's networks model one kind of noise. Split the channels, or use the gan2gan preset.")
    else:
        nets = networks.paper(config, colours)
    if initial:
        nets = replace(nets, denoiser=_starting_denoiser(initial, nets))

    start = initial.export.variables if initial else None
    rounds = noise2noise.stages(nets, config, data, start, [survey.clipping for survey in surveys])
    stages = [wgan.stage(nets, config, data, surveys), *rounds]
    squares = min(MOST_TRIAL_SQUARES, 32 * config.rounds.batch_size)
    assess = partial(assessment.assess, nets, surveys, [data.white(own[0]) for own in by_channel], squares)
    found = {"noise_model": findings.describe(surveys)}
    return Plan(data, data.fingerprint, stages, found, partial(figures.sections, nets, surveys), assess)


def _starting_denoiser(initial: StoredModel, own: networks.Networks) -> nn.Module:
    denoiser = networks.rebuild(initial.export).clone(dtype=own.denoiser.dtype)
    if type(denoiser) is not type(own.denoiser):
        raise UserError("init_from holds a model of other networks. Use the preset that trained it.")
    return denoiser.clone(free_below=(), free_above=(), sigmoid=False) if isinstance(denoiser, UNet) else denoiser


def _noisy_examples(config: ConfigDict, noisy: sources.Keyed | None) -> list[examples.Example]:
    if noisy is not None:
        return examples.noisy_examples(noisy)
    if not config.data.clean:
        raise UserError("There is nothing to learn from. Give the noisy images with --config.data.noisy=FOLDER.")
    clean = examples.clean_examples(config.data.clean)
    return examples.with_fixed_noise(clean, examples.SyntheticNoise.for_examples(config.data.noise, clean), config.seed)
