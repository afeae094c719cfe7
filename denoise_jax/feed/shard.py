"""A TFDS builder that cuts large images into tiles once, so that a crop costs the decoding of one tile."""

import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from denoise_jax import remote
from denoise_jax.errors import UserError, first_few
from denoise_jax.feed import sources
from denoise_jax.feed.tensorflow_setup import tfds
from denoise_jax.feed.tfds import DESCRIPTION
from denoise_jax.images.image import Plane
from denoise_jax.images.stacks import is_stack


def _starts(length: int, tile: int) -> np.ndarray:
    """The fewest tiles that cover a side, overlapping evenly."""
    return np.linspace(0, max(0, length - tile), -(-length // tile)).round().astype(int)


def _stacks(examples: Sequence[Mapping[str, Plane]], tile: int) -> list[dict[str, Any]]:
    """How the records make up the stacks among the images, so that a tile's neighbours can be found again."""
    stacks, first = [], 0
    for image, planes in itertools.groupby((next(iter(own.values())) for own in examples), lambda plane: plane.image):
        plane, *others = planes
        tiles = len(_starts(plane.height, tile)) * len(_starts(plane.width, tile))
        if is_stack(image):
            sides = [min(tile, side) for side in (plane.height, plane.width)]
            shape = [*image.stack_shape, len(image.plane_samples)]
            stacks.append({"first": first, "tiles": tiles, "axes": image.stack_axes, "shape": shape, "sides": sides})
        first += tiles * (1 + len(others))
    return stacks


class Tiles(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Tiles in their stored type, as `noisy` and `clean` for pairs and as `image` otherwise."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, examples: Sequence[Mapping[str, Plane]], tile: int, **options: Any) -> None:
        self._examples, self._tile = examples, tile
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            name: tfds.features.Tensor(shape=(None, None, plane.colours), dtype=plane.dtype.type, encoding="zlib")
            for name, plane in self._examples[0].items()
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(channels=[], stacks=_stacks(self._examples, self._tile)),
            disable_shuffling=True,  # Records stay in the order of `channels`; the crop sampler shuffles.
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        channels, tile = self.info.metadata["channels"], self._tile
        for example in self._examples:
            pixels = {name: plane.read() for name, plane in example.items()}
            plane = next(iter(example.values()))
            for y in _starts(plane.height, tile):
                for x in _starts(plane.width, tile):
                    channels.append(plane.channel)
                    yield len(channels), {name: whole[y : y + tile, x : x + tile] for name, whole in pixels.items()}


def shard(source: str, destination: remote.Place, tile: int) -> tuple[int, bool]:
    """Write the tiles of `source`. Returns how many there are, and whether they are pairs."""
    if not (found := remote.address(destination)):
        return _shard(source, Path(destination), tile)
    if remote.exists(found):
        raise UserError(f"{found} already holds data. Choose another folder, or delete it.")
    with tempfile.TemporaryDirectory() as scratch:
        outcome, names = _shard(source, Path(scratch), tile), remote.file_names(Path(scratch))
        for is_last in (False, True):
            remote.push(found, Path(scratch), [name for name in names if name.endswith(DESCRIPTION) == is_last])
    return outcome


def _shard(source: str, destination: Path, tile: int) -> tuple[int, bool]:
    if destination.is_file() or any(destination.rglob(DESCRIPTION)):
        raise UserError(f"{destination} already holds data. Choose another folder, or delete it.")
    noisy, clean = sources.open_pairs(source, "train")
    examples: list[dict[str, Plane]]
    is_paired = bool(noisy and clean)
    if is_paired:
        examples = [{"noisy": z, "clean": x} for z, x in sources.plane_pairs(sources.match(noisy, clean))]
    else:
        examples = [{"image": plane} for plane in sources.planes(noisy or clean)]
    if not examples:
        raise UserError(f"{source} holds no grey or RGB images.")
    kinds = {name: (plane.dtype, plane.colours) for name, plane in examples[0].items()}
    if odd := [p.name for example in examples for name, p in example.items() if (p.dtype, p.colours) != kinds[name]]:
        raise UserError(f"{first_few(odd)} differ from the first image in type or colours. Shard each kind separately.")
    builder = Tiles(examples, tile, data_dir=destination)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder.info.splits["train"].num_examples, is_paired
