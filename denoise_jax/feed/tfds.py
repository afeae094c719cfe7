"""TensorFlow Datasets as sources, read record by record in any order so that the crop sampler can choose."""

import hashlib
import math
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from denoise_jax import progress, remote
from denoise_jax.errors import UserError
from denoise_jax.feed.layouts import Purpose, Role
from denoise_jax.feed.sources import RoleMissing, Source
from denoise_jax.feed.tensorflow_setup import tfds
from denoise_jax.images.formats.base import decoding, digest_file
from denoise_jax.images.image import Channel, Image, colour_samples, plane_axes

DESCRIPTION = "dataset_info.json"
POLL_SECONDS = 10
FEATURES = {"noisy": ("noisy", "image"), "clean": ("clean", "hr", "image")}
UNRELATED = "M"  # An axis along which planes are not neighbours.
SPLITS = {"train": ("train",), "test": ("test", "validation", "train")}


def _builder(name: str) -> tfds.core.DatasetBuilder:
    """A prepared set in the folder `name`, or one of TFDS's catalogue, which is downloaded on first use."""
    folder = remote.local(name).expanduser()
    if folder.is_dir() and (prepared := sorted(folder.rglob(DESCRIPTION))):
        if len(prepared) > 1:
            raise UserError(f"{folder} holds several data sets. Name one, such as tfds:{prepared[0].parent}.")
        return tfds.builder_from_directory(prepared[0].parent)
    try:
        builder = tfds.builder(name, try_gcs=False)
        _prepare(builder)
    except Exception as error:  # Unknown names, failed downloads and missing manual files each have their own type.
        raise UserError(
            f"tfds:{name} cannot be opened ({str(error).splitlines()[0][:200]}). "
            "Give a name from the TFDS catalogue, or a folder made by `denoise-jax shard`."
        ) from error
    return tfds.builder_from_directory(remote.local(builder.data_dir))


def _prepare(builder: tfds.core.DatasetBuilder) -> None:
    """One process does it for all that share the folder. A bucket has no locks, so there it is the first."""
    with ExitStack() as held:
        if remote.address(builder.data_dir):
            while jax.process_index() and not builder.is_prepared():
                progress.check()
                time.sleep(POLL_SECONDS)
        elif not builder.is_prepared():
            Path(builder.data_dir).parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(Path(builder.data_dir).parent / ".denoise-jax.lock"))
        if not builder.is_prepared():
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


class Records:
    """Random access to one split. Only each record's position is held in memory."""

    def __init__(self, builder: tfds.core.DatasetBuilder, split: str) -> None:
        self._features = builder.info.features
        self._files = [Path(path) for path in builder.info.splits[split].filepaths]
        self._read: Callable[[int], bytes]
        if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
            source = builder.as_data_source(split).data_source
            self.count, self._read = len(source), source.__getitem__
        else:
            self._places = np.array([(n, *place) for n, path in enumerate(self._files) for place in _index(path)])
            self.count, self._read = len(self._places), self._read_tfrecord
        self.example = lru_cache(maxsize=8)(self._example)  # Several threads each read both of a pair.

    def _read_tfrecord(self, index: int) -> bytes:
        number, offset, length = self._places[index]
        with self._files[number].open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def _example(self, index: int) -> dict[str, Any]:
        with decoding(self._files[0].parent):
            return self._features.deserialize_example_np(self._read(index))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256("".join(map(digest_file, self._files)).encode()).hexdigest()


def _index(path: Path) -> list[tuple[int, int]]:
    """Each record's offset and length. A TFRecord is 8 bytes of length, 4 of CRC, the data, and 4 of CRC."""
    places = []
    with decoding(path), path.open("rb") as file:
        while header := file.read(12):
            (length,) = struct.unpack("<Q", header[:8])
            places.append((file.tell(), length))
            if file.seek(length + 4, 1) > path.stat().st_size:
                raise ValueError("the file is truncated")
    return places


def _as_images(name: str, records: Records, feature: str, metadata: Mapping[str, Any]) -> list[Image]:
    """One feature of every record. Each tile of a sharded stack is a stack again, and all else is one list of images.

    For want of headers, the first record describes them all.
    """
    channels, first = metadata.get("channels", []), np.atleast_3d(records.example(0)[feature])

    def image(axes: str, numbers: np.ndarray, sides: Sequence[int]) -> Image:
        own_axes, own_shape = plane_axes(sides[0], sides[1], first.shape[-1])
        return Image(
            f"tfds:{name}",
            axes + own_axes,
            numbers.shape + own_shape,
            first.dtype,
            colour_samples(first.shape[-1]),
            lambda position: np.atleast_3d(records.example(int(numbers[position]))[feature]),
            lambda: records.digest + feature,
            channels={at: Channel(*channels[number]) for at, number in np.ndenumerate(numbers)} if channels else {},
        )

    images, is_single = [], np.ones(records.count, bool)
    for stack in metadata.get("stacks", []):
        numbers = stack["first"] + np.arange(math.prod(stack["shape"]) * stack["tiles"]).reshape(*stack["shape"], -1)
        is_single[numbers] = False
        axes = stack["axes"].replace("C", UNRELATED) + UNRELATED
        images += [image(axes, numbers[..., tile], stack["sides"]) for tile in range(stack["tiles"])]
    return [image(UNRELATED, np.flatnonzero(is_single), first.shape), *images] if is_single.any() else images


def open_dataset(name: str, role: Role, purpose: Purpose) -> Source:
    builder = _builder(name)
    feature = next((key for key in FEATURES[role] if key in builder.info.features), None)
    split = next((key for key in SPLITS[purpose] if key in builder.info.splits), None)
    if feature is None or split is None:
        raise RoleMissing(
            f"tfds:{name} needs a {SPLITS[purpose][0]} split with a feature called {' or '.join(FEATURES[role])} "
            f"to serve as {role} images."
        )
    return [("records", _as_images(name, Records(builder, split), feature, builder.info.metadata or {}))]
