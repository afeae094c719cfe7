"""What a result says of itself: a note for people, and a stamp by which a later command knows what it was made from.

Some formats have a place for both in their header. In the others the stamp lies where readers do not look, and editors
drop it: after the last byte, or in a private chunk of a PNG.
"""

import os
import re
import stat
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from denoise_jax.images.formats.png import SIGNATURE, STAMP_CHUNK, chunk
from denoise_jax.installation import version

ATTRIBUTE = "denoise-jax"  # The key of both, where metadata has keys.
STAMP = rb"denoise-jax result [0-9a-f]{32}"
TRAILER = re.compile(rb"(<!--[^<]*?(%s)-->)(.{8}IEND.{4})?\Z" % STAMP, re.DOTALL)  # A comment, so that XML may end so.
PNG_END = 12  # The IEND chunk.
HEAD_BYTES, TAIL_BYTES = 2**16, 512
HEADERS = ("zarr.json", ".zattrs")  # Of a folder.


def note(checksums: Sequence[str]) -> str:
    return f"Denoised by denoise-jax {version()} with model {' or '.join(checksums)}"


def stamp(digest: str) -> str:
    return f"denoise-jax result {digest[:32]}"


def is_stamp(text: bytes) -> bool:
    """An earlier result's must not be copied to the next."""
    return bool(re.match(STAMP, text))


def append_marks(path: Path, marks: Sequence[str]) -> None:
    trailer = f"<!--{'; '.join(marks)}-->".encode()
    with path.open("r+b") as file:
        if file.read(len(SIGNATURE)) == SIGNATURE:
            file.seek(-PNG_END, os.SEEK_END)
            end = file.read()
            file.seek(-PNG_END, os.SEEK_END)
            file.write(chunk(STAMP_CHUNK, trailer) + end)
        else:
            file.seek(0, os.SEEK_END)
            file.write(trailer)


def read_stamp(path: Path) -> str:
    """Empty for anything but a result."""
    with suppress(OSError, zlib.error):
        if stat.S_ISDIR(path.stat().st_mode):
            head = b"".join((path / name).read_bytes() for name in HEADERS if (path / name).is_file())
        else:
            with path.open("rb") as file:
                head = file.read(HEAD_BYTES)
            if trailer := _trailer(path) if len(head) == HEAD_BYTES else TRAILER.search(head[-TAIL_BYTES:]):
                return trailer[2].decode()
        if head.startswith(b"\x1f\x8b"):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
        # In a comment, it is a trailer that something was appended to.
        if found := re.search(STAMP + rb"(?!-->)", head):
            return found[0].decode()
    return ""


def _trailer(path: Path) -> re.Match[bytes] | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        return TRAILER.search(file.read())


def remove_trailer(path: Path) -> None:
    """From a copy of a result that is not a PNG."""
    if trailer := _trailer(path):
        os.truncate(path, path.stat().st_size - len(trailer[1]))
