"""What the loop writes to the run folder and reads from it. Only the lead host calls this."""

import logging
from time import monotonic
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from denoise_jax import checkpoint, model_folder
from denoise_jax.feed.dataset import Dataset
from denoise_jax.predictor import Model
from denoise_jax.report.tensorboard import Board
from denoise_jax.run_folder import Run
from denoise_jax.stage import Stage, Tree

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, run: Run, config: ConfigDict, data: Dataset) -> None:
        self._run, self._config, self._data = run, config, data
        self._board = Board(run.tensorboard, data)
        self._began = self._saved = monotonic()

    def close(self) -> None:
        self._board.close()

    def is_finished(self, stage: Stage) -> bool:
        return self._run.is_finished(stage.name)

    def begin(self, stage: Stage, fresh: Tree) -> list[Any]:
        """The step to go on from, and the leaves of its state."""
        start, state = checkpoint.restore(self._run.checkpoints(stage.name), fresh)
        if start:
            log.info("Resuming %s at step %d of %d.", stage.name, start, stage.steps)
        self._run.forget_metrics_after(stage.name, start)
        rows = [row for row in self._run.metrics() if row["stage"] == stage.name]
        self._board.begin(stage.name, start)
        self._saved = monotonic()
        self._began = self._saved - max((row["seconds"] for row in rows), default=0)
        return [start, [np.asarray(leaf) for leaf in jax.tree.leaves(state)]]

    def log(self, stage: Stage, step: int, means: dict[str, float]) -> None:
        seconds = round(monotonic() - self._began, 2)
        self._run.log_metrics({"stage": stage.name, "step": step, "seconds": seconds, **means})
        self._board.add_scalars(step, means)

    def is_checkpoint_due(self) -> bool:
        return monotonic() - self._saved >= self._config.checkpoint_seconds

    def save(self, stage: Stage, step: int, state: Tree) -> None:
        checkpoint.save(self._run.checkpoints(stage.name), step, state)
        model = self._model(stage, state)
        if step < stage.steps:
            model_folder.save(self._run.snapshot(stage.name, step), model)
        self._board.add_pictures(step, Model(model))
        self._saved = monotonic()

    def finish(self, stage: Stage, state: Tree) -> None:
        model_folder.save(self._run.model(stage.name), self._model(stage, state))

    def result(self, stage: Stage) -> model_folder.Packed:
        return model_folder.read(self._run.model(stage.name))

    def _model(self, stage: Stage, state: Tree) -> model_folder.StoredModel:
        return model_folder.StoredModel(self._config.method, self._data.scaling, stage.export(state))
