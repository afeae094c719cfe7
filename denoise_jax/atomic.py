"""Writing files so that a crash, a kill or a full disk never leaves a partial one under its final name."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from denoise_jax.errors import UserError


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, and give it the name `destination` once it is complete and on disk.

    It may be made a folder, which then replaces any folder of that name.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial, replaced = (destination.with_name(f".{uuid.uuid4().hex}.partial") for _ in range(2))
    try:
        yield partial
        for path in filter(Path.is_file, (partial, *partial.rglob("*"))):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        if partial.is_dir() and destination.is_dir():
            destination.rename(replaced)
        partial.replace(destination)
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(partial):
            raise
        # NumPy reports a short write without its cause.
        cause = error.strerror or "the disk is full, or a quota or a limit on file size was reached"
        raise OSError(f"Cannot write {destination}: {cause}.") from error
    finally:
        remove(partial)
        remove(replaced)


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
