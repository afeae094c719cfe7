"""The stamp at the end of each result, by which a later command knows it and what it was made from.

It lies where readers do not look, and editors drop it: after a TIFF's last byte, or in a private chunk of a PNG.
"""

import os
import re
import struct
import zlib
from pathlib import Path

from denoise_jax.images.formats.png import SIGNATURE, STAMP_CHUNK

TEMPLATE = "<!--denoise-jax result {}-->"  # A comment, so that an XML file can end with it too.
PNG_END = 12  # The IEND chunk.


def add_stamp(path: Path, digest: str) -> None:
    """`digest` is a SHA-256 in hexadecimal."""
    stamp = TEMPLATE.format(digest).encode()
    with path.open("r+b") as file:
        if file.read(len(SIGNATURE)) == SIGNATURE:
            file.seek(-PNG_END, os.SEEK_END)
            end, chunk = file.read(), STAMP_CHUNK + stamp
            file.seek(-PNG_END, os.SEEK_END)
            file.write(struct.pack(">I", len(stamp)) + chunk + struct.pack(">I", zlib.crc32(chunk)) + end)
        else:
            file.seek(0, os.SEEK_END)
            file.write(stamp)


def read_stamp(path: Path) -> str:
    """Empty for anything but a result."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 128))
        found = re.search(TEMPLATE.format("([0-9a-f]{64})").encode() + rb"(.{8}IEND.{4})?\Z", file.read(), re.DOTALL)
    return found[1].decode() if found else ""


def remove_stamp(path: Path) -> None:
    """From a copy of a result that is not a PNG."""
    if digest := read_stamp(path):
        os.truncate(path, path.stat().st_size - len(TEMPLATE.format(digest)))
