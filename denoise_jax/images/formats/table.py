"""The formats that are read."""

import re
from collections.abc import Callable
from pathlib import Path

from denoise_jax.images.formats import bitmaps, jpeg, png, tiff_sets
from denoise_jax.images.formats.base import Format, ImageFile, suffix_of
from denoise_jax.installation import import_with_extra


def _from_extra(module: str, extra: str = "formats") -> Callable[[Path], ImageFile]:
    """Its library is imported only once a file needs it."""
    return lambda path: import_with_extra(f"{__package__}.{module}", extra, str(path)).open_file(path)


FORMATS: list[Format] = [
    # First, since its preamble may be a TIFF's header.
    Format("DICOM", (".dcm", ".dicom"), rb".{128}DICM", _from_extra("dicom")),
    png.FORMAT,
    tiff_sets.FORMAT,
    jpeg.FORMAT,
    bitmaps.BMP,
    bitmaps.WEBP,
    Format("CZI", (".czi",), rb"ZISRAWFILE", _from_extra("czi", extra="czi")),
    Format("ND2", (".nd2",), rb"\xda\xce\xbe\n", _from_extra("nd2"), may_lack_signature=True),
    Format("LIF", (".lif",), rb"p\0\0\0.{4}\*.{4}" + "<LMSDataContainerH".encode("utf-16-le"), _from_extra("lif")),
    Format("OME-Zarr", (".zarr",), None, _from_extra("ome_zarr"), marks=("zarr.json", ".zgroup", ".zarray")),
    Format("MRC", (".mrc", ".mrcs"), rb".{208}MAP[ \0][\x11D]", _from_extra("mrc"), may_lack_signature=True),
    Format("NIfTI", (".nii", ".nii.gz"), rb".{344}n\+1\0|.{4}n\+2\0", _from_extra("nifti"), may_lack_signature=True),
]
# Camera raw files begin as TIFF does, and their first page is a thumbnail.
RAW_SUFFIXES = (".dng", ".cr2", ".nef", ".nrw", ".arw", ".sr2", ".pef", ".srw", ".erf", ".3fr", ".iiq", ".dcr")
SIGNATURE_BYTES = 512


def format_by_name(path: Path) -> Format | None:
    suffix = suffix_of(path)
    return next((known for known in FORMATS if suffix in known.suffixes), None)


def format_by_content(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    signed = (known for known in FORMATS if known.signature and re.match(known.signature, start, re.DOTALL))
    named = format_by_name(path)
    return next(signed, named if start and named and named.may_lack_signature else None)


def folder_format(path: Path) -> Format | None:
    """The format of a folder that is one image, and so is not searched for others."""
    if not path.is_dir():
        return None
    return next((known for known in FORMATS if any((path / mark).is_file() for mark in known.marks)), None)


def format_names(conjunction: str) -> str:
    """As in "PNG, TIFF or JPEG"."""
    *names, last = (known.name for known in FORMATS)
    return f"{', '.join(names)} {conjunction} {last}"
