"""The one training loop. It runs a method's stages in order, and knows nothing of what they train."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from denoise_jax import progress
from denoise_jax.errors import UserError
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.types import Metrics
from denoise_jax.store import models
from denoise_jax.training import devices, hosts
from denoise_jax.training.journal import Journal

log = logging.getLogger(__name__)

ROWS_PER_STAGE = 50
MOST_STEPS_PER_ROW = 50


class Diverged(UserError):
    """A loss or a weight stopped being a finite number."""


@dataclass(frozen=True)
class Loop:
    config: ConfigDict
    journal: Journal
    cancel: progress.CancelToken  # Deferred: the loop saves before it stops.

    def run(self, stages: Sequence[Stage]) -> Results:
        results: dict[str, Export] = {}
        for number, stage in enumerate(stages):
            if not hosts.on_lead(partial(self.journal.is_finished, stage)):
                key = jax.random.fold_in(jax.random.key(self.config.seed), number)
                state = self._train(stage, key, results, f"{stage.name} ({number + 1}/{len(stages)})")
                hosts.on_lead(partial(self.journal.finish, stage, state))
            # Read back even when fresh, so that a resumed run hands later stages exactly what an unbroken one does.
            results[stage.name] = models.unpack(hosts.on_lead(partial(self.journal.result, stage))).export
        return results

    def _train(self, stage: Stage, key: jax.Array, results: Results, title: str) -> Any:
        init_key, step_key = jax.random.split(key)
        fresh = stage.init(init_key, results)
        start, leaves = hosts.on_lead(partial(self.journal.begin, stage, fresh))
        state = stage.resume(jax.tree.unflatten(jax.tree.structure(fresh), leaves))
        if start == stage.steps:
            return state
        count = devices.count_for(stage, self.config.microbatches)
        state, step_key = devices.replicate((state, jax.random.key_data(step_key)), count)
        step, batches = devices.parallel_step(stage.step), devices.share_out(stage.batches(start), count)
        steps_per_row = _steps_per_row(stage)
        is_alone = jax.process_count() == 1  # Several hosts stop at a row, where they can agree on it.
        pending: list[Metrics] = []
        with progress.task(title, stage.steps, "step", start) as counter:
            for done, batch in zip(range(start + 1, stage.steps + 1), batches, strict=False):
                state, metrics = step(state, batch, step_key, done)
                pending.append(metrics)
                if len(pending) > devices.STEPS_AHEAD:
                    pending[-1 - devices.STEPS_AHEAD]["loss"].block_until_ready()
                if done % steps_per_row and done < stage.steps and not (is_alone and self.cancel.signal_number):
                    continue
                means = _finite_means(jax.device_get(pending), stage.name, done)
                counter.advance(len(pending), means["loss"])
                pending = []
                signal = hosts.highest(self.cancel.signal_number)
                hosts.on_lead(partial(self._record, stage, done, means, state, bool(signal)))
                if signal:
                    raise progress.Cancelled(signal)
        return jax.device_get(state)

    def _record(self, stage: Stage, done: int, means: dict[str, float], state: Any, is_stopping: bool) -> None:
        rows = max(1, stage.steps // _steps_per_row(stage) // self.config.validations)
        is_scored = done == stage.steps or done % (rows * _steps_per_row(stage)) == 0
        self.journal.log(stage, done, means, state if is_scored else None)
        if is_stopping or done == stage.steps or self.journal.is_checkpoint_due():
            state = jax.device_get(state)
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
                raise _diverged("a weight", stage.name, done)
            self.journal.save(stage, done, state)
        if is_stopping:
            log.info("\nSaved %s at step %d of %d.", stage.name, done, stage.steps)


def _steps_per_row(stage: Stage) -> int:
    return min(MOST_STEPS_PER_ROW, max(1, stage.steps // ROWS_PER_STAGE))


def _finite_means(rows: Sequence[Metrics], stage: str, last_step: int) -> dict[str, float]:
    for step, row in enumerate(rows, last_step - len(rows) + 1):
        if bad := [name for name, value in row.items() if not np.isfinite(value)]:
            raise _diverged(", ".join(bad), stage, step)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _diverged(what: str, stage: str, step: int) -> Diverged:
    return Diverged(
        f"Training stopped: {what} became NaN or infinite at step {step} of {stage}, and that state was not saved. "
        "The usual cause is too high a learning rate; lower this stage's and use a new --workdir."
    )
