"""Writing a TIFF like another. It gets the source's own tags page for page, so no dialect's metadata is rebuilt."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, unescape

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from denoise_jax.images.formats.pyramids import shrink
from denoise_jax.images.formats.stamps import remove_trailer
from denoise_jax.images.formats.tiff_headers import is_indexed_colour, photometric

KEPT_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ZSTD, COMPRESSION.PACKBITS, COMPRESSION.LZMA)
# Tags that the writer sets itself, that describe the old encoding, or that hold offsets into the old file.
UNCOPIED_TAGS = tifffile.TIFF.TAG_FILTERED | {
    *(254, 255, 270, 282, 283, 288, 289, 292, 293, 296, 305, 320, 347, 513, 514, 529, 530, 531, 532),
    *(33628, 33629, 33630, 33631, 34412),
}
PROCESSING_SOFTWARE = 11
QUOTE = {'"': "&quot;"}

Pages = Iterator[tuple[tifffile.TiffPage, np.ndarray]]  # Each page's header in the source, and its new pixels.
Revision = Callable[[bytes], bytes]  # From the source's first description to the result's.


def beyond_tags(tiff: tifffile.TiffFile) -> list[str]:
    """The file's metadata that lies outside its tags or points into the file, and so cannot be moved."""
    tags = tiff.pages.first.tags
    found = {
        "EXIF and GPS data": 34665 in tags or 34853 in tags,
        "ScanImage's header": tiff.is_scanimage and tiff.is_bigtiff,
        "Micro-Manager's header": tiff.is_micromanager,
        "LSM's metadata": tiff.is_lsm,
        "MetaMorph's metadata": tiff.is_stk,
    }
    return [name for name, is_there in found.items() if is_there]


def is_raw(header: tifffile.TiffPage) -> bool:
    """Whether the page's pixels lie in the file just as they do in memory."""
    return header.is_final and not header.subifds and not is_indexed_colour(header) and header.bitspersample != 1


def write_over_copy(source: Path, destination: Path, pages: Pages, is_back_to_back: bool, revise: Revision) -> None:
    """Every byte but the pixels stays where it was. All pages must be raw."""
    shutil.copyfile(source, destination)
    remove_trailer(destination)
    with destination.open("r+b") as file:
        for number, (header, pixels) in enumerate(pages):
            file.seek(header.dataoffsets[0] + is_back_to_back * number * header.nbytes)
            file.write(_as_stored(header, pixels).astype(pixels.dtype.newbyteorder(header.parent.byteorder)).tobytes())
    with tifffile.TiffFile(destination, mode="r+") as copy:
        for tag in (copy.pages.first.tags.getall(270) or [])[:1]:
            if (revised := revise(_text(tag))) != _text(tag):
                tag.overwrite(revised)


def write_back_to_back(
    writer: tifffile.TiffWriter, pages: Pages, count: int, is_truncated: bool, revise: Revision, note: str
) -> None:
    header, first = next(pages)
    writer.write(
        (_as_stored(header, pixels) for _, pixels in chain([(header, first)], pages)),
        shape=(count, *header.shape),
        dtype=first.dtype,
        truncate=is_truncated,
        **_layout(header, first.dtype, revise, note),
    )


def write_pages(writer: tifffile.TiffWriter, pages: Pages, revise: Revision, note: str) -> None:
    for number, (header, pixels) in enumerate(pages):
        overviews = [level.aspage() for level in header.pages or ()]
        layout = _layout(header, pixels.dtype) if number else _layout(header, pixels.dtype, revise, note)
        writer.write(_as_stored(header, pixels), subifds=len(overviews) or None, **layout)
        for level in overviews:
            writer.write(_as_stored(level, _shrink(pixels, level)), **_layout(level, pixels.dtype))


def revised_ome(xml: bytes, rename: Callable[[str], str], is_float: Sequence[bool]) -> bytes:
    """With other file names, and with the flagged images as float32. Editing the text leaves all else as it was."""

    def renamed(found: re.Match[bytes]) -> bytes:
        old = unescape(found[2].decode(errors="surrogateescape"), {"&quot;": '"', "&apos;": "'"})
        new = escape(rename(old), QUOTE).encode("ascii", "xmlcharrefreplace")
        return found[0] if rename(old) == old else b'%s"%s"' % (found[1], new)

    def retyped(found: re.Match[bytes]) -> bytes:
        if not next(flags, False):
            return found[0]
        return re.sub(rb'(?<=\sType=")\w+', b"float", re.sub(rb'(?<=\sSignificantBits=")\d+', b"32", found[0]))

    flags = iter(is_float)
    xml = re.sub(rb'(<(?:\w+:)?UUID\s+FileName=|\sMetadataFile=)"([^"]*)"', renamed, xml)
    return re.sub(rb"<(?:\w+:)?Pixels\s[^>]*>", retyped, xml)


def _text(tag: tifffile.TiffTag) -> bytes:
    """As bytes, since descriptions hold characters such as µ that the writer refuses in text."""
    return tag.astuple()[3].rstrip(b"\0")


def _note_tags(note: str, earlier: tifffile.TiffTag | None = None) -> list[tuple[Any, ...]]:
    text = b"; ".join([*([_text(earlier)] if earlier else []), note.encode()])
    return [(PROCESSING_SOFTWARE, 2, None, text, True)] if note else []


def _packed_bits(header: tifffile.TiffPage) -> int | None:
    """The depth of samples that do not fill their bytes, such as 12 bits."""
    bits = header.bitspersample
    is_packed = header.dtype is not None and header.dtype.kind == "u" and isinstance(bits, int) and bits % 8
    return bits if is_packed and not is_indexed_colour(header) else None


def _as_stored(header: tifffile.TiffPage, pixels: np.ndarray) -> np.ndarray:
    if (bits := _packed_bits(header)) and pixels.dtype.kind == "u":
        pixels = np.minimum(pixels, 2**bits - 1)
    if pixels.shape[-1] == 1:
        return pixels[..., 0]
    return np.moveaxis(pixels, -1, 0) if header.shaped[0] > 1 else pixels


def _shrink(pixels: np.ndarray, level: tifffile.TiffPage) -> np.ndarray:
    smaller = np.empty((level.imagelength, level.imagewidth, pixels.shape[-1]), pixels.dtype)
    shrink(pixels, smaller)
    return smaller


def _layout(header: tifffile.TiffPage, dtype: np.dtype, revise: Revision = bytes, note: str = "") -> dict[str, Any]:
    """The arguments that make `TiffWriter.write` store a page as `header`'s is stored."""
    is_expanded, bits = is_indexed_colour(header), _packed_bits(header) if dtype.kind == "u" else None
    kind = (
        PHOTOMETRIC.MINISBLACK
        if photometric(header) == PHOTOMETRIC.PALETTE and dtype.kind == "f"
        else photometric(header)
    )
    compression = header.compression if header.compression in KEPT_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE
    if bits:  # tifffile packs samples only without compression.
        compression = COMPRESSION.NONE
    tags = [tag for tag in header.tags if tag.code not in UNCOPIED_TAGS and tag.dtype not in (13, 18)]
    descriptions = [_text(tag) for tag in header.tags.getall(270) or ()]
    if is_expanded and header.is_shaped:
        descriptions = []
    has_resolution = 282 in header.tags and 283 in header.tags
    has_palette = header.colormap is not None and not is_expanded
    if has_palette and kind != PHOTOMETRIC.PALETTE:  # ImageJ's table for data of more than 8 bits.
        tags.append(header.tags[320])
    return {
        "photometric": kind,
        "planarconfig": PLANARCONFIG(header.planarconfig) if header.samplesperpixel > 1 else None,
        "extrasamples": header.extrasamples or None,
        "bitspersample": bits,
        "compression": compression,
        "predictor": header.predictor > 1 and compression != COMPRESSION.NONE,
        "tile": (header.tilelength, header.tilewidth) if header.is_tiled and not bits else None,
        "colormap": header.colormap if has_palette and kind == PHOTOMETRIC.PALETTE else None,
        "resolution": (header.tags[282].value, header.tags[283].value) if has_resolution else None,
        "resolutionunit": header.resolutionunit if has_resolution else None,
        "subfiletype": header.subfiletype,
        "description": revise(descriptions[0]) if descriptions else None,
        "software": _text(header.tags[305]) if 305 in header.tags else False,
        "extratags": [
            *(tag.astuple() for tag in tags if not (note and tag.code == PROCESSING_SOFTWARE)),
            *((270, 2, None, text, True) for text in descriptions[1:]),
            *_note_tags(note, header.tags.get(PROCESSING_SOFTWARE)),
        ],
        "metadata": None,
    }


def save_array(destination: Path, pixels: np.ndarray, axes: str, note: str) -> None:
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
        extratags=_note_tags(note),
        metadata=None,
    )
