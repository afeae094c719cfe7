"""A run folder in a bucket. Training works in a local one, and sends what is new after each checkpoint."""

import tempfile
import uuid
from pathlib import Path

from denoise_jax import remote
from denoise_jax.config import RECORD
from denoise_jax.errors import UserError
from denoise_jax.store.models import DESCRIPTION
from denoise_jax.store.runs import ASSESSMENT, REPORT, Run

OWNER = ".owner"
# The record goes first, and each of the others says that what came before it is complete.
ORDER = {RECORD: -1, DESCRIPTION: 1, ASSESSMENT: 2, REPORT: 3}


class Mirror:
    """For a local `workdir` it does nothing."""

    def __init__(self, workdir: remote.Place) -> None:
        self.address, self._token, self._sent = remote.address(workdir), "", dict[str, int]()
        self._scratch = tempfile.TemporaryDirectory() if self.address else None
        self.run = Run(Path(self._scratch.name, Path(workdir).name) if self._scratch else workdir)
        self.run.name = self.address or self.run.name

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def pull(self) -> None:
        if self.address and remote.exists(f"{self.address}/{RECORD}"):
            remote.pull(self.address, self.run.path)
            self._sent = self._times()
        elif self.address:
            with remote.bucket(self.address) as path:
                if path.exists() and (not path.is_dir() or {own.name for own in path.iterdir()} - {OWNER, path.name}):
                    raise UserError(f"{self.address} is not empty and is not a run folder. Choose another --workdir.")

    def push(self) -> None:
        if not self.address:
            return
        self._claim(self.address)
        times = self._times()
        # An extended run must not pass for finished. Old checkpoints go only once the new one is there.
        gone = sorted(self._sent.keys() - times.keys(), key=lambda name: -ORDER.get(Path(name).name, 0))
        self._delete(self.address, [name for name in gone if not name.startswith("checkpoints/")])
        new = [name for name, time in times.items() if self._sent.get(name) != time]
        for turn in sorted({0, *ORDER.values()}):
            remote.push(self.address, self.run.path, [name for name in new if ORDER.get(Path(name).name, 0) == turn])
        self._delete(self.address, [name for name in gone if name.startswith("checkpoints/")])
        self._sent = times

    def _times(self) -> dict[str, int]:
        names = (name for name in remote.file_names(self.run.path) if not name.startswith("."))
        return {name: (self.run.path / name).stat().st_mtime_ns for name in names}

    def _claim(self, address: str) -> None:
        """A bucket has no locks, and a preempted job could not give one back. So the newer job wins."""
        with remote.bucket(f"{address}/{OWNER}") as owner:
            if not self._token:
                self._token = uuid.uuid4().hex
                owner.write_text(self._token)
            elif owner.read_text() != self._token:
                raise UserError(f"Another job has taken over {address}, so this one stops.")

    @staticmethod
    def _delete(address: str, names: list[str]) -> None:
        with remote.bucket(address) as path:
            for name in names:
                (path / name).unlink(missing_ok=True)
