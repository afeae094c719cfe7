"""Where results go: their names, what must never be overwritten, and keeping other commands out."""

import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from denoise_jax.atomic import exclusive
from denoise_jax.errors import UserError, first_few
from denoise_jax.images.formats.base import suffix_of
from denoise_jax.images.formats.table import folder_format


def result_paths(root: Path, suffixes: Mapping[Path, Sequence[str]], output: Path) -> dict[Path, Path]:
    """Mirror the files under `root`. Each keeps its suffix if that is among its own, and else takes the first."""

    def named(file: Path, repeats: int = 0) -> Path:
        """With its own suffix so many times in the stem."""
        path, own = output / file.relative_to(root), suffix_of(file)
        stem, typed = path.name[: len(path.name) - len(own)], path.name[len(path.name) - len(own) :]
        suffix = typed if own in suffixes[file] else suffixes[file][0]
        return path.with_name(stem + f"_{typed[1:]}" * repeats + suffix)

    def spelling(path: Path) -> str:
        """Windows and macOS take names that differ in case or in how accents are encoded for the same file."""
        return unicodedata.normalize("NFC", str(path)).casefold()

    wanted = {file: named(file) for file in suffixes}
    claims = Counter(spelling(path) for path in wanted.values())
    taken = set(claims)
    for original, path in wanted.items():
        if claims[spelling(path)] > 1:
            others = (named(original, repeats) for repeats in itertools.count(1))
            wanted[original] = next(other for other in others if spelling(other) not in taken)
            taken.add(spelling(wanted[original]))
    return wanted


def refuse_existing(results: Sequence[Path], overwrite: bool, why: str = "") -> None:
    if not overwrite and (existing := [path for path in results if path.exists()]):
        raise UserError(
            f"Results exist already ({first_few(existing)}){why}. Pass --overwrite, or choose another OUTPUT."
        )


def check_results(inputs: Sequence[Path], results: Sequence[Path], output: Path) -> None:
    """What not even `--overwrite` allows."""

    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    existing = [path for path in results if path.exists()]
    originals = {identity(path) for path in inputs if path.exists()}
    if clashes := [path for path in existing if identity(path) in originals]:
        raise UserError(f"Results would replace inputs ({first_few(clashes)}). Choose an OUTPUT outside INPUT.")
    # An image that is a folder is copied, and replaced, with all that it holds.
    sources, targets = ({path.resolve() for path in own if path.is_dir()} for own in (inputs, existing))
    for paths, folders in ((results, sources), (inputs, targets)):
        if nested := [path for path in paths if folders and folders.intersection(path.resolve().parents)]:
            raise UserError(f"{nested[0]} lies inside another image's folder. Choose an OUTPUT outside INPUT.")
    if folders := {path for path in existing if path.is_dir() and not folder_format(path)}:
        raise UserError(f"{min(folders)} is a folder, where a result should go. Choose another OUTPUT.")
    for folder in {path.parent for path in results}:
        _missing_folders(folder, output)


def _missing_folders(folder: Path, output: Path) -> list[Path]:
    """Those that writing in `folder` would create, innermost first. Refuses if they cannot be."""
    chain = [folder.absolute(), *folder.absolute().parents]
    nearest = next(path for path in chain if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write to {output}: {nearest} is not a writable folder. Choose another OUTPUT.")
    return chain[: chain.index(nearest)]


@contextmanager
def reserved(output: Path, is_file: bool) -> Iterator[None]:
    """Keep other commands out of `output`. Nothing is left behind but results, and the folders that hold some."""
    lock = output.with_name(f".{output.name}.lock") if is_file else output / ".denoise-jax.lock"
    created = _missing_folders(lock.parent, output)
    with exclusive(lock, f"Another command is writing to {output}. Wait for it, or choose another OUTPUT."):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, and a folder with results is not removed.
                lock.unlink()
                for folder in created:
                    folder.rmdir()
