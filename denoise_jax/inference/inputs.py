"""The files of a job: which of them can be read, and which are the planes of one stack."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from denoise_jax import progress
from denoise_jax.errors import UserError
from denoise_jax.feed import sources
from denoise_jax.images.files import find_inputs, open_files
from denoise_jax.images.image import Image, Place, Position
from denoise_jax.images.sequences import find_sequences, stacked

log = logging.getLogger(__name__)


class Inputs:
    """Construction reads headers alone. With `sequence`, numbered files are the planes of stacks along that axis."""

    def __init__(self, source: Path, sequence: str | None) -> None:
        self._source, self.sequence = source, sequence
        self.paths = find_inputs(source)
        self.errors: dict[Path, str] = {}
        self.files = list(open_files(self.paths, self.skip))
        self.sequences = find_sequences([file.path for file in self.files] if sequence else [])
        if sequence and not self.sequences:
            raise UserError(f"{source} holds no files whose names differ only in a number. Leave --sequence out.")
        self._find_members()

    @property
    def images(self) -> list[Image]:
        return [image for file in self.files for image in file.images]

    def skip(self, path: Path, error: UserError) -> None:
        """Carry on past a bad file, unless all are."""
        self.errors[path] = str(error)
        if len(self.errors) == len(self.paths):
            raise error
        log.error("%s", error)

    def place(self, image: Image, position: Position) -> Place:
        """Where a plane is denoised: for a member of a sequence, in its stack."""
        stack, at = self.members.get(image, (image, ()))
        return stack, at + position

    def decode(self, memory_mb: int) -> tuple[list[Image], sources.Source]:
        """Damage inside the pixel data shows only on decoding, and must not end a training half way.

        So every file is decoded now, and if all fit in `memory_mb` their pixels are kept. The result is a copy of each
        of `images` that then remain, and a source of those copies.
        """
        size = sum(math.prod(image.shape) * image.dtype.itemsize for image in self.images)
        readable: dict[Path, list[Image]] = {}
        for file in progress.track(list(self.files), "read", "file"):
            try:
                readable[file.path] = [_decoded(image, is_kept=size <= memory_mb * 2**20) for image in file.images]
            except UserError as error:
                self.files.remove(file)
                self.skip(file.path, error)
        if self.errors:
            self._find_members()
        copies = [image for images in readable.values() for image in images]
        for paths, stack in self._stacks(readable).items():
            for path in paths[1:]:
                del readable[path]
            readable[paths[0]] = [stack]
        return copies, sources.from_files(self._source, readable)

    def _find_members(self) -> None:
        images = {file.path: file.images for file in self.files}
        self.members: dict[Image, Place] = {
            images[path][0]: (stack, (at,))
            for paths, stack in self._stacks(images).items()
            for at, path in enumerate(paths)
        }

    def _stacks(self, images: Mapping[Path, Sequence[Image]]) -> dict[tuple[Path, ...], Image]:
        """The sequences of those files."""
        members = ({path: images[path] for path in paths if path in images} for paths in self.sequences)
        return {tuple(own): stacked(own, self.sequence or "") for own in members if own}


def _decoded(image: Image, is_kept: bool) -> Image:
    kept = {}
    for position in image.positions():
        progress.check()
        pixels = image.read(position)
        if is_kept:
            kept[position] = pixels
    return replace(image, read=kept.__getitem__) if is_kept else image
