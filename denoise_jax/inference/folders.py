"""Denoising files: doing only what is missing, and carrying on past a bad file."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from denoise_jax import progress, remote
from denoise_jax.atomic import atomic_path, remove_partial_files
from denoise_jax.errors import UserError, first_few
from denoise_jax.feed import sources
from denoise_jax.images.files import find_inputs, open_files
from denoise_jax.images.formats.base import TIFF_SUFFIXES, Changes, ImageFile, suffix_of
from denoise_jax.images.formats.stamps import append_marks, read_stamp
from denoise_jax.images.formats.table import folder_format, format_by_name
from denoise_jax.images.image import Image, PixelSource, Place, Position
from denoise_jax.images.sequences import find_sequences, stacked
from denoise_jax.inference import destination
from denoise_jax.inference.ledger import Entry, read_back
from denoise_jax.inference.model import Model
from denoise_jax.inference.number_types import check_choice, result_types
from denoise_jax.inference.plane_by_plane import PlaneByPlane
from denoise_jax.inference.stamping import Stamper

log = logging.getLogger(__name__)


class FolderJob:
    """A file or folder, and its results. Construction reads headers alone."""

    def __init__(
        self, source: Path, output: Path, overwrite: bool, dtype: str = "auto", sequence: str | None = None
    ) -> None:
        """With `sequence`, numbered files are the planes of stacks along that axis."""
        check_choice(dtype)
        self.location, source = remote.address(source) or str(source), remote.local(source)
        self._inputs = find_inputs(source)
        self._output, self._overwrite, self._choice = remote.local_only(output), overwrite, dtype
        is_single = self._inputs == [source]
        self.root = source.parent if is_single else source
        looks_like_file = format_by_name(output) or suffix_of(output) == suffix_of(source) != ""
        self._is_named = is_single and bool(folder_format(output) if output.is_dir() else looks_like_file)
        self._dtypes: dict[Image, np.dtype] = {}
        self.is_folder = not is_single
        self.unreadable: list[Path] = []
        self.keeps_ledger = False  # Set it to have `entries` after `apply`.
        self.denoiser: PlaneByPlane | None = None  # That `apply` used.
        self._entries: dict[Path, Entry] = {}
        self._written: set[Path] = set()
        self._writing: Entry | None = None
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
        self._stamper = Stamper([*([part.path for part in file.parts] for file in self.files), *self._sequences])

    def _stacks(self, images: Mapping[Path, Sequence[Image]]) -> dict[tuple[Path, ...], Image]:
        """The sequences of those files."""
        members = ({path: images[path] for path in paths if path in images} for paths in self._sequences)
        return {tuple(own): stacked(own, self._sequence or "") for own in members if own}

    def _skip(self, path: Path, error: UserError) -> None:
        self.unreadable.append(path)
        self._entries[path] = Entry(path, error=str(error))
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
        return sources.from_files(self.root if self.is_folder else self._inputs[0], readable)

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
        order = {path: at for at, path in enumerate(path for paths in self._sequences for path in paths)}
        return sorted(missing, key=lambda part: order.get(part.path, -1))

    @property
    def folder(self) -> Path:
        """That the results go in."""
        return self._output.parent if self._is_named else self._output

    def apply(self, model: Model) -> int:
        """Write the missing results, and return how many those were."""
        missing = self.check(model)
        self.clear_partial_files()
        with self.denoising(model, missing) as denoised:
            self.write(model, missing, denoised)
        return self.finish(model, missing)

    def clear_partial_files(self) -> None:
        for folder in () if self._is_named else {self._output, *(path.parent for path in self.results.values())}:
            remove_partial_files(folder, in_depth=False)

    def write(self, model: Model, parts: Sequence[ImageFile], denoised: PixelSource) -> None:
        changes = Changes(self._dtypes, {path.name: own.name for path, own in self.results.items()})
        lost = defaultdict(list)
        for part in parts:
            result, self._writing = self.results[part.path], Entry(part.path)
            own = replace(changes, note=model.note(part.images), stamp=self._stamp(part, model))
            try:
                with atomic_path(result) as partial:
                    for name in part.write_as(partial, suffix_of(result), denoised, own):
                        lost[name].append(part.path)
                    if not (part.holds_stamp and suffix_of(result) in part.result_suffixes):
                        append_marks(partial, own.marks)
                self._written.add(part.path)
                if self._writing.planes:
                    self._entries[part.path] = self._writing
            except UserError as error:
                self._skip(part.path, error)
                if self.denoiser:
                    self.denoiser.forget(part.images)
        self._writing = None
        for name, paths in lost.items():
            log.warning("%s: not carried over: %s.", first_few(paths), name)

    def finish(self, model: Model, missing: Sequence[ImageFile]) -> int:
        """Once all hosts have written theirs: how many of those results are there now."""
        for path in self._other_formats():
            path.unlink()
        for part in missing:
            is_known = part.path in self._written or part.path in self._entries
            if not is_known and not self._is_result(self.results[part.path], part, model):
                self._skip(part.path, UserError(f"{part.path} cannot be read. Another host's log has the cause."))
        return len({part.path for part in missing} - set(self.unreadable))

    def entries(self) -> list[Entry]:
        """Results that an earlier command left are read back, and measured like the new ones."""
        assert self.denoiser
        for file in self.files:
            if earlier := [part for part in file.parts if part.path in self.results and part.path not in self._entries]:
                results = [self.results[part.path] for part in file.parts if part.path in self.results]
                self._entries |= read_back(file, earlier, results, self.denoiser)
        return [entry for _, entry in sorted(self._entries.items())]

    @contextmanager
    def denoising(self, model: Model, parts: Sequence[ImageFile], more: Sequence[Place] = ()) -> Iterator[PixelSource]:
        """As the model's, for `parts` and then `more`. A member of a sequence is denoised as part of its stack."""
        by_path = {file.path: file.images for file in self.files}
        places = {
            by_path[path][0]: (stack, (at,))
            for paths, stack in self._stacks(by_path).items()
            for at, path in enumerate(paths)
        }

        def place(image: Image, position: Position) -> Place:
            stack, at = places.get(image, (image, ()))
            return stack, at + position

        def watch(*seen: Any) -> None:
            if self.keeps_ledger and self._writing:
                self._writing.add(*seen)

        # A member that is empty keeps its type even if the others become floats.
        dtypes = dict(self._dtypes)
        for image, (stack, _) in places.items():
            dtypes[stack] = dtypes[image] if dtypes[image] != image.dtype else dtypes.get(stack, image.dtype)
        wanted = [place(*own) for own in (*(own for part in parts for own in part.places_to_write()), *more)]
        with model.denoising(wanted, dtypes, watch) as denoised:
            self.denoiser = denoised
            yield lambda image, position: denoised(*place(image, position)).astype(dtypes[image], copy=False)

    def _result_paths(self, parts: Sequence[ImageFile]) -> dict[Path, Path]:
        suffixes = {part.path: part.suffixes_for(Changes(self._dtypes)) for part in parts}
        if not self._is_named:
            return destination.result_paths(self.root, suffixes, self._output)
        (file,), suffix = parts, suffix_of(self._output)
        if suffix not in (*file.result_suffixes, *TIFF_SUFFIXES):
            usual = next(filter(None, file.result_suffixes))
            raise UserError(f"The result of {file.path} is a {usual} file. Name it so, or name a folder.")
        is_held = suffix in (*suffixes[file.path], *TIFF_SUFFIXES)
        return {file.path: self._output if is_held else self._output.with_suffix(TIFF_SUFFIXES[0])}

    def _other_formats(self) -> list[Path]:
        """Results for the same names that were written with another `dtype`."""
        wanted = {path.resolve() for path in (*self.results.values(), *self._inputs)}
        parts = (part for file in self.files for part in file.parts if not part.holds_floats)
        others = dict.fromkeys(
            self.results[part.path].with_suffix(suffix)
            for part in parts
            if part.path in self.results and part.result_suffixes != TIFF_SUFFIXES
            for suffix in (part.result_suffixes[0], TIFF_SUFFIXES[0])
        )
        return [] if self._is_named else [path for path in others if path.resolve() not in wanted and read_stamp(path)]

    def _is_result(self, path: Path, part: ImageFile, model: Model) -> bool:
        return bool(found := read_stamp(path)) and found == self._stamp(part, model)

    def _stamp(self, file: ImageFile, model: Model) -> str:
        dtypes = (self._dtypes[image].name for image in file.images)
        return self._stamper(file.path, str(self._sequence), model.digest, *dtypes)


def _decoded(image: Image, is_kept: bool) -> Image:
    kept = {}
    for position in image.positions():
        progress.check()
        pixels = image.read(position)
        if is_kept:
            kept[position] = pixels
    return replace(image, read=kept.__getitem__) if is_kept else image
