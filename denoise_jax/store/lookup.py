"""From what a user gives as a model, to that model."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from denoise_jax import remote
from denoise_jax.config import RECORD
from denoise_jax.errors import UserError
from denoise_jax.methods.assessment import FAILED
from denoise_jax.registry import METHODS
from denoise_jax.store.models import DESCRIPTION, holds_model
from denoise_jax.store.runs import SNAPSHOT, Run

log = logging.getLogger(__name__)


def find_models(name: str | os.PathLike[str], stage: str | None = None) -> Sequence[Path]:
    """As `find_model`, or else the folders of a model that a method ships under that name."""
    if not Path(name).exists():
        for method in METHODS.names():
            if folders := METHODS[method].shipped.get(os.fspath(name)):
                if stage is not None:
                    raise UserError(f"The model {name} has no stages. Leave --stage out.")
                return folders
    return [find_model(name, stage)]


def find_model(path: str | os.PathLike[str], stage: str | None = None) -> Path:
    """The model folder that `--model`, `dj.load` and `init_from` mean by a run, a checkpoint or a model folder."""
    if (found := remote.address(path)) and remote.exists(f"{found}/{RECORD}"):
        return _model_of_run(Run(found), stage)
    if found and not any(remote.exists(f"{found}/{name}") for name in (DESCRIPTION, f"{SNAPSHOT}/{DESCRIPTION}")):
        raise UserError(f"{found} is not a run folder. Give the --workdir of a training.")
    folder = remote.local(path)
    if stage is None and holds_model(folder):
        return folder
    if stage is None and (model := Run.model_of_checkpoint(folder)):
        return model
    return _model_of_run(Run(folder), stage)


def _model_of_run(run: Run, stage: str | None) -> Path:
    """The named stage's, else the kept or last one's.

    A stage that is still training gives its newest checkpoint's, if it is named or no stage has finished.
    """
    models = {name: folder for name in run.stages if (folder := run.newest_model(name))}
    if not models:
        raise UserError(f"{run.name} has saved no model yet. Wait for it, or repeat its training command to resume it.")
    if stage is not None and stage not in models:
        # The best one, and what a stage had before the run was extended.
        others = {own.name: own for own in sorted(run.model("").glob("*")) if holds_model(own)}
        if stage not in others:
            raise UserError(f"{run.name} has no model of a stage {stage!r}. It has {', '.join(models | others)}.")
        return others[stage]
    assessment = run.read_assessment()
    finished = [name for name in models if models[name] == run.model(name)]
    chosen = stage or (assessment.kept_stage if assessment else (finished or list(models))[-1])
    if chosen not in models:
        raise UserError(
            f"{run.model(chosen)} is missing. Restore it, or repeat the training command to export it again."
        )
    if chosen not in finished:
        log.warning("%s is not finished; using step %s of %s.", run.name, models[chosen].parent.name, chosen)
    elif stage is None and run.stages[-1] not in finished:
        log.warning("%s is not finished; using its stage %s.", run.name, chosen)
    if stage is None and assessment and assessment.verdict == FAILED:
        log.warning("%s failed its own check: %s", run.name, assessment.reason)
    return models[chosen]
