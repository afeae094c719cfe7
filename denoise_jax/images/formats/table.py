"""The formats that are read."""

from pathlib import Path

from denoise_jax.images.formats import jpeg, png, tiff_sets
from denoise_jax.images.formats.base import Format

FORMATS: list[Format] = [png.FORMAT, tiff_sets.FORMAT, jpeg.FORMAT]
# Camera raw files begin as TIFF does, and their first page is a thumbnail.
RAW_SUFFIXES = (".dng", ".cr2", ".nef", ".nrw", ".arw", ".sr2", ".pef", ".srw", ".erf", ".3fr", ".iiq", ".dcr")
SIGNATURE_BYTES = 512


def format_by_suffix(suffix: str) -> Format | None:
    return next((known for known in FORMATS if suffix.lower() in known.suffixes), None)


def format_by_content(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    return next((known for known in FORMATS if start.startswith(known.signatures)), None)


def folder_format(path: Path) -> Format | None:
    """The format of a folder that is one image, and so is not searched for others."""
    known = format_by_suffix(path.suffix)
    return known if known and known.is_folder and path.is_dir() else None


def format_names(conjunction: str) -> str:
    """As in "PNG, TIFF or JPEG"."""
    *names, last = (known.name for known in FORMATS)
    return f"{', '.join(names)} {conjunction} {last}"
