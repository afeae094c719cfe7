"""Zeiss's CZI, through their pylibCZIrw. A mosaic is read as the library joins it, without its pyramid."""

import struct
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from denoise_jax.images.formats.handles import KeptOpen
from denoise_jax.images.formats.scenes import Indices, SceneFile
from denoise_jax.images.image import Calibration, known_spacing

PIXEL_TYPES = {
    "Gray8": ("uint8", 1),
    "Gray16": ("uint16", 1),
    "Gray32Float": ("float32", 1),
    "Bgr24": ("uint8", 3),
    "Bgr48": ("uint16", 3),
    "Bgr96Float": ("float32", 3),
}
DIMENSIONS = "Metadata/Information/Image/Dimensions"

Extent = dict[str, list[int]]  # The indices that a scene has along each axis. They need not start at 0.


class CziFile(SceneFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._reader = KeptOpen(path, lambda: czi.open_czi(str(path)))
        with self._reader() as reader:
            xml = ElementTree.fromstring(reader.raw_metadata)
            regions = {None: reader.total_bounding_rectangle_no_pyramid, **reader.scenes_bounding_rectangle_no_pyramid}
            extents, calibration = _extents(reader), _calibration(path, xml)
        for (scene, pixel_type), extent in sorted(extents.items()):
            named = xml.find(f"{DIMENSIONS}/S/Scenes/Scene[@Index='{scene}'][@Name]")
            numbered = f"S{scene + 1}" if scene is not None and len(regions) > 2 else ""
            title = numbered if named is None else named.attrib["Name"]
            self._add(scene, regions[scene], pixel_type, extent, replace(calibration, title=title))

    def _add(self, scene: int | None, region: Any, pixel_type: str, extent: Extent, calibration: Calibration) -> None:
        def read(indices: Indices) -> np.ndarray:
            plane = {axis: extent[axis][at] for axis, at in indices.items()}
            with self._reader() as reader:
                return reader.read(region, plane, scene, pixel_type=pixel_type)[..., ::-1]  # Blue is stored first.

        if pixel_type not in PIXEL_TYPES:
            raise ValueError(f"its pixels are of the type {pixel_type}")
        (dtype, samples), names = PIXEL_TYPES[pixel_type], dict(enumerate(calibration.channel_names))
        own = replace(calibration, channel_names=tuple(names.get(at, "") for at in extent.get("C", [0])))
        sizes = {axis: len(indices) for axis, indices in extent.items()}
        self.add_scene(sizes, (region.h, region.w, samples), np.dtype(dtype), read, own)


def _extents(reader: czi.CziReader) -> dict[tuple[int | None, str], Extent]:
    """By scene and pixel type. The library's own ranges are the whole file's, and always start at 0."""
    seen: dict[tuple[int | None, str], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))

    def note(_: int, block: Any) -> bool:
        place = block.coordinate.to_dict()
        extent = seen[place.pop("S", None), block.pixelType.name]
        for axis, index in place.items():
            extent[axis].add(index)
        return True

    reader.enumerate_subblocks(note)
    return {key: {axis: sorted(indices) for axis, indices in extent.items()} for key, extent in seen.items()}


def _calibration(path: Path, xml: ElementTree.Element) -> Calibration:
    metres = {axis: xml.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XYZ"}
    steps = {axis: (1e6 * float(size or 0), "µm") for axis, size in metres.items()}
    interval = xml.findtext(f"{DIMENSIONS}/T/Positions/Interval/Increment")
    if not interval and len(times := time_stamps(path)) > 1:
        interval = np.median(np.diff(times))
    names = tuple(channel.get("Name", "") for channel in xml.iterfind(f"{DIMENSIONS}/Channels/Channel"))
    return Calibration(known_spacing({**steps, "T": (interval, "s")}), names)


def time_stamps(path: Path) -> np.ndarray:
    """Each time point's, in seconds. Scanning microscopes keep them in an attachment, which the library cannot read."""
    with path.open("rb") as file:

        def read(offset: int, layout: str) -> tuple[Any, ...]:
            file.seek(offset)
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        # Each segment has a header of 32 bytes. In these two, 256 more come before the content.
        (directory,) = read(104, "<q")
        for number in range(read(directory + 32, "<i")[0] if directory else 0):
            position, kind = read(directory + 288 + 128 * number, "<12xq20x8s")
            if kind.rstrip(b"\0") == b"CZTIMS":
                return np.array(read(position + 296, f"<{read(position + 292, '<i')[0]}d"))
    return np.empty(0)


open_file = CziFile
