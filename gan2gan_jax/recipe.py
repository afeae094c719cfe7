"""GAN2GAN as stages: survey the noise, train the W-GAN, then the rounds. No clean image gets past this file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.checks.patches import PATCH
from denoise_jax.errors import UserError
from denoise_jax.feed import examples, sources
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.assessment import Assessment
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.methods.plan import Plan
from denoise_jax.methods.stage import Stage, holding_stage
from denoise_jax.nn.networks import build_network, takes_context, with_precision
from denoise_jax.store import models
from gan2gan_jax.assess import figures, findings, verdict
from gan2gan_jax.assess.assessor import MOST_WINDOWS, TEACHER, Assessor
from gan2gan_jax.networks import roles
from gan2gan_jax.networks.prior import Prior
from gan2gan_jax.noise import fitting, patches
from gan2gan_jax.noise.windows import Seen, Windows, cut_windows, look_at
from gan2gan_jax.pretraining.method import SHIPPED
from gan2gan_jax.stages import refining, rounds, stand_ins, wgan

USED_AS_IT_IS = "The model that the run started from is used as it is."
FEWEST_PATCHES = 40
LEAST_STEP_SHARE = 0.5
LITTLE_NOISE = 0.03  # Of a typical window's contrast.


def plan(config: ConfigDict, noisy: sources.Source | None, initial: StoredModel | None) -> Plan:
    is_paper = config.networks == "paper"
    # The prior does not depend on the scale, so it need not keep the one that it was trained at.
    scaling = initial.scaling if initial and not isinstance(initial.export.network, Prior) else None
    is_able = takes_context(initial.export.network) if initial else not (is_paper or config.denoiser)
    if config.context > 0 and not is_able:
        raise UserError("context needs the default preset's own network, which sees several planes. Leave it out.")
    context = config.context if is_able else 0
    try:
        data = Dataset(
            _noisy_examples(config, noisy),
            config,
            scaling=scaling,
            keeps_black=not is_paper,
            spans_sensor=is_paper,
            context=context,
        )
    except examples.NothingToLearn as lack:
        if is_paper or noisy is None:
            raise
        return _nothing_to_learn(noisy, initial, str(lack))
    if initial and initial.scaling.colours != data.scaling.colours:
        raise UserError(f"The model in {config.init_from} is for {initial.scaling} images, and these are not.")
    stages, assessor = (_published if is_paper else _adapting)(config, data, initial.export if initial else None)
    found, readings = findings.describe(assessor.survey) if assessor.survey else ([], [])
    return Plan(stages, [data], {"noise_model": found}, readings, partial(figures.sections, assessor), assessor.assess)


def _shipped(colours: int) -> StoredModel:
    return models.load(SHIPPED["rgb" if colours == 3 else "grey"])


def _nothing_to_learn(noisy: sources.Source, initial: StoredModel | None, reason: str) -> Plan:
    listed = [examples.Example(plane) for plane in sources.planes(noisy)]
    model = initial or _shipped(max((example.lead.colours for example in listed), default=1))
    outcome = Assessment(
        verdict.PRETRAINED, f"{reason} {USED_AS_IT_IS}", TEACHER, answer=verdict.ANSWERS[verdict.PRETRAINED]
    )
    stage = holding_stage(TEACHER, model.export, model.scaling)
    return Plan([stage], assess=lambda results: outcome, fingerprint=examples.fingerprint(listed))


def _adapting(config: ConfigDict, data: Dataset, initial: Export | None) -> tuple[Sequence[Stage], Assessor]:
    """The default: the first teacher is the pretrained denoiser, or the one that `init_from` names."""
    teacher = initial or _shipped(data.scaling.colours).export
    teacher = replace(teacher, extras={}, settings={"context": config.context, "learned_reach": data.longest_reach})
    first = holding_stage(TEACHER, teacher, data.scaling)
    windows = cut_windows(data, config.windows, config.seed)
    if (count := int(windows.usable_patches.sum())) < FEWEST_PATCHES:
        reason = (
            f"There is too little to learn from: {count} noisy patches of {PATCH}x{PATCH} pixels, and {FEWEST_PATCHES} "
            f"are needed. {USED_AS_IT_IS}"
        )
        return [first], Assessor(windows, skipped=(verdict.PRETRAINED, reason))
    seen = look_at(teacher, windows)
    if _has_little_noise(windows, seen.estimate):
        reason = "These images hold little noise, so there was little to remove and nothing to learn."
        return [first], Assessor(windows, skipped=(verdict.LITTLE_NOISE, reason))
    survey = fitting.fit(windows, seen.estimate)

    denoiser = _denoiser(with_precision(teacher.network, config.precision), config, initial)
    is_plugged_in = bool(config.denoiser) and not initial
    if is_plugged_in and isinstance(denoiser, Prior):
        raise UserError("A prior of another size must be pretrained first. Give that run's model as init_from.")
    batches = partial(stand_ins.batches, windows, Seen(seen.estimate) if is_plugged_in else seen, survey.model, config)
    # Many passes over a few windows would teach the denoiser what its teacher left in them.
    share = 1.0 if is_plugged_in else max(LEAST_STEP_SHARE, len(windows) / config.windows)
    start = None if is_plugged_in else teacher.variables
    later = rounds.stages(denoiser, start, batches, config, data.scaling, share=share)
    return [first, refining.stage(survey, teacher, config, data.scaling), *later], Assessor(windows, survey)


def _has_little_noise(windows: Windows, estimate: np.ndarray) -> bool:
    """In every channel."""
    shares = (windows.noisy - estimate).std(axis=(1, 2, 3)) / (windows.noisy.std(axis=(1, 2)).mean(axis=-1) + 1e-20)
    return all(np.median(shares[windows.channel == own]) < LITTLE_NOISE for own in np.unique(windows.channel))


def _published(config: ConfigDict, data: Dataset, initial: Export | None) -> tuple[Sequence[Stage], Assessor]:
    if len(data.scaling.channels) > 1:
        raise UserError("The paper's networks model one kind of noise. Split the channels, or use the gan2gan preset.")
    survey, networks = patches.survey(data.sample, config.patches), roles.paper(config, data.scaling.colours)
    denoiser = _denoiser(networks.denoiser, config, initial)

    def crops(number: int, teacher: Export, start: int) -> Iterator[Batch]:
        return data.batches(rounds.round_name(number), start, config.rounds.batch_size, config.rounds.crop, False)

    later = rounds.stages(denoiser, initial.variables if initial else None, crops, config, data.scaling, networks.g2)
    assessor = Assessor(cut_windows(data, MOST_WINDOWS, config.seed), survey)
    return [wgan.stage(networks, config, data, survey), *later], assessor


def _denoiser(own: nn.Module, config: ConfigDict, initial: Export | None) -> nn.Module:
    """The rounds' network: the preset's own, unless the config names another or a model to start from."""
    wanted = build_network(config.denoiser, config.precision) if config.denoiser else own
    if not initial:
        return wanted
    if type(initial.network) is not type(wanted):
        raise UserError("init_from holds a model of other networks. Use the preset and the denoiser that trained it.")
    return with_precision(initial.network, config.precision)


def _noisy_examples(config: ConfigDict, noisy: sources.Source | None) -> list[examples.Example]:
    if noisy is not None:
        return examples.noisy_examples(noisy)
    if not config.data.clean:
        raise UserError("There is nothing to learn from. Give the noisy images with --config.data.noisy=FOLDER.")
    clean = examples.clean_examples(config.data.clean)
    return examples.with_fixed_noise(clean, examples.SyntheticNoise.for_examples(config.data.noise, clean), config.seed)
