"""A whole run: from a config to a folder with models and a report."""

import copy
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from ml_collections import ConfigDict

from denoise_jax import devices, hosts, methods, model_folder, signals
from denoise_jax.checksum import checksum
from denoise_jax.config import flatten, validate
from denoise_jax.errors import UserError
from denoise_jax.feed import sources
from denoise_jax.feed.dataset import check_feeder
from denoise_jax.journal import Journal
from denoise_jax.loop import Loop
from denoise_jax.plan import Plan
from denoise_jax.predictor import Model
from denoise_jax.report.page import write_report
from denoise_jax.run_folder import PATH_KEYS, Run, find_model
from denoise_jax.stage import Results


def train(config: ConfigDict, workdir: Path, noisy: sources.Keyed | None = None) -> Run:
    """Train, or resume. `noisy` are images already opened, which take the place of `data.noisy`."""
    config, run = copy.deepcopy(config), Run(workdir)
    validate(config)
    devices.split_cpu()
    settings = flatten(config)
    hosts.require_agreement({key: value for key, value in settings.items() if key not in PATH_KEYS})
    hosts.on_lead(lambda: run.check_config(settings))
    check_feeder(config)
    initial = _initial_model(config)
    if noisy is None and config.data.noisy:
        noisy = sources.open_source(config.data.noisy, "noisy")

    plan: Plan = methods.part(config.method, "recipe").plan(config, noisy, initial)
    for stage in plan.stages:
        devices.count_for(stage, config.microbatches)
    details = {
        "stages": [{"name": stage.name, "steps": stage.steps} for stage in plan.stages],
        "pictures": len(plan.data.examples),
        "devices": devices.describe(),
        **plan.findings,
    }
    fingerprint = checksum(model_folder.named_arrays(initial.export) if initial else {}, plan.fingerprint)
    hosts.require_agreement({"data": fingerprint, "scaling": asdict(plan.data.scaling), **details})
    with signals.deferred() as stop, ExitStack() as held:
        hosts.on_lead(lambda: held.enter_context(run.start(settings, fingerprint, **details)))
        with closing(Journal(run, config, plan.data)) as journal, devices.serial_lapack():
            results = Loop(config, journal, stop).run(plan.stages)
        hosts.on_lead(lambda: _conclude(run, plan, results))
    return run


def _initial_model(config: ConfigDict) -> model_folder.StoredModel | None:
    packed = hosts.on_lead(lambda: model_folder.read(find_model(config.init_from)) if config.init_from else None)
    initial = model_folder.unpack(packed) if packed else None
    if initial and initial.method != config.method:
        raise UserError(f"{config.init_from} holds a {initial.method} model. init_from needs a {config.method} one.")
    return initial


def _conclude(run: Run, plan: Plan, results: Results) -> None:
    if plan.assess and not run.assessment():
        run.save_assessment(plan.assess(results))
    if not run.report.is_file():
        write_report(run, Model(model_folder.load(find_model(run))), plan.data, plan.sections(results))
