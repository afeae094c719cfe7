"""One TIFF file: which images its pages make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from denoise_jax.errors import UserError
from denoise_jax.images.formats import tiff_writing
from denoise_jax.images.formats.base import Changes, ImageFile, check_size, decoding
from denoise_jax.images.formats.tiff_calibration import ome_calibrations, tag_calibration
from denoise_jax.images.formats.tiff_headers import (
    check_declared,
    checked_pages,
    is_indexed_colour,
    open_pages,
    palette,
    photometric,
)
from denoise_jax.images.image import GREY, RGB, Channel, Image, PixelSource, Place, Position, plane_axes

GREY_KINDS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
BIGTIFF_BYTES = 2**31  # Of pixels: half of a classic TIFF's reach, since compression can enlarge noise.


class _Block(NamedTuple):
    """A page's pixels that can be read as they lie. Parsing its header again would cost more than a small plane."""

    start: int
    dtype: np.dtype
    shaped: tuple[int, ...]
    colours: np.ndarray | None  # That its values index.

    @classmethod
    def of(cls, header: tifffile.TiffPage, number: int = 0) -> "_Block":
        """The header's own, or that many planes further on."""
        assert header.dtype
        stored = header.dtype.newbyteorder(header.parent.byteorder)
        return cls(header.dataoffsets[0] + number * header.nbytes, stored, header.shaped, _colours(header))

    def read(self, path: Path) -> np.ndarray:
        stored = np.fromfile(path, self.dtype, math.prod(self.shaped), offset=self.start)
        return _as_pixels(stored.astype(self.dtype.newbyteorder("="), copy=False), self.shaped, self.colours)


def _colours(header: tifffile.TiffPage) -> np.ndarray | None:
    return palette(header) if is_indexed_colour(header) else None


def _as_pixels(stored: np.ndarray, shaped: tuple[int, ...], colours: np.ndarray | None) -> np.ndarray:
    separate, _, height, width, interleaved = shaped
    pixels = stored.reshape(separate, height, width, interleaved).transpose(1, 2, 3, 0).reshape(height, width, -1)
    return pixels if colours is None else colours[pixels[..., 0]]


class TiffFile(ImageFile):
    """In a member of a set, each page is an image until the set gives it its place."""

    def __init__(self, path: Path, is_member: bool = False) -> None:
        super().__init__(path)
        self.images, self._is_member = [], is_member
        self.places: dict[int, tuple[Image, Position]] = {}  # Of each page.
        self.ome_images: Sequence[Image | None] = []  # Those that its OME-XML describes, in that order.
        with open_pages(path) as tiff:
            self._offsets, self._blocks = list[int](), list[_Block | None]()
            for own in checked_pages(path, tiff):
                self._offsets.append(own.offset)
                is_raw = isinstance(own, tifffile.TiffPage) and own.dtype is not None and tiff_writing.is_raw(own)
                self._blocks.append(_Block.of(own.aspage()) if is_raw else None)
            self._back_to_back, self._has_axes_in_tags = False, True
            if not is_member:
                check_declared(tiff)
                self._find_series(tiff)
            for page in range(len(self._offsets)):
                if page not in self.places:
                    self._add(self._describe(tiff, "", (), {(): page}), {(): page})

    def _find_series(self, tiff: tifffile.TiffFile) -> None:
        first = tiff.series[0]
        count, header = first.size // first.keyframe.size, first.keyframe
        # ImageJ stores a stack's planes back to back, and above 4 GiB gives only the first a directory entry.
        is_block = first.is_truncated or (first.kind == "imagej" and first.dataoffset is not None)
        self._back_to_back = is_block and len(tiff.series) == 1 and len(self._offsets) <= count
        if is_block:
            check_size(self.path, header.imagelength, header.imagewidth, 1, count)
        if self._back_to_back:
            if first.dataoffset is None or first.dataoffset + first.nbytes > tiff.filehandle.size:
                raise ValueError("the file is truncated")
            self._offsets, self._blocks = [header.offset] * count, [_Block.of(header, at) for at in range(count)]
        if tiff.imagej_metadata and tiff.imagej_metadata.get("images", 1) > len(self._offsets):
            raise ValueError("the file is truncated: it holds fewer planes than its header declares")
        self._has_axes_in_tags = tiff.is_ome or first.kind not in ("scanimage", "mmstack", "lsm", "stk")

        page_at = {offset: page for page, offset in enumerate(self._offsets)}
        stacks = []
        for series in tiff.series:
            axes, shape = _stack_axes(series)
            if is_block and len(tiff.series) == 1:
                pages = dict(enumerate(range(count)))
            else:
                pages = {at: page_at[own.offset] for at, own in enumerate(series) if own and own.parent is tiff}
            stacks.append((axes, shape, pages))
        # Frames that were appended one by one are a series each.
        kinds = {(series.shape, series.axes, series.dtype) for series in tiff.series}
        if first.kind == "shaped" and len(stacks) > 1 and len(kinds) == 1:
            every_page = [page for _, _, pages in stacks for page in pages.values()]
            stacks = [("Q" + stacks[0][0], (len(stacks), *stacks[0][1]), dict(enumerate(every_page)))]
        calibrations = ome_calibrations(ElementTree.fromstring(tiff.ome_metadata or "")) if tiff.is_ome else []
        for number, (axes, shape, pages) in enumerate(stacks):
            if pages:
                axes, shape, positions, channels = arrange(axes, shape, list(pages))
                placed = dict(zip(positions, pages.values(), strict=True))
                image = replace(self._describe(tiff, axes, shape, placed), channels=channels)
                if len(calibrations) == len(stacks) or (first.kind == "mmstack" and calibrations):
                    image = replace(image, calibration=calibrations[number])
                self._add(image, placed)
        self.ome_images = (
            self.images[:] if len(self.images) == len(calibrations) else self.images[:1] * len(calibrations)
        )

    def _add(self, image: Image, pages: dict[Position, int]) -> None:
        self.images.append(image)
        self.places |= {page: (image, position) for position, page in pages.items()}

    def _describe(
        self, tiff: tifffile.TiffFile, axes: str, shape: tuple[int, ...], pages: dict[Position, int]
    ) -> Image:
        """The image whose stack has these axes and pages."""
        header = self._header(tiff, next(iter(pages.values())))
        is_indexed = is_indexed_colour(header)
        dtype, samples = (np.dtype("uint8"), 3) if is_indexed else (header.dtype, header.samplesperpixel)
        if dtype is None or dtype.kind not in "buif" or header.imagedepth > 1:
            raise UserError(f"{self.path} holds complex, mixed or volumetric samples. Save it as a plain TIFF stack.")
        is_thumbnail = header.is_reduced and header.offset != self._offsets[0]
        planes = () if dtype.kind == "b" or header.is_mask or is_thumbnail else self._plane_samples(header)
        sample_axis = "S" if planes in (GREY, RGB) else "C"
        own_axes, own_shape = plane_axes(header.imagelength, header.imagewidth, samples, sample_axis)

        def read(position: Position) -> np.ndarray:
            return self._read_page(pages[position])

        calibration = tag_calibration(tiff, header)
        return Image(str(self.path), axes + own_axes, shape + own_shape, dtype, planes, read, self.digest, calibration)

    def _plane_samples(self, header: tifffile.TiffPage) -> tuple[slice, ...]:
        # Unless told otherwise, tifffile saves four slices as RGB and alpha, one after the other.
        if header.shaped[0] == 4 and header.is_shaped and '"axes"' not in header.description:
            return tuple(slice(at, at + 1) for at in range(4))
        if photometric(header) == PHOTOMETRIC.RGB:
            return RGB
        if header.photometric not in GREY_KINDS:
            kind = PHOTOMETRIC(header.photometric).name
            raise UserError(f"{self.path} is in the {kind} colour space. Convert it to grey or RGB.")
        first_extra = header.samplesperpixel - len(header.extrasamples)
        alpha = [first_extra + at for at, kind in enumerate(header.extrasamples) if kind in ALPHA]
        return tuple(slice(at, at + 1) for at in range(header.samplesperpixel) if at not in alpha)

    def _header(self, tiff: tifffile.TiffFile, index: int) -> tifffile.TiffPage:
        """Parse one directory where it is known to lie: walking the chain to it would make stacks quadratic."""
        tiff.filehandle.seek(self._offsets[index])
        return tifffile.TiffPage(tiff, index=index)

    def _read_page(self, index: int) -> np.ndarray:
        with decoding(self.path):
            if block := self._blocks[index]:
                return block.read(self.path)
            with open_pages(self.path) as tiff:
                header = self._header(tiff, index)
                return _as_pixels(header.asarray(), header.shaped, _colours(header))

    def places_to_write(self) -> list[Place]:
        return [self.places[page] for page in sorted(self.places)]

    def write(self, destination: Path, pixels: PixelSource, changes: Changes) -> Sequence[str]:
        def rename(name: str) -> str:
            return changes.names.get(name if self._is_member else self.path.name, name)

        with open_pages(self.path) as tiff:
            count, unmovable = len(self._offsets), tiff_writing.beyond_tags(tiff)
            first = self._header(tiff, 0)
            headers: Callable[[int], tifffile.TiffPage]
            headers = (lambda _: first) if self._back_to_back else partial(self._header, tiff)
            pages = ((headers(page), pixels(*self.places[page])) for page in range(count))
            is_float = [own is not None and changes.retypes([own]) for own in self.ome_images]
            revise = partial(tiff_writing.revised_ome, rename=rename, is_float=is_float) if tiff.is_ome else bytes
            # ImageJ reads as many planes as its header counts in one block, even if further pages follow.
            if (
                (unmovable or (tiff.is_imagej and not self._back_to_back))
                and not changes.retypes(self.images)
                and all(map(tiff_writing.is_raw, map(headers, range(count))))
            ):
                tiff_writing.write_over_copy(self.path, destination, pages, self._back_to_back, revise)
                return []
            if not self._has_axes_in_tags:
                return super().write(destination, pixels, changes)
            size = sum(
                math.prod(image.shape[len(position) :]) * changes.dtype(image).itemsize
                for image, position in self.places.values()
            )
            bigtiff = tiff.is_bigtiff or (size > BIGTIFF_BYTES and not self._back_to_back)
            with tifffile.TiffWriter(destination, bigtiff=bigtiff, byteorder=tiff.byteorder) as writer:
                if self._back_to_back:
                    is_truncated = len(tiff.pages) < count or (size > BIGTIFF_BYTES and changes.retypes(self.images))
                    tiff_writing.write_back_to_back(writer, pages, count, is_truncated, revise, changes.note)
                else:
                    tiff_writing.write_pages(writer, pages, revise, changes.note)
            return unmovable


def arrange(
    axes: str, shape: tuple[int, ...], present: Sequence[int]
) -> tuple[str, tuple[int, ...], list[Position], dict[Position, Channel]]:
    """The axes, shape, positions and `Image.channels` of a stack that holds the planes with these flat indices.

    If it lacks some, the rest are a plain list that knows only each one's channel.
    """
    positions = [tuple(map(int, np.unravel_index(index, shape))) for index in present]
    if len(present) == math.prod(shape):
        return axes, shape, positions, {}
    axis = axes.find("C")
    channels: dict[Position, Channel] = {
        (at,): Channel(own[axis], shape[axis]) for at, own in enumerate(positions) if axis >= 0
    }
    return "Q", (len(present),), [(at,) for at in range(len(present))], channels


def _stack_axes(series: tifffile.TiffPageSeries) -> tuple[str, tuple[int, ...]]:
    """The names and sizes of the axes along which a series' pages are stacked."""
    stacked = [(name, size) for name, size in zip(series.axes, series.shape, strict=True) if name not in "YXS"]
    count = series.size // series.keyframe.size
    while stacked and math.prod(size for _, size in stacked) > count:
        stacked.pop()  # Trailing axes lie within the page, whatever they are called.
    if math.prod(size for _, size in stacked) != count:
        stacked = [("Q", count)]
    return "".join(name for name, _ in stacked), tuple(size for _, size in stacked)
