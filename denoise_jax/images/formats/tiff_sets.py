"""OME-TIFF in several files. They are opened once, as one, and each is written like its own source."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import Changes, Format, ImageFile, decoding
from denoise_jax.images.formats.tiff import TiffFile, arrange
from denoise_jax.images.formats.tiff_calibration import ome_calibrations
from denoise_jax.images.formats.tiff_headers import ome_sizes, open_pages
from denoise_jax.images.formats.tiff_writing import revised_ome, save_array
from denoise_jax.images.image import Calibration, Image, PixelSource

SIGNATURE = rb"II[*+]\0|MM\0[*+]"
COMPANION_SUFFIX = ".ome"


def open_tiff(path: Path) -> ImageFile:
    holder, ome = path, _ome_of(path)
    if ome is None:
        return TiffFile(path)
    own_uuid = ome.get("UUID")
    if (pointer := ome.find("{*}BinaryOnly")) is not None:
        found = _neighbour(path, pointer.get("MetadataFile", ""))
        holder, ome = (found, _ome_of(found)) if found else (path, None)
    if ome is None:
        return TiffFile(path)
    # A file that was renamed is still known by its UUID.
    names = {uuid.get("FileName", "") for uuid in ome.iterfind(".//{*}TiffData/{*}UUID") if uuid.text != own_uuid}
    if holder == path and not names - {path.name}:
        return TiffFile(path)
    return OmeSet(path, own_uuid, holder, ome)


def _ome_of(path: Path) -> ElementTree.Element | None:
    if path.suffix == COMPANION_SUFFIX:
        return ElementTree.fromstring(path.read_bytes())
    with open_pages(path) as tiff:
        return ElementTree.fromstring(tiff.ome_metadata or "") if tiff.pages and tiff.is_ome else None


def _neighbour(path: Path, name: str) -> Path | None:
    """The file that another's metadata names, if it lies in that one's folder or below."""
    is_below = name and not Path(name).is_absolute() and ".." not in Path(name).parts
    return path.parent / name if is_below and (path.parent / name).is_file() else None


class Companion(ImageFile):
    """A file of OME-XML alone."""

    result_suffixes = (COMPANION_SUFFIX,)

    def __init__(self, path: Path, ome_images: Sequence[Image | None]) -> None:
        super().__init__(path)
        self.images, self._ome_images = [], ome_images

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        is_float = [own is not None and changes.retypes([own]) for own in self._ome_images]
        destination.write_bytes(
            revised_ome(self.path.read_bytes(), lambda name: changes.names.get(name, name), is_float)
        )
        return []


class OmeSet(ImageFile):
    """All files of the set that `path` belongs to. `holder` is the one with the metadata, `ome`."""

    def __init__(self, path: Path, own_uuid: str | None, holder: Path, ome: ElementTree.Element) -> None:
        super().__init__(path)
        self._own_uuid, self._members = own_uuid, {path: TiffFile(path, is_member=True)}
        self._named = cache(self._open)
        self.digest = cache(self._digest)
        described = zip(ome.iterfind(".//{*}Pixels"), ome_calibrations(ome), strict=True)
        ome_images = [self._assemble(pixels, calibration) for pixels, calibration in described]
        for member in self._members.values():
            member.images = list(dict.fromkeys(image for image, _ in member.places.values()))
            member.ome_images = ome_images
        held = dict.fromkeys(image for member in self._members.values() for image in member.images)
        self.images = list(dict.fromkeys([*(image for image in ome_images if image in held), *held]))
        self._companions = [Companion(holder, ome_images)] if holder.suffix == COMPANION_SUFFIX else []

    @property
    def parts(self) -> Sequence[ImageFile]:
        return [*self._members.values(), *self._companions]

    def _digest(self) -> str:
        return hashlib.sha256("".join(own.digest() for _, own in sorted(self._members.items())).encode()).hexdigest()

    def _open(self, name: str) -> TiffFile | None:
        """A damaged member counts as missing here, and is named when it is opened by itself."""
        path = _neighbour(self.path, name)
        if path and path not in self._members:
            with suppress(UserError), decoding(path):
                self._members[path] = TiffFile(path, is_member=True)
        return self._members.get(path) if path else None

    def _pages(self, pixels: ElementTree.Element, sizes: dict[str, int]) -> Iterator[tuple[int, tuple[TiffFile, int]]]:
        """Each plane that is present: its flat index, and its file and page."""
        for data in pixels.iterfind("{*}TiffData"):
            uuid = data.find("{*}UUID")
            if uuid is None or uuid.text == self._own_uuid:
                member: TiffFile | None = self._members[self.path]
            else:
                member = self._named(uuid.get("FileName", ""))
            if member:
                start = np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in sizes], list(sizes.values()))
                page, held = int(data.get("IFD", 0)), len(member.places)
                count = int(data.get("PlaneCount", data.get("NumPlanes", 1 if "IFD" in data.attrib else held)))
                for step in range(min(count, held - page, math.prod(sizes.values()) - int(start))):
                    yield int(start) + step, (member, page + step)

    def _assemble(self, pixels: ElementTree.Element, calibration: Calibration) -> Image | None:
        sizes = ome_sizes(pixels)
        pages = dict(sorted(dict(self._pages(pixels, sizes)).items()))
        if not pages:
            return None
        sizes = {axis: size for axis, size in sizes.items() if size > 1}
        axes, shape, positions, channels = arrange("".join(sizes), tuple(sizes.values()), list(pages))
        planes = {at: member.places[page][0] for at, (member, page) in zip(positions, pages.values(), strict=True)}
        if len({(own.axes, own.shape, own.dtype) for own in planes.values()}) > 1:
            raise ValueError("the files of its set differ in size or type")
        first = planes[positions[0]]
        image = replace(
            first,
            axes=axes + first.axes,
            shape=shape + first.shape,
            read=lambda position: planes[position].read(()),
            digest=self.digest,
            calibration=calibration,
            channels=channels,
        )
        for position, (member, page) in zip(positions, pages.values(), strict=True):
            member.places[page] = (image, position)
        return image


FORMAT = Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), SIGNATURE, open_tiff, save_array)
