"""A run folder: what was trained on what, how far it got, and where its parts lie. Reading one never writes to it."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import jax

from denoise_jax import model_folder, notebook
from denoise_jax.atomic import remove_partial_files, write_json, write_text
from denoise_jax.errors import UserError, first_few

log = logging.getLogger(__name__)

PATH_KEYS = ("data.noisy", "data.clean", "data.unpaired", "init_from")
# The fingerprint stands for the sources, so data may move. The rest may have to change with the hardware.
FREE_KEYS = (*PATH_KEYS, "checkpoint_seconds", "precision", "microbatches")
START_AGAIN = "Choose another --workdir, or delete that folder to start again."


def saved_steps(checkpoints: Path) -> list[int]:
    """Orbax gives a checkpoint its final name only when it is complete."""
    return sorted(int(path.name) for path in checkpoints.glob("*") if path.name.isdigit())


class Run:
    """A run folder, finished or not."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.report = self.path / "report.html"
        self.tensorboard = self.path / "tensorboard"
        self._record = self.path / "run.json"
        self._metrics = self.path / "metrics.jsonl"
        self._assessment = self.path / "assessment.json"
        self._lock = self.path / ".lock"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        summary = self.summary()
        state = "finished" if summary["finished"] else "not finished"
        stages = [
            {
                "stage": stage["name"],
                "step": f"{stage['step']} of {stage['steps']}",
                "seconds": round(stage["seconds"]),
                "loss": stage["metrics"].get("loss", ""),
            }
            for stage in summary["stages"]
        ]
        page = notebook.table(f"{self.path}: {summary['method']}, {state}, on {summary['devices']}", stages)
        if assessment := summary["assessment"]:
            keys = ("kept_stage", "estimated_psnr_before", "estimated_psnr_after", "residual_whiteness")
            caption = f"Verdict: {assessment['verdict']}. {assessment['reason']}"
            page += notebook.table(caption, [{key.replace("_", " "): assessment[key] for key in keys}])
        return page

    def checkpoints(self, stage: str) -> Path:
        return self.path / "checkpoints" / stage

    def model(self, stage: str) -> Path:
        return self.path / "models" / stage

    def snapshot(self, stage: str, step: int) -> Path:
        """An unfinished stage's model lies in its checkpoint, and is pruned with it."""
        return self.checkpoints(stage) / str(step) / "model"

    def newest_model(self, stage: str) -> Path | None:
        if self.is_finished(stage):
            return self.model(stage)
        snapshots = (self.snapshot(stage, step) for step in reversed(saved_steps(self.checkpoints(stage))))
        return next(filter(model_folder.holds_model, snapshots), None)

    def record(self) -> dict[str, Any]:
        if not self._record.is_file():
            raise UserError(f"{self.path} is not a run folder. Give the --workdir of a training.")
        record = self._read_json(self._record)
        model_folder.check_version(record, self.path)
        return record

    def _read_json(self, path: Path) -> dict[str, Any]:
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise UserError(f"{path} is damaged ({error}). Restore it, or train in a new folder.") from error

    @property
    def stages(self) -> list[str]:
        return [stage["name"] for stage in self.record()["stages"]]

    def is_finished(self, stage: str) -> bool:
        return model_folder.holds_model(self.model(stage))

    def check_config(self, config: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but an earlier part of this same run. `config` has dotted keys."""
        if not self._record.is_file():
            if self.path.is_file() or any(not path.name.startswith(".") for path in self.path.glob("*")):
                raise UserError(f"{self.path} is not empty and is not a run folder. Choose another --workdir.")
            return
        before, config = self.record()["config"], json.loads(json.dumps(config))
        changed = [key for key in sorted(before.keys() | config.keys()) if before.get(key) != config.get(key)]
        if changes := [
            f"{key} was {before.get(key)}, now {config.get(key)}" for key in changed if key not in FREE_KEYS
        ]:
            raise UserError(f"{self.path} was started with another config ({first_few(changes)}). {START_AGAIN}")

    @contextmanager
    def start(self, config: dict[str, Any], fingerprint: str, **details: Any) -> Iterator[None]:
        """Create or resume the run, and keep other jobs out of it meanwhile."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another job is training in {self.path}. Wait for it, or use another --workdir.") from None
        try:
            self.check_config(config)
            if not self._record.is_file():
                version = model_folder.FORMAT_VERSION
                write_json(self._record, {"format": version, "config": config, "fingerprint": fingerprint, **details})
            elif self.record()["fingerprint"] != fingerprint:
                raise UserError(f"{self.path} was started on other data. {START_AGAIN}")
            remove_partial_files(self.path)
            yield
        finally:
            lock.release()

    def metrics(self) -> list[dict[str, Any]]:
        """One row per logged step. A last line without its newline is still being written, or was cut by a kill."""
        text = self._metrics.read_text(encoding="utf-8") if self._metrics.is_file() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def log_metrics(self, row: dict[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def forget_metrics_after(self, stage: str, step: int) -> None:
        """Drop the rows of steps that a resumed run will do again."""
        rows = [row for row in self.metrics() if row["stage"] != stage or row["step"] <= step]
        write_text(self._metrics, "".join(json.dumps(row) + "\n" for row in rows))

    def assessment(self) -> dict[str, Any]:
        """How the method judged its finished run. Empty before that, and for a method that does not."""
        return self._read_json(self._assessment) if self._assessment.is_file() else {}

    def save_assessment(self, assessment: dict[str, Any]) -> None:
        write_json(self._assessment, assessment)

    def require_success(self) -> None:
        if (assessment := self.assessment()).get("verdict") == "failed":
            raise UserError(f"Training failed. {assessment['reason']}")

    def summary(self) -> dict[str, Any]:
        """What `denoise-jax inspect --json` prints."""
        record, rows = self.record(), self.metrics()
        stages = []
        for stage in record["stages"]:
            name = stage["name"]
            last = next((dict(row) for row in reversed(rows) if row["stage"] == name), {})
            last.pop("stage", None)
            state = {"finished": self.is_finished(name), "step": last.pop("step", 0), "seconds": last.pop("seconds", 0)}
            if state["finished"]:
                variables = model_folder.load(self.model(name)).export.variables
                state["parameters"] = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
                state["model_bytes"] = (self.model(name) / model_folder.WEIGHTS).stat().st_size
            stages.append({**stage, **state, "metrics": last})
        finished = all(stage["finished"] for stage in stages)
        report = str(self.report) if self.report.is_file() else None
        return {
            **record,
            "method": record["config"]["method"],
            "finished": finished,
            "stages": stages,
            "assessment": self.assessment(),
            "report": report,
        }


def find_model(path: str | os.PathLike[str], stage: str | None = None) -> Path:
    """The folder of a run's model: the named stage's, else the kept or last one's. A model folder stands for itself.

    A stage that is still training gives its newest checkpoint's, if it is named or no stage has finished.
    """
    if stage is None and model_folder.holds_model(Path(path)):
        return Path(path)
    run = Run(path)
    models = {name: folder for name in run.stages if (folder := run.newest_model(name))}
    if not models:
        raise UserError(f"{run.path} has saved no model yet. Wait for it, or repeat its training command to resume it.")
    if stage is not None and stage not in models:
        raise UserError(f"{run.path} has no model of a stage {stage!r}. It has {', '.join(models)}.")
    assessment = run.assessment()
    finished = [name for name in models if models[name] == run.model(name)]
    chosen = stage or assessment.get("kept_stage", (finished or list(models))[-1])
    if chosen not in models:
        raise UserError(
            f"{run.model(chosen)} is missing. Restore it, or repeat the training command to export it again."
        )
    if chosen not in finished:
        log.warning("%s is not finished; using step %s of %s.", run.path, models[chosen].parent.name, chosen)
    elif stage is None and run.stages[-1] not in finished:
        log.warning("%s is not finished; using its stage %s.", run.path, chosen)
    if stage is None and assessment.get("verdict") == "failed":
        log.warning("%s failed its own check: %s", run.path, assessment["reason"])
    return models[chosen]
