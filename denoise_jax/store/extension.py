"""Making a run longer. Its last stage goes on from its last checkpoint, on the longer schedule."""

import logging
import shutil
from collections.abc import Mapping
from typing import Any

from denoise_jax.errors import UserError
from denoise_jax.store.runs import Run, saved_steps

log = logging.getLogger(__name__)

INSTEAD = "Train in another --workdir, with this run as --config.init_from."


def extend(run: Run, config: Mapping[str, Any], steps: Mapping[str, int]) -> None:
    """`steps` are each stage's under the new `config`. Finished stages before the last stay as they were trained."""
    record = run.record()
    before = {own["name"]: own["steps"] for own in record["stages"]}
    *earlier, last = before
    after = {**steps, **{name: before[name] for name in earlier if run.is_finished(name)}}
    if list(steps)[: len(before)] != list(before) or any(steps[name] < before[name] for name in before):
        raise UserError(f"{run.name} was started with another config, of more steps. A run can only grow. {INSTEAD}")
    if after == before:
        raise UserError(f"{run.name} was started with another config, and this one adds no step to it. {INSTEAD}")
    is_reopened = after[last] > before[last] and run.is_finished(last)
    if is_reopened and before[last] not in saved_steps(run.checkpoints(last)):
        raise UserError(f"{run.name} cannot be extended: the last checkpoint of {last} is gone. {INSTEAD}")
    run.reopen()
    if is_reopened:
        kept = run.model(f"{last}_at_{before[last]}")
        shutil.rmtree(kept, ignore_errors=True)
        run.model(last).rename(kept)
        log.info("The model so far stays as the stage %s.", kept.name)
    stages = [{"name": name, "steps": count} for name, count in after.items()]
    run.save_record({**record, "config": dict(config), "stages": stages})
    log.info("Extending %s to %s.", run.name, ", ".join(f"{name}: {count} steps" for name, count in after.items()))
