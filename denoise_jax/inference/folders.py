"""Denoising files: doing only what is missing, and carrying on past a bad file."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from denoise_jax import progress, remote
from denoise_jax.atomic import Commit, atomic_path, committing_behind, remove_partial_files
from denoise_jax.errors import UserError, first_few
from denoise_jax.feed import sources
from denoise_jax.images.formats.base import TIFF_SUFFIXES, Changes, ImageFile, suffix_of
from denoise_jax.images.formats.stamps import append_marks, read_stamp
from denoise_jax.images.formats.table import folder_format, format_by_name
from denoise_jax.images.image import Image, PixelSource, Place
from denoise_jax.inference import destination
from denoise_jax.inference.inputs import Inputs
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
        check_choice(dtype)
        self.location, source = remote.address(source) or str(source), remote.local(source)
        self._inputs = Inputs(source, sequence)
        self._output, self._overwrite, self._choice = remote.local_only(output), overwrite, dtype
        is_single = self._inputs.paths == [source]
        self.root = source.parent if is_single else source
        looks_like_file = format_by_name(output) or suffix_of(output) == suffix_of(source) != ""
        self._is_named = is_single and bool(folder_format(output) if output.is_dir() else looks_like_file)
        self._dtypes: dict[Image, np.dtype] = {}
        self.is_folder = not is_single
        self.keeps_ledger = False  # Set it to have `entries` after `apply`.
        self.denoiser: PlaneByPlane | None = None  # That `apply` used.
        self._entries: dict[Path, Entry] = {}
        self._written: set[Path] = set()
        self._writing: Entry | None = None
        self.results: dict[Path, Path] = {}  # By input, once checked.
        self.present = 0  # How many of them an earlier command left.
        groups = ([part.path for part in file.parts] for file in self._inputs.files)
        self._stamper = Stamper([*groups, *self._inputs.sequences])

    @property
    def unreadable(self) -> list[Path]:
        return list(self._inputs.errors)

    def reserved(self) -> AbstractContextManager[None]:
        return destination.reserved(self._output, self._is_named)

    def source(self, memory_mb: int) -> sources.Source:
        copies, source = self._inputs.decode(memory_mb)
        self._dtypes = dict(zip(self._inputs.images, result_types(copies, self._choice), strict=True))
        return source

    def check(self, model: Model | None) -> list[ImageFile]:
        """Refuse what cannot be done, and list the files that lack a result. `model` is None until it is trained."""
        if not self._dtypes:
            dtypes = result_types(progress.track(self._inputs.images, "read", "image"), self._choice)
            self._dtypes = dict(zip(self._inputs.images, dtypes, strict=True))
        parts = {part.path: part for file in self._inputs.files for part in ([file] if self._is_named else file.parts)}
        self.results = self._result_paths(list(parts.values()))
        destination.check_results([*self._inputs.paths, *parts], list(self.results.values()), self._output)
        missing = [
            part
            for path, part in parts.items()
            if self._overwrite or not (model and self._is_result(self.results[path], part, model))
        ]
        why = " that did not come from this input and model" if model else ""
        in_the_way = [*(self.results[part.path] for part in missing), *self._other_formats()]
        destination.refuse_existing(in_the_way, self._overwrite, why)
        self.present = len(parts) - len(missing)
        order = {path: at for at, path in enumerate(path for paths in self._inputs.sequences for path in paths)}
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
        with committing_behind() as commit:
            for part in parts:
                own = replace(changes, note=model.note(part.images), stamp=self._stamp(part, model))
                for name in self._write_one(part, denoised, own, commit):
                    lost[name].append(part.path)
        for name, paths in lost.items():
            log.warning("%s: not carried over: %s.", first_few(paths), name)

    def _write_one(self, part: ImageFile, denoised: PixelSource, changes: Changes, commit: Commit) -> Sequence[str]:
        """Returns what was not carried over."""
        result, self._writing = self.results[part.path], Entry(part.path)
        try:
            with atomic_path(result, commit) as partial:
                lost = part.write_as(partial, suffix_of(result), denoised, changes)
                if not (part.holds_stamp and suffix_of(result) in part.result_suffixes):
                    append_marks(partial, changes.marks)
            self._written.add(part.path)
            if self._writing.planes:
                self._entries[part.path] = self._writing
            return lost
        except UserError as error:
            self._inputs.skip(part.path, error)
            if self.denoiser:
                self.denoiser.forget(part.images)
            return ()
        finally:
            self._writing = None

    def finish(self, model: Model, missing: Sequence[ImageFile]) -> int:
        """Once all hosts have written theirs: how many of those results are there now."""
        for path in self._other_formats():
            path.unlink()
        for part in missing:
            is_known = part.path in self._written or part.path in self._inputs.errors
            if not is_known and not self._is_result(self.results[part.path], part, model):
                self._inputs.skip(
                    part.path, UserError(f"{part.path} cannot be read. Another host's log has the cause.")
                )
        return len({part.path for part in missing} - set(self.unreadable))

    def entries(self) -> list[Entry]:
        """Results that an earlier command left are read back, and measured like the new ones."""
        assert self.denoiser
        self._entries |= {path: Entry(path, error=error) for path, error in self._inputs.errors.items()}
        for file in self._inputs.files:
            if earlier := [part for part in file.parts if part.path in self.results and part.path not in self._entries]:
                results = [self.results[part.path] for part in file.parts if part.path in self.results]
                self._entries |= read_back(file, earlier, results, self.denoiser)
        return [entry for _, entry in sorted(self._entries.items())]

    @contextmanager
    def denoising(self, model: Model, parts: Sequence[ImageFile], more: Sequence[Place] = ()) -> Iterator[PixelSource]:
        """As the model's, for `parts` and then `more`. A member of a sequence is denoised as part of its stack."""

        def watch(*seen: Any) -> None:
            if self.keeps_ledger and self._writing:
                self._writing.add(*seen)

        # A member that is empty keeps its type even if the others become floats.
        dtypes = dict(self._dtypes)
        for image, (stack, _) in self._inputs.members.items():
            dtypes[stack] = dtypes[image] if dtypes[image] != image.dtype else dtypes.get(stack, image.dtype)
        place = self._inputs.place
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
        parts = (part for file in self._inputs.files for part in file.parts if not part.holds_floats)
        others = dict.fromkeys(
            self.results[part.path].with_suffix(suffix)
            for part in parts
            if part.path in self.results and part.result_suffixes != TIFF_SUFFIXES
            for suffix in (part.result_suffixes[0], TIFF_SUFFIXES[0])
        )
        named = set(self.results.values())
        if self._is_named or not (found := [path for path in others if path not in named and read_stamp(path)]):
            return []
        wanted = {path.resolve() for path in (*named, *self._inputs.paths)}
        return [path for path in found if path.resolve() not in wanted]

    def _is_result(self, path: Path, part: ImageFile, model: Model) -> bool:
        return bool(found := read_stamp(path)) and found == self._stamp(part, model)

    def _stamp(self, file: ImageFile, model: Model) -> str:
        dtypes = (self._dtypes[image].name for image in file.images)
        return self._stamper(file.path, str(self._inputs.sequence), model.digest, *dtypes)
