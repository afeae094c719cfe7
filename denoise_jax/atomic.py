"""Writing files so that a crash, a kill or a full disk never leaves a partial one under its final name."""

import json
import os
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from denoise_jax.errors import UserError

SYNCING_THREADS, MOST_UNSYNCED = 4, 32

Commit = Callable[[Path, Path], None]  # Of a partial path to its destination.


@contextmanager
def _cleared_on_failure(partial: Path, destination: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        remove(partial)
        if not isinstance(error, OSError) or (error.filename and not Path(error.filename).is_relative_to(partial)):
            raise
        # NumPy reports a short write without its cause.
        cause = error.strerror or "the disk is full, or a quota or a limit on file size was reached"
        raise OSError(f"Cannot write {destination}: {cause}.") from error


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def _commit(partial: Path, destination: Path) -> None:
    with _cleared_on_failure(partial, destination), ExitStack() as cleanup:
        is_folder = partial.is_dir()
        for path in filter(Path.is_file, partial.rglob("*")) if is_folder else [partial]:
            with path.open("rb+", buffering=0) as file:
                os.fsync(file.fileno())
        if is_folder and destination.is_dir():
            cleanup.callback(remove, destination.rename(_hidden_beside(destination)))
        partial.replace(destination)


@contextmanager
def atomic_path(destination: Path, commit: Commit = _commit) -> Iterator[Path]:
    """Yield a hidden path to write to, and give it the name `destination` once it is complete and on disk.

    It may be made a folder, which then replaces any folder of that name.
    """
    if not destination.parent.is_dir():
        destination.parent.mkdir(parents=True, exist_ok=True)
    with _cleared_on_failure(partial := _hidden_beside(destination), destination):
        yield partial
    commit(partial, destination)


@contextmanager
def committing_behind() -> Iterator[Commit]:
    """For `atomic_path`, so that many small files do not each wait for the disk. All have their names at the end."""
    running: deque[Future[None]] = deque()

    def commit(partial: Path, destination: Path) -> None:
        running.append(threads.submit(_commit, partial, destination))
        while running and (running[0].done() or len(running) > MOST_UNSYNCED):
            running.popleft().result()

    with ThreadPoolExecutor(SYNCING_THREADS) as threads:
        yield commit
    for own in running:
        own.result()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def exclusive(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock that ends with the process at the latest, or refuse at once."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(refusal) from None
    with held:
        yield


def remove_partial_files(folder: Path, in_depth: bool = True) -> None:
    """Clear away what a killed job left. No other job may be writing in `folder`."""
    for partial in list(folder.glob("**/.*.partial" if in_depth else ".*.partial")):
        remove(partial)


def write_text(destination: Path, text: str) -> None:
    with atomic_path(destination) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(destination: Path, value: Any) -> None:
    write_text(destination, json.dumps(value, indent=2) + "\n")
