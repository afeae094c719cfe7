"""What a TIFF's headers say, and whether they can be believed."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from denoise_jax.images.formats.base import check_size, is_lookup_table

MOST_ABSENT_PLANES = 10**5  # An acquisition that was stopped declares planes that it does not hold.


def open_pages(path: Path) -> tifffile.TiffFile:
    """For an old ScanImage file, tifffile would work out where the pages lie, and miss some."""
    with path.open("rb") as file:
        is_bigtiff = b"+" in file.read(4)
    return tifffile.TiffFile(path) if is_bigtiff else tifffile.TiffFile(path, is_scanimage=False)


def ome_sizes(pixels: ElementTree.Element) -> dict[str, int]:
    """Of the axes along which an OME image's pages are stacked, slowest first."""
    channel = pixels.find("{*}Channel")
    samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in pixels.get("DimensionOrder", "XYCZT")[:1:-1]}
    return sizes | {"C": max(1, sizes["C"] // samples)}


def checked_pages(path: Path, tiff: tifffile.TiffFile) -> Iterator[tifffile.TiffPage | tifffile.TiffFrame]:
    """Refuse oversized and truncated files. tifffile itself only logs a broken chain of pages, and goes on."""
    total = 0
    for page in tiff.pages:
        header = page.keyframe or page.aspage()
        check_size(path, header.imagelength, header.imagewidth, header.nbytes // max(1, math.prod(header.shaped[2:4])))
        total += header.nbytes
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise ValueError("the file is truncated")
        yield page
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    if next_page or not tiff.pages or _has_lost_description(tiff):
        raise ValueError("the file is truncated")
    first = tiff.pages.first
    check_size(path, first.imagelength, first.imagewidth, 1, total // max(1, first.imagelength * first.imagewidth))


def check_declared(tiff: tifffile.TiffFile) -> None:
    """tifffile lists every plane that these dialects declare, whether or not the file holds it."""
    declared = 0
    if tiff.is_ome:
        images = ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Pixels")
        counts = (int(data.get("PlaneCount", data.get("NumPlanes", 0))) for own in images for data in own)
        declared = max(sum(math.prod(ome_sizes(own).values()) for own in images), sum(counts))
    elif tiff.is_micromanager:
        summary = (tiff.micromanager_metadata or {}).get("Summary", {})
        declared = math.prod(int(summary.get(key, 1)) for key in ("Channels", "Slices", "Positions", "Frames"))
    if declared > len(tiff.pages) + MOST_ABSENT_PLANES:
        raise ValueError(f"its header declares {declared:,} planes, and it holds {len(tiff.pages):,}")


def _has_lost_description(tiff: tifffile.TiffFile) -> bool:
    """OME's XML is often the last thing in a file. tifffile drops a tag that is cut short, and the axes with it."""
    file, layout, first = tiff.filehandle, tiff.tiff, tiff.pages.first
    file.seek(first.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    codes = [struct.unpack_from(layout.tagformat1, file.read(layout.tagsize))[0] for _ in range(count)]
    return 270 in codes and 270 not in first.tags


def palette(header: tifffile.TiffPage) -> np.ndarray:
    colours = np.asarray(header.colormap).T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def is_indexed_colour(header: tifffile.TiffPage) -> bool:
    """Whether the values mean nothing without their palette. In ImageJ and OME files they are always intensities."""
    if header.photometric != PHOTOMETRIC.PALETTE or header.parent.is_imagej or header.parent.is_ome:
        return False
    return header.bitspersample > 1 and not is_lookup_table(palette(header))


def photometric(header: tifffile.TiffPage) -> int:
    """The colour space of the decoded pixels."""
    decodes_to_rgb = header.photometric == PHOTOMETRIC.YCBCR and header.compression == COMPRESSION.JPEG
    return PHOTOMETRIC.RGB if decodes_to_rgb or is_indexed_colour(header) else header.photometric
