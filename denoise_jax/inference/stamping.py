"""Whether a result is that of this input, model and number type."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from denoise_jax.images.formats.stamps import stamp


class Stamper:
    """A result depends on all files of its group: a set, a series or a sequence. Of two groups, the later counts."""

    def __init__(self, groups: Iterable[Sequence[Path]]) -> None:
        self._groups = list(groups)
        self._numbers = {path: number for number, group in enumerate(self._groups) for path in group}
        self._hash = cache(lambda number: _hash_text(map(_hash_file, self._groups[number])))

    def __call__(self, path: Path, *settings: str) -> str:
        number = self._numbers[path]
        return stamp(_hash_text([self._hash(number), path.name if len(self._groups[number]) > 1 else "", *settings]))


def _hash_text(words: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode(" ".join(words))).hexdigest()


def _hash_file(path: Path) -> str:
    """All of it, unlike a run's fingerprint: a result must not pass for that of a file that differs in one plane."""
    if path.is_dir():
        return _hash_text(member.name + _hash_file(member) for member in sorted(path.iterdir()))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
