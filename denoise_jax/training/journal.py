"""What the loop writes to the run folder and reads from it. Only the lead host calls this."""

import logging
import math
from pathlib import Path
from time import monotonic
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.export import StoredModel
from denoise_jax.methods.stage import Stage
from denoise_jax.report.tensorboard import Board
from denoise_jax.store import models
from denoise_jax.store.mirror import Mirror
from denoise_jax.store.runs import BEST
from denoise_jax.training import checkpoints
from denoise_jax.training.validation import PSNR, Validation

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, mirror: Mirror, config: ConfigDict, previewed: Dataset | None) -> None:
        self._mirror, self._run, self._config = mirror, mirror.run, config
        self._board = Board(self._run.tensorboard, previewed)
        self._validation: Validation | None = None
        self._began = self._saved = monotonic()

    def open_validation(self, colours: int) -> None:
        self._validation = Validation(self._config, colours) if self._config.data.validation else None

    def close(self) -> None:
        self._board.close()

    def is_finished(self, stage: Stage) -> bool:
        return self._run.is_finished(stage.name)

    def begin(self, stage: Stage, fresh: Any) -> list[Any]:
        """The step to go on from, and the leaves of its state."""
        start, state = checkpoints.restore(self._run.checkpoints(stage.name), fresh)
        if start:
            log.info("Resuming %s at step %d of %d.", stage.name, start, stage.steps)
        self._run.forget_metrics_after(stage.name, start)
        rows = [row for row in self._run.metrics() if row["stage"] == stage.name]
        self._board.begin(stage.name, start)
        self._saved = monotonic()
        self._began = self._saved - max((row["seconds"] for row in rows), default=0)
        return [start, [np.asarray(leaf) for leaf in jax.tree.leaves(state)]]

    def log(self, stage: Stage, step: int, means: dict[str, float], state: Any = None) -> None:
        """With a state, its model is scored too."""
        seconds = round(monotonic() - self._began, 2)
        if state is not None and self._validation and stage.is_validated:
            model = StoredModel(self._config.method, stage.scaling, stage.export(jax.device_get(state)))
            means = means | self._validation.score(model)
            if stage.keeps_best and all(means[PSNR] >= row.get(PSNR, -math.inf) for row in self._run.metrics()):
                models.save(self._run.model(BEST), model)
        if means:
            self._run.log_metrics({"stage": stage.name, "step": step, "seconds": seconds, **means})
            self._board.add_scalars(step, means)

    def is_checkpoint_due(self) -> bool:
        return monotonic() - self._saved >= self._config.checkpoint_seconds

    def save(self, stage: Stage, step: int, state: Any) -> None:
        checkpoints.save(self._run.checkpoints(stage.name), step, state)
        if step < stage.steps:  # The last step's model is the stage's own, which `finish` exports.
            self._export(stage, step, state, self._run.snapshot(stage.name, step))
            self._send(stage, step)
        self._saved = monotonic()

    def finish(self, stage: Stage, state: Any) -> None:
        if not stage.steps:
            self.log(stage, 0, {}, state)
        self._export(stage, stage.steps, state, self._run.model(stage.name))
        self._send(stage, stage.steps)

    def _send(self, stage: Stage, step: int) -> None:
        if self._mirror.address:
            self._board.begin(stage.name, step)  # In a new file, or all of its pictures would be sent each time.
            self._mirror.push()

    def result(self, stage: Stage) -> models.Packed:
        return models.read(self._run.model(stage.name))

    def _export(self, stage: Stage, step: int, state: Any, folder: Path) -> None:
        export = stage.export(state)
        if stage.is_previewed:
            self._board.add_previews(step, export)
        self._board.flush()
        models.save(folder, StoredModel(self._config.method, stage.scaling, export))
