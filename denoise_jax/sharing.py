"""Applying a model on several hosts. They all see INPUT and OUTPUT, and each takes a run of the planes."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import ImageFile
from denoise_jax.images.image import Image, Place, Position
from denoise_jax.inference.folders import FolderJob
from denoise_jax.inference.model import Model
from denoise_jax.training import hosts

LARGE_SHARE = 0.25  # A file with more than this of one host's work is split among hosts.


def apply_on_hosts(job: FolderJob, model: Model) -> int:
    """Returns how many results were written by all. The lead puts split files together, from planes left in OUTPUT."""
    with ExitStack() as held:
        hosts.on_lead(lambda: held.enter_context(job.reserved()))
        missing = job.check(model)
        hosts.require_agreement({"model": model.digest, "files": [part.path.name for part in missing]})
        scratch = job.folder / hosts.on_lead(lambda: _make_scratch(job, held))
        if hosts.highest(not scratch.is_dir()):
            raise UserError(f"Not every host sees {job.folder}. Choose an OUTPUT on a disk that they share.")
        whole, split, own = _deal(missing, jax.process_count(), jax.process_index())
        files = {place: scratch / f"{number}.npy" for number, place in enumerate(_places(split))}
        with job.denoising(model, whole, own) as denoised:
            job.write(model, whole, denoised)
            for place in own:
                try:
                    np.save(files[place], denoised(*place))
                except UserError as error:
                    files[place].with_suffix(".txt").write_text(str(error), errors="backslashreplace")
        hosts.highest(0)  # All are done.

        def left(image: Image, position: Position) -> np.ndarray:
            if not (path := files[image, position]).exists():
                raise UserError(path.with_suffix(".txt").read_text())
            return np.load(path)

        hosts.on_lead(lambda: job.write(model, split, left))
        return hosts.on_lead(lambda: job.finish(model, missing))


def _make_scratch(job: FolderJob, held: ExitStack) -> str:
    job.clear_partial_files()
    scratch = Path(job.folder, f".{uuid.uuid4().hex}.partial")
    scratch.mkdir()
    held.callback(shutil.rmtree, scratch, ignore_errors=True)
    return scratch.name


def _places(parts: Sequence[ImageFile]) -> list[Place]:
    return [place for part in parts for place in part.places_to_write()]


def _size(place: Place) -> int:
    return int(np.prod(place[0].shape[len(place[1]) :]))


def _deal(parts: Sequence[ImageFile], count: int, host: int) -> tuple[list[ImageFile], list[ImageFile], list[Place]]:
    """This host's files, the files that are split, and this host's planes of those.

    Shares are runs of equal numbers of pixels, so that a plane's neighbours are mostly on its own host.
    """
    sizes = {part: [*map(_size, part.places_to_write())] for part in parts}
    share = max(1, sum(map(sum, sizes.values()))) / count
    whole, split, own, done = [], [], [], 0
    for part, planes in sizes.items():
        owners = (done + np.cumsum(planes) - np.divide(planes, 2)) // share
        if len(set(owners)) > 1 and sum(planes) > LARGE_SHARE * share:
            split.append(part)
            own += [place for place, owner in zip(part.places_to_write(), owners, strict=True) if owner == host]
        elif (owners[len(owners) // 2] if planes else 0) == host:
            whole.append(part)
        done += sum(planes)
    return whole, split, own
