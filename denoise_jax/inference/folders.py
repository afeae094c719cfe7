"""Denoising files: doing only what is missing, and carrying on past a bad file."""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from denoise_jax import progress
from denoise_jax.atomic import atomic_path, remove_partial_files
from denoise_jax.errors import UserError, first_few
from denoise_jax.feed import sources
from denoise_jax.images.files import find_inputs, open_files
from denoise_jax.images.formats.base import TIFF_SUFFIXES, Changes, ImageFile
from denoise_jax.images.formats.stamps import add_stamp, read_stamp
from denoise_jax.images.formats.table import format_by_suffix
from denoise_jax.images.image import Image, PixelSource, Position
from denoise_jax.images.sequences import find_sequences, stacked
from denoise_jax.inference import destination
from denoise_jax.inference.model import Model
from denoise_jax.inference.number_types import check_choice, result_types

log = logging.getLogger(__name__)


class FolderJob:
    """A file or folder, and its results. Construction reads headers alone."""

    def __init__(
        self, source: Path, output: Path, overwrite: bool, dtype: str = "auto", sequence: str | None = None
    ) -> None:
        """With `sequence`, numbered files are the planes of stacks along that axis."""
        check_choice(dtype)
        self.location, self._inputs = str(source), find_inputs(source)
        self._output, self._overwrite, self._choice = output, overwrite, dtype
        is_single = self._inputs == [source]
        self._root = source.parent if is_single else source
        self._is_named = is_single and format_by_suffix(output.suffix) is not None and not output.is_dir()
        self._dtypes: dict[Image, np.dtype] = {}
        self._hash = cache(_hash_file)
        self.unreadable: list[Path] = []
        self.files = list(open_files(self._inputs, self._skip))
        self.results: dict[Path, Path] = {}  # By input, once checked.
        self.present = 0  # How many of them an earlier command left.
        self._sequence, self._sequences = (
            sequence,
            find_sequences([file.path for file in self.files] if sequence else []),
        )
        if sequence and not self._sequences:
            raise UserError(f"{source} holds no files whose names differ only in a number. Leave --sequence out.")
        self._stacks({file.path: file.images for file in self.files})

    def _stacks(self, images: Mapping[Path, Sequence[Image]]) -> dict[tuple[Path, ...], Image]:
        """The sequences of those files."""
        members = ({path: images[path] for path in paths if path in images} for paths in self._sequences)
        return {tuple(own): stacked(own, self._sequence or "") for own in members if own}

    def _skip(self, path: Path, error: UserError) -> None:
        self.unreadable.append(path)
        if len(self.unreadable) == len(self._inputs):
            raise error
        log.error("%s", error)

    @property
    def _images(self) -> list[Image]:
        return [image for file in self.files for image in file.images]

    def reserved(self) -> AbstractContextManager[None]:
        return destination.reserved(self._output, self._is_named)

    def source(self, memory_mb: int) -> sources.Source:
        """Damage inside the pixel data shows only on decoding, and must not end a training half way.

        So every file is decoded now. If all fit in `memory_mb`, training is handed the pixels.
        """
        size = sum(math.prod(image.shape) * image.dtype.itemsize for image in self._images)
        readable: dict[Path, list[Image]] = {}
        for file in progress.track(list(self.files), "read", "file"):
            try:
                readable[file.path] = [_decoded(image, is_kept=size <= memory_mb * 2**20) for image in file.images]
            except UserError as error:
                self.files.remove(file)
                self._skip(file.path, error)
        dtypes = result_types((image for images in readable.values() for image in images), self._choice)
        self._dtypes = dict(zip(self._images, dtypes, strict=True))
        for paths, stack in self._stacks(readable).items():
            for path in paths[1:]:
                del readable[path]
            readable[paths[0]] = [stack]
        return sources.from_files(Path(self.location), readable)

    def check(self, model: Model | None) -> list[ImageFile]:
        """Refuse what cannot be done, and list the files that lack a result. `model` is None until it is trained."""
        if not self._dtypes:
            dtypes = result_types(progress.track(self._images, "read", "image"), self._choice)
            self._dtypes = dict(zip(self._images, dtypes, strict=True))
        parts = {part.path: part for file in self.files for part in ([file] if self._is_named else file.parts)}
        self.results = self._result_paths(list(parts.values()))
        destination.check_results([*self._inputs, *parts], list(self.results.values()), self._output)
        missing = [
            part
            for path, part in parts.items()
            if self._overwrite or not (model and self._is_result(self.results[path], part, model))
        ]
        why = " that did not come from this input and model" if model else ""
        in_the_way = [*(self.results[part.path] for part in missing), *self._other_formats()]
        destination.refuse_existing(in_the_way, self._overwrite, why)
        self.present = len(parts) - len(missing)
        return missing

    def apply(self, model: Model) -> int:
        """Write the missing results, and return how many those were."""
        missing, written, lost = self.check(model), 0, defaultdict(list)
        changes = Changes(self._dtypes, {path.name: result.name for path, result in self.results.items()})
        for folder in () if self._is_named else {path.parent for path in self.results.values()}:
            remove_partial_files(folder, in_depth=False)
        images = dict.fromkeys(image for part in missing for image in part.images)
        with self._denoising(model, list(images)) as denoised:
            order = {path: at for at, path in enumerate(path for paths in self._sequences for path in paths)}
            for part in sorted(missing, key=lambda part: order.get(part.path, -1)):
                result = self.results[part.path]
                try:
                    with atomic_path(result) as partial:
                        for name in part.write_as(partial, result.suffix, denoised, changes):
                            lost[name].append(part.path)
                        add_stamp(partial, self._stamp(part, model))
                    written += 1
                except UserError as error:
                    self._skip(part.path, error)
        for path in self._other_formats():
            path.unlink()
        for name, paths in lost.items():
            log.warning("%s: not carried over: %s.", first_few(paths), name)
        return written

    @contextmanager
    def _denoising(self, model: Model, images: Sequence[Image]) -> Iterator[PixelSource]:
        """As the model's, but a member of a sequence is denoised as part of its stack."""
        by_path = {file.path: file.images for file in self.files}
        places = {
            by_path[path][0]: (stack, (at,))
            for paths, stack in self._stacks(by_path).items()
            for at, path in enumerate(paths)
        }

        def place(image: Image) -> tuple[Image, Position]:
            return places.get(image, (image, ()))

        # A member that is empty keeps its type even if the others become floats.
        dtypes = dict(self._dtypes)
        for image, (stack, _) in places.items():
            dtypes[stack] = dtypes[image] if dtypes[image] != image.dtype else dtypes.get(stack, image.dtype)
        with model.denoising(list({place(image)[0]: None for image in images}), dtypes) as denoised:
            yield lambda image, position: denoised(place(image)[0], place(image)[1] + position).astype(
                dtypes[image], copy=False
            )

    def _result_paths(self, parts: Sequence[ImageFile]) -> dict[Path, Path]:
        suffixes = {part.path: part.suffixes_for(Changes(self._dtypes)) for part in parts}
        if not self._is_named:
            return destination.result_paths(self._root, suffixes, self._output)
        (file,), suffix = parts, self._output.suffix.lower()
        if suffix not in (*file.result_suffixes, *TIFF_SUFFIXES):
            raise UserError(
                f"The result of {file.path} is a {file.result_suffixes[0]} file. Name it so, or name a folder."
            )
        is_held = suffix in (*suffixes[file.path], *TIFF_SUFFIXES)
        return {file.path: self._output if is_held else self._output.with_suffix(TIFF_SUFFIXES[0])}

    def _other_formats(self) -> list[Path]:
        """Results for the same names that were written with another `dtype`."""
        wanted = {path.resolve() for path in (*self.results.values(), *self._inputs)}
        changeable = [result for path, result in self.results.items() if path.suffix.lower() not in TIFF_SUFFIXES]
        others = (result.with_suffix(suffix) for result in changeable for suffix in (".png", TIFF_SUFFIXES[0]))
        return [] if self._is_named else [path for path in others if path.resolve() not in wanted and read_stamp(path)]

    def _is_result(self, path: Path, part: ImageFile, model: Model) -> bool:
        return bool(found := read_stamp(path)) and found == self._stamp(part, model)

    @cached_property
    def _sequence_hashes(self) -> dict[Path, tuple[str, ...]]:
        """The result of a member depends on the other members."""
        hashes: dict[Path, tuple[str, ...]] = {}
        for paths in self._sequences:
            joined = hashlib.sha256(" ".join([str(self._sequence), *map(self._hash, paths)]).encode()).hexdigest()
            hashes.update(dict.fromkeys(paths, (joined,)))
        return hashes

    def _stamp(self, file: ImageFile, model: Model) -> str:
        inputs = [self._hash(part.path) if part.path.is_file() else part.digest() for part in file.parts]
        inputs += self._sequence_hashes.get(file.path, ())
        dtypes = [self._dtypes[image].name for image in file.images]
        return hashlib.sha256(" ".join([*inputs, model.digest, *dtypes]).encode()).hexdigest()


def _hash_file(path: Path) -> str:
    """All of it, unlike a run's fingerprint: a result must not pass for that of a file that differs in one plane."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _decoded(image: Image, is_kept: bool) -> Image:
    kept = {}
    for position in image.positions():
        progress.check()
        pixels = image.read(position)
        if is_kept:
            kept[position] = pixels
    return replace(image, read=kept.__getitem__) if is_kept else image
