"""Listing the images in a source, and matching noisy ones with clean ones."""

import importlib
import importlib.util
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import get_args

from denoise_jax import remote
from denoise_jax.errors import UserError, first_few
from denoise_jax.feed.layouts import KeyedPath, Purpose, Role, arrange_images, arrange_matlab
from denoise_jax.images.files import find_images, find_inputs, list_files, open_files
from denoise_jax.images.formats.matlab import holds_variable, open_variable
from denoise_jax.images.image import Image, Plane, planes_of

TFDS_PREFIX = "tfds:"

# An opened source: for each of its files, the key that its partner shares, and its images.
Source = list[tuple[str, Sequence[Image]]]
Pair = tuple[Sequence[Image], Sequence[Image]]  # The images of a noisy file, and of its clean partner.


class RoleMissing(UserError):
    """The source's layout marks none of its images as noisy, or none as clean."""


def tensorflow_module(name: str, needed_for: str, alternative: str = "") -> ModuleType:
    """Import one of this package's modules that need TensorFlow, or say how to get it."""
    if not all(importlib.util.find_spec(package) for package in ("tensorflow", "tensorflow_datasets")):
        raise UserError(
            f"{needed_for} needs TensorFlow. Install the tfdata extra (pip install '.[tfdata]'){alternative}."
        )
    return importlib.import_module(f"denoise_jax.feed.{name}")


def parts_of(source: str) -> list[str]:
    """A source is a path or `tfds:NAME`, or several joined by commas."""
    return [source] if Path(source).exists() else [part.strip() for part in source.split(",") if part.strip()]


def absolute(part: str) -> str:
    path = Path(part.removeprefix(TFDS_PREFIX))
    return TFDS_PREFIX * part.startswith(TFDS_PREFIX) + str(path.absolute()) if path.exists() else part


def open_source(source: str, role: Role, purpose: Purpose = "train") -> Source:
    opened: Source = []
    for number, part in enumerate(parts_of(source)):
        if part.startswith(TFDS_PREFIX):
            found = tensorflow_module("tfds", part).open_dataset(part.removeprefix(TFDS_PREFIX), role, purpose)
        else:
            found = _open_folder(remote.local(part).expanduser(), role, purpose)
        opened += [(f"{number}:{key}", images) for key, images in found]
    return opened


def open_pairs(source: str, purpose: Purpose) -> tuple[Source, Source]:
    """Its noisy images and its clean ones. A plain folder's, which would serve as either, count as clean."""
    sides: list[Source] = []
    for role in get_args(Role):
        try:
            sides.append(open_source(source, role, purpose))
        except RoleMissing:
            sides.append([])
    noisy, clean = sides
    is_plain = (
        noisy
        and clean
        and _first_digest(noisy) == _first_digest([own for own in clean if own[0] == noisy[0][0]] or clean)
    )
    return [] if is_plain else noisy, clean


def _first_digest(source: Source) -> str:
    return source[0][1][0].digest()


def _open_folder(root: Path, role: Role, purpose: Purpose) -> Source:
    entries = arrange_matlab(root, list_files(root), role)
    if entries and holds_variable(entries[0].path, entries[0].variable):
        return [(entry.key, [open_variable(entry.path, entry.variable)]) for entry in entries]
    entries = _arrange(root, find_inputs(root) if role == "noisy" else find_images(root), role, purpose)
    keys = {entry.path: entry.key for entry in entries}
    return [(keys[file.path], file.images) for file in open_files(list(keys))]


def _arrange(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath]:
    entries = arrange_images(root, files, role, purpose)
    if not entries:
        raise RoleMissing(f"{root} holds no {role} images. Give the folder that does.")
    return entries


def from_files(root: Path, opened: Mapping[Path, Sequence[Image]]) -> Source:
    """As `open_source` for the noisy images under `root`, from those of its files that are already open."""
    return [(f"0:{entry.key}", opened[entry.path]) for entry in _arrange(root, list(opened), "noisy", "train")]


def match(noisy: Source, clean: Source) -> list[Pair]:
    """Pair each noisy file with its clean one, refusing any without a partner of the same shape."""
    references = defaultdict(list)
    for key, images in clean:
        references[key].append(images)
    if rivals := next((files for files in references.values() if len(files) > 1), None):
        raise UserError(f"{rivals[0][0].name} and {rivals[1][0].name} are references for the same name. Remove one.")
    noisy_keys = {key for key, _ in noisy}
    for lacking, alone in (
        ("clean", [images[0].name for key, images in noisy if key not in references]),
        ("noisy", [images[0].name for key, images in clean if key not in noisy_keys]),
    ):
        if alone:
            raise UserError(f"No {lacking} partner for {first_few(alone)}. Partners share a name; add or remove files.")
    pairs = [(images, references[key][0]) for key, images in noisy]
    for images, partners in pairs:
        sizes, partner_sizes = _sizes(planes_of(images)), _sizes(planes_of(partners))
        if sizes != partner_sizes:
            raise UserError(
                f"{images[0].name} is {first_few(sizes)} but {partners[0].name} is {first_few(partner_sizes)}. "
                "Partners must have the same size."
            )
    return pairs


def _sizes(planes: Sequence[Plane]) -> list[str]:
    return [f"{plane.width}x{plane.height} {'RGB' if plane.colours == 3 else 'grey'}" for plane in planes]


def plane_pairs(pairs: Sequence[Pair]) -> list[tuple[Plane, Plane]]:
    return [both for noisy, clean in pairs for both in zip(planes_of(noisy), planes_of(clean), strict=True)]


def planes(source: Source) -> list[Plane]:
    return planes_of(image for _, images in source for image in images)
