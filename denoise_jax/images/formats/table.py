"""The formats that are read."""

from pathlib import Path

from denoise_jax.images.formats import jpeg, png, tiff
from denoise_jax.images.formats.base import Format

FORMATS: list[Format] = [png.FORMAT, tiff.FORMAT, jpeg.FORMAT]
# Images that users would miss if they were skipped without a word.
UNSUPPORTED_SUFFIXES = (
    *(".bmp", ".gif", ".webp", ".heic", ".avif", ".jp2", ".exr", ".pgm", ".ppm", ".dng", ".cr2", ".cr3", ".nef"),
    *(".arw", ".czi", ".lif", ".nd2", ".lsm", ".oib", ".ims", ".stk", ".mrc", ".dm3", ".dm4", ".dcm", ".fits"),
)


def format_by_suffix(suffix: str) -> Format | None:
    return next((known for known in FORMATS if suffix.lower() in known.suffixes), None)


def folder_format(path: Path) -> Format | None:
    """The format of a folder that is one image, and so is not searched for others."""
    known = format_by_suffix(path.suffix)
    return known if known and known.is_folder and path.is_dir() else None


def format_names(conjunction: str) -> str:
    """As in "PNG, TIFF or JPEG"."""
    *names, last = (known.name for known in FORMATS)
    return f"{', '.join(names)} {conjunction} {last}"
