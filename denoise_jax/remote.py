"""Places on Google Cloud Storage, through epath. Work is done on a local copy, since decoders need real files."""

import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from denoise_jax.atomic import atomic_path, remove
from denoise_jax.errors import UserError

# Or epath imports TensorFlow, where that is installed. It decides once, when anything first uses a path of its own.
os.environ.setdefault("EPATH_USE_TF", "0")

Place = str | os.PathLike[str]

TRANSFERS = 16
SETTLED_SECONDS = 5  # Times are whole seconds, so a younger object may change again unseen.


def address(place: Place) -> str | None:
    """None for a local path. One slash is enough, since pathlib drops the other."""
    found = re.fullmatch(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]+(.*)", os.fspath(place), re.DOTALL)
    if found and (found[1] != "gs" or not found[2] or ".." in found[2].split("/")):
        raise UserError(f"Cannot use {os.fspath(place)}: only local paths and gs://BUCKET/PATH work. Copy or mount it.")
    return f"gs://{found[2].rstrip('/')}" if found else None


def local_only(place: Place) -> Path:
    """For what is written in place."""
    if found := address(place):
        raise UserError(f"Cannot write to {found}. Write to a local or mounted disk, and copy from there.")
    return Path(place)


def local(place: Place) -> Path:
    """The path itself, or an up-to-date copy in the user's cache folder."""
    if not (found := address(place)):
        return Path(place)
    if not exists(found):
        raise UserError(f"{found} does not exist. Check the path.")
    pull(found, cached(found))
    return cached(found)


def cached(found: str) -> Path:
    return platformdirs.user_cache_path("denoise-jax-copies", appauthor=False) / found.removeprefix("gs://")


@contextmanager
def bucket(found: str) -> Iterator[Any]:
    """The address as an epath. Whatever its client raises names the address."""
    import fsspec
    from etils import epath

    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)  # A run changes as we look.
    try:
        yield epath.Path(found)
    except UserError:
        raise
    except Exception as error:  # Credentials, quotas and the network each have types of their own.
        raise UserError(f"Cannot reach {found} ({error}). Check the bucket's name and your credentials.") from error


def exists(found: str) -> bool:
    with bucket(found) as path:
        return path.exists()


def pull(found: str, copy: Path) -> None:
    """Fetch the file or folder, as far as `copy` differs from it."""

    def fetch(source: Any, destination: Path) -> list[tuple[Any, Path]]:
        """Gives a folder's members."""
        with suppress(FileNotFoundError):  # A job that is training prunes its checkpoints.
            status = source.stat()
            if status.is_directory:
                members = [own for own in source.iterdir() if own.parent == source and own.name != ".."]
                destination.mkdir(parents=True, exist_ok=True)
                for name in {own.name for own in destination.glob("[!.]*")} - {own.name for own in members}:
                    remove(destination / name)
                return [(own, destination / own.name) for own in members]
            own = destination.stat() if destination.is_file() else None
            if not (own and own.st_mtime and (own.st_size, own.st_mtime) == (status.length, status.mtime)):
                with atomic_path(destination) as partial:
                    source.copy(partial)
                    os.utime(partial, (0, status.mtime * (time.time() - status.mtime > SETTLED_SECONDS)))
        return []

    with bucket(found) as path, ThreadPoolExecutor(TRANSFERS) as pool:
        waiting = [(path, copy)]
        while waiting:
            waiting = [member for members in pool.map(fetch, *zip(*waiting, strict=True)) for member in members]


def push(found: str, copy: Path, names: list[str]) -> None:
    """Store those files of the folder `copy`. An object appears whole, or not at all."""
    with bucket(found) as path, ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(lambda name: type(path)(copy / name).copy(path / name, overwrite=True), names))


def file_names(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
