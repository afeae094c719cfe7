"""Learn from images, judge the run, and denoise them: the one path of the command, the demo and Python."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from ml_collections import ConfigDict

from denoise_jax.config import validate
from denoise_jax.feed.sources import Source
from denoise_jax.inference.model import Model
from denoise_jax.store import models
from denoise_jax.store.lookup import find_model, find_models
from denoise_jax.store.runs import Run


class Job[Outcome](Protocol):
    """Images to denoise, and where their results go: a `FolderJob` or an `ArrayJob`."""

    @property
    def location(self) -> str:
        """What the run records as `data.noisy`."""

    def source(self, memory_mb: int) -> Source:
        """The images, to learn from. The job may hold that much of their pixels."""

    def check(self, model: Model | None) -> object:
        """Refuse now what `apply` would refuse after the training. `model` is None unless that is over already."""

    def apply(self, model: Model) -> Outcome: ...


def load(run: str | os.PathLike[str], stage: str | None = None, *, context: int | None = None) -> Model:
    """A run's final denoiser, or the one that an earlier stage such as "round_1" left; or "pretrained".

    `context` sets how many planes on each side it uses in a stack: 0 for none, and -1 to choose for each stack.
    """
    return Model(*map(models.load, find_models(run, stage)), context=context)


def learn_and_apply[Outcome](
    job: Job[Outcome], config: ConfigDict, workdir: Path, on_trained: Callable[[Run], None]
) -> Outcome:
    """Learns from `data.noisy` if the config names it, and else from the job's images. A failed run applies nothing."""
    from denoise_jax.training.run import train  # Late, so that applying a finished model does not wait for it.

    validate(config)
    config, noisy = copy.deepcopy(config), None
    if not config.data.noisy:
        config.data.noisy, noisy = job.location, job.source(config.data.memory_mb)
    job.check(Model(models.load(find_model(workdir))) if _has_model(Run(workdir)) else None)
    run = train(config, workdir, noisy)
    del noisy  # Its decoded pixels are not held while the results are made.
    on_trained(run)
    run.require_success()
    return job.apply(load(run))


def _has_model(run: Run) -> bool:
    if run.is_complete:
        run.require_success()
    return run.is_complete
