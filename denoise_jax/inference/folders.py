"""Denoising files: where each result goes, what must never be overwritten, and carrying on past a bad file."""

import logging
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from denoise_jax import progress
from denoise_jax.atomic import atomic_path
from denoise_jax.errors import UserError, first_few
from denoise_jax.feed import sources
from denoise_jax.images.files import find_images, open_file
from denoise_jax.images.formats.base import ImageFile
from denoise_jax.images.formats.table import format_by_suffix
from denoise_jax.images.image import Image
from denoise_jax.inference.model import Model

log = logging.getLogger(__name__)


class FolderJob:
    """Everything that can be checked is checked on construction, before any long work."""

    def __init__(self, source: Path, output: Path, overwrite: bool) -> None:
        self.location, paths = str(source), find_images(source)
        self.unreadable: list[Path] = []
        self.files: list[ImageFile] = []
        for path in paths:
            try:
                self.files.append(open_file(path))
            except UserError as error:
                self._skip(path, error, is_last=len(self.unreadable) == len(paths) - 1)
        self.results = _result_paths(source, self.files, output)
        _check_results(paths, list(self.results.values()), output, overwrite)

    def _skip(self, path: Path, error: UserError, is_last: bool = False) -> None:
        if is_last:
            raise error
        log.error("%s", error)
        self.unreadable.append(path)

    def source(self, memory_mb: int) -> sources.Source:
        """Damage inside the pixel data shows only on decoding, and must not end a training half way.

        So every file is decoded now. If all fit in `memory_mb`, training is handed the pixels.
        """
        size = sum(math.prod(image.shape) * image.dtype.itemsize for file in self.files for image in file.images)
        readable: dict[Path, list[Image]] = {}
        for file in progress.track(list(self.files), "read", "file"):
            try:
                readable[file.path] = [_decoded(image, is_kept=size <= memory_mb * 2**20) for image in file.images]
            except UserError as error:
                self.files.remove(file)
                self._skip(file.path, error, is_last=not self.files)
        return sources.from_files(Path(self.location), readable)

    def apply(self, model: Model) -> int:
        """Write the results, and return how many there are."""
        written = 0
        with model.denoising([image for file in self.files for image in file.images]) as denoised:
            for file in self.files:
                try:
                    with atomic_path(self.results[file.path]) as partial:
                        file.write(partial, denoised)
                    written += 1
                except UserError as error:
                    self._skip(file.path, error)
        return written


def _decoded(image: Image, is_kept: bool) -> Image:
    kept = {}
    for position in image.positions():
        progress.check()
        pixels = image.read(position)
        if is_kept:
            kept[position] = pixels
    return replace(image, read=kept.__getitem__) if is_kept else image


def _result_paths(source: Path, files: Sequence[ImageFile], output: Path) -> dict[Path, Path]:
    is_single = files[0].path == source
    if is_single and format_by_suffix(output.suffix) and not output.is_dir():
        if output.suffix.lower() not in files[0].result_suffixes:
            raise UserError(
                f"The result of {source} is a {files[0].result_suffixes[0]} file. Name it so, or name a folder."
            )
        return {source: output}

    def usual(file: ImageFile) -> Path:
        path = output / (file.path.name if is_single else file.path.relative_to(source))
        return path if path.suffix.lower() in file.result_suffixes else path.with_suffix(file.result_suffixes[0])

    def spelling(path: Path) -> str:
        """Windows and macOS take names that differ in case or in how accents are encoded for the same file."""
        return unicodedata.normalize("NFC", str(path)).casefold()

    wanted = {file.path: usual(file) for file in files}
    claims = Counter(spelling(path) for path in wanted.values())
    taken = set(claims)
    for original, path in wanted.items():
        if claims[spelling(path)] > 1:
            while spelling(path) in taken:
                path = path.with_stem(f"{path.stem}_{original.suffix[1:]}")
            taken.add(spelling(path))
            wanted[original] = path
    return wanted


def refuse_existing(results: Sequence[Path], overwrite: bool) -> None:
    if not overwrite and (existing := [path for path in results if path.exists()]):
        raise UserError(f"Results exist already ({first_few(existing)}). Pass --overwrite, or choose another OUTPUT.")


def _check_results(inputs: Sequence[Path], results: Sequence[Path], output: Path, overwrite: bool) -> None:
    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    existing = [path for path in results if path.exists()]
    originals = {identity(path) for path in inputs if path.exists()}
    if clashes := [path for path in existing if identity(path) in originals]:
        raise UserError(f"Results would replace inputs ({first_few(clashes)}). Choose an OUTPUT outside INPUT.")
    refuse_existing(existing, overwrite)
    if folders := [path for path in existing if path.is_dir()]:
        raise UserError(f"{folders[0]} is a folder, where a result should go. Choose another OUTPUT.")
    for folder in {path.absolute().parent for path in results}:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"Cannot write to {output}: {nearest} is not a writable folder. Choose another OUTPUT.")
