"""OME-Zarr 0.1 to 0.5, through zarr: images, plates and plain arrays.

A result is a copy of the folder in which the images' chunks are new. Labels, tables and all metadata stay as they are.
"""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from denoise_jax.errors import UserError
from denoise_jax.images.arrays import axes_named, open_array, slabs_of
from denoise_jax.images.formats.base import Changes, ImageFile, check_limits, decoding, suffix_of
from denoise_jax.images.formats.pyramids import shrink
from denoise_jax.images.formats.stamps import ATTRIBUTE
from denoise_jax.images.image import Calibration, Image, PixelSource, Place, Position, known_spacing

METADATA = ("zarr.json", ".zarray", ".zattrs")  # An array's files that are not chunks.
UNITS = {
    **{"angstrom": "Å", "nanometer": "nm", "micrometer": "µm", "millimeter": "mm", "centimeter": "cm", "meter": "m"},
    **{"microsecond": "µs", "millisecond": "ms", "second": "s", "minute": "min", "hour": "h"},
}


class ZarrFolder(ImageFile):
    holds_floats = holds_stamp = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.result_suffixes, self.images = (suffix_of(path), ".zarr"), []
        self._pyramids: dict[Image, tuple[str | None, list[zarr.Array]]] = {}  # With the axes as they are stored.
        root = zarr.open(path, mode="r")
        if isinstance(root, zarr.Array):
            self._add([root], None, Calibration())
        else:
            for group in _image_groups(zarr.open_group(path, mode="r", use_consolidated=False)):
                for multiscale in _ome(group)["multiscales"]:
                    self._add_multiscale(group, multiscale)
        if not self.images:
            raise UserError(f"{path} holds no OME-Zarr image. Name one of its arrays, or add multiscales metadata.")

    def _add_multiscale(self, group: zarr.Group, multiscale: dict[str, Any]) -> None:
        levels: list[Any] = [group[level["path"]] for level in multiscale["datasets"]]
        if any(levels[0].path == own[0].path for _, own in self._pyramids.values()):
            raise ValueError("two of its pyramids share an image")
        # Before 0.4 axes were names alone, and before 0.3 always these five.
        described = [own if isinstance(own, dict) else {"name": own} for own in multiscale.get("axes", "tczyx")]
        axes = axes_named([own["type"] if own.get("type") in ("time", "channel") else own["name"] for own in described])
        steps = (
            step for own in (multiscale, multiscale["datasets"][0]) for step in own.get("coordinateTransformations", ())
        )
        scale = math.prod((np.array(step["scale"]) for step in steps if "scale" in step), start=np.ones(len(described)))
        units = (UNITS.get(own.get("unit", "")) for own in described)
        spacing = known_spacing(
            {axis: step for axis, *step in zip(axes or "", scale, units, strict=False) if axis in "XYZT"}
        )
        names = tuple(own.get("label", "") for own in _ome(group).get("omero", {}).get("channels", ()))
        self._add(levels, axes, Calibration(spacing, names if any(names) else (), title=group.path))

    def _add(self, levels: list[zarr.Array], axes: str | None, calibration: Calibration) -> None:
        own = open_array(levels[0], axes, str(self.path))
        height, width = own.shape[len(own.stack_axes) :][:2]
        check_limits(self.path, height, width, own.dtype.itemsize, math.prod(own.stack_shape))

        def read(position: Position) -> np.ndarray:
            with decoding(self.path):
                return own.read(position)

        self.images.append(replace(own, read=read, digest=self.digest, calibration=calibration))
        self._pyramids[self.images[-1]] = axes, levels

    def places_to_write(self) -> list[Place]:
        return [
            (image, at)
            for image, (axes, levels) in self._pyramids.items()
            for at in slabs_of(levels[0], axes).positions()
        ]

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        arrays = {self.path / level.path for _, levels in self._pyramids.values() for level in levels}

        def chunks(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if name not in METADATA] if Path(folder) in arrays else []

        shutil.copytree(self.path, destination, ignore=chunks, copy_function=shutil.copyfile)
        for folder in (destination, *(path for path in destination.rglob("*") if path.is_dir())):
            folder.chmod(folder.stat().st_mode | 0o200)  # Raw data is often kept read-only.
        for image, (axes, levels) in self._pyramids.items():
            results = [_empty_like(level, destination / level.path, changes.dtype(image)) for level in levels]
            slabs_of(results[0], axes).write(partial(pixels, image))
            for finer, coarser in pairwise(results):
                shrink(finer, coarser)
        root = zarr.open(destination, mode="r+")
        root.attrs[ATTRIBUTE] = changes.marks
        if isinstance(root, zarr.Group) and root.metadata.consolidated_metadata:
            zarr.consolidate_metadata(destination)
        return []


def _ome(group: zarr.Group) -> Any:
    return group.attrs.get("ome", group.attrs)  # Since 0.5 it has a key of its own.


def _image_groups(group: zarr.Group) -> Iterator[zarr.Group]:
    """A label image is one only if it is the root, and is then known as a mask by its pixels."""
    if "multiscales" in _ome(group):
        yield group
    else:
        for name, member in sorted(group.groups()):
            if name != "labels":
                yield from _image_groups(member)


def _empty_like(source: zarr.Array, folder: Path, dtype: np.dtype) -> zarr.Array:
    """`folder` holds the source's metadata already."""
    if dtype == source.dtype.newbyteorder("="):
        return zarr.open_array(folder, mode="r+")
    stored: Any = source.metadata
    is_old = stored.zarr_format == 2
    return zarr.create_array(
        folder,
        shape=source.shape,
        dtype=dtype,
        chunks=source.chunks,
        shards=source.shards,
        compressors=source.compressors,
        fill_value=source.fill_value,
        zarr_format=stored.zarr_format,
        attributes=dict(source.attrs),
        chunk_key_encoding={"name": "v2", "separator": stored.dimension_separator}
        if is_old
        else stored.chunk_key_encoding,
        dimension_names=None if is_old else stored.dimension_names,
        overwrite=True,
    )


open_file = ZarrFolder
