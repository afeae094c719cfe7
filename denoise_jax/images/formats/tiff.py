"""TIFF files. A result is written page for page with the source's own tags, so no dialect's metadata is rebuilt."""

import json
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import Format, ImageFile, check_size, decoding, is_lookup_table
from denoise_jax.images.formats.tiff_calibration import ome_calibrations, tag_calibration
from denoise_jax.images.image import GREY, RGB, Channel, Image, PixelSource, Position, plane_axes

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GREY_KINDS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
KEPT_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ZSTD, COMPRESSION.PACKBITS, COMPRESSION.LZMA)
# Tags that the writer sets itself, that describe the old encoding, or that hold offsets into the old file.
UNCOPIED_TAGS = tifffile.TIFF.TAG_FILTERED | {
    *(254, 255, 270, 282, 283, 288, 289, 292, 293, 296, 305, 320, 347, 513, 514, 529, 530, 531, 532),
    *(33628, 33629, 33630, 33631, 34412),
}
BIGTIFF_BYTES = 2**31  # Of pixels: half of a classic TIFF's reach, since compression can enlarge noise.


class TiffFile(ImageFile):
    result_suffixes = (".tif", ".tiff")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.images = []
        self._places: dict[int, tuple[Image, Position]] = {}  # Of each page.
        with tifffile.TiffFile(path) as tiff:
            _check_headers(path, tiff)
            # ImageJ stores a stack's planes back to back, and above 4 GiB gives only the first a directory entry.
            first = tiff.series[0]
            self._back_to_back = len(tiff.series) == 1 and (
                first.is_truncated or (first.kind == "imagej" and first.dataoffset is not None)
            )
            if self._back_to_back:
                self._offsets = [first.keyframe.offset] * (first.size // first.keyframe.size)
                if first.dataoffset is None or first.dataoffset + first.nbytes > tiff.filehandle.size:
                    raise ValueError("the file is truncated")
            else:
                self._offsets = [page.offset for page in tiff.pages]
            if tiff.imagej_metadata and tiff.imagej_metadata.get("images", 1) > len(self._offsets):
                raise ValueError("the file is truncated: it holds fewer planes than its header declares")
            self._find_images(tiff)

    def _find_images(self, tiff: tifffile.TiffFile) -> None:
        """Each series is an image, and so is each page that belongs to none."""
        page_at = {offset: page for page, offset in enumerate(self._offsets)}
        calibrations = ome_calibrations(tiff)
        for number, series in enumerate(tiff.series):
            axes, shape = _stack_axes(series)
            positions = list(np.ndindex(*shape))
            if self._back_to_back:
                pages = {position: page for page, position in enumerate(positions)}
            else:
                own = [(at, page) for at, page in enumerate(series) if page is not None and page.parent is tiff]
                pages = {positions[at]: page_at[page.offset] for at, page in own}
            if not pages:
                continue
            channels: dict[Position, Channel] = {}
            if len(pages) < len(positions):  # An OME series may continue in other files.
                if (axis := axes.find("C")) >= 0:
                    channels = {(at,): Channel(position[axis], shape[axis]) for at, position in enumerate(pages)}
                axes, shape, pages = "Q", (len(pages),), {(at,): page for at, page in enumerate(pages.values())}
            image = replace(self._describe(tiff, axes, shape, pages), channels=channels)
            is_described = len(calibrations) == len(tiff.series)
            self._add(replace(image, calibration=calibrations[number]) if is_described else image, pages)
        for page in range(len(self._offsets)):
            if page not in self._places:
                self._add(self._describe(tiff, "", (), {(): page}), {(): page})

    def _add(self, image: Image, pages: dict[Position, int]) -> None:
        self.images.append(image)
        self._places |= {page: (image, position) for position, page in pages.items()}

    def _describe(
        self, tiff: tifffile.TiffFile, axes: str, shape: tuple[int, ...], pages: dict[Position, int]
    ) -> Image:
        """The image whose stack has these axes and pages."""
        header = self._header(tiff, next(iter(pages.values())))
        is_indexed = _is_indexed_colour(header)
        dtype, samples = (np.dtype("uint8"), 3) if is_indexed else (header.dtype, header.samplesperpixel)
        if dtype is None or dtype.kind not in "buif" or header.imagedepth > 1:
            raise UserError(f"{self.path} holds complex, mixed or volumetric samples. Save it as a plain TIFF stack.")
        is_thumbnail = header.is_reduced and header.offset != self._offsets[0]
        planes = () if dtype.kind == "b" or header.is_mask or is_thumbnail else self._plane_samples(header)
        sample_axis = "S" if planes in (GREY, RGB) else "C"
        own_axes, own_shape = plane_axes(header.imagelength, header.imagewidth, samples, sample_axis)

        def read(position: Position) -> np.ndarray:
            return self._read_page(pages[position], dtype)

        calibration = tag_calibration(tiff, header)
        return Image(str(self.path), axes + own_axes, shape + own_shape, dtype, planes, read, self.digest, calibration)

    def _plane_samples(self, header: tifffile.TiffPage) -> tuple[slice, ...]:
        if _photometric(header) == PHOTOMETRIC.RGB:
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

    def _read_page(self, index: int, dtype: np.dtype) -> np.ndarray:
        with decoding(self.path), tifffile.TiffFile(self.path) as tiff:
            header = self._header(tiff, index)
            if self._back_to_back:
                tiff.filehandle.seek(header.dataoffsets[0] + index * header.nbytes)
                stored = tiff.filehandle.read_array(tiff.byteorder + dtype.char, header.size)
            else:
                stored = header.asarray()
            separate, _, height, width, interleaved = header.shaped
            pixels = np.moveaxis(stored.reshape(separate, height, width, interleaved), 0, -1).reshape(height, width, -1)
            return _palette(header)[pixels[..., 0]] if _is_indexed_colour(header) else pixels

    def write(self, destination: Path, pixels: PixelSource) -> None:
        size = sum(math.prod(image.shape) * image.dtype.itemsize for image in self.images)
        count = len(self._offsets)
        results = (pixels(*self._places[page]) for page in range(count))
        with tifffile.TiffFile(self.path) as tiff:
            bigtiff = tiff.is_bigtiff or (size > BIGTIFF_BYTES and not self._back_to_back)
            with tifffile.TiffWriter(destination, bigtiff=bigtiff, byteorder=tiff.byteorder) as writer:
                if self._back_to_back:
                    header = self._header(tiff, 0)
                    writer.write(
                        (_as_stored(header, result) for result in results),
                        shape=(count, *header.shape),
                        dtype=header.dtype,
                        truncate=len(tiff.pages) < count,
                        **_layout(header),
                    )
                    return
                for page, result in enumerate(results):
                    header = self._header(tiff, page)
                    overviews = [level.aspage() for level in header.pages or ()]
                    writer.write(_as_stored(header, result), subifds=len(overviews) or None, **_layout(header))
                    for level in overviews:
                        writer.write(_as_stored(level, _shrink(result, level)), **_layout(level))


def _stack_axes(series: tifffile.TiffPageSeries) -> tuple[str, tuple[int, ...]]:
    """The names and sizes of the axes along which a series' pages are stacked."""
    stacked = [(name, size) for name, size in zip(series.axes, series.shape, strict=True) if name not in "YXS"]
    count = series.size // series.keyframe.size
    while stacked and math.prod(size for _, size in stacked) > count:
        stacked.pop()  # Trailing axes lie within the page, whatever they are called.
    if math.prod(size for _, size in stacked) != count:
        stacked = [("Q", count)]
    return "".join(name for name, _ in stacked), tuple(size for _, size in stacked)


def _save(destination: Path, pixels: np.ndarray, axes: str) -> None:
    """Save an array that has no source file to take tags from."""
    is_rgb = "S" in axes and pixels.shape[axes.index("S")] >= 3
    is_interleaved = axes[-1] not in "YX"
    tifffile.imwrite(
        destination,
        pixels[..., 0] if is_interleaved and pixels.shape[-1] == 1 else pixels,
        photometric="rgb" if is_rgb else "minisblack",
        planarconfig=("contig" if pixels.shape[-1] > 1 else None) if is_interleaved else "separate" if is_rgb else None,
        extrasamples=["unassalpha"] if axes[-1] == "S" and pixels.shape[-1] == 2 else None,
        # Given as `metadata`, this would make tifffile take a width of one for a sample axis.
        description=json.dumps({"shape": pixels.shape, "axes": axes}),
        metadata=None,
    )


def _check_headers(path: Path, tiff: tifffile.TiffFile) -> None:
    """Refuse oversized and truncated files. tifffile itself only logs a broken chain of pages, and goes on."""
    if tiff.is_ome:
        for pixels in ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels"):
            sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in "XYZCT"}
            check_size(path, sizes["Y"], sizes["X"], 1, sizes["Z"] * sizes["C"] * sizes["T"])
    for page in tiff.pages:
        header = page.keyframe or page.aspage()
        check_size(path, header.imagelength, header.imagewidth, header.nbytes // max(1, math.prod(header.shaped[2:4])))
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise ValueError("the file is truncated")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    if next_page or not tiff.pages or _has_lost_description(tiff):
        raise ValueError("the file is truncated")


def _has_lost_description(tiff: tifffile.TiffFile) -> bool:
    """OME's XML is often the last thing in a file. tifffile drops a tag that is cut short, and the axes with it."""
    file, layout, first = tiff.filehandle, tiff.tiff, tiff.pages.first
    file.seek(first.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    codes = [struct.unpack_from(layout.tagformat1, file.read(layout.tagsize))[0] for _ in range(count)]
    return 270 in codes and 270 not in first.tags


def _palette(header: tifffile.TiffPage) -> np.ndarray:
    colours = np.asarray(header.colormap).T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _is_indexed_colour(header: tifffile.TiffPage) -> bool:
    """Whether the values mean nothing without their palette. In ImageJ and OME files they are always intensities."""
    if header.photometric != PHOTOMETRIC.PALETTE or header.parent.is_imagej or header.parent.is_ome:
        return False
    return header.bitspersample > 1 and not is_lookup_table(_palette(header))


def _photometric(header: tifffile.TiffPage) -> int:
    """The colour space of the decoded pixels."""
    decodes_to_rgb = header.photometric == PHOTOMETRIC.YCBCR and header.compression == COMPRESSION.JPEG
    return PHOTOMETRIC.RGB if decodes_to_rgb or _is_indexed_colour(header) else header.photometric


def _packed_bits(header: tifffile.TiffPage) -> int | None:
    """The depth of samples that do not fill their bytes, such as 12 bits."""
    bits = header.bitspersample
    is_packed = header.dtype is not None and header.dtype.kind == "u" and isinstance(bits, int) and bits % 8
    return bits if is_packed and not _is_indexed_colour(header) else None


def _as_stored(header: tifffile.TiffPage, pixels: np.ndarray) -> np.ndarray:
    if bits := _packed_bits(header):
        pixels = np.minimum(pixels, 2**bits - 1)
    if pixels.shape[-1] == 1:
        return pixels[..., 0]
    return np.moveaxis(pixels, -1, 0) if header.shaped[0] > 1 else pixels


def _shrink(pixels: np.ndarray, level: tifffile.TiffPage) -> np.ndarray:
    """A pyramid level, averaged from the denoised page: the level's own noise is not the one the model knows."""
    size = (level.imagewidth, level.imagelength)
    samples = [
        PIL.Image.fromarray(s.astype(np.float32)).resize(size, PIL.Image.Resampling.BOX)
        for s in np.moveaxis(pixels, -1, 0)
    ]
    averaged = np.stack([np.asarray(sample) for sample in samples], axis=-1)
    return (averaged if pixels.dtype.kind == "f" else np.rint(averaged)).astype(pixels.dtype)


def _layout(header: tifffile.TiffPage) -> dict[str, Any]:
    """The arguments that make `TiffWriter.write` store a page as `header`'s is stored."""
    is_expanded, bits = _is_indexed_colour(header), _packed_bits(header)
    compression = header.compression if header.compression in KEPT_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE
    if bits:  # tifffile packs samples only without compression.
        compression = COMPRESSION.NONE
    tags = [tag for tag in header.tags if tag.code not in UNCOPIED_TAGS and tag.dtype not in (13, 18)]
    # As bytes, since descriptions hold characters such as µ that the writer refuses in text.
    descriptions = [tag.astuple()[3].rstrip(b"\0") for tag in header.tags.getall(270) or ()]
    if is_expanded and header.is_shaped:
        descriptions = []
    has_resolution = 282 in header.tags and 283 in header.tags
    has_palette = header.colormap is not None and not is_expanded
    if has_palette and header.photometric != PHOTOMETRIC.PALETTE:  # ImageJ's table for 16-bit data.
        tags.append(header.tags[320])
    return {
        "photometric": _photometric(header),
        "planarconfig": PLANARCONFIG(header.planarconfig) if header.samplesperpixel > 1 else None,
        "extrasamples": header.extrasamples or None,
        "bitspersample": bits,
        "compression": compression,
        "predictor": header.predictor > 1 and compression != COMPRESSION.NONE,
        "tile": (header.tilelength, header.tilewidth) if header.is_tiled and not bits else None,
        "colormap": header.colormap if has_palette and header.photometric == PHOTOMETRIC.PALETTE else None,
        "resolution": (header.tags[282].value, header.tags[283].value) if has_resolution else None,
        "resolutionunit": header.resolutionunit if has_resolution else None,
        "subfiletype": header.subfiletype,
        "description": descriptions[0] if descriptions else None,
        "software": header.tags[305].astuple()[3].rstrip(b"\0") if 305 in header.tags else False,
        "extratags": [tag.astuple() for tag in tags] + [(270, 2, None, text, True) for text in descriptions[1:]],
        "metadata": None,
    }


FORMAT = Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), SIGNATURES, TiffFile, _save)
