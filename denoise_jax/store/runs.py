"""A run folder: what was trained on what, how far it got, and where its parts lie. Reading one never writes to it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from denoise_jax import remote
from denoise_jax.atomic import exclusive, remove, remove_partial_files, write_json, write_text
from denoise_jax.config import RECORD
from denoise_jax.errors import UserError, first_few
from denoise_jax.installation import version
from denoise_jax.methods.assessment import FAILED, Assessment
from denoise_jax.store import migrations, models
from denoise_jax.store.display import Overview

PATH_KEYS = ("data.noisy", "data.clean", "data.unpaired", "data.validation", "init_from")
# The fingerprint stands for the sources, so data may move. The rest may have to change with the hardware.
FREE_KEYS = (*PATH_KEYS, "checkpoint_seconds", "validations", "precision", "microbatches")
REPORT, ASSESSMENT = "report.html", "assessment.json"
SNAPSHOT = "model"
BEST = "best"  # Among a run's models, the one that scored best on `data.validation`.
START_AGAIN = "Choose another --workdir, or delete that folder to start again."


def saved_steps(checkpoints: Path) -> list[int]:
    """Orbax gives a checkpoint its final name only when it is complete."""
    return sorted(int(path.name) for path in checkpoints.glob("*") if path.name.isdigit())


@dataclass(frozen=True)
class Settings:
    """What a run is started with, and must be resumed with. The dicts have dotted keys."""

    config: dict[str, Any]
    defaults: dict[str, Any]  # The method's. They stand for keys that are newer than the run.
    recipe: int
    length_keys: tuple[str, ...] = ()  # If only these differ, the run is extended.


class Run:
    """A run folder, finished or not. Of one in a bucket, `path` is a copy as of now."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        found = remote.address(path)
        self.name, self.path = found or str(Path(path)), remote.cached(found) if found else Path(path)
        if found and remote.exists(f"{found}/{RECORD}"):
            remote.pull(found, self.path)
        elif found:
            remove(self.path / RECORD)
        self.report = self.path / REPORT
        self.tensorboard = self.path / "tensorboard"
        self._record = self.path / RECORD
        self._metrics = self.path / "metrics.jsonl"
        self._assessment = self.path / ASSESSMENT
        self._lock = self.path / ".lock"

    def __fspath__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def _repr_html_(self) -> str:
        return self.overview().html()

    def overview(self) -> Overview:
        return Overview.of(self.name, self.summary())

    def checkpoints(self, stage: str) -> Path:
        return self.path / "checkpoints" / stage

    def model(self, stage: str) -> Path:
        return self.path / "models" / stage

    def snapshot(self, stage: str, step: int) -> Path:
        """An unfinished stage's model lies in its checkpoint, and is pruned with it."""
        return self.checkpoints(stage) / str(step) / SNAPSHOT

    @classmethod
    def model_of_checkpoint(cls, folder: Path) -> Path | None:
        """The model of a checkpoint's folder, or None for any other folder."""
        if models.holds_model(folder / SNAPSHOT):
            return folder / SNAPSHOT
        folder = folder.resolve()
        if not (folder.is_dir() and folder.parent.parent.name == "checkpoints"):
            return None
        # A stage's last checkpoint has no snapshot, since its model is the stage's own.
        run, stage = cls(folder.parents[2]), folder.parent.name
        is_last = any((own["name"], str(own["steps"])) == (stage, folder.name) for own in run.record()["stages"])
        return run.model(stage) if is_last and run.is_finished(stage) else None

    @classmethod
    def holding(cls, model: Path | None) -> tuple["Run", str] | None:
        """The run and the stage that a finished model's folder belongs to, unless it was moved."""
        if model and model.absolute().parent.name == "models":
            run = cls(model.absolute().parents[1])
            return (run, model.name) if run._record.is_file() and model.name in (*run.stages, BEST) else None
        return None

    def newest_model(self, stage: str) -> Path | None:
        if self.is_finished(stage):
            return self.model(stage)
        snapshots = (self.snapshot(stage, step) for step in reversed(saved_steps(self.checkpoints(stage))))
        return next(filter(models.holds_model, snapshots), None)

    def record(self) -> dict[str, Any]:
        if not self._record.is_file():
            raise UserError(f"{self.name} is not a run folder. Give the --workdir of a training.")
        return migrations.RUN.upgrade(self._read_json(self._record), self.path)

    def _read_json(self, path: Path) -> dict[str, Any]:
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise UserError(f"{path} is damaged ({error}). Restore it, or train in a new folder.") from error

    @property
    def stages(self) -> list[str]:
        return [stage["name"] for stage in self.record()["stages"]]

    def is_finished(self, stage: str) -> bool:
        return models.holds_model(self.model(stage))

    @property
    def is_complete(self) -> bool:
        """Whether its model is final. The report is the last thing that a run writes."""
        return self._record.is_file() and self.report.is_file()

    @property
    def headway(self) -> int:
        """It grows as the run goes on, and is 0 where there is none."""
        return sum(path.stat().st_size for path in (self._record, self._metrics) if path.is_file())

    def check_settings(self, settings: Settings) -> bool:
        """Refuse a folder that holds anything but an earlier part of this same run. True if its length has changed."""
        if not self._record.is_file():
            if self.path.is_file() or any(not path.name.startswith(".") for path in self.path.glob("*")):
                raise UserError(f"{self.name} is not empty and is not a run folder. Choose another --workdir.")
            return False
        record = self.record()
        if record["config"]["method"] == settings.config["method"] and record["recipe"] != settings.recipe:
            raise UserError(
                f"{self.name} cannot go on: it was started by a version in which {settings.config['method']} trained "
                "differently. Its models still serve as --model, and as --config.init_from with another --workdir."
            )
        before, now = json.loads(json.dumps([settings.defaults | record["config"], settings.config]))
        changed = [key for key in sorted(now) if before.get(key) != now[key] and key not in FREE_KEYS]
        if changes := [
            f"{key} was {before.get(key)}, now {now[key]}" for key in changed if key not in settings.length_keys
        ]:
            raise UserError(f"{self.name} was started with another config ({first_few(changes)}). {START_AGAIN}")
        return bool(changed)

    @contextmanager
    def start(self, settings: Settings, fingerprint: str, **details: Any) -> Iterator[None]:
        """Create or resume the run, and keep other jobs out of it meanwhile."""
        with exclusive(self._lock, f"Another job is training in {self.name}. Wait for it, or use another --workdir."):
            self.check_settings(settings)
            if not self._record.is_file():
                versions = {"format": migrations.RUN.current, "version": version(), "recipe": settings.recipe}
                self.save_record({**versions, "config": settings.config, "fingerprint": fingerprint, **details})
            elif self.record()["fingerprint"] != fingerprint:
                raise UserError(f"{self.name} was started on other data. {START_AGAIN}")
            elif not all(map(self.is_finished, self.stages)):
                # In today's format, so that an earlier version does not take the new checkpoints for damaged ones.
                self.save_record(self.record())
            remove_partial_files(self.path)
            yield

    def save_record(self, record: dict[str, Any]) -> None:
        write_json(self._record, record)

    def reopen(self) -> None:
        """Take back its conclusion, so that it can go on."""
        for path in (self.report, self._assessment):
            path.unlink(missing_ok=True)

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
        if not self._assessment.is_file():
            return {}
        # Format 1 did not state its number.
        stored = migrations.ASSESSMENT.upgrade({"format": 1, **self._read_json(self._assessment)}, self._assessment)
        del stored["format"]
        return stored

    def read_assessment(self) -> Assessment | None:
        return Assessment.from_json(stored) if (stored := self.assessment()) else None

    def save_assessment(self, assessment: Assessment) -> None:
        write_json(self._assessment, {"format": migrations.ASSESSMENT.current, **assessment.to_json()})

    def require_success(self) -> None:
        if (assessment := self.read_assessment()) and assessment.verdict == FAILED:
            raise UserError(f"Training failed. {assessment.reason}")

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
                model = models.load(self.model(name))
                state["parameters"], state["checksum"] = model.export.parameter_count, model.checksum
                state["model_bytes"] = (self.model(name) / models.WEIGHTS).stat().st_size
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
