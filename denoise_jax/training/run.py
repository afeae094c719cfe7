"""A whole run: from a config to a folder with models and a report."""

import copy
import logging
from contextlib import ExitStack, closing
from dataclasses import asdict

from ml_collections import ConfigDict

from denoise_jax import progress, remote
from denoise_jax.config import flatten, validate
from denoise_jax.errors import UserError
from denoise_jax.feed import sources
from denoise_jax.feed.dataset import check_feeder
from denoise_jax.images.stacks import describe_reaches
from denoise_jax.methods.assessment import Reading
from denoise_jax.methods.export import StoredModel
from denoise_jax.methods.plan import Plan
from denoise_jax.methods.stage import Results
from denoise_jax.nn.cores import split_cpu
from denoise_jax.registry import METHODS
from denoise_jax.report.run_report import write_report
from denoise_jax.store import models
from denoise_jax.store.checksum import checksum
from denoise_jax.store.extension import extend
from denoise_jax.store.lookup import find_model
from denoise_jax.store.mirror import Mirror
from denoise_jax.store.runs import PATH_KEYS, Run, Settings
from denoise_jax.training import devices, hosts
from denoise_jax.training.journal import Journal
from denoise_jax.training.loop import Loop

log = logging.getLogger(__name__)


def train(
    config: ConfigDict, workdir: remote.Place, noisy: sources.Source | None = None, may_extend: bool = False
) -> Run:
    """Train, or resume. `noisy` are images already opened, which take the place of `data.noisy`."""
    validate(config)
    split_cpu()
    choose_lead(workdir)
    with closing(Mirror(workdir)) as mirror:
        hosts.on_lead(mirror.pull)
        _train(copy.deepcopy(config), mirror, noisy, may_extend)
    return Run(workdir)


def choose_lead(workdir: remote.Place) -> None:
    hosts.elect(0 if remote.address(workdir) else Run(workdir).headway)


def _train(config: ConfigDict, mirror: Mirror, noisy: sources.Source | None, may_extend: bool) -> None:
    method, run = METHODS[config.method], mirror.run
    length_keys = ("effort", *method.length_keys) if may_extend else ()
    settings = Settings(flatten(config), flatten(method.defaults()), method.recipe, length_keys)
    hosts.require_agreement({key: value for key, value in settings.config.items() if key not in PATH_KEYS})
    is_extended = hosts.on_lead(lambda: run.check_settings(settings))
    check_feeder(config)
    initial = _initial_model(config)
    if noisy is None and config.data.noisy:
        noisy = sources.open_source(config.data.noisy, "noisy")

    plan = method.plan(config, noisy, initial)
    for stage in plan.stages:
        devices.count_for(stage, config.microbatches)
    details = {
        "stages": [{"name": stage.name, "steps": stage.steps} for stage in plan.stages],
        "pictures": len(plan.previewed.examples) if plan.previewed else 0,
        "devices": devices.describe(),
        **plan.findings,
    }
    weights = models.named_arrays(initial.export) if initial else {}
    fingerprint = checksum(weights, "".join(data.fingerprint for data in plan.datasets) + plan.fingerprint)
    scalings = {stage.name: stage.scaling.to_json() for stage in plan.stages}
    hosts.require_agreement({"data": fingerprint, "scaling": scalings, **details})
    contexts = [Reading("Context", line) for line in describe_reaches(plan.previewed.reaches if plan.previewed else {})]
    for reading in contexts:
        log.info("Learning with context: %s.", reading.value)
    readings = [asdict(reading) for reading in (*contexts, *plan.readings)]
    progress.check()

    def start() -> None:
        journal.open_validation(plan.stages[0].scaling.colours)
        held.enter_context(run.start(settings, fingerprint, **details, readings=readings, paths=_absolute(config)))
        if is_extended:
            extend(run, settings.config, {stage.name: stage.steps for stage in plan.stages})
        mirror.push()

    with progress.deferred() as cancel, ExitStack() as held:
        with closing(Journal(mirror, config, plan.previewed)) as journal, devices.serial_lapack():
            hosts.on_lead(start)
            results = Loop(config, journal, cancel).run(plan.stages)
        hosts.on_lead(lambda: _conclude(run, plan, results))
        hosts.on_lead(mirror.push)


def _absolute(config: ConfigDict) -> dict[str, str]:
    """The paths in it, so that the run's config serves from any working directory."""
    return {key: ",".join(map(sources.absolute, sources.parts_of(config[key]))) for key in PATH_KEYS if config[key]}


def _initial_model(config: ConfigDict) -> StoredModel | None:
    packed = hosts.on_lead(lambda: models.read(find_model(config.init_from)) if config.init_from else None)
    initial = models.unpack(packed) if packed else None
    if initial and initial.method not in (config.method, *METHODS[config.method].starts_from):
        raise UserError(f"{config.init_from} holds a {initial.method} model. init_from needs a {config.method} one.")
    return initial


def _conclude(run: Run, plan: Plan, results: Results) -> None:
    if plan.assess and not run.assessment():
        run.save_assessment(plan.assess(results))
    if not run.report.is_file():
        write_report(run, models.load(find_model(run)), plan.previewed, plan.sections(results))
